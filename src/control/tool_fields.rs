//! The fields of a create or a patch, and what they make of a tool.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::bounded::{Number, Text};
use crate::json::{Raw, present};
use crate::refusal::{Code, Refusal};
use crate::seal::Keyring;
use crate::tool::headers::{self, Headers, Sending};
use crate::tool::{
    DEFAULT_TIMEOUT_MS, Definition, Delivery, Dialect, MAX_TIMEOUT_MS, ToolKind, ToolName, ToolRecord, no_parameters,
};

/// `None` if omitted, `Some(None)` if null.
type Given<T> = Option<Option<T>>;

/// An omitted field is left alone, and null returns a field to its default.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolFields {
    /// What the model calls the tool. Unique in the organisation.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = String, pattern = "^[a-z][a-z0-9_]{0,63}$")]
    pub name: Option<ToolName>,
    /// Tells the model what the tool does and when to use it.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = String, min_length = 1, max_length = 1000)]
    pub description: Option<Text<1, 1000>>,
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = ToolKind)]
    pub kind: Option<ToolKind>,
    /// A JSON Schema of type `object`. By default the tool takes no arguments.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Object>)]
    pub parameters: Given<Raw>,
    /// `basic`, the default, is a subset that every provider takes; `json_schema` is 2020-12 or draft-07.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Dialect>)]
    pub parameters_dialect: Given<Dialect>,
    /// A webhook's public `https://` address.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, max_length = 2048)]
    pub url: Given<String>,
    /// The deadline of a call; 10000 by default.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1000, maximum = 30000)]
    pub timeout_ms: Given<Number<1000, MAX_TIMEOUT_MS>>,
    /// A call runs only after the person has confirmed it.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<bool>)]
    pub ask_first: Given<bool>,
    /// App tools only: the call ends as soon as the app is told.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<bool>)]
    pub action_only: Given<bool>,
    /// What the agent says while it waits.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, max_length = 200)]
    pub filler: Given<Text<0, 200>>,
    /// Whether a call may be sent again or aborted, and where its repeats are caught.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Delivery>)]
    pub delivery: Given<Delivery>,
    /// Webhooks only: up to ten headers for every call, replaced as a whole and never shown again.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    pub headers: Given<Headers>,
    /// Refuses the patch with 409 if the tool is no longer at this version.
    pub expected_version: Option<i64>,
}

impl ToolFields {
    /// The schema and dialect that `tool` would have, if these fields change either.
    pub fn changed_schema(&self, tool: &Definition) -> Option<(Raw, Dialect)> {
        let given = |schema: &Option<Raw>| {
            schema.clone().filter(|schema| !is_empty_object(schema)).unwrap_or_else(no_parameters)
        };
        let schema = self.parameters.as_ref().map_or_else(|| tool.parameters.clone(), given);
        let dialect = self.parameters_dialect.map_or(tool.parameters_dialect, Option::unwrap_or_default);
        (self.parameters.is_some() || self.parameters_dialect.is_some()).then_some((schema, dialect))
    }

    pub fn apply(self, tool: &mut ToolRecord, keyring: &Keyring) -> Result<(), Refusal> {
        let definition = &mut tool.definition;
        if let Some(changed) = self.changed_schema(definition) {
            (definition.parameters, definition.parameters_dialect) = changed;
        }
        set(&mut definition.name, self.name.map(Into::into));
        set(&mut definition.description, self.description.map(Into::into));

        set(&mut definition.url, self.url.map(|url| url.map(|url| url.trim().to_owned())));
        set(&mut definition.timeout_ms, self.timeout_ms.map(|ms| ms.map_or(DEFAULT_TIMEOUT_MS, Number::get)));
        set(&mut definition.delivery, self.delivery.map(Option::unwrap_or_default));
        set(&mut definition.ask_first, self.ask_first.map(Option::unwrap_or_default));
        set(&mut definition.action_only, self.action_only.map(Option::unwrap_or_default));
        set(&mut definition.filler, self.filler.map(|filler| filler.map(Into::into)));
        let headers = self.headers.map(Option::unwrap_or_default);
        let names = |headers: &Headers| headers.keys().map(|name| name.trim().to_owned()).collect();
        set(&mut definition.header_names, headers.as_ref().map(names));

        check_kind(definition)?;
        if let Some(headers) = headers {
            headers::parse(&headers, Sending::Envelope)?;
            let sealed = (!headers.is_empty()).then(|| keyring.seal(tool.headers_place(), &headers));
            tool.sealed_headers = sealed.transpose()?;
        }
        Ok(())
    }
}

fn set<T>(field: &mut T, given: Option<T>) {
    if let Some(value) = given {
        *field = value;
    }
}

fn is_empty_object(value: &Raw) -> bool {
    value.text().starts_with('{') && value.document().root().members().next().is_none()
}

fn check_kind(definition: &Definition) -> Result<(), Refusal> {
    let foreign: &[(&str, bool)] = match definition.kind {
        ToolKind::Webhook if definition.url.is_none() => {
            return Err(Refusal::at(Code::Validation, "url", "is required for a webhook tool"));
        }
        ToolKind::Webhook => &[("action_only", definition.action_only)],
        ToolKind::App => &[("url", definition.url.is_some()), ("headers", !definition.header_names.is_empty())],
    };
    match foreign.iter().find(|(_, is_set)| *is_set) {
        Some((field, _)) => {
            Err(Refusal::invalid(field, format!("does not apply to a tool of kind {}", definition.kind.name())))
        }
        None => Ok(()),
    }
}
