//! A definition with every kind's fields side by side, as the API shows it, a patch edits it and the store keeps it.
//!
//! Both conversions name every field, so a field that is added on one side only does not compile.

use std::mem::take;

use serde::{Deserialize, Serialize};

use super::auth::Auth;
use super::fetch::{self, FetchRules};
use super::request_map::RequestMap;
use super::{
    Annotations, DEFAULT_TIMEOUT_MS, Definition, Delivery, KindName, Overflow, RemoteTool, ResultVariables,
    SignatureScheme, ToolKind, Webhook,
};
use crate::base::json::{FieldError, Raw};
use crate::model::rate_limit::RateLimit;
use crate::model::rules::CallRule;
use crate::model::schema::{Dialect, no_parameters};

/// All of a tool that may be shown.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Definition)]
pub struct FlatDefinition {
    pub name: String,
    pub description: String,
    pub kind: KindName,
    /// The arguments that the tool takes, as a JSON Schema.
    #[schema(value_type = Object)]
    pub parameters: Raw,
    #[serde(default)]
    pub parameters_dialect: Dialect,
    /// Webhooks only. With an integration, a path below its `base_url`.
    pub url: Option<String>,
    /// The integration's name. It is stored as its id, so that a tool follows an integration that is renamed.
    pub integration: Option<String>,
    /// For the kind `mcp`: the server's own name for the tool.
    pub remote_name: Option<String>,
    /// For the kind `mcp`: the `digest` that was approved.
    pub remote_digest: Option<String>,
    /// Null for a kind other than `fetch`.
    pub fetch: Option<Box<FetchRules>>,
    pub timeout_ms: u32,
    pub ask_first: bool,
    /// Null: the tool and its arguments are listed.
    pub confirm_prompt: Option<String>,
    /// The tool's own. Those of its integration hold too, as do its rate limits.
    #[serde(default)]
    pub rules: Vec<CallRule>,
    #[serde(default)]
    pub rate_limits: Vec<RateLimit>,
    pub action_only: bool,
    pub filler: Option<String>,
    /// Null: derived from the method and `delivery`.
    pub annotations: Option<Box<Annotations>>,
    #[serde(default)]
    pub delivery: Delivery,
    /// Null: only the retries of an MCP client are caught.
    pub repeat_window_secs: Option<u32>,
    #[serde(default)]
    pub signature_scheme: SignatureScheme,
    /// Null: the platform's.
    pub result_max_bytes: Option<usize>,
    /// Null: all.
    pub result_fields: Option<Vec<String>>,
    #[serde(default)]
    pub result_overflow: Overflow,
    /// Null: as `result_fields`.
    pub error_fields: Option<Vec<String>>,
    pub result_headers: Option<Vec<String>>,
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    pub result_variables: Option<Box<ResultVariables>>,
    /// Null: all but those that some tool of the organisation has in `result_variables`.
    pub send_variables: Option<Vec<String>>,
    pub request: Option<Box<RequestMap>>,
    pub auth: Option<Box<Auth>>,
    /// The tool's own headers. Their values are never shown.
    pub header_names: Vec<String>,
    /// The last four characters of the signing secret.
    pub secret_hint: Option<String>,
    /// With `standard_webhooks_ed25519`: the key that verifies its calls, as `whpk_…`.
    pub public_key: Option<String>,
}

impl FlatDefinition {
    pub fn blank(kind: KindName) -> Self {
        Self {
            name: String::new(),
            description: String::new(),
            kind,
            parameters: if kind == KindName::Fetch { fetch::parameters() } else { no_parameters() },
            parameters_dialect: Dialect::Basic,
            url: None,
            integration: None,
            remote_name: None,
            remote_digest: None,
            fetch: None,
            timeout_ms: DEFAULT_TIMEOUT_MS,
            ask_first: false,
            confirm_prompt: None,
            rules: Vec::new(),
            rate_limits: Vec::new(),
            action_only: false,
            filler: None,
            annotations: None,
            delivery: Delivery::Standard,
            repeat_window_secs: None,
            signature_scheme: SignatureScheme::Tool,
            result_max_bytes: None,
            result_fields: None,
            result_overflow: Overflow::Cut,
            error_fields: None,
            result_headers: None,
            result_variables: None,
            send_variables: None,
            request: None,
            auth: None,
            header_names: Vec::new(),
            secret_hint: None,
            public_key: None,
        }
    }
}

