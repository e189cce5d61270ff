//! An MCP server that is strict about its revision and its sessions, and whose answers a test can replace.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::support::reply::{self, Response};
use crate::support::{Origin, Protocol, Seen};

pub const STATELESS: &str = "2026-07-28";
pub const HANDSHAKE: &str = "2025-11-25";

pub struct McpServer {
    pub origin: Origin,
    state: Arc<Mutex<State>>,
}

type Script = Box<dyn FnMut(&Seen) -> Option<Response> + Send>;

pub struct State {
    pub revision: &'static str,
    pub sessions: HashSet<String>,
    /// For a session that it does not know.
    pub unknown_session_status: u16,
    pub tools: Vec<Value>,
    pub page_size: usize,
    /// The calls that got as far as a tool.
    pub ran: Vec<Seen>,
    opened: usize,
    /// Asked before anything else.
    first: Script,
    /// Asked for a call that has passed all checks. By default its arguments are echoed.
    tool: Script,
}

impl McpServer {
    pub async fn start(revision: &'static str) -> Self {
        Self::on(Protocol::Http1, revision).await
    }

    pub async fn on(protocol: Protocol, revision: &'static str) -> Self {
        let state = Arc::new(Mutex::new(State {
            revision,
            sessions: HashSet::new(),
            unknown_session_status: 404,
            tools: vec![json!({"name": "echo", "description": "Echoes.", "inputSchema": {"type": "object"}})],
            page_size: 100,
            ran: Vec::new(),
            opened: 0,
            first: Box::new(|_| None),
            tool: Box::new(|_| None),
        }));
        let shared = Arc::clone(&state);
        Self { origin: Origin::on(protocol).reply(move |seen| shared.lock().answer(&seen)).await, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn intercept(&self, script: impl FnMut(&Seen) -> Option<Response> + Send + 'static) {
        self.state().first = Box::new(script);
    }

    pub fn on_call(&self, mut script: impl FnMut(&Seen) -> Response + Send + 'static) {
        self.state().tool = Box::new(move |seen| Some(script(seen)));
    }

    /// Those of all requests so far. A reply of the client's has none, and is left out.
    pub fn methods(&self) -> Vec<String> {
        self.origin.requests().iter().filter_map(method).collect()
    }

    pub fn runs(&self) -> usize {
        self.state().ran.len()
    }
}

impl State {
    fn answer(&mut self, seen: &Seen) -> Response {
        if let Some(response) = (self.first)(seen) {
            return response;
        }
        let method = method(seen).unwrap_or_default();
        if method == "initialize" && self.revision != STATELESS {
            self.opened += 1;
            let id = format!("session-{}", self.opened);
            let mut response = result(seen, json!({"protocolVersion": self.revision, "capabilities": {"tools": {}}}));
            response.headers_mut().insert("mcp-session-id", id.parse().unwrap());
            self.sessions.insert(id);
            return response;
        }
        match seen.header("mcp-session-id") {
            _ if seen.header("mcp-protocol-version") != Some(self.revision) => return error(400, seen, -32600),
            _ if self.revision == STATELESS => assert_eq!(seen.header("mcp-method"), Some(&*method)),
            Some(id) if self.sessions.contains(id) => {}
            _ => return error(self.unknown_session_status, seen, -32000),
        }
        match &*method {
            "server/discover" => result(seen, json!({"supportedVersions": [self.revision]})),
            "ping" => result(seen, json!({})),
            "tools/list" => {
                let start = seen.json()["params"]["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let end = self.tools.len().min(start + self.page_size);
                let next = (end < self.tools.len()).then(|| end.to_string());
                result(seen, json!({"tools": self.tools[start..end], "nextCursor": next}))
            }
            "tools/call" => {
                self.ran.push(seen.clone());
                let echo =
                    || result(seen, json!({"content": [], "structuredContent": seen.json()["params"]["arguments"]}));
                (self.tool)(seen).unwrap_or_else(echo)
            }
            _ => reply::bytes(202, &[], ""),
        }
    }
}

pub fn method(seen: &Seen) -> Option<String> {
    serde_json::from_slice::<Value>(&seen.body).ok()?["method"].as_str().map(Into::into)
}

pub fn response_to(seen: &Seen, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": seen.json()["id"], "result": result})
}

pub fn result(seen: &Seen, result: Value) -> Response {
    reply::json(200, response_to(seen, result))
}

pub fn error(status: u16, seen: &Seen, code: i32) -> Response {
    reply::json(
        status,
        json!({"jsonrpc": "2.0", "id": seen.json()["id"], "error": {"code": code, "message": "It says no."}}),
    )
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// Each item is the lines of one event.
pub fn events(events: impl Stream<Item = String> + Send + 'static) -> Response {
    reply::stream_of("text/event-stream", events.map(|lines| Bytes::from(format!("{lines}\r\n\r\n"))))
}

pub fn data(message: Value) -> String {
    format!("data: {message}")
}
