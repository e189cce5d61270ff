//! Asks a server for all its tools, page by page.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::message::{Params, Request, Verdict};
use super::rpc::{Conversation, Response};
use super::server::Server;
use super::session;
use crate::base::budget::Share;
use crate::base::json::Raw;
use crate::dispatch::answer::{HttpAnswer, status_in_words};
use crate::dispatch::http::read::ReadError;
use crate::dispatch::http::standalone::Standalone;
use crate::dispatch::http::{Exchange, Peer};
use crate::infra::egress::Client;
use crate::infra::tenant::Tenant;
use crate::model::call::Invocation;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::report::Report;

const MAX_PAGES: usize = 500;
const MAX_TOOLS: usize = 2000;
/// It is more than for a call's answer, since most servers list everything in one page.
const MAX_PAGE_BYTES: usize = 4 << 20;
const MAX_BYTES: usize = 8 << 20;

/// These are read with serde_json, which takes a value of any depth, so that one tool's schema cannot hide the others.
#[derive(Deserialize)]
struct Message<T> {
    result: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cursor<'a> {
    #[serde(borrow)]
    next_cursor: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tools<'a> {
    #[serde(borrow)]
    tools: Vec<&'a RawValue>,
}

/// Each definition's JSON as the server wrote it, apart from any credential in it; and the memory that they take.
pub async fn list_tools(
    server: &Arc<Server>,
    client: &Arc<Client>,
    tenant: &Arc<Tenant>,
    asker: &Invocation,
    deadline: Instant,
) -> Result<(Vec<String>, Share), Report> {
    let (mut tools, mut memory, mut cursor, mut bytes) = (Vec::new(), tenant.memory.empty_share(), None, 0);
    for _ in 0..MAX_PAGES {
        let mut standalone = Standalone::new(client, tenant);
        let exchange = standalone.exchange(Peer::McpServer, deadline, MAX_PAGE_BYTES);
        let exchange = &mut Exchange { call: Some(asker), secrets: server.secrets.clone(), ..exchange };
        let request = Request::new("tools/list", Params { cursor: cursor.as_ref(), ..Params::default() });
        let Response { answer, verdict, .. } =
            session::ask(&mut Conversation { server, tenant, exchange }, &request).await?;
        let Some(Verdict::Result | Verdict::DeepResult) = verdict else {
            return Err(match answer.status.is_success() {
                true => failed("answered with a JSON-RPC error, so it may have no tools"),
                false => failed(&format!("answered {}", status_in_words(answer.status))),
            });
        };
        bytes += answer.text.len();
        memory.grow_if_plenty(answer.text.len()).map_err(|_| Failure::from(ReadError::NoMemory))?;
        let (page, next) =
            tenant.lane.heavy(move || split(answer)).await.ok_or_else(|| failed("gave no list of tools"))?;
        tools.extend(page);
        if tools.len() > MAX_TOOLS || bytes > MAX_BYTES {
            return Err(failed(&format!("lists over {MAX_TOOLS} tools, or over {} MiB of them", MAX_BYTES >> 20)));
        }
        cursor = next;
        if cursor.is_none() {
            return Ok((tools, memory));
        }
    }
    Err(failed(&format!("still names a next page after {MAX_PAGES}")))
}

/// A page's tools, and the cursor of the next.
fn split(mut answer: HttpAnswer) -> Option<(Vec<String>, Option<Raw>)> {
    // The cursor goes back as it came, even if it holds a credential.
    let cursor = serde_json::from_str::<Message<Cursor>>(&answer.text).ok()?.result.next_cursor;
    let cursor =
        cursor.filter(|cursor| cursor.get() != r#""""#).map(|cursor| Raw::parse(cursor.get())).transpose().ok()?;
    answer.redact();
    let tools = serde_json::from_str::<Message<Tools>>(&answer.text).ok()?.result.tools;
    Some((tools.into_iter().take(MAX_TOOLS + 1).map(|tool| tool.get().to_owned()).collect(), cursor))
}

fn failed(how: &str) -> Report {
    Failure::new(Outcome::BadResponse, Reach::Answered, format_args!("The MCP server {how}")).into()
}
