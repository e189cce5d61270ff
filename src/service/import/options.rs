//! What a person asks of an import.

use wildmatch::WildMatch;

use crate::base::json::quoted;
use crate::dispatch::webhook::BaseUrl;
use crate::model::integration::IntegrationName;
use crate::model::refusal::Refusal;
use crate::model::tool::ToolName;

const MAX_PER_LIST: usize = 100;
const MAX_ITEM_BYTES: usize = 200;
const MAX_PREFIX_BYTES: usize = 32;

#[derive(Default)]
pub struct ImportOptions {
    pub integration: String,
    /// Globs. If there are any, an operation must match one.
    pub only: Vec<String>,
    /// If there are any, an operation must have one.
    pub tags: Vec<String>,
    /// The parameters that the runtime gives.
    pub variables: Vec<String>,
    /// In place of the document's own server.
    pub base_url: Option<String>,
    pub prefix: Option<String>,
}

/// The same, trimmed and within their limits.
pub struct Options {
    pub integration: String,
    pub only: Vec<WildMatch>,
    pub tags: Vec<String>,
    pub variables: Vec<String>,
    pub base_url: Option<String>,
    /// Empty, or ending in an underscore.
    pub prefix: String,
}

impl ImportOptions {
    pub(super) fn checked(&self) -> Result<Options, Refusal> {
        let name = IntegrationName::try_from(self.integration.clone());
        let base_url = self.base_url.as_deref().map(|url| BaseUrl::parse(url.trim()).map(|_| url.trim().to_owned()));
        Ok(Options {
            integration: name.map_err(|problem| Refusal::invalid("integration", problem))?.0,
            only: list("only", &self.only)?.iter().map(|glob| WildMatch::new(&glob.to_lowercase())).collect(),
            tags: list("tag", &self.tags)?,
            variables: list("variable", &self.variables)?,
            base_url: base_url.transpose()?,
            prefix: self.prefix.as_deref().map(prefix).transpose()?.unwrap_or_default(),
        })
    }
}

impl Options {
    /// The variable that stands for this parameter. Letter case is ignored, as it is in a header's name.
    pub fn variable_for(&self, parameter: &str) -> Option<&String> {
        self.variables.iter().find(|variable| variable.eq_ignore_ascii_case(parameter))
    }
}

fn list(field: &str, given: &[String]) -> Result<Vec<String>, Refusal> {
    let items: Vec<_> = given.iter().map(|item| item.trim().to_owned()).collect();
    if items.len() > MAX_PER_LIST || items.iter().any(|item| !(1..=MAX_ITEM_BYTES).contains(&item.len())) {
        return Err(Refusal::invalid(
            field,
            format!("takes up to {MAX_PER_LIST} values of 1 to {MAX_ITEM_BYTES} bytes"),
        ));
    }
    Ok(items)
}

fn prefix(given: &str) -> Result<String, Refusal> {
    let prefix = format!("{}_", given.trim().trim_end_matches('_').to_ascii_lowercase());
    if prefix.len() > MAX_PREFIX_BYTES || ToolName::try_from(prefix.clone()).is_err() {
        let problem =
            format!("must be the start of a tool's name, under {MAX_PREFIX_BYTES} characters, not {}", quoted(given));
        return Err(Refusal::invalid("prefix", problem));
    }
    Ok(prefix)
}
