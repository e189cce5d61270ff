//! The tools of a `tools/list` answer. rmcp would build and write them on the worker, and they can be megabytes, so it
//! answers with none and they are put in afterwards.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::response::Response;
use rmcp::model::Tool;
use serde_json::json;

use super::encode::ours;
use super::meta;
use crate::api::unread;
use crate::base::json::{self, Document};
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;
use crate::model::schema::{self, Reader};
use crate::model::tool::{Annotations, Definition};
use crate::service::catalog::Org;

pub async fn fill(response: Response, org: Arc<Org>, agent_id: RuntimeId) -> Result<Response, Refusal> {
    let (head, empty) = response.into_parts();
    let (empty, owner) = (to_bytes(empty, usize::MAX).await.map_err(|_| Refusal::internal())?, Arc::clone(&org));
    let filling = org.lane.heavy(move || {
        let answer = Document::parse(&empty).map_err(|_| Refusal::internal())?;
        let place = answer.root().get("result").and_then(|result| result.get("tools")).ok_or_else(Refusal::internal)?;
        let tools: Vec<_> = owner.offered_tools(&agent_id).iter().map(|tool| listed(&tool.record.definition)).collect();
        let filled = answer.root().text_replacing(&[place], &json::to_string(&tools));
        unread::if_room(filled.len(), &owner.memory, || filled.into())
    });
    filling.await.map(|filled| Response::from_parts(head, Body::from(filled)))
}

/// As text, since a schema takes many times its size as a `Value`.
fn listed(tool: &Definition) -> json::Raw {
    let schema = rmcp::model::object(json::to_value(schema::export(&tool.parameters, Reader::Mcp).document().root()));
    let Definition { name, description, ask_first, filler, timeout_ms, delivery, .. } = tool;
    let mut listed = Tool::new(name.clone(), description.clone(), schema);
    listed.annotations = Some(ours(json!(Annotations::of(tool))));
    let own = json!({"ask_first": ask_first, "filler": filler, "timeout_ms": timeout_ms, "delivery": delivery});
    listed.meta = Some(ours(json!({meta::LISTED: own})));
    json::Raw::of(&listed)
}
