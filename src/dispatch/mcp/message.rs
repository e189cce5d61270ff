//! MCP's messages as a client writes and reads them, in each revision.
//!
//! rmcp's client is not used, because it rounds long numbers, keeps a task and a stream for each session, and decides by
//! itself what to send again.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::json::{self, Document, Kind, Node, Raw};

/// It has no handshake and no sessions: each request says who is asking.
pub const STATELESS_REVISION: &str = "2026-07-28";
/// Newest first.
pub const HANDSHAKE_REVISIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
/// Of the requests that a server may make during one of ours.
pub const MAX_SERVER_REQUESTS: usize = 16;
pub const METHOD_NOT_FOUND: i32 = -32601;
const MAX_ID_BYTES: usize = 256;

pub static CLIENT_INFO: LazyLock<Raw> =
    LazyLock::new(|| Raw::of(&json!({"name": "toolgate", "version": env!("CARGO_PKG_VERSION")})));
static STATELESS_META: LazyLock<Raw> = LazyLock::new(|| {
    let names =
        ["protocolVersion", "clientInfo", "clientCapabilities"].map(|name| format!("io.modelcontextprotocol/{name}"));
    let values = [Raw::of(STATELESS_REVISION), CLIENT_INFO.clone(), Raw::empty_object()];
    Raw::of(&indexmap::IndexMap::<_, _>::from_iter(names.into_iter().zip(values)))
});

/// What a request needs in order to be understood.
#[derive(Clone, PartialEq)]
pub struct Session {
    /// `None` until the handshake has settled it.
    pub revision: Option<&'static str>,
    pub id: Option<HeaderValue>,
}

pub struct Request<'a> {
    pub method: &'static str,
    pub params: Params<'a>,
    /// Those that repeat arguments.
    pub headers: Option<&'a HeaderMap>,
    /// Sending it twice does no harm.
    pub is_safe: bool,
}

/// Those of every method that is sent.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Params<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<&'a Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_state: Option<&'a Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<&'a Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<&'a Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_info: Option<&'a Raw>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<&'a Raw>,
}

#[derive(Serialize)]
struct Envelope<'a> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    method: &'static str,
    params: Params<'a>,
}

/// serde_json skips a value of any depth.
#[derive(Deserialize)]
struct DeepResponse {
    id: u32,
    #[serde(rename = "result")]
    _result: IgnoredAny,
}

/// What a body or an event held.
#[derive(Default)]
pub struct Received {
    /// The response to our request, and its place in the text.
    pub response: Option<(Verdict, Range<usize>)>,
    /// What to answer to each request of the server's.
    pub replies: Vec<Bytes>,
}

pub enum Verdict {
    Result,
    /// A result that is nested too deeply for [`Document`].
    DeepResult,
    Error {
        code: Option<i32>,
        /// The server read the request far enough to know its id.
        has_id: bool,
    },
    /// The server is not done, and wants the request again with this `requestState`.
    Continue(Raw),
    NeedsInput,
}

impl Session {
    pub const STATELESS: Self = Self { revision: Some(STATELESS_REVISION), id: None };
    pub const UNOPENED: Self = Self { revision: None, id: None };
    /// Stands for any that a handshake opens.
    pub const SAMPLE: Self = Self { revision: Some(HANDSHAKE_REVISIONS[0]), id: None };

    pub fn is_stateless(&self) -> bool {
        self.revision == Some(STATELESS_REVISION)
    }
}

impl<'a> Request<'a> {
    pub fn new(method: &'static str, params: Params<'a>) -> Self {
        Self { method, params, headers: None, is_safe: true }
    }

    /// Without an id it is a notification.
    pub fn encode(&self, session: &Session, id: Option<u32>) -> Bytes {
        let params = Params { meta: session.is_stateless().then(|| &*STATELESS_META), ..self.params };
        let capacity = 400 + params.arguments.map_or(0, |arguments| arguments.text().len());
        json::to_bytes(&Envelope { jsonrpc: "2.0", id, method: self.method, params }, capacity)
    }
}

/// Whatever is neither the response to `id` nor a request is passed over. 2025-03-26 allows a list of messages.
pub fn receive(text: &str, id: u32) -> Received {
    let mut received = Received::default();
    let Some(document) = Document::of_own(text) else {
        let is_ours = serde_json::from_str::<DeepResponse>(text).is_ok_and(|response| response.id == id);
        return Received { response: is_ours.then_some((Verdict::DeepResult, 0..text.len())), ..received };
    };
    let root = document.root();
    let batch = (root.kind() == Kind::Array).then(|| root.items());
    for message in batch.into_iter().flatten().chain([root]) {
        let given_id = message.get_non_null("id");
        match (message.get("method"), given_id) {
            (Some(method), Some(id))
                if received.replies.len() <= MAX_SERVER_REQUESTS && id.text().len() <= MAX_ID_BYTES =>
            {
                received.replies.push(reply(method, id));
            }
            (Some(_), _) => {}
            (None, _) => {
                let is_ours = |verdict: &Verdict| match given_id {
                    Some(given) => given.text().trim_matches('"').parse() == Ok(id),
                    // A server that could not read a request does not know its id.
                    None => matches!(verdict, Verdict::Error { .. }) && message.get("jsonrpc").is_some(),
                };
                let place = message.position()..message.position() + message.text().len();
                received.response =
                    received.response.or_else(|| Some((verdict(message, given_id.is_some()).filter(is_ours)?, place)));
            }
        }
    }
    received
}

fn verdict(response: Node, has_id: bool) -> Option<Verdict> {
    if let Some(error) = response.get("error").filter(|error| error.kind() == Kind::Object) {
        return Some(Verdict::Error { code: error.get("code").and_then(|code| code.text().parse().ok()), has_id });
    }
    let result = response.get("result").filter(|result| result.kind() == Kind::Object)?;
    if result.get("resultType").and_then(Node::as_str).as_deref() != Some("input_required") {
        return Some(Verdict::Result);
    }
    let has_questions = result.get("inputRequests").is_some_and(|requests| requests.members().next().is_some());
    let state = result.get("requestState").filter(|state| state.kind() == Kind::String && !has_questions);
    Some(state.map_or(Verdict::NeedsInput, |state| Verdict::Continue(state.into())))
}

/// The gateway declares no capability, so it serves nothing but a ping.
fn reply(method: Node, id: Node) -> Bytes {
    let outcome = match method.as_str().as_deref() {
        Some("ping") => r#""result":{}"#,
        _ => r#""error":{"code":-32601,"message":"This client is a gateway, and serves no requests."}"#,
    };
    format!(r#"{{"jsonrpc":"2.0","id":{},{outcome}}}"#, id.text()).into()
}
