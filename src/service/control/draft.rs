//! The body of `POST /v1/tools/test`: a tool described by a flat list of params.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::ToolFields;
use crate::base::bounded::{Number, Text};
use crate::base::json::{self, DecodeError, Document, Raw, quoted};
use crate::base::named::named_enum;
use crate::dispatch::webhook::{CALLED_NUMBER, CALLER_NUMBER};
use crate::model::call::trusted_object;
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::headers::Headers;
use crate::model::tool::request_map::{Method, RequestMap};
use crate::model::tool::source::SourceKind;
use crate::model::tool::{KindName, ToolName};

const DEFAULT_TIMEOUT_SECS: u32 = 20;
const MAX_PARAMS: usize = 100;
const MAX_PARAM_NAME: usize = 64;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Draft {
    /// A saved tool's name is made from it.
    #[schema(value_type = Option<String>, max_length = 200)]
    pub label: Option<Text<0, 200>>,
    #[schema(value_type = Option<String>, max_length = 1000)]
    pub description: Option<Text<0, 1000>>,
    #[schema(max_length = 2048)]
    pub url: String,
    /// GET and DELETE send the params in the query, and the others as JSON. In any letter case.
    method: Method,
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    pub headers: Option<Headers>,
    #[schema(max_items = 100)]
    params: Option<Vec<Param>>,
    /// The timeout once saved; 20 by default. A test always waits 10 seconds.
    #[schema(value_type = Option<u32>, minimum = 5, maximum = 30)]
    pub timeout_secs: Option<Number<5, 30>>,
    /// In a test, values for the `llm` params in place of the samples.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Raw>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Param {
    #[schema(pattern = "^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
    name: String,
    #[serde(rename = "type")]
    value_type: ParamType,
    source: ParamSource,
    /// Tells the model how to find the value. Required for the source `llm`.
    description: Option<String>,
    /// Required for the source `constant`, and converted to `type`.
    constant_value: Option<String>,
    /// Whether the model must give an `llm` param.
    required: Option<bool>,
}

named_enum! {
    pub enum ParamType {
        String = "string",
        Number = "number",
        Boolean = "boolean",
    }
}

named_enum! {
    pub enum ParamSource {
        Llm = "llm",
        CallerNumber = "caller_number",
        CalledNumber = "called_number",
        Constant = "constant",
    }
}

/// Reads the body of a create. One that has a `label` and no `kind` is a draft.
pub fn decode_new_tool(bytes: &[u8]) -> Result<ToolFields, Refusal> {
    let document = Document::parse(bytes).map_err(DecodeError::from)?;
    let body = document.root();
    if body.get("label").is_some() && body.get("kind").is_none() {
        return Draft::decode(bytes)?.into_fields();
    }
    Ok(json::decode_node(body)?)
}

