//! Makes an answer fit a model: redacts it, takes its variables out, filters it, and then cuts or shrinks it.

mod fields;
mod headers;
mod mcp_result;
mod notice;
mod page;
mod shrink;
mod variables;

use std::sync::Arc;

pub use fields::Fields;

use self::headers::ResultHeaders;
use self::notice::Notice;
use self::variables::Variables;
use super::answer::{Answer, Garbling, HttpAnswer, PagePart};
use super::http::KeptHeaders;
use super::redact::REDACTED;
use crate::base::json::{Document, Raw, SyntaxError};
use crate::base::offload::Lane;
use crate::model::failure::{Failure, Wording};
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::{Extras, Report};
use crate::model::tool::{Definition, Overflow};

#[derive(Clone)]
pub struct Shaping {
    pub max_bytes: usize,
    pub fields: Option<Arc<Fields>>,
    /// In place of `fields`, for an answer that is not a 2xx.
    pub error_fields: Option<Arc<Fields>>,
    pub variables: Option<Arc<Variables>>,
    pub headers: Option<Arc<ResultHeaders>>,
    pub overflow: Overflow,
    /// The result is a string even if the answer is JSON.
    pub as_text: bool,
    /// For a test, whose report has every header of the answer.
    pub shows_all_headers: bool,
}

#[derive(Default)]
pub struct Shaped {
    pub result: Option<Raw>,
    pub truncated: bool,
    pub dropped: Option<Raw>,
    pub notices: Vec<Notice>,
    pub is_json: bool,
    pub variables: Option<Raw>,
}

/// An answer that cannot be filtered or have its variables taken out, and that is therefore not shown.
#[derive(Debug, thiserror::Error)]
pub enum Unfilterable {
    #[error("longer than the gateway reads")]
    TooLong,
    #[error("nested too deeply")]
    TooDeep,
    #[error("not JSON")]
    NotJson,
    #[error("only a string")]
    OnlyAString,
    #[error("one whose variables take over {0} bytes")]
    VariablesTooLong(usize),
}

impl Shaping {
    pub fn new(tool: &Definition, platform_max_bytes: usize) -> Self {
        let ((error_fields, result_headers), fields) = (tool.answer_settings(), |paths| Arc::new(Fields::new(paths)));
        Self {
            max_bytes: tool.result_max_bytes.unwrap_or(usize::MAX).min(platform_max_bytes),
            fields: tool.result_fields.as_deref().map(fields),
            error_fields: error_fields.map(fields),
            variables: tool.result_variables.as_ref().map(|paths| Arc::new(Variables::new(paths, platform_max_bytes))),
            headers: result_headers.map(|names| Arc::new(ResultHeaders::new(names))),
            overflow: tool.result_overflow,
            as_text: false,
            shows_all_headers: false,
        }
    }

