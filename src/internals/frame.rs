//! An app's frame is either refused with a reason that fits a close frame, or read as serde_json reads it.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::dispatch::app::frames;
use crate::dispatch::shape::Shaping;
use crate::model::outcome::Outcome;

const MAX_BYTES: usize = 40;

#[derive(Deserialize)]
struct Frame {
    r#type: serde_json::Value,
    call_id: String,
    error: Option<IgnoredAny>,
}

pub fn check(input: &[u8]) -> bool {
    let (call_id, answer) = match frames::decode_result(input) {
        Ok(decoded) => decoded,
        Err(closing) => {
            assert!(matches!(closing.code, 1007 | 1008) && (1..=123).contains(&closing.reason.len()));
            return false;
        }
    };
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let expected: Frame = serde_json::from_slice(input).expect("an accepted frame is JSON");
    assert!(expected.r#type.to_string().to_lowercase().contains("tool_result"));
    assert_eq!(call_id, expected.call_id);

    let report = Shaping::cut_at(MAX_BYTES).report_here(answer);
    assert_eq!(report.outcome(), if expected.error.is_some() { Outcome::AppError } else { Outcome::Ok });
    if let Some(result) = &report.result {
        assert!(result.document().root().as_str().map_or(result.text().len(), |text| text.len()) <= MAX_BYTES);
    }
    if let Some(error) = &report.error() {
        assert_eq!(
            crate::base::json::without_quoted(error, |_| false),
            "The app reported an error: \"…\".",
            "the app's words reach the log"
        );
        assert!(!error.contains(['\n', '\r']));
    }
    true
}
