//! Whatever an MCP server sends, as a message or as a tool's definition, gives a result that fits or a tool that saves.

use http::StatusCode;

use crate::dispatch::answer::{Answer, HttpAnswer};
use crate::dispatch::mcp::message::{Verdict, receive};
use crate::dispatch::mcp::param_headers::ParamHeaders;
use crate::dispatch::redact::Secrets;
use crate::dispatch::shape::Shaping;
use crate::model::schema::{Dialect, Parameters};
use crate::service::remote_tools::Offer;

const MAX_BYTES: usize = 60;

pub fn check(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let (is_message, is_tool) = (check_message(text), Offer::of(text.to_owned()).is_some_and(check_offer));
    is_message || is_tool
}

fn check_message(text: &str) -> bool {
    let received = receive(text, 1);
    for reply in &received.replies {
        let reply: &serde_json::value::RawValue = serde_json::from_slice(reply).expect("a reply is JSON");
        assert!(reply.get().len() < 512, "a server can size a reply");
    }
    let Some((verdict @ (Verdict::Result | Verdict::Error { .. }), place)) = received.response else {
        return !received.replies.is_empty();
    };
    let answer = HttpAnswer {
        status: StatusCode::OK,
        retry_after: None,
        text: text[place].to_owned(),
        complete: true,
        binary_description: None,
        garbling: None,
        headers: None,
        secrets: Secrets::default(),
        is_personal: false,
        unread: None,
    };
    let report = Shaping::cut_at(MAX_BYTES).report_here(Answer::Mcp(answer));
    assert!(!(report.is_ok() && matches!(verdict, Verdict::Error { .. })), "an error passed for a result");
    if let Some(result) = &report.result {
        assert!(result.document().root().as_str().map_or(result.text().len(), |text| text.len()) <= MAX_BYTES);
    }
    let error = report.error().unwrap_or_default().replace(|symbol: char| symbol.is_ascii_digit(), "");
    let own_sentences = ["", "The tool reported an error.", "The MCP server answered with the JSON-RPC error"];
    assert!(
        own_sentences.iter().any(|own| own.trim_end_matches('.') == error.trim_end_matches([' ', '-', '.'])),
        "{error}"
    );
    true
}

fn check_offer(offer: Offer) -> bool {
    let fitted = offer.fitted();
    assert!((1..=1000).contains(&fitted.description.chars().count()));
    let Ok(schema) = fitted.parameters else { return false };
    Parameters::compile_new(&schema, Dialect::JsonSchema).expect("an approvable schema saves");
    ParamHeaders::of(schema.document().root()).expect("its headers can be sent");
    true
}
