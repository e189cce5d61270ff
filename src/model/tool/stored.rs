//! A definition as the store keeps it.
//!
//! The first release ignores a field that it does not know, and later erases it. So a definition that uses anything newer
//! is wrapped in a way that the first release cannot read. It then refuses to start, and cannot be the one to lose the field.

use std::sync::LazyLock;

use indexmap::IndexMap;

use super::auth::Auth;
use super::flat::FlatDefinition;
use super::{Definition, KindName, ToolKind};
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
    let mut fields = fields(&definition.clone().into());
    fields.retain(|name, value| ALWAYS_STORED.contains(&name.as_str()) || value.text() != DEFAULTS[name].text());
    let plain = Raw::of(&fields);
    match newer_field(definition) {
        Some(_) => Raw::of(&IndexMap::from([("kind", Raw::of(WRAPPER_KIND)), ("definition", plain)])),
        None => plain,
    }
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
    let is_set = [
        ("confirm_prompt", definition.confirm_prompt.is_some()),
        ("annotations", definition.annotations.is_some()),
        ("repeat_window_secs", definition.repeat_window_secs.is_some()),
    ];
    if let Some((field, _)) = is_set.into_iter().find(|(_, is_set)| *is_set) {
        return Some(field);
    }
    if definition.parameters_dialect == Dialect::JsonSchema && !schema::first_release_takes(&definition.parameters) {
        return Some("parameters");
    }
    let auth = match &definition.kind {
        ToolKind::Webhook(webhook) => webhook.auth.as_deref()?,
        ToolKind::App { .. } => return None,
    };
    match auth {
        Auth::Oauth2ClientCredentials { params, .. } if !params.is_empty() => Some("auth.params"),
        Auth::Oauth2ClientCredentials { client_auth, .. } => client_auth.map(|_| "auth.client_auth"),
        Auth::Mtls { .. } => None,
    }
}

fn fields(flat: &FlatDefinition) -> IndexMap<String, Raw> {
    json::decode_own(json::to_string(flat).as_bytes()).expect("a struct is written as an object")
}
