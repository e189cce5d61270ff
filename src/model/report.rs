//! What came of a call. Unlike a refusal, a report is for the model, whether the call went well or not.

use indexmap::IndexMap;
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
    /// Boxed, since few reports have any and many reports are kept.
    pub extras: Option<Box<Extras>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Those that the tool has in `result_headers`.
    pub headers: Option<HeaderTexts>,
    /// What `result_variables` took from the answer, as an object.
    pub variables: Option<Raw>,
    /// With `needs_authorization`, the name of the integration.
    pub integration: Option<String>,
    /// Every header of the answer to a test.
    #[serde(skip)]
    pub response_headers: Option<HeaderTexts>,
}

/// Header names, each with its values joined by commas.
pub type HeaderTexts = IndexMap<String, String>;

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

    /// The error without what it quotes, for places that must hold no argument or answer. An error in the arguments
    /// keeps the names that the tool declares.
    pub fn error_for_logs(&self, is_declared: impl Fn(&str) -> bool) -> Option<String> {
        let quotes_names = self.outcome() == Outcome::InvalidArguments;
        self.error().map(|error| json::without_quoted(&error, |text| quotes_names && is_declared(text)))
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn heap_bytes(&self) -> usize {
        let failure = self.failure.as_ref().map_or(0, |failure| {
            let (Wording::Clause(text) | Wording::Sentence(text)) = &failure.wording;
            size_of::<Failure>() + text.len()
        });
        let json = self.result.iter().chain(&self.dropped).map(|json| json.text().len()).sum::<usize>();
        let extras = self.extras.as_ref().map_or(0, |extras| size_of::<Extras>() + json::encoded_len(extras));
        failure + json + extras + self.notice.as_ref().map_or(0, String::len)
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
    #[serde(skip_serializing_if = "Option::is_none")]
    extras: Option<Box<Extras>>,
    error: Option<String>,
    reach: Reach,
}

impl From<Report> for StoredReport {
    fn from(report: Report) -> Self {
        let (outcome, reach, error) = (report.outcome(), report.reach(), report.error());
        let Report { failure: _, status, duration_ms, result, truncated, dropped, notice, extras } = report;
        Self { outcome, status, duration_ms, result, truncated, dropped, notice, extras, error, reach }
    }
}

impl From<StoredReport> for Report {
    fn from(stored: StoredReport) -> Self {
        let StoredReport { outcome, status, duration_ms, result, truncated, dropped, notice, extras, error, reach } =
            stored;
        let failure = error.map(|error| Box::new(Failure::worded(outcome, reach, Wording::Sentence(error.into()))));
        Self { failure, status, duration_ms, result, truncated, dropped, notice, extras }
    }
}
