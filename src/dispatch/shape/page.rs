//! Takes as much of a page as fits in one result.

use serde::Serialize;

use super::notice::Notice;
use crate::base::json;
use crate::dispatch::answer::{Garbling, PagePart, status_in_words};
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};

pub struct Excerpt {
    pub json: String,
    pub notices: Vec<Notice>,
    /// The text ends here, and the page does not.
    pub truncated: bool,
    pub failure: Option<Failure>,
}

#[derive(Serialize)]
struct Shown<'a> {
    url: &'a str,
    title: Option<&'a str>,
    text: &'a str,
    next_offset: Option<usize>,
}

pub fn excerpt(
    &PagePart { ref page, offset, is_of_another_copy }: &PagePart,
    max_bytes: usize,
) -> Result<Excerpt, Failure> {
    let failure = (!page.status.is_success()).then(|| {
        let clause = format!("The page's server answered {}", status_in_words(page.status));
        Failure { retry_after: page.retry_after, ..Failure::new(Outcome::HttpError, Reach::Answered, clause) }
    });
    // An error page is not the text that the offset counts in.
    let offset = if failure.is_some() { 0 } else { offset };
    let mut starts = page.text.char_indices().map(|(start, _)| start).chain([page.text.len()]);
    let Some(rest) = starts.nth(offset).map(|start| &page.text[start..]) else {
        let clause =
            format!("The offset is past the end of the page, which has {} characters", page.text.chars().count());
        return Err(Failure::new(Outcome::InvalidArguments, Reach::Answered, clause));
    };

    let title = page.title.as_deref().map(|title| within(title, max_bytes / 8));
    let mut shown = Shown { url: &page.url, title, text: "", next_offset: Some(u32::MAX as usize) };
    // However long the URL is, reading on must get somewhere.
    let room = max_bytes.saturating_sub(json::encoded_len(&shown)).max(max_bytes / 8).max(MAX_CHAR_BYTES);
    shown.text = within(rest, room);
    let is_last = shown.text.len() == rest.len();
    shown.next_offset = (!is_last && failure.is_none()).then(|| offset + shown.text.chars().count());

    let garbling = page.garbling.and_then(|garbling| match garbling {
        Garbling::InvalidIn(charset) => {
            shown.text.contains(char::REPLACEMENT_CHARACTER).then_some(Notice::Undecodable(charset))
        }
        Garbling::UnknownCharset => Some(Notice::UnknownCharset),
    });
    let cut = match (is_last, &failure) {
        (true, _) => page.cut_because.map(Notice::PageCut),
        (false, Some(_)) => Some(Notice::Cut(max_bytes)),
        (false, None) => None,
    };
    let (truncated, anew) = (cut.is_some(), (is_of_another_copy && offset > 0).then_some(Notice::PageFetchedAnew));
    Ok(Excerpt {
        json: json::to_string(&shown),
        notices: [garbling, anew, cut].into_iter().flatten().collect(),
        truncated,
        failure,
    })
}

/// That of a control character, written as `\u0000`.
const MAX_CHAR_BYTES: usize = 6;

/// The longest start of `text` that takes at most `room` bytes inside a JSON string.
fn within(text: &str, mut room: usize) -> &str {
    let too_much = |symbol: char| {
        let bytes = match symbol {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => MAX_CHAR_BYTES,
            _ => symbol.len_utf8(),
        };
        room.checked_sub(bytes).map(|left| room = left).is_none()
    };
    &text[..text.find(too_much).unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::Value;

    use super::*;
    use crate::dispatch::answer::Page;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Config::default() })]

        #[test]
        fn parts_fit_and_join_up(text in "[a\"\\\\\n\u{1}é😀]{0,400}", title in ".{0,90}", max_bytes in 1..400_usize) {
            let page = Arc::new(Page {
                status: http::StatusCode::OK,
                retry_after: None,
                url: "https://a.test/".into(),
                title: Some(title),
                text: text.clone(),
                garbling: None,
                cut_because: None,
            });
            let (mut joined, mut next) = (String::new(), Some(0));
            while let Some(offset) = next {
                let part = PagePart { page: Arc::clone(&page), offset, is_of_another_copy: false };
                let json = excerpt(&part, max_bytes).unwrap().json;
                prop_assert!(json.len() <= max_bytes.max(100), "{}", json);
                let shown: Value = serde_json::from_str(&json).unwrap();
                joined.push_str(shown["text"].as_str().unwrap());
                next = shown["next_offset"].as_u64().map(|offset| offset as usize);
                prop_assert!(next.is_none_or(|next| next > offset));
            }
            prop_assert_eq!(joined, text);
        }
    }
}
