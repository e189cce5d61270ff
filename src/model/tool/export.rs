//! Tools as each model provider takes them.

use indexmap::IndexMap;
use serde::Serialize;

use super::Definition;
use crate::base::json::{Raw, quoted};
use crate::base::named::named_enum;
use crate::model::refusal::Refusal;
use crate::model::schema::{self, Reader};

named_enum! {
    pub enum Format {
        OpenAi = "openai",
        OpenAiResponses = "openai_responses",
        Anthropic = "anthropic",
        Gemini = "gemini",
    }
}

/// Not `json!`, which would round the numbers in a schema.
fn object<const N: usize>(members: [(&str, Raw); N]) -> Raw {
    Raw::of(&IndexMap::from(members))
}

fn raw(value: impl Serialize) -> Raw {
    Raw::of(&value)
}

impl Format {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let names: Vec<_> = Self::ALL.iter().map(|format| format.name()).collect();
        let unknown =
            || Refusal::invalid("format", format!("must be one of {}, not {}", names.join(", "), quoted(text)));
        Self::from_name(&text.trim().to_lowercase()).ok_or_else(unknown)
    }

    /// The array for the provider's `tools`.
    pub fn export<'a>(self, tools: impl Iterator<Item = &'a Definition>) -> Raw {
        let declared: Vec<_> = tools.map(|tool| self.declare(tool)).collect();
        match self {
            Self::Gemini if !declared.is_empty() => raw([object([("functionDeclarations", raw(declared))])]),
            _ => raw(declared),
        }
    }

    fn declare(self, tool: &Definition) -> Raw {
        let (name, description) = (("name", raw(&tool.name)), ("description", raw(&tool.description)));
        let reader = match self {
            Self::OpenAi | Self::OpenAiResponses => Reader::OpenAi,
            Self::Anthropic => Reader::Anthropic,
            Self::Gemini => Reader::Gemini,
        };
        let (function, schema) = (("type", raw("function")), schema::export(&tool.parameters, reader));
        match self {
            Self::OpenAi => object([function, ("function", object([name, description, ("parameters", schema)]))]),
            // Strict mode, the default of this API, would make every argument required.
            Self::OpenAiResponses => {
                object([function, name, description, ("parameters", schema), ("strict", raw(false))])
            }
            Self::Anthropic => object([name, description, ("input_schema", schema)]),
            // Gemini's `parameters` takes only a subset of OpenAPI.
            Self::Gemini => object([name, description, ("parametersJsonSchema", schema)]),
        }
    }
}
