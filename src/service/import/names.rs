//! Legal and unique names for tools and arguments, the same on every run.

use std::collections::HashSet;

use heck::ToSnakeCase;
use sha2::{Digest, Sha256};

use crate::model::tool::ToolName;

const MAX_LEN: usize = 64;

#[derive(Default)]
pub struct ToolNames(HashSet<String>);

impl ToolNames {
    pub fn other_than(taken: impl IntoIterator<Item = String>) -> Self {
        Self(taken.into_iter().collect())
    }

    /// A name that is too long or is taken ends in a hash of the `route`, which other operations coming and going leave alone.
    pub fn next(&mut self, prefix: &str, operation_id: Option<&str>, route: &str) -> String {
        let words = operation_id.map(snake_case).filter(|words| !words.is_empty()).unwrap_or_else(|| snake_case(route));
        let mut stem = format!("{prefix}{words}");
        if ToolName::try_from(stem[..stem.len().min(MAX_LEN)].to_owned()).is_err() {
            stem.insert_str(0, "tool_");
        }
        let mut name = stem.clone();
        while name.len() > MAX_LEN || self.0.contains(&name) {
            // Long routes are cut, so many can be alike. A count in any later try keeps them from all trying the same names.
            let count = if name == stem { 0 } else { self.0.len() };
            let hash = hex::encode(&Sha256::digest(format!("{route} {name} {count}"))[..3]);
            name = format!("{}_{hash}", stem[..stem.len().min(MAX_LEN - 1 - hash.len())].trim_end_matches('_'));
        }
        self.0.insert(name.clone());
        name
    }
}

pub fn snake_case(text: &str) -> String {
    deunicode::deunicode_with_tofu(text, " ").to_snake_case()
}

/// Each name in the request comes with its place. The first to have a legal name keeps it, and the others are renamed.
pub fn argument_names<'a>(wanted: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Vec<String> {
    let mut taken = HashSet::new();
    let is_kept: Vec<_> = wanted.clone().map(|(name, _)| is_legal(name) && taken.insert(name.to_owned())).collect();
    let name_of = |((name, place), is_kept): ((&str, &str), bool)| {
        if is_kept {
            return name.to_owned();
        }
        let plain = legalised(name);
        let numbered = (taken.len()..).map(|number| format!("{place}_{plain}_{number}"));
        let mut choices = [plain.clone(), format!("{place}_{plain}")].into_iter().chain(numbered);
        let free = choices.find(|choice| is_legal(choice) && !taken.contains(choice)).expect("the numbers have no end");
        taken.insert(free.clone());
        free
    };
    wanted.zip(is_kept).map(name_of).collect()
}

fn is_legal(name: &str) -> bool {
    (1..=MAX_LEN).contains(&name.len()) && name.chars().all(is_name_char)
}

fn is_name_char(symbol: char) -> bool {
    symbol.is_ascii_alphanumeric() || "_.-".contains(symbol)
}

/// It leaves room for a place and a number. Some APIs tell `Date<` from `Date>`.
fn legalised(name: &str) -> String {
    let ascii = deunicode::deunicode_with_tofu(name, " ").replace('<', " lt ").replace('>', " gt ");
    let words: Vec<_> = ascii.split(|symbol| !is_name_char(symbol)).filter(|word| !word.is_empty()).collect();
    words.join("_").chars().take(MAX_LEN - 16).collect()
}
