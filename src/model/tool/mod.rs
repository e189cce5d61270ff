//! What a tool is: plain types and pure rules.

pub mod auth;
mod basic_schema;
mod declared;
pub mod export;
mod full_schema;
pub mod headers;
mod lookahead;
mod metered;
mod name;
mod parameters;
pub mod request_map;
mod secret;

use serde::{Deserialize, Serialize};

pub use name::ToolName;
pub use parameters::{Dialect, Parameters, no_parameters};
pub use secret::SigningSecrets;

use crate::base::clock::Millis;
use crate::base::json::Raw;
use crate::base::named::named_enum;
use crate::model::seal::{Place, Sealed};

pub const ID_PREFIX: &str = "tl_";
pub const DEFAULT_TIMEOUT_MS: u32 = 10_000;
pub const MAX_TIMEOUT_MS: u32 = 30_000;

named_enum! {
    pub enum ToolKind {
        Webhook = "webhook",
        App = "app",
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

/// A tool as it is stored.
#[derive(Clone)]
pub struct ToolRecord {
    pub id: String,
    pub org_id: String,
    pub definition: Definition,
    pub sealed_secret: Option<Sealed>,
    pub sealed_headers: Option<Sealed>,
    pub sealed_auth: Option<Sealed>,
    pub version: i64,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub failures: Failures,
}

/// All of a tool that may be shown. It is stored as this JSON, so a new field needs a default,
/// and it holds plain types, so that a stricter rule cannot make a stored tool unreadable.
#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub kind: ToolKind,
    /// The arguments that the tool takes, as a JSON Schema.
    #[schema(value_type = Object)]
    pub parameters: Raw,
    #[serde(default)]
    pub parameters_dialect: Dialect,
    /// Null for an app tool.
    pub url: Option<String>,
    pub timeout_ms: u32,
    pub ask_first: bool,
    pub action_only: bool,
    pub filler: Option<String>,
    #[serde(default)]
    pub delivery: Delivery,
    #[serde(default)]
    pub signature_scheme: SignatureScheme,
    /// Null: the platform's.
    pub result_max_bytes: Option<usize>,
    /// Null: all.
    pub result_fields: Option<Vec<String>>,
    #[serde(default)]
    pub result_overflow: Overflow,
    pub request: Option<Box<request_map::RequestMap>>,
    pub auth: Option<Box<auth::Auth>>,
    /// The tool's own headers. Their values are never shown.
    pub header_names: Vec<String>,
    /// The last four characters of the signing secret.
    pub secret_hint: Option<String>,
}

/// A tool's failed calls, stored as this JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    pub window_started_at: Millis,
    pub in_window: u64,
    pub last_at: Option<Millis>,
    pub last_error: Option<String>,
    pub mailed_at: Option<Millis>,
}

impl Definition {
    pub fn timeout(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.timeout_ms.into())
    }

    pub fn blank(kind: ToolKind) -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            kind,
            parameters: no_parameters(),
            parameters_dialect: Dialect::Basic,
            url: None,
            timeout_ms: DEFAULT_TIMEOUT_MS,
            ask_first: false,
            action_only: false,
            filler: None,
            delivery: Delivery::Standard,
            signature_scheme: SignatureScheme::Tool,
            result_max_bytes: None,
            result_fields: None,
            result_overflow: Overflow::Cut,
            request: None,
            auth: None,
            header_names: Vec::new(),
            secret_hint: None,
        }
    }
}

impl ToolRecord {
    /// Not yet saved, so at version 0.
    pub fn blank(org_id: &str, kind: ToolKind) -> Self {
        let now = crate::base::clock::now();
        Self {
            id: crate::model::id::generate(ID_PREFIX),
            org_id: org_id.to_owned(),
            definition: Definition::blank(kind),
            sealed_secret: None,
            sealed_headers: None,
            sealed_auth: None,
            version: 0,
            created_at: now,
            updated_at: now,
            failures: Failures::default(),
        }
    }

    pub fn secret_place(&self) -> Place<'_> {
        Place { column: "tools.sealed_secret", row: &self.id }
    }

    pub fn auth_place(&self) -> Place<'_> {
        Place { column: "tools.sealed_auth", row: &self.id }
    }

    pub fn headers_place(&self) -> Place<'_> {
        Place { column: "tools.sealed_headers", row: &self.id }
    }
}