    pub fn cut_at(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            fields: None,
            error_fields: None,
            variables: None,
            headers: None,
            overflow: Overflow::Cut,
            as_text: false,
            shows_all_headers: false,
        }
    }

    /// How much of an answer has to be read, given the most that the gateway reads of any.
    pub fn bytes_needed(&self, response_max_bytes: usize) -> usize {
        if self.needs_whole_answer() || self.error_fields.is_some() { response_max_bytes } else { self.max_bytes }
    }

    pub fn headers_needed(&self) -> KeptHeaders<'_> {
        self.headers.as_deref().map_or(KeptHeaders::None, ResultHeaders::kept)
    }

    pub async fn report(&self, lane: &Lane, answer: Answer) -> Report {
        let shaping = self.clone();
        lane.sized(answer.size(), move || shaping.report_here(answer)).await
    }

    /// The same, on this thread however long the answer is.
    pub fn report_here(&self, answer: Answer) -> Report {
        match answer {
            Answer::Http(answer) => self.report_http(answer.status_failure(), answer, Vec::new()),
            Answer::Mcp(mut answer) => {
                let (failure, notices) = mcp_result::unwrap(&mut answer);
                self.report_http(failure, answer, notices)
            }
            Answer::Page(part) => self.report_page(&part),
            Answer::Json(value) => into_report(self.apply_to_value(value), None),
            Answer::Final(report) => report,
        }
    }

    /// The part is made to fit, so it is never cut again.
    fn report_page(&self, part: &PagePart) -> Report {
        let page::Excerpt { json, notices, truncated, failure } = match page::excerpt(part, self.max_bytes) {
            Ok(excerpt) => excerpt,
            Err(failure) => return failure.into(),
        };
        let shaped = Self { max_bytes: usize::MAX, ..self.clone() }.apply(&json, true);
        let shaped = shaped.map(|mut shaped| {
            shaped.notices.extend(notices);
            Shaped { truncated, ..shaped }
        });
        Report { status: Some(part.page.status.as_u16()), ..into_report(shaped, failure) }
    }

    fn report_http(&self, failure: Option<Failure>, mut answer: HttpAnswer, mut notices: Vec<Notice>) -> Report {
        let (was_redacted, mut shaped) = (answer.redact(), self.apply_to_body(&answer, failure.is_some()));
        let mut headers = None;
        if let (Some(wanted), Some(answered)) = (&self.headers, &answer.headers) {
            headers = Some(wanted.pick(answered, &mut notices)).filter(|picked| !picked.is_empty());
        }
        if let Ok(Shaped { result, truncated, notices: all, .. }) = &mut shaped {
            let shown = result.iter().map(Raw::text).chain(headers.iter().flatten().map(|(_, value)| value.as_str()));
            // A cut can fall inside the mark.
            let is_marked = was_redacted && (*truncated || shown.into_iter().any(|text| text.contains(REDACTED)));
            all.extend(is_marked.then_some(Notice::Redacted).into_iter().chain(notices));
        }
        let mut report = into_report(shaped, failure);
        report.status = Some(answer.status.as_u16());
        if let Some(failure) = &mut report.failure {
            failure.retry_after = answer.retry_after;
        }
        if headers.is_some() {
            report.extras_mut().headers = headers;
        }
        if self.shows_all_headers {
            report.extras_mut().response_headers = answer.headers.map(|headers| *headers);
        }
        report
    }

    fn apply_to_body(&self, answer: &HttpAnswer, is_error: bool) -> Result<Shaped, Unfilterable> {
        let text = &answer.text;
        let shaped = match &self.error_fields {
            Some(fields) if is_error => {
                Self { fields: Some(Arc::clone(fields)), ..self.clone() }.apply(text, answer.complete)
            }
            _ => self.apply(text, answer.complete),
        };
        let mut shaped = match shaped {
            // An error page holds no fields to hide, and says what went wrong.
            Err(Unfilterable::NotJson) if is_error && self.variables.is_none() => Ok(self.cut(text, true)),
            shaped => shaped,
        };
        if let Ok(shaped) = &mut shaped
            && let Some(result) = &shaped.result
        {
            match (&answer.binary_description, answer.garbling) {
                (Some(description), _) if !shaped.is_json => {
                    *shaped = Shaped { result: Some(Raw::of(description)), ..Shaped::default() };
                }
                (_, Some(Garbling::InvalidIn(charset))) if result.text().contains(char::REPLACEMENT_CHARACTER) => {
                    shaped.notices.push(Notice::Undecodable(charset));
                }
                (_, Some(Garbling::UnknownCharset)) if !shaped.is_json => shaped.notices.push(Notice::UnknownCharset),
                _ => {}
            }
        }
        shaped
    }

    fn needs_whole_answer(&self) -> bool {
        self.fields.is_some() || self.variables.is_some() || self.overflow == Overflow::Shrink
    }

    /// For an answer that is JSON already. A long string is cut as the text that it holds.
    fn apply_to_value(&self, value: Option<Raw>) -> Result<Shaped, Unfilterable> {
        let Some(value) = value else { return Ok(Shaped::default()) };
        match value.document().root().as_str().filter(|_| !self.needs_whole_answer()) {
            Some(text) if text.len() > self.max_bytes => Ok(self.cut(&text, false)),
            Some(_) => Ok(Shaped { result: Some(value.clone()), ..Shaped::default() }),
            None => self.apply(value.text(), true),
        }
    }

    /// `complete` says whether `text` is the whole answer.
    pub fn apply(&self, text: &str, complete: bool) -> Result<Shaped, Unfilterable> {
        if !self.needs_whole_answer() || (complete && text.is_empty()) {
            return Ok(self.cut(text, complete));
        }
        let parsed = match complete.then(|| Document::parse(text.as_bytes())) {
            Some(Ok(document)) => Ok(document),
            Some(Err(SyntaxError::TooDeep)) => Err(Unfilterable::TooDeep),
            Some(Err(SyntaxError::Malformed(_))) => Err(Unfilterable::NotJson),
            None => Err(Unfilterable::TooLong),
        };
        if let Some(variables) = &self.variables {
            let (rest, taken) = variables.take(parsed?.root())?;
            let shaped = Self { variables: None, ..self.clone() }.apply(&rest, true)?;
            return Ok(Shaped { variables: Some(taken), is_json: true, ..shaped });
        }
        let Some(fields) = &self.fields else {
            return Ok(
                parsed.map_or_else(|_| self.cut(text, complete), |json| shrink::to_fit(json.root(), self.max_bytes))
            );
        };
        let document = parsed?;
        let kept = fields.keep(document.root());
        let mut shaped = match self.overflow {
            Overflow::Cut => Shaped { is_json: true, ..self.cut(&kept, true) },
            Overflow::Shrink => shrink::to_fit(Document::index(&kept).root(), self.max_bytes),
        };
        shaped.notices.extend(fields.would_empty(document.root()).then_some(Notice::EmptiedByFilter));
        Ok(shaped)
    }

    fn cut(&self, text: &str, complete: bool) -> Shaped {
        let truncated = !complete || text.len() > self.max_bytes;
        if truncated || self.as_text {
            let prefix = &text[..text.floor_char_boundary(self.max_bytes)];
            let notices = Vec::from_iter(truncated.then_some(Notice::Cut(self.max_bytes)));
            return Shaped { result: Some(Raw::of(prefix)), truncated, notices, ..Shaped::default() };
        }
        match Raw::parse(text) {
            Ok(json) => Shaped { result: Some(json), is_json: true, ..Shaped::default() },
            Err(_) => Shaped { result: (!text.is_empty()).then(|| Raw::of(text)), ..Shaped::default() },
        }
    }
}

fn into_report(shaped: Result<Shaped, Unfilterable>, failure: Option<Failure>) -> Report {
    match shaped {
        Ok(Shaped { result, truncated, dropped, notices, variables, .. }) => {
            let notice = notices.iter().map(Notice::to_string).reduce(|first, next| format!("{first} {next}"));
            let extras =
                variables.map(|variables| Box::new(Extras { variables: Some(variables), ..Extras::default() }));
            Report { result, truncated, dropped, notice, extras, failure: failure.map(Box::new), ..Report::default() }
        }
        Err(reason) => {
            let lead = match failure.as_ref().map(|failure| &failure.wording) {
                Some(Wording::Clause(status)) => format!("{status}, and"),
                _ => "The tool ran, but".to_owned(),
            };
            let clause = format!("{lead} its answer is {reason}, so it cannot be filtered and is not shown");
            let personal = failure.is_some_and(|failure| failure.personal);
            Failure { personal, ..Failure::new(Outcome::BadResponse, Reach::Answered, clause) }.into()
        }
    }
}
