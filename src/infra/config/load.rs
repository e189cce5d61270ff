//! Reads the file and the environment, and says where a bad setting came from.

use std::path::Path;

use toml::de::DeTable;
use toml::{Table, Value};

use super::{Config, read_text};

const ENV_PREFIX: &str = "TOOLGATE__";

/// One line that names the key and where it was set.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

pub fn load(file: Option<&Path>) -> Result<Config, ConfigError> {
    let mut sources = Sources::default();
    if let Some(path) = file {
        sources.file_name = path.display().to_string();
        sources.text =
            read_text(path).map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
    }
    let mut table = sources.parse_file()?;
    sources.overlay_environment(&mut table)?;
    let tracing = table.entry("tracing").or_insert_with(|| Table::new().into());
    let warnings = tracing.as_table_mut().map(super::otel::overlay).unwrap_or_default();
    let config: Config = serde_path_to_error::deserialize(table)
        .map_err(|error| sources.blame(&error.path().to_string(), error.inner().message()))?;
    super::rules::check(&config).map_err(|(key, problem)| sources.blame(key, &problem))?;
    Ok(Config { warnings, ..config })
}

#[derive(Default)]
struct Sources {
    file_name: String,
    text: String,
    /// Each variable that was applied, after the `section.key` that it set.
    variables: Vec<(String, String)>,
}

impl Sources {
    fn parse_file(&self) -> Result<Table, ConfigError> {
        self.text.parse().map_err(|error: toml::de::Error| {
            let line = self.line_at(error.span().map_or(0, |span| span.start));
            // Only the key: the rest of the line may hold a password.
            let assignment = self.text.lines().nth(line - 1).and_then(|line| line.split_once('='));
            let key = assignment.map(|(key, _)| key.trim()).filter(|key| is_bare_key(key));
            let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
            ConfigError(format!("{}, line {line}: {key}{}", self.file_name, error.message().trim()))
        })
    }

    fn overlay_environment(&mut self, table: &mut Table) -> Result<(), ConfigError> {
        let defaults = Table::try_from(Config::default()).expect("the defaults are a table");
        for (variable, text) in std::env::vars_os() {
            let variable = variable.to_string_lossy();
            let Some(path) = variable.strip_prefix(ENV_PREFIX).map(str::to_lowercase) else { continue };
            let (section, key) = path.split_once("__").unwrap_or((&path, ""));
            let Some(default) = defaults.get(section).and_then(|section| section.get(key)) else {
                return Err(ConfigError(format!("{variable}: {section}.{key} is not a known key")));
            };
            if let Value::Table(section) = table.entry(section).or_insert_with(|| Table::new().into()) {
                section.insert(key.to_owned(), typed_like(default, text.to_string_lossy().trim()));
            }
            self.variables.push((format!("{section}.{key}"), variable.into_owned()));
        }
        Ok(())
    }

    fn blame(&self, path: &str, problem: &str) -> ConfigError {
        let key = path.split('[').next().unwrap_or(path);
        let variable = self.variables.iter().find(|(set, _)| set == key);
        let source = match (variable, self.line_of(key)) {
            (Some((_, variable)), _) => variable.clone(),
            (None, Some(line)) => format!("{}, line {line}", self.file_name),
            (None, None) => "the default".to_owned(),
        };
        ConfigError(format!("{source}: {key}: {}", problem.trim().replace('\n', " ")))
    }

    fn line_of(&self, key: &str) -> Option<usize> {
        let document = DeTable::parse(&self.text).ok()?;
        let mut steps = key.split('.');
        let section = document.get_ref().get(steps.next()?)?;
        let value = steps.try_fold(section, |value, step| value.get_ref().get(step))?;
        Some(self.line_at(value.span().start))
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }
}

/// A variable is text where the default is text, and a list may be separated by commas.
fn typed_like(default: &Value, text: &str) -> Value {
    let parsed = |text: &str| text.parse().unwrap_or_else(|_| Value::from(text));
    match default {
        Value::String(_) => text.into(),
        Value::Boolean(_) => parsed(&text.to_lowercase()),
        Value::Array(examples) if !text.starts_with('[') => {
            let example = examples.first().cloned().unwrap_or_else(|| "".into());
            let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
            Value::Array(items.map(|item| typed_like(&example, item)).collect())
        }
        _ => parsed(text),
    }
}

fn is_bare_key(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
}