impl Draft {
    pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
        json::decode(bytes).map_err(|error| {
            let code = match &error {
                DecodeError::Field(error) if error.path.starts_with("params") => Code::InvalidToolParams,
                DecodeError::Field(error) if error.path.starts_with("headers") => Code::InvalidToolHeaders,
                _ => return error.into(),
            };
            Refusal { code, ..error.into() }
        })
    }

    pub fn request_map(&self) -> Result<RequestMap, Refusal> {
        let params = self.params.as_deref().unwrap_or_default();
        if params.len() > MAX_PARAMS {
            let problem = format!("must hold at most {MAX_PARAMS} params, not {}", params.len());
            return Err(Refusal::at(Code::InvalidToolParams, "params", problem));
        }
        let mut placed = IndexMap::new();
        for (index, param) in params.iter().enumerate() {
            let refuse = |(key, problem): (&str, String)| {
                Refusal::at(Code::InvalidToolParams, &format!("params[{index}].{key}"), problem)
            };
            if placed.insert(param.name.clone(), param.source().map_err(refuse)?.into()).is_some() {
                return Err(refuse(("name", format!("repeats {}", quoted(&param.name)))));
            }
        }
        let map = RequestMap::new(self.method);
        Ok(if map.has_loose_arguments_in_query() {
            RequestMap { query: placed, ..map }
        } else {
            RequestMap { body: placed, ..map }
        })
    }

    /// A value for each `llm` param: the one given, else a sample of its type.
    pub fn test_arguments(&self) -> Result<Raw, Refusal> {
        let sample = |param: &Param| match param.value_type {
            ParamType::String => json!("test"),
            ParamType::Number => json!(1),
            ParamType::Boolean => json!(true),
        };
        let mut arguments: IndexMap<_, _> =
            self.llm_params().map(|param| (param.name.clone(), Raw::of(&sample(param)))).collect();
        let given = trusted_object("arguments", self.arguments.clone())?;
        for (name, value) in json::decode_node::<IndexMap<String, Raw>>(given.document().root())? {
            let unknown = || {
                Refusal::invalid("arguments", format!("holds {}, which is no param with the source llm", quoted(&name)))
            };
            *arguments.get_mut(&name).ok_or_else(unknown)? = value;
        }
        Ok(Raw::of(&arguments))
    }

    /// The tool that sends what the test of this draft sent.
    pub fn into_fields(self) -> Result<ToolFields, Refusal> {
        let request = self.request_map()?;
        let declared = self
            .llm_params()
            .map(|param| (param.name.clone(), json!({"type": param.value_type, "description": param.description})));
        let required: Vec<_> =
            self.llm_params().filter(|param| param.required == Some(true)).map(|param| &param.name).collect();
        let parameters =
            json!({"type": "object", "properties": serde_json::Map::from_iter(declared), "required": required});
        let timeout_ms = i64::from(self.timeout_secs.map_or(DEFAULT_TIMEOUT_SECS, Number::get)) * 1000;
        let description = self.description.and_then(|text| String::from(text).try_into().ok());
        let name = ToolName::from_label(&self.label.map(String::from).unwrap_or_default());
        Ok(ToolFields {
            name: Some(name.map_err(|problem| Refusal::invalid("label", problem))?),
            description,
            kind: Some(KindName::Webhook),
            parameters: Some(Some(Raw::of(&parameters))),
            url: Some(Some(self.url)),
            timeout_ms: Some(timeout_ms.try_into().ok()),
            headers: Some(self.headers),
            request: Some(Some(Box::new(request))),
            ..ToolFields::default()
        })
    }

    fn llm_params(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().flatten().filter(|param| param.source == ParamSource::Llm)
    }
}

impl Param {
    /// The error is the key at fault and its problem.
    fn source(&self) -> Result<SourceKind, (&'static str, String)> {
        let well_formed = self.name.len() <= MAX_PARAM_NAME
            && self.name.starts_with(|first: char| !first.is_ascii_digit())
            && self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !well_formed {
            let form = format!("a letter or underscore, then letters, digits or underscores, {MAX_PARAM_NAME} at most");
            return Err(("name", format!("must be {form}, not {}", quoted(&self.name))));
        }
        let phone = |variable: &str| match self.value_type {
            ParamType::String => Ok(SourceKind::Variable(variable.to_owned())),
            _ => Err(("type", "must be string for a phone number".to_owned())),
        };
        match (self.source, &self.constant_value) {
            (ParamSource::Constant, Some(text)) => self.constant(text).map(SourceKind::Constant),
            (ParamSource::Constant, None) => Err(("constantValue", "is required for the source constant".into())),
            (_, Some(_)) => Err(("constantValue", "is only for the source constant".into())),
            (ParamSource::CallerNumber, None) => phone(CALLER_NUMBER),
            (ParamSource::CalledNumber, None) => phone(CALLED_NUMBER),
            (ParamSource::Llm, None) => match self.description.as_deref().map(str::trim) {
                None | Some("") => Err(("description", "is required for the source llm".into())),
                Some(_) => Ok(SourceKind::Argument(self.name.clone())),
            },
        }
    }

    fn constant(&self, text: &str) -> Result<Raw, (&'static str, String)> {
        let (kind, expected) = match self.value_type {
            ParamType::String => return Ok(Raw::of(text)),
            ParamType::Number => (json::Kind::Number, "a number such as 12.5"),
            ParamType::Boolean => (json::Kind::Boolean, "true or false"),
        };
        let value = Raw::parse(&text.to_ascii_lowercase()).ok().filter(|value| value.document().root().kind() == kind);
        value.ok_or_else(|| ("constantValue", format!("must be {expected}")))
    }
}
