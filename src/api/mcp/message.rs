//! What the door reads from a JSON-RPC message by itself. rmcp would round numbers and drop repeated keys.

use super::call::ToolCall;
use super::meta::{self, Meta};
use super::usual::Declared;
use crate::base::json::{DecodeError, Document, Kind, Node, Raw};
use crate::model::refusal::{Code, Refusal};

/// rmcp reads what is left of a message on the worker, and reads it many times over.
const MAX_REST_BYTES: usize = 128 << 10;
const MAX_REST_NODES: usize = 1000;

pub struct Message {
    pub form: Form,
    pub method: Method,
    pub arguments: Option<Raw>,
    /// A fault in it is sent later, so that the error has the request's id.
    pub meta: Result<Meta, Refusal>,
}

pub enum Form {
    UsualCall(ToolCall),
    /// For rmcp: the message without a call's arguments and variables.
    Other(String),
}

/// The methods that the door has a part in, each with the id of the request that it is about.
pub enum Method {
    Initialize,
    Call(String),
    Cancel(String),
    Other,
}

impl Message {
    pub fn parse(bytes: &[u8], declared: Option<Declared>) -> Result<Self, Refusal> {
        let document = Document::parse(bytes).map_err(DecodeError::from)?;
        let message = document.root();
        let param = |name| message.get("params")?.get(name);
        let (arguments, meta) = (param("arguments"), param("_meta"));
        let variables = meta.and_then(|meta| meta.get(meta::VARIABLES));
        let lifted: Vec<_> = arguments.into_iter().chain(variables).collect();
        let rest_bytes = message.text().len() - lifted.iter().map(|node| node.text().len()).sum::<usize>();
        let rest_nodes = message.node_count() - lifted.iter().map(|node| node.node_count()).sum::<usize>();
        if rest_bytes > MAX_REST_BYTES || rest_nodes > MAX_REST_NODES {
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
        let usual = declared.and_then(|declared| declared.call_in(message));
        Ok(Self {
            form: usual.map_or_else(|| Form::Other(message.text_replacing(&lifted, "{}")), Form::UsualCall),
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
