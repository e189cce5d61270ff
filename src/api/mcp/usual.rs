//! Recognises a `tools/call` as clients usually write it, so that it need not pass through rmcp, which would double its CPU.
//!
//! Nothing is refused here. Whatever is not recognised goes to rmcp, which knows every revision's rules and errors.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use rmcp::model::ProtocolVersion;

use super::call::{PersonsReply, ToolCall};
use super::client::Client;
use super::headers::accepts_json;
use crate::base::json::{Kind, Node};
use crate::dispatch::mcp::{METHOD, NAME, PROTOCOL_VERSION, SESSION_ID};

const META_REVISION: &str = "io.modelcontextprotocol/protocolVersion";
const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// What the headers say of the message.
pub enum Declared {
    Before2026,
    /// This revision repeats the method and the tool's name in headers.
    CallIn2026 {
        tool: HeaderValue,
    },
}

impl Declared {
    pub fn in_headers(headers: &HeaderMap) -> Option<Self> {
        let media_type = headers.get(CONTENT_TYPE)?.as_bytes().split(|byte| *byte == b';').next()?;
        if media_type != b"application/json" || !accepts_json(headers) {
            return None;
        }
        at_most_one(headers.get_all(SESSION_ID))?;
        let Some(revision) = at_most_one(headers.get_all(PROTOCOL_VERSION))? else { return Some(Self::Before2026) };
        let revision = ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| known.as_str() == revision)?;
        if revision.has_initialize() {
            return Some(Self::Before2026);
        }
        let (method, tool) = (at_most_one(headers.get_all(METHOD))??, at_most_one(headers.get_all(NAME))??);
        // A name that starts so is in base64.
        let is_plain = tool.to_str().is_ok_and(|tool| !tool.starts_with("=?"));
        (*revision == ProtocolVersion::V_2026_07_28 && method == "tools/call" && is_plain)
            .then(|| Self::CallIn2026 { tool: tool.clone() })
    }

    /// `None` unless the message is a call that agrees with the headers, and has no unusual member.
    pub fn call_in(self, message: Node) -> Option<ToolCall> {
        let [jsonrpc, id, method, params] = only_members(message, ["jsonrpc", "id", "method", "params"])?;
        let [name, _, meta] = only_members(params?, ["name", "arguments", "_meta"])?;
        let (id, tool) = (id?, name?.as_str()?);
        let is_call = jsonrpc?.text() == r#""2.0""# && method?.text() == r#""tools/call""#;
        let is_id = id.as_str().is_some() || id.text().parse::<i64>().is_ok();
        if !is_call || !is_id || meta.is_some_and(|meta| meta.kind() != Kind::Object) {
            return None;
        }
        let in_meta = |name: &str| {
            let entries = meta.into_iter().flat_map(Node::entries);
            at_most_one(entries.filter(|(key, _)| key == name).map(|(_, value)| value))
        };
        let client = match (self, in_meta(META_REVISION)?) {
            (Self::Before2026, None) => Client::Before2026,
            (Self::CallIn2026 { tool: declared }, Some(revision))
                if declared == *tool && revision.as_str()? == ProtocolVersion::V_2026_07_28.as_str() =>
            {
                Client::since_2026(serde_json::from_str(in_meta(META_CAPABILITIES)??.text()).ok()?)
            }
            _ => return None,
        };
        Some(ToolCall { id: id.into(), tool: tool.into_owned(), client, reply: PersonsReply::None })
    }
}

/// The outer `None` if there are more.
fn at_most_one<T>(items: impl IntoIterator<Item = T>) -> Option<Option<T>> {
    let mut items = items.into_iter();
    let first = items.next();
    items.next().is_none().then_some(first)
}

/// The values of `names`. `None` if the object has any other member, or one of these twice.
fn only_members<'a, const N: usize>(object: Node<'a>, names: [&str; N]) -> Option<[Option<Node<'a>>; N]> {
    let mut values = [None; N];
    for (key, value) in object.entries() {
        if values[names.iter().position(|name| *name == key)?].replace(value).is_some() {
            return None;
        }
    }
    Some(values)
}
