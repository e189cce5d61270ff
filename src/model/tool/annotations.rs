//! MCP's hints on what a tool does, by which a client may decide what to run without asking.

use serde::{Deserialize, Serialize};

use super::request_map::Method;
use super::{Definition, Delivery, ToolKind};

/// Named as MCP names them. They only inform clients, and change nothing in how a call is made.
#[derive(Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Annotations {
    /// A name for people to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 200)]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world_hint: Option<bool>,
}

impl Annotations {
    /// The tool's own, or else what its method and delivery imply.
    pub fn of(tool: &Definition) -> Self {
        tool.annotations.as_deref().cloned().unwrap_or_else(|| Self::derived(tool))
    }

    fn derived(tool: &Definition) -> Self {
        let method = match &tool.kind {
            ToolKind::Webhook(webhook) => webhook.request.as_ref().map(|map| map.method),
            ToolKind::Fetch(_) => Some(Method::Get),
            ToolKind::App { .. } | ToolKind::Mcp(_) => None,
        };
        // A tenant who asks for `at_most_once` knows of an effect, whatever the method suggests.
        let may_repeat = tool.delivery != Delivery::AtMostOnce;
        let reads_only = may_repeat && method == Some(Method::Get);
        let method_is_idempotent = matches!(method, Some(Method::Get | Method::Put | Method::Delete));
        Self {
            read_only_hint: Some(reads_only),
            destructive_hint: (reads_only || method == Some(Method::Delete)).then_some(!reads_only),
            idempotent_hint: Some(tool.delivery == Delivery::Idempotent || (may_repeat && method_is_idempotent)),
            open_world_hint: matches!(tool.kind, ToolKind::Fetch(_)).then_some(true),
            title: None,
        }
    }
}
