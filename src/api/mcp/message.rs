//! What the door reads from a JSON-RPC message before rmcp gets it. rmcp would round numbers and drop repeated keys.

use super::meta::{self, Meta};
use crate::base::json::{DecodeError, Document, Kind, Node, Raw};
use crate::model::refusal::{Code, Refusal};

/// rmcp reads what is left of a message on the worker, and reads it many times over.
const MAX_REST_BYTES: usize = 128 << 10;
const MAX_REST_NODES: usize = 1000;

pub struct Message {
    /// The message without a call's arguments and variables.
    pub rest: String,
    pub method: Method,
    pub arguments: Option<Raw>,
    /// A fault in it is for rmcp to send, so that the error has the request's id.
    pub meta: Result<Meta, Refusal>,
}

/// The methods that the door has a part in, each with the id of the request that it is about.
pub enum Method {
    Initialize,
    Call(String),
    Cancel(String),
    Other,
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let document = Document::parse(bytes).map_err(DecodeError::from)?;
        let message = document.root();
        let param = |name| message.get("params")?.get(name);
        let (arguments, meta) = (param("arguments"), param("_meta"));
        let variables = meta.and_then(|meta| meta.get(meta::VARIABLES));
        let lifted: Vec<_> = arguments.into_iter().chain(variables).collect();
        let rest = message.text_replacing(&lifted, "{}");
        let rest_nodes = message.node_count() - lifted.iter().map(|node| node.node_count()).sum::<usize>();
        if rest.len() > MAX_REST_BYTES || rest_nodes > MAX_REST_NODES {
            let limits = format!("{MAX_REST_BYTES} bytes and {MAX_REST_NODES} keys and values");
            let problem = format!("Apart from its arguments and variables, a message holds at most {limits}.");
            return Err(Refusal::new(Code::TooLarge, problem));
        }
        let method = match message.get("method").and_then(Node::as_str).as_deref() {
            Some("initialize") => Some(Method::Initialize),
            Some("tools/call") => message.get("id").map(request_id).map(Method::Call),
            Some("notifications/cancelled") => param("requestId").map(request_id).map(Method::Cancel),
            _ => None,
        };
        Ok(Self {
            rest,
            method: method.unwrap_or(Method::Other),
            arguments: arguments.filter(|arguments| arguments.kind() != Kind::Null).map(Raw::from),
            meta: meta.map_or_else(|| Ok(Meta::default()), Meta::parse),
        })
    }
}

/// The same text however a string is escaped, and never the same for a string and a number.
fn request_id(id: Node) -> String {
    id.as_str().map_or_else(|| id.text().to_owned(), |text| format!("\"{text}"))
}
