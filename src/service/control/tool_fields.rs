//! The fields of a create or a patch, and what they make of a tool.

use indexmap::IndexMap;
use serde::Deserialize;
use utoipa::ToSchema;

use super::auth_fields::{AuthFields, Earlier};
use super::tool_rules;
use crate::base::bounded::{Number, Text};
use crate::base::json::{Raw, present, quoted};
use crate::infra::config::Limits;
use crate::model::integration::IntegrationRecord;
use crate::model::rate_limit::{self, RateLimit};
use crate::model::refusal::Refusal;
use crate::model::rules::{self, CallRule};
use crate::model::schema::Dialect;
use crate::model::seal::Keyring;
use crate::model::tool::auth::{AuthSecrets, AuthType};
use crate::model::tool::fetch::FetchRules;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::headers::{self, Headers, Sending};
use crate::model::tool::request_map::RequestMap;
use crate::model::tool::{
    Annotations, DEFAULT_TIMEOUT_MS, Definition, Delivery, KindName, MAX_REPEAT_WINDOW_SECS, MAX_TIMEOUT_MS, Overflow,
    ResultVariables, SignatureScheme, ToolName, ToolRecord,
};

pub const MAX_REMOTE_NAME_CHARS: usize = 256;

/// `None` if omitted, `Some(None)` if null.
type Given<T> = Option<Option<T>>;

/// An omitted field is left alone, and null returns a field to its default.
#[derive(Clone, Default, Deserialize, ToSchema)]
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
    #[schema(value_type = KindName)]
    pub kind: Option<KindName>,
    /// A JSON Schema of type `object`. By default the tool takes no arguments.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Object>)]
    pub parameters: Given<Raw>,
    /// `basic`, the default, is a subset that every provider takes; `json_schema` is 2020-12 or draft-07.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Dialect>)]
    pub parameters_dialect: Given<Dialect>,
    /// A webhook's public `https://` address. With an integration, a path such as `/orders/{id}`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, max_length = 2048)]
    pub url: Given<String>,
    /// For a webhook or the kind `mcp`: the name or id of the integration whose `base_url`, `headers` and `auth` it uses.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub integration: Given<String>,
    /// For the kind `mcp`: the server's own name for the tool.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, min_length = 1, max_length = 256)]
    pub remote_name: Given<Text<1, MAX_REMOTE_NAME_CHARS>>,
    /// For the kind `mcp`: the `digest` of the server's definition that this tool stands for. Approving sets it.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, min_length = 1, max_length = 100)]
    pub remote_digest: Given<Text<1, 100>>,
    /// For the kind `fetch`. Replaced as a whole.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<FetchRules>)]
    pub fetch: Given<Box<FetchRules>>,
    /// The deadline of a call; 10000 by default.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1000, maximum = 30000)]
    pub timeout_ms: Given<Number<1000, MAX_TIMEOUT_MS>>,
    /// A call runs only after the person has confirmed it.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<bool>)]
    pub ask_first: Given<bool>,
    /// What the person is asked, such as `Refund order {id}?`. Each name in braces is a declared argument.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, max_length = 500)]
    pub confirm_prompt: Given<Text<0, 500>>,
    /// Conditions that deny a call or make it ask first, replaced as a whole.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<CallRule>>, max_items = 32)]
    pub rules: Given<Vec<CallRule>>,
    /// How often it may be called, over all replicas. Replaced as a whole.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<RateLimit>>, max_items = 10)]
    pub rate_limits: Given<Vec<RateLimit>>,
    /// App tools only: the call ends as soon as the app is told.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<bool>)]
    pub action_only: Given<bool>,
    /// What the agent says while it waits.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<String>, max_length = 200)]
    pub filler: Given<Text<0, 200>>,
    /// MCP's hints for clients, replaced as a whole. By default they follow from the method and `delivery`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Annotations>)]
    pub annotations: Given<Box<Annotations>>,
    /// Whether a call may be sent again or aborted, and where its repeats are caught.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Delivery>)]
    pub delivery: Given<Delivery>,
    /// For this long, an equal call in the same session gets the first one's result, whatever its `call_id`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 0, maximum = 3600)]
    pub repeat_window_secs: Given<Number<0, MAX_REPEAT_WINDOW_SECS>>,
    /// Webhooks only: up to ten headers for every call, replaced as a whole and never shown again.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    pub headers: Given<Headers>,
    /// `standard_webhooks` adds the three headers of that specification, and `standard_webhooks_ed25519` signs them with a key pair.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<SignatureScheme>)]
    pub signature_scheme: Given<SignatureScheme>,
    /// Where answers are cut. At most the platform's, which is the default.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub result_max_bytes: Given<Number<1, { u32::MAX }>>,
    /// Dot paths to keep from a JSON answer, applied through arrays.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>, min_items = 1, max_items = 100)]
    pub result_fields: Given<Vec<Text<1, 256>>>,
    /// `shrink` keeps a long JSON answer valid, where `cut` makes it a string.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Overflow>)]
    pub result_overflow: Given<Overflow>,
    /// For a webhook or the kind `mcp`: as `result_fields`, for an answer that is an error. By default the same paths.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>, min_items = 1, max_items = 100)]
    pub error_fields: Given<Vec<Text<1, 256>>>,
    /// For a webhook or the kind `mcp`: the headers of the answer that the result has too.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>, max_items = 10)]
    pub result_headers: Given<Vec<Text<1, 256>>>,
    /// Up to 20 names, each with the dot path of a value that moves from the answer to the result's `variables`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    pub result_variables: Given<IndexMap<String, Text<1, 256>>>,
    /// The variables that the envelope carries. By default all but those that some tool has in `result_variables`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>, max_items = 100)]
    pub send_variables: Given<Vec<Text<1, 256>>>,
    /// Webhooks only: call a REST API instead of sending the envelope.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<RequestMap>)]
    pub request: Given<Box<RequestMap>>,
    /// Webhooks only. Replaced as a whole, and its secret is never shown again.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<AuthFields>)]
    pub auth: Given<AuthFields>,
    /// Refuses the patch with 409 if the tool is no longer at this version.
    pub expected_version: Option<i64>,
}

