//! A tool that is accepted can be stored, read back and run, and the two dialects agree on its arguments.

use std::sync::LazyLock;

use indexmap::IndexMap;

use crate::base::json::{self, Raw};
use crate::dispatch::webhook::Endpoint;
use crate::model::seal::Keyring;
use crate::model::tool::export::Format;
use crate::model::tool::{Definition, Dialect, Parameters, SigningSecrets, ToolKind, ToolRecord};
use crate::service::control::ToolFields;

static KEYRING: LazyLock<Keyring> = LazyLock::new(Keyring::ephemeral);

/// Two lines: the body of a create, and a call's arguments.
pub fn check(input: &[u8]) -> bool {
    checked(input).is_some()
}

fn checked(input: &[u8]) -> Option<()> {
    let [body, arguments] = super::lines(input)?;
    let (mut tool, parameters) = created(body)?;
    let stored = json::to_string(&tool.definition);
    tool.definition = json::decode_own(stored.as_bytes()).expect("what was stored can be read");
    assert_eq!(json::to_string(&tool.definition), stored);
    if tool.definition.kind == ToolKind::Webhook {
        Endpoint::new(&tool, &KEYRING).expect("what was saved can be made ready");
    }
    for format in Format::ALL {
        format.export([&tool.definition].into_iter());
    }

    let arguments = super::call(arguments, "")?.invocation.arguments;
    let verdict = parameters.check_quickly(&arguments)?;
    if let Err(sentence) = &verdict {
        assert!(!sentence.contains(['\n', '\r']), "{sentence}");
    }
    if tool.definition.parameters_dialect == Dialect::Basic
        && let Some(second_opinion) = as_json_schema(&tool.definition)?.check_quickly(&arguments)
    {
        assert_eq!(verdict.is_ok(), second_opinion.is_ok(), "{verdict:?}, but {second_opinion:?}");
    }
    Some(())
}

fn created(body: &str) -> Option<(ToolRecord, Parameters)> {
    let fields = ToolFields::decode_new(body.as_bytes()).ok()?;
    let mut tool = ToolRecord::blank("tenant", fields.kind?);
    fields.apply(&mut tool, &KEYRING).ok()?;
    tool.sealed_secret = KEYRING.seal(tool.secret_place(), &SigningSecrets::generate()).ok();
    let parameters = Parameters::compile(&tool.definition.parameters, tool.definition.parameters_dialect).ok()?;
    Some((tool, parameters))
}

/// A basic schema with its one unwritten rule written out, for the library to enforce.
fn as_json_schema(tool: &Definition) -> Option<Parameters> {
    let mut schema: IndexMap<String, Raw> = tool.parameters.document().root().decode().expect("it compiled");
    schema.insert("additionalProperties".into(), Raw::of(&false));
    Parameters::compile(&Raw::of(&schema), Dialect::JsonSchema).ok()
}
