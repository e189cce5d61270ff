//! The limits of the fields that shape a tool's result.

use http::HeaderName;

use crate::base::json::quoted;
use crate::model::refusal::Refusal;
use crate::model::tool::{Definition, ResultVariables};

const MAX_PATHS: usize = 100;
const MAX_PATH_STEPS: usize = 16;
const MAX_HEADERS: usize = 10;
const MAX_VARIABLES: usize = 20;
const MAX_VARIABLE_NAME_BYTES: usize = 128;

pub fn check(tool: &Definition) -> Result<(), Refusal> {
    check_fields("result_fields", tool.result_fields.as_deref())?;
    tool.result_variables.as_deref().map_or(Ok(()), check_variables)?;
    let (error_fields, result_headers) = tool.answer_settings();
    check_fields("error_fields", error_fields)?;
    check_headers(result_headers.unwrap_or_default())
}

fn check_fields(field: &str, paths: Option<&[String]>) -> Result<(), Refusal> {
    let Some(paths) = paths else { return Ok(()) };
    if !(1..=MAX_PATHS).contains(&paths.len()) {
        let default = if field == "result_fields" { "everything" } else { "what result_fields does" };
        let problem = format!("must hold 1 to {MAX_PATHS} paths, not {}; null keeps {default}", paths.len());
        return Err(Refusal::invalid(field, problem));
    }
    paths.iter().enumerate().try_for_each(|(index, path)| check_path(&format!("{field}[{index}]"), path))
}

fn check_variables(variables: &ResultVariables) -> Result<(), Refusal> {
    let refuse = |problem| Err(Refusal::invalid("result_variables", problem));
    if variables.len() > MAX_VARIABLES {
        return refuse(format!("must hold at most {MAX_VARIABLES} variables, not {}", variables.len()));
    }
    if variables.keys().any(|name| !(1..=MAX_VARIABLE_NAME_BYTES).contains(&name.len())) {
        return refuse(format!("must have names of 1 to {MAX_VARIABLE_NAME_BYTES} bytes"));
    }
    variables.iter().try_for_each(|(name, path)| check_path(&format!("result_variables.{name}"), path))
}

fn check_path(field: &str, path: &str) -> Result<(), Refusal> {
    if path.split('.').count() <= MAX_PATH_STEPS && !path.split('.').any(str::is_empty) {
        return Ok(());
    }
    Err(Refusal::invalid(field, format!("must be 1 to {MAX_PATH_STEPS} keys joined by dots, not {}", quoted(path))))
}

fn check_headers(names: &[String]) -> Result<(), Refusal> {
    if names.len() > MAX_HEADERS {
        let problem = format!("must hold at most {MAX_HEADERS} names, not {}", names.len());
        return Err(Refusal::invalid("result_headers", problem));
    }
    for (index, name) in names.iter().enumerate() {
        let problem = match name.parse::<HeaderName>() {
            Err(_) => format!("must be a header's name, not {}", quoted(name)),
            Ok(_) if names[..index].iter().any(|earlier| earlier.eq_ignore_ascii_case(name)) => {
                format!("repeats {}; header names ignore letter case", quoted(name))
            }
            Ok(_) => continue,
        };
        return Err(Refusal::invalid(&format!("result_headers[{index}]"), problem));
    }
    Ok(())
}