/// The secrets that a write gives, before they are sealed.
pub struct NewSecrets {
    headers: Option<Headers>,
    auth: Given<AuthSecrets>,
}

impl ToolFields {
    /// What keeps these fields from being a whole tool.
    pub fn faults_as_create(&self) -> impl Iterator<Item = Refusal> {
        let required =
            [("name", self.name.is_some()), ("description", self.description.is_some()), ("kind", self.kind.is_some())];
        create_faults(required, self.expected_version)
    }

    /// The checks against the platform's settings.
    pub fn check_settings(&self, kind: KindName, limits: &Limits, keyring: &Keyring) -> Result<(), Refusal> {
        let most = limits.result_max_bytes;
        if let Some(bytes) = self.result_max_bytes.flatten().map(Number::get).filter(|bytes| *bytes as usize > most) {
            let problem = format!("must be at most the platform's {most}, not {bytes}");
            return Err(Refusal::invalid("result_max_bytes", problem));
        }
        match kind {
            KindName::Webhook => Ok(keyring.sealing_key().map(drop)?),
            KindName::App | KindName::Mcp | KindName::Fetch => Ok(()),
        }
    }

    /// Each URL that these fields give `tool` and that must pass the guard, after its field.
    pub fn destinations<'a>(&'a self, tool: &FlatDefinition) -> Vec<(&'static str, &'a str)> {
        let url = self.url.iter().flatten().filter(|_| self.integration_of(tool).is_none());
        let token_url = self.auth.iter().flatten().filter_map(AuthFields::token_url);
        match tool.kind {
            KindName::Webhook => {
                url.map(|url| ("url", &**url)).chain(token_url.map(|url| ("auth.token_url", url))).collect()
            }
            KindName::App | KindName::Mcp | KindName::Fetch => Vec::new(),
        }
    }

    /// The schema and dialect that `tool` would have, if these fields change either.
    pub fn changed_schema(&self, tool: &FlatDefinition) -> Option<(Raw, Dialect)> {
        let given = |schema: &Option<Raw>| {
            let default = || FlatDefinition::blank(tool.kind).parameters;
            schema.clone().filter(|schema| !is_empty_object(schema)).unwrap_or_else(default)
        };
        let schema = self.parameters.as_ref().map_or_else(|| tool.parameters.clone(), given);
        let dialect = self.parameters_dialect.map_or(tool.parameters_dialect, Option::unwrap_or_default);
        (schema.text() != tool.parameters.text() || dialect != tool.parameters_dialect).then_some((schema, dialect))
    }

    /// The name or id of the integration that `tool` would have, with these fields.
    pub fn integration_of<'a>(&'a self, tool: &'a FlatDefinition) -> Option<&'a str> {
        self.integration.as_ref().unwrap_or(&tool.integration).as_deref()
    }

    /// Lays these fields over `tool`, and checks what results. `integration` is the one of [`Self::integration_of`].
    /// With `earlier`, `auth` may leave out its secrets.
    pub fn apply(
        self,
        mut tool: FlatDefinition,
        integration: Option<&IntegrationRecord>,
        earlier: Option<Earlier>,
    ) -> Result<(Definition, NewSecrets), Refusal> {
        match self.changed_schema(&tool) {
            Some(_) if tool.kind == KindName::Fetch => {
                return Err(Refusal::invalid("parameters", "are fixed for a tool of kind fetch, as is their dialect"));
            }
            Some(changed) => (tool.parameters, tool.parameters_dialect) = changed,
            None => {}
        }
        // Every field is named, so that a new one cannot be accepted and then ignored.
        let Self {
            name,
            description,
            kind: _,
            parameters: _,
            parameters_dialect: _,
            url,
            integration: _,
            remote_name,
            remote_digest,
            fetch,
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
            headers,
            signature_scheme,
            result_max_bytes,
            result_fields,
            result_overflow,
            error_fields,
            result_headers,
            result_variables,
            send_variables,
            request,
            auth,
            expected_version: _,
        } = self;
        let trimmed = |text: String| text.trim().to_owned();
        set(&mut tool.name, name.map(Into::into));
        set(&mut tool.description, description.map(Into::into));
        set(&mut tool.url, url.map(|url| url.map(trimmed)));
        tool.integration = integration.map(|integration| integration.id.clone());
        set(&mut tool.remote_name, remote_name.map(|name| name.map(Into::into)));
        set(&mut tool.remote_digest, remote_digest.map(|digest| digest.map(|digest| trimmed(digest.into()))));
        set(&mut tool.fetch, fetch);
        set(&mut tool.timeout_ms, timeout_ms.map(|ms| ms.map_or(DEFAULT_TIMEOUT_MS, Number::get)));
        set(&mut tool.delivery, delivery.map(Option::unwrap_or_default));
        set(&mut tool.ask_first, ask_first.map(Option::unwrap_or_default));
        let sentence = |text: Text<0, 500>| Some(trimmed(text.into())).filter(|text| !text.is_empty());
        set(&mut tool.confirm_prompt, confirm_prompt.map(|prompt| prompt.and_then(sentence)));
        set(&mut tool.rules, rules.map(Option::unwrap_or_default).map(rules::checked).transpose()?);
        set(&mut tool.rate_limits, rate_limits.map(Option::unwrap_or_default).map(rate_limit::checked).transpose()?);
        set(&mut tool.annotations, annotations);
        set(&mut tool.repeat_window_secs, repeat_window_secs.map(|secs| secs.map(Number::get)));
        set(&mut tool.action_only, action_only.map(Option::unwrap_or_default));
        set(&mut tool.filler, filler.map(|filler| filler.map(Into::into)));
        set(&mut tool.signature_scheme, signature_scheme.map(Option::unwrap_or_default));
        set(&mut tool.result_max_bytes, result_max_bytes.map(|bytes| bytes.map(|bytes| bytes.get() as usize)));
        let trim_all = |paths: Vec<Text<1, 256>>| paths.into_iter().map(String::from).map(trimmed).collect();
        set(&mut tool.result_fields, result_fields.map(|paths| paths.map(trim_all)));
        set(&mut tool.result_overflow, result_overflow.map(Option::unwrap_or_default));
        set(&mut tool.error_fields, error_fields.map(|paths| paths.map(trim_all)));
        set(
            &mut tool.result_headers,
            result_headers.map(|names| names.filter(|names| !names.is_empty()).map(trim_all)),
        );
        set(&mut tool.send_variables, send_variables.map(|names| names.map(trim_all)));
        set(
            &mut tool.result_variables,
            result_variables.map(|paths| trimmed_variables(paths.unwrap_or_default())).transpose()?,
        );
        request.iter().flatten().try_for_each(|map| tool_rules::check_new_mapping(map))?;
        set(&mut tool.request, request);

        let mut secrets = NewSecrets { headers: headers.map(Option::unwrap_or_default), auth: None };
        if let Some(auth) = auth {
            if let Some(AuthType::Oauth2User | AuthType::UserToken) = auth.as_ref().map(|auth| auth.auth_type) {
                return Err(Refusal::invalid("auth.type", "is for an integration only, since grants belong to one"));
            }
            let (shown, secret) = auth.map(|auth| auth.split(earlier)).transpose()?.unzip();
            (tool.auth, secrets.auth) = (shown.map(Box::new), Some(secret));
        }
        if let Some(headers) = &secrets.headers {
            headers::parse(headers, Sending::of(tool.request.as_deref()))?;
            tool.header_names = headers.keys().cloned().map(trimmed).collect();
        }
        let definition = tool.try_into()?;
        tool_rules::check(&definition, integration.map(|integration| &integration.definition))?;
        Ok((definition, secrets))
    }
}