impl From<Definition> for FlatDefinition {
    fn from(definition: Definition) -> Self {
        let Definition {
            name,
            description,
            kind,
            parameters,
            parameters_dialect,
            timeout_ms,
            ask_first,
            confirm_prompt,
            rules,
            rate_limits,
            filler,
            annotations,
            delivery,
            repeat_window_secs,
            result_max_bytes,
            result_fields,
            result_overflow,
            result_variables,
        } = definition;
        let common = Self {
            name,
            description,
            parameters,
            parameters_dialect,
            timeout_ms,
            ask_first,
            confirm_prompt,
            rules,
            rate_limits,
            filler,
            annotations,
            delivery,
            repeat_window_secs,
            result_max_bytes,
            result_fields,
            result_overflow,
            result_variables,
            ..Self::blank(kind.name())
        };
        match kind {
            ToolKind::Webhook(webhook) => {
                let Webhook {
                    url,
                    integration,
                    signature_scheme,
                    request,
                    auth,
                    header_names,
                    secret_hint,
                    public_key,
                    result_headers,
                    error_fields,
                    send_variables,
                } = *webhook;
                Self {
                    url: Some(url),
                    integration,
                    signature_scheme,
                    request,
                    auth,
                    header_names,
                    secret_hint,
                    public_key,
                    result_headers,
                    error_fields,
                    send_variables,
                    ..common
                }
            }
            ToolKind::App { action_only } => Self { action_only, ..common },
            ToolKind::Mcp(remote) => {
                let RemoteTool { integration, remote_name, remote_digest, result_headers, error_fields } = *remote;
                let (integration, remote_name) = (Some(integration), Some(remote_name));
                Self { integration, remote_name, remote_digest, result_headers, error_fields, ..common }
            }
            ToolKind::Fetch(fetch) => Self { fetch: Some(fetch), ..common },
        }
    }
}

impl TryFrom<FlatDefinition> for Definition {
    type Error = FieldError;

    /// Each kind takes its own fields. Any that is still set afterwards belongs to another kind, and is refused.
    fn try_from(mut flat: FlatDefinition) -> Result<Self, FieldError> {
        let required = |field| FieldError::new(field, "is required for a tool of kind mcp");
        let kind = match flat.kind {
            KindName::Webhook => ToolKind::Webhook(Box::new(Webhook {
                url: take(&mut flat.url).ok_or_else(|| FieldError::new("url", "is required for a webhook tool"))?,
                signature_scheme: take(&mut flat.signature_scheme),
                request: take(&mut flat.request),
                auth: take(&mut flat.auth),
                header_names: take(&mut flat.header_names),
                secret_hint: take(&mut flat.secret_hint),
                public_key: take(&mut flat.public_key),
                integration: take(&mut flat.integration),
                result_headers: take(&mut flat.result_headers),
                error_fields: take(&mut flat.error_fields),
                send_variables: take(&mut flat.send_variables),
            })),
            KindName::App => ToolKind::App { action_only: take(&mut flat.action_only) },
            KindName::Mcp => ToolKind::Mcp(Box::new(RemoteTool {
                integration: take(&mut flat.integration).ok_or_else(|| required("integration"))?,
                remote_name: take(&mut flat.remote_name).ok_or_else(|| required("remote_name"))?,
                remote_digest: take(&mut flat.remote_digest),
                result_headers: take(&mut flat.result_headers),
                error_fields: take(&mut flat.error_fields),
            })),
            KindName::Fetch => ToolKind::Fetch(take(&mut flat.fetch).unwrap_or_default()),
        };
        let FlatDefinition {
            name,
            description,
            kind: kind_name,
            parameters,
            parameters_dialect,
            url,
            timeout_ms,
            ask_first,
            confirm_prompt,
            rules,
            rate_limits,
            action_only,
            filler,
            annotations,
            delivery,
            repeat_window_secs,
            signature_scheme,
            result_max_bytes,
            result_fields,
            result_overflow,
            result_variables,
            request,
            auth,
            header_names,
            secret_hint,
            public_key,
            integration,
            result_headers,
            error_fields,
            send_variables,
            remote_name,
            remote_digest,
            fetch,
        } = flat;
        let still_set = [
            ("url", url.is_some()),
            ("headers", !header_names.is_empty()),
            ("request", request.is_some()),
            ("auth", auth.is_some()),
            ("signature_scheme", signature_scheme != SignatureScheme::default()),
            ("secret_hint", secret_hint.is_some()),
            ("public_key", public_key.is_some()),
            ("integration", integration.is_some()),
            ("result_headers", result_headers.is_some()),
            ("error_fields", error_fields.is_some()),
            ("send_variables", send_variables.is_some()),
            ("action_only", action_only),
            ("remote_name", remote_name.is_some()),
            ("remote_digest", remote_digest.is_some()),
            ("fetch", fetch.is_some()),
        ];
        if let Some((field, _)) = still_set.into_iter().find(|(_, is_set)| *is_set) {
            return Err(FieldError::new(field, format!("does not apply to a tool of kind {}", kind_name.name())));
        }
        Ok(Self {
            name,
            description,
            kind,
            parameters,
            parameters_dialect,
            timeout_ms,
            ask_first,
            confirm_prompt,
            rules,
            rate_limits,
            filler,
            annotations,
            delivery,
            repeat_window_secs,
            result_max_bytes,
            result_fields,
            result_overflow,
            result_variables,
        })
    }
}
