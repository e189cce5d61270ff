//! Takes what a model should read out of the JSON-RPC response to a `tools/call`.

use std::borrow::Cow;

use super::notice::Notice;
use crate::base::json::{Document, Kind, Node};
use crate::dispatch::answer::HttpAnswer;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};

/// Leaves that as the answer's text. A server's own words are there too, and not in the failure, since only the text is
/// redacted and cut.
pub fn unwrap(answer: &mut HttpAnswer) -> (Option<Failure>, Vec<Notice>) {
    let (text, failure, notice) = {
        let document = Document::of_own(&answer.text);
        let member = |name| document.as_ref()?.root().get_non_null(name);
        match member("error") {
            Some(error) => of_error(error),
            None => of_result(member("result")),
        }
    };
    (answer.text, answer.binary_description) = (text, None);
    (failure, notice.into_iter().collect())
}

type Unwrapped = (String, Option<Failure>, Option<Notice>);

fn of_error(error: Node) -> Unwrapped {
    // Only the codes that JSON-RPC reserves are sure to hold nothing of the answer, and this sentence is logged.
    let code =
        error.get("code").and_then(|code| code.text().parse().ok()).filter(|code| (-32768..=-32000).contains(code));
    let code = code.map(|code: i32| format!(" {code}")).unwrap_or_default();
    let clause = format!("The MCP server answered with the JSON-RPC error{code}");
    (error.text().to_owned(), Some(Failure::new(Outcome::ToolError, Reach::Answered, clause)), None)
}

fn of_result(result: Option<Node>) -> Unwrapped {
    let member = |name| result?.get_non_null(name);
    let is_error = member("isError").is_some_and(|flag| flag.text() == "true");
    let failure = is_error.then(|| Failure::new(Outcome::ToolError, Reach::Answered, "The tool reported an error"));
    let blocks = member("content").filter(|content| content.kind() == Kind::Array).into_iter().flat_map(Node::items);
    // Some servers give an empty one with every error, and the reason as text.
    match member("structuredContent").filter(|structured| !is_error || structured.node_count() > 1) {
        Some(structured) => {
            let others = blocks.filter(|block| text_at(*block, "type").as_deref() != Some("text")).count();
            (structured.text().to_owned(), failure, (others > 0).then_some(Notice::OtherContent(others)))
        }
        None => {
            let mut text = String::new();
            for (index, block) in blocks.filter_map(in_words).enumerate() {
                text.extend([if index == 0 { "" } else { "\n" }, &block]);
            }
            (text, failure, None)
        }
    }
}

/// `None` for what is no block. A description is never much longer than the block that it stands for.
fn in_words(block: Node<'_>) -> Option<Cow<'_, str>> {
    let (kind, holder) = (text_at(block, "type")?, block.get("resource").unwrap_or(block));
    if let Some(text) = text_at(holder, "text") {
        return Some(text);
    }
    let base64 = text_at(holder, "data").or_else(|| text_at(holder, "blob"));
    let size = base64.map(|base64| format!("{} bytes", base64.trim_end_matches('=').len() * 3 / 4).into());
    let facts = ["name", "uri", "mimeType"].into_iter().filter_map(|name| text_at(holder, name)).chain(size);
    Some(format!("[{kind} content: {}]", facts.collect::<Vec<_>>().join(", ")).into())
}

fn text_at<'a>(object: Node<'a>, name: &str) -> Option<Cow<'a, str>> {
    let value = object.get(name).filter(|value| value.kind() == Kind::String)?;
    // JavaScript can cut a text in the middle of a surrogate pair. Its escapes are then shown as they were written.
    value.as_str().or_else(|| Some(value.text()[1..value.text().len() - 1].into()))
}
