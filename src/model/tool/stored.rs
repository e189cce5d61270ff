//! A definition as the store keeps it.
//!
//! The first release ignores a field that it does not know, and later erases it. So a definition that uses anything newer
//! is wrapped in a way that the first release cannot read. It then refuses to start, and cannot be the one to lose the field.

use std::sync::LazyLock;

use indexmap::IndexMap;

use super::auth::Auth;
use super::flat::FlatDefinition;
use super::request_map::{Encoding, RequestMap};
use super::source::{Source, SourceKind};
use super::{Definition, KindName, SignatureScheme, ToolKind, Webhook};
use crate::base::json::{self, DecodeError, Document, FieldError, Raw};
use crate::model::schema::{self, Dialect};

/// The first release cannot read a tool without these. Any other field is stored only if it is not at its default.
const ALWAYS_STORED: [&str; 8] =
    ["name", "description", "kind", "parameters", "timeout_ms", "ask_first", "action_only", "header_names"];
/// The first release shows this in its error.
const WRAPPER_KIND: &str = "needs a later toolgate";

/// Every field that this release knows, with its default.
static DEFAULTS: LazyLock<IndexMap<String, Raw>> = LazyLock::new(|| fields(&FlatDefinition::blank(KindName::Webhook)));

pub fn encode(definition: &Definition) -> Raw {
    let plain = Raw::of(&fields_not_at_default(&definition.clone().into(), &ALWAYS_STORED));
    match newer_field(definition) {
        Some(_) => Raw::of(&IndexMap::from([("kind", Raw::of(WRAPPER_KIND)), ("definition", plain)])),
        None => plain,
    }
}

/// Those in `kept` are given even at their defaults.
pub fn fields_not_at_default(flat: &FlatDefinition, kept: &[&str]) -> IndexMap<String, Raw> {
    let mut fields = fields(flat);
    fields.retain(|name, value| kept.contains(&name.as_str()) || value.text() != DEFAULTS[name].text());
    fields
}

/// Fails on any field or value that this release does not know, since ignoring it could switch off a safeguard.
pub fn decode(stored: &str) -> Result<Definition, DecodeError> {
    let wrapped = stored.strip_prefix(r#"{"kind":""#).and_then(|rest| rest.strip_prefix(WRAPPER_KIND));
    let plain = wrapped.and_then(|rest| rest.strip_prefix(r#"","definition":"#)?.strip_suffix('}')).unwrap_or(stored);
    let flat: FlatDefinition = json::decode_own(plain.as_bytes())?;
    match Document::index(plain).root().entries().find(|(name, _)| !DEFAULTS.contains_key(name.as_ref())) {
        Some((unknown, _)) => Err(FieldError::new("", "is not a known field").under(&unknown).into()),
        None => Ok(flat.try_into()?),
    }
}

/// The first field whose value the first release would ignore or refuse.
pub fn newer_field(definition: &Definition) -> Option<&'static str> {
    let has_newer_schema =
        definition.parameters_dialect == Dialect::JsonSchema && !schema::first_release_takes(&definition.parameters);
    let common = first_set([
        ("confirm_prompt", definition.confirm_prompt.is_some()),
        ("rules", !definition.rules.is_empty()),
        ("rate_limits", !definition.rate_limits.is_empty()),
        ("annotations", definition.annotations.is_some()),
        ("repeat_window_secs", definition.repeat_window_secs.is_some()),
        ("result_variables", definition.result_variables.is_some()),
        ("parameters", has_newer_schema),
    ]);
    common.or_else(|| match &definition.kind {
        ToolKind::Webhook(webhook) => newer_webhook_field(webhook),
        ToolKind::App { .. } => None,
        ToolKind::Mcp(_) | ToolKind::Fetch(_) => Some("kind"),
    })
}

fn newer_webhook_field(webhook: &Webhook) -> Option<&'static str> {
    let own = first_set([
        ("integration", webhook.integration.is_some()),
        ("signature_scheme", webhook.signature_scheme == SignatureScheme::StandardWebhooksEd25519),
        ("result_headers", webhook.result_headers.is_some()),
        ("error_fields", webhook.error_fields.is_some()),
        ("send_variables", webhook.send_variables.is_some()),
        ("request", webhook.request.as_deref().is_some_and(is_newer_mapping)),
    ]);
    own.or_else(|| match webhook.auth.as_deref()? {
        Auth::Oauth2ClientCredentials { params, .. } if !params.is_empty() => Some("auth.params"),
        Auth::Oauth2ClientCredentials { client_auth, .. } => client_auth.map(|_| "auth.client_auth"),
        Auth::Mtls { .. } => None,
        _ => Some("auth.type"),
    })
}

fn is_newer_mapping(map: &RequestMap) -> bool {
    let is_newer = |Source { kind, optional, style }: &Source| {
        let is_first_kind = matches!(kind, SourceKind::Argument(_) | SourceKind::Variable(_) | SourceKind::Constant(_));
        !is_first_kind || *optional || style.is_some()
    };
    map.whole_body.is_some()
        || map.content_type.is_some()
        || !map.sends_caller_headers()
        || !matches!(map.encoding, Encoding::Json | Encoding::Form)
        || map.sources().any(|(_, source)| is_newer(source))
}

fn first_set<const N: usize>(fields: [(&'static str, bool); N]) -> Option<&'static str> {
    fields.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
}

fn fields(flat: &FlatDefinition) -> IndexMap<String, Raw> {
    json::decode_own(json::to_string(flat).as_bytes()).expect("a struct is written as an object")
}