impl NewSecrets {
    pub fn seal_into(self, tool: &mut ToolRecord, keyring: &Keyring) -> Result<(), Refusal> {
        if let Some(headers) = self.headers {
            tool.sealed_headers =
                (!headers.is_empty()).then(|| keyring.seal(tool.headers_place(), &headers)).transpose()?;
        }
        if let Some(secret) = self.auth {
            tool.sealed_auth = secret.map(|secret| keyring.seal(tool.auth_place(), &secret)).transpose()?;
        }
        Ok(())
    }
}

/// Each required field comes with whether it was given.
pub(super) fn create_faults<const N: usize>(
    required: [(&'static str, bool); N],
    expected_version: Option<i64>,
) -> impl Iterator<Item = Refusal> {
    let missing = required.into_iter().filter(|(_, is_given)| !is_given);
    let misplaced = expected_version.map(|_| Refusal::invalid("expected_version", "applies only to a patch"));
    missing.map(|(field, _)| Refusal::invalid(field, "is required")).chain(misplaced)
}

/// `None` if there are none.
fn trimmed_variables(given: IndexMap<String, Text<1, 256>>) -> Result<Option<Box<ResultVariables>>, Refusal> {
    let mut variables = ResultVariables::new();
    for (name, path) in given {
        if variables.insert(name.trim().to_owned(), String::from(path).trim().to_owned()).is_some() {
            return Err(Refusal::invalid("result_variables", format!("names {} twice", quoted(name.trim()))));
        }
    }
    Ok((!variables.is_empty()).then(|| Box::new(variables)))
}

fn set<T>(field: &mut T, given: Option<T>) {
    if let Some(value) = given {
        *field = value;
    }
}

fn is_empty_object(value: &Raw) -> bool {
    value.text().starts_with('{') && value.document().root().members().next().is_none()
}
