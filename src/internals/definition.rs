//! A tool that is accepted can be stored, read back and run, and the two dialects agree on its arguments.

use indexmap::IndexMap;

use super::KEYRING;
use crate::base::json::{self, Raw};
use crate::dispatch::prepared::PreparedTool;
use crate::model::schema::{Dialect, Integers, Parameters};
use crate::model::tool::export::Format;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{Definition, SigningSecrets, ToolRecord, stored};
use crate::service::control::draft::decode_new_tool;
use crate::service::control::signing;

/// Two lines: the body of a create, and a call's arguments.
pub fn check(input: &[u8]) -> bool {
    checked(input).is_some()
}

fn checked(input: &[u8]) -> Option<()> {
    let [body, arguments] = super::lines(input)?;
    let (mut tool, parameters) = created(body)?;
    let shown = |definition: &Definition| json::to_string(&FlatDefinition::from(definition.clone()));
    let before = shown(&tool.definition);
    tool.definition = stored::decode(stored::encode(&tool.definition).text()).expect("what was stored can be read");
    assert_eq!(shown(&tool.definition), before);
    PreparedTool::new(&tool, None, &KEYRING, 1).expect("what was saved can be prepared");
    for format in Format::ALL {
        format.export([&tool.definition].into_iter());
    }

    let arguments = super::call(arguments, "")?.invocation.arguments;
    let verdict = parameters.check(&arguments, Integers::Plain, Default::default());
    let sent = match &verdict {
        Ok(tidied) => tidied.as_ref().unwrap_or(&arguments),
        Err(sentence) => {
            assert!(!sentence.contains(['\n', '\r']), "{sentence}");
            &arguments
        }
    };
    json::check_unambiguous(sent.document().root()).expect("renaming repeats no key");
    if tool.definition.parameters_dialect == Dialect::Basic
        && let Some(second_opinion) = as_json_schema(&tool.definition)?.check_quickly(sent, Integers::Plain)
    {
        assert_eq!(verdict.is_ok(), second_opinion.is_ok(), "{verdict:?}, but {second_opinion:?}");
        assert!(!matches!(second_opinion, Ok(Some(_))), "what was tidied needs no more: {second_opinion:?}");
    }
    Some(())
}

fn created(body: &str) -> Option<(ToolRecord, Parameters)> {
    let fields = decode_new_tool(body.as_bytes()).ok()?;
    let blank = FlatDefinition::blank(fields.kind?);
    let (definition, secrets) = fields.apply(blank, None, None).ok()?;
    let mut tool = ToolRecord::new("tenant", definition);
    secrets.seal_into(&mut tool, &KEYRING).ok()?;
    signing::set_secrets(&mut tool, SigningSecrets::generate(), &KEYRING).ok()?;
    let parameters = Parameters::compile_new(&tool.definition.parameters, tool.definition.parameters_dialect).ok()?.0;
    Some((tool, parameters))
}

/// A basic schema with its one unwritten rule written out, for the library to enforce.
fn as_json_schema(tool: &Definition) -> Option<Parameters> {
    let mut schema: IndexMap<String, Raw> = json::decode_node(tool.parameters.document().root()).expect("it compiled");
    schema.insert("additionalProperties".into(), Raw::of(&false));
    Parameters::compile(&Raw::of(&schema), Dialect::JsonSchema).ok().map(|(parameters, _)| parameters)
}
