//! What came of a call. Unlike a refusal, a report is for the model, whether the call went well or not.

use serde::{Deserialize, Serialize};

use super::failure::{Failure, Wording};
use super::outcome::{Outcome, Reach};
use crate::base::json::{self, Raw};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredReport", into = "StoredReport")]
pub struct Report {
    /// `None` if the call went well.
    pub failure: Option<Box<Failure>>,
    pub status: Option<u16>,
    pub duration_ms: u64,
    pub result: Option<Raw>,
    pub truncated: bool,
    /// What shrinking left out.
    pub dropped: Option<Raw>,
    /// Sentences on what the model would otherwise miss. They can quote the answer, so they go into no log.
    pub notice: Option<String>,
}

impl Report {
    pub fn is_ok(&self) -> bool {
        self.failure.is_none()
    }

    pub fn outcome(&self) -> Outcome {
        self.failure.as_ref().map_or(Outcome::Ok, |failure| failure.outcome)
    }

    pub fn reach(&self) -> Reach {
        self.failure.as_ref().map_or(Reach::Answered, |failure| failure.reach)
    }

    pub fn error(&self) -> Option<String> {
        self.failure.as_deref().map(Failure::sentence)
    }

    /// The error without the values that it quotes, for places that must hold no argument or answer.
    pub fn error_for_logs(&self) -> Option<String> {
        self.error().as_deref().map(json::without_quoted)
    }

    pub fn heap_bytes(&self) -> usize {
        let failure = self.failure.as_ref().map_or(0, |failure| {
            let (Wording::Clause(text) | Wording::Sentence(text)) = &failure.wording;
            size_of::<Failure>() + text.len()
        });
        let json = self.result.iter().chain(&self.dropped).map(|json| json.text().len()).sum::<usize>();
        failure + json + self.notice.as_ref().map_or(0, String::len)
    }

    /// This try's report as the whole call's, given the try before it.
    pub fn after(self, earlier: Self) -> Self {
        match (earlier.reach(), self.reach()) {
            (Reach::MaybeDelivered | Reach::Answered, Reach::NotSent) => earlier,
            (Reach::MaybeDelivered, _) => self.in_doubt(),
            _ => self,
        }
    }

    /// For a failure that follows a try which may have been acted on.
    pub fn in_doubt(mut self) -> Self {
        if let Some(failure) = &mut self.failure {
            failure.reach = Reach::MaybeDelivered;
        }
        self
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self { failure: Some(Box::new(failure)), ..Self::default() }
    }
}

/// A report as it is sealed in the store and sent between replicas. Every release must read every other's.
#[derive(Serialize, Deserialize)]
struct StoredReport {
    outcome: Outcome,
    status: Option<u16>,
    duration_ms: u64,
    result: Option<Raw>,
    truncated: bool,
    dropped: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<String>,
    error: Option<String>,
    reach: Reach,
}

impl From<Report> for StoredReport {
    fn from(report: Report) -> Self {
        let (outcome, reach, error) = (report.outcome(), report.reach(), report.error());
        let Report { failure: _, status, duration_ms, result, truncated, dropped, notice } = report;
        Self { outcome, status, duration_ms, result, truncated, dropped, notice, error, reach }
    }
}

impl From<StoredReport> for Report {
    fn from(stored: StoredReport) -> Self {
        let StoredReport { outcome, status, duration_ms, result, truncated, dropped, notice, error, reach } = stored;
        let failure = error.map(|error| Box::new(Failure::worded(outcome, reach, Wording::Sentence(error.into()))));
        Self { failure, status, duration_ms, result, truncated, dropped, notice }
    }
}
