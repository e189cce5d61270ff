//! All that a tenant says about a tool, apart from its secrets.
//!
//! These hold plain types, so that a stricter rule in a later release cannot make a stored tool unreadable.

use std::time::Duration;

use indexmap::IndexMap;

use super::Annotations;
use super::auth::Auth;
use super::fetch::FetchRules;
use super::request_map::RequestMap;
use crate::base::json::Raw;
use crate::base::named::named_enum;
use crate::model::rate_limit::RateLimit;
use crate::model::rules::CallRule;
use crate::model::schema::Dialect;

pub const DEFAULT_TIMEOUT_MS: u32 = 10_000;
pub const MAX_TIMEOUT_MS: u32 = 30_000;
pub const MAX_REPEAT_WINDOW_SECS: u32 = 3600;

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub kind: ToolKind,
    pub parameters: Raw,
    pub parameters_dialect: Dialect,
    pub timeout_ms: u32,
    pub ask_first: bool,
    pub confirm_prompt: Option<String>,
    pub rules: Vec<CallRule>,
    pub rate_limits: Vec<RateLimit>,
    pub filler: Option<String>,
    pub annotations: Option<Box<Annotations>>,
    pub delivery: Delivery,
    pub repeat_window_secs: Option<u32>,
    pub result_max_bytes: Option<usize>,
    pub result_fields: Option<Vec<String>>,
    pub result_overflow: Overflow,
    pub result_variables: Option<Box<ResultVariables>>,
}

/// Each variable's name, and the path in an answer from which its value is taken.
pub type ResultVariables = IndexMap<String, String>;

/// Match this without a wildcard, so that the compiler finds every place that a new kind must decide something.
#[derive(Clone)]
pub enum ToolKind {
    Webhook(Box<Webhook>),
    App {
        /// The call ends as soon as the app is told.
        action_only: bool,
    },
    Mcp(Box<RemoteTool>),
    Fetch(Box<FetchRules>),
}

#[derive(Clone)]
pub struct Webhook {
    /// With an integration, the path that is appended to its `base_url`.
    pub url: String,
    /// The integration's id.
    pub integration: Option<String>,
    pub signature_scheme: SignatureScheme,
    /// Without a mapping, the envelope is sent.
    pub request: Option<Box<RequestMap>>,
    pub auth: Option<Box<Auth>>,
    pub header_names: Vec<String>,
    pub secret_hint: Option<String>,
    pub public_key: Option<String>,
    pub result_headers: Option<Vec<String>>,
    pub error_fields: Option<Vec<String>>,
    pub send_variables: Option<Vec<String>>,
}

/// A tool of a remote MCP server.
#[derive(Clone)]
pub struct RemoteTool {
    /// The integration's id.
    pub integration: String,
    pub remote_name: String,
    /// Of the server's definition, when it was approved. A tool that was written by hand may have none.
    pub remote_digest: Option<String>,
    pub result_headers: Option<Vec<String>>,
    pub error_fields: Option<Vec<String>>,
}

named_enum! {
    #[schema(as = ToolKind)]
    pub enum KindName {
        Webhook = "webhook",
        App = "app",
        Mcp = "mcp",
        Fetch = "fetch",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum Delivery {
        #[default]
        Standard = "standard",
        Idempotent = "idempotent",
        AtMostOnce = "at_most_once",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum SignatureScheme {
        #[default]
        Tool = "tool",
        StandardWebhooks = "standard_webhooks",
        StandardWebhooksEd25519 = "standard_webhooks_ed25519",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum Overflow {
        #[default]
        Cut = "cut",
        Shrink = "shrink",
    }
}

impl Definition {
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.into())
    }

    pub fn integration_id(&self) -> Option<&str> {
        match &self.kind {
            ToolKind::Webhook(webhook) => webhook.integration.as_deref(),
            ToolKind::Mcp(remote) => Some(&remote.integration),
            ToolKind::App { .. } | ToolKind::Fetch(_) => None,
        }
    }

    /// Its `error_fields` and its `result_headers`.
    pub fn answer_settings(&self) -> (Option<&[String]>, Option<&[String]>) {
        match &self.kind {
            ToolKind::Webhook(webhook) => (webhook.error_fields.as_deref(), webhook.result_headers.as_deref()),
            ToolKind::Mcp(remote) => (remote.error_fields.as_deref(), remote.result_headers.as_deref()),
            ToolKind::App { .. } | ToolKind::Fetch(_) => (None, None),
        }
    }

    /// Whether a job that may have run must never be sent again.
    pub fn has_jobs_sent_once(&self) -> bool {
        match (self.delivery, &self.kind) {
            (Delivery::Idempotent, _) => false,
            // MCP has no idempotency key, by which a server could tell a retry from a new call.
            (Delivery::AtMostOnce, _) | (Delivery::Standard, ToolKind::Mcp(_)) => true,
            (Delivery::Standard, ToolKind::Webhook(_) | ToolKind::App { .. } | ToolKind::Fetch(_)) => false,
        }
    }

    pub fn remote(&self) -> Option<&RemoteTool> {
        if let ToolKind::Mcp(remote) = &self.kind { Some(remote) } else { None }
    }

    pub fn webhook(&self) -> Option<&Webhook> {
        match &self.kind {
            ToolKind::Webhook(webhook) => Some(webhook),
            ToolKind::App { .. } | ToolKind::Mcp(_) | ToolKind::Fetch(_) => None,
        }
    }
}

impl ToolKind {
    pub fn name(&self) -> KindName {
        match self {
            Self::Webhook(_) => KindName::Webhook,
            Self::App { .. } => KindName::App,
            Self::Mcp(_) => KindName::Mcp,
            Self::Fetch(_) => KindName::Fetch,
        }
    }
}
