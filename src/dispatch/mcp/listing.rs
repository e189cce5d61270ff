//! Asks a server for all its tools, page by page.

use std::sync::Arc;

use tokio::time::Instant;

use super::message::{Params, Request, Verdict};
use super::rpc::{Conversation, Response};
use super::server::Server;
use super::session;
use crate::base::budget::Share;
use crate::base::json::{Document, Kind, Node, Raw};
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

/// Each definition as the server wrote it, apart from any credential in it; and the memory that they take.
pub async fn list_tools(
    server: &Arc<Server>,
    client: &Arc<Client>,
    tenant: &Arc<Tenant>,
    asker: &Invocation,
    deadline: Instant,
) -> Result<(Vec<Raw>, Share), Report> {
    let (mut tools, mut memory, mut cursor, mut bytes) = (Vec::new(), tenant.memory.empty_share(), None, 0);
    for _ in 0..MAX_PAGES {
        let mut standalone = Standalone::new(client, tenant);
        let exchange = standalone.exchange(Peer::McpServer, deadline, MAX_PAGE_BYTES);
        let exchange = &mut Exchange { call: Some(asker), secrets: server.secrets.clone(), ..exchange };
        let request = Request::new("tools/list", Params { cursor: cursor.as_ref(), ..Params::default() });
        let Response { answer, verdict, .. } =
            session::ask(&mut Conversation { server, tenant, exchange }, &request).await?;
        let Some(Verdict::Result) = verdict else {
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
fn split(mut answer: HttpAnswer) -> Option<(Vec<Raw>, Option<Raw>)> {
    // The cursor goes back as it came, even if it holds a credential.
    let is_cursor = |cursor: &Node| cursor.kind() != Kind::Null && cursor.text() != r#""""#;
    let cursor = Document::index(&answer.text).root().get("result")?.get("nextCursor").filter(is_cursor).map(Raw::from);
    answer.redact();
    let document = Document::of_own(&answer.text)?;
    let tools = document.root().get("result")?.get("tools").filter(|tools| tools.kind() == Kind::Array)?;
    Some((tools.items().take(MAX_TOOLS + 1).map(Raw::from).collect(), cursor))
}

fn failed(how: &str) -> Report {
    Failure::new(Outcome::BadResponse, Reach::Answered, format_args!("The MCP server {how}")).into()
}
