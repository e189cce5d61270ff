//! Other names for the arguments whose own names a provider refuses, such as `filter_state` for `filter[state]`.
//!
//! An export shows the alias, and a call may use either name.

use std::collections::{HashMap, HashSet};

use super::declared::Declared;
use super::top_level::TopLevel;
use crate::base::json::{self, Kind, Node, Raw, quoted};

pub const MAX_NAME_BYTES: usize = 64;
/// Leaves room for a number that tells two aliases apart.
const MAX_STEM_BYTES: usize = 56;

/// From each alias to its argument's own name.
pub struct Aliases(Declared<Box<str>>);

/// What every provider takes.
pub fn is_identifier(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// From each name that is no identifier to its alias.
pub fn assign<'a>(top: &'a TopLevel) -> HashMap<&'a str, String> {
    let (mut aliases, mut taken, mut numbers) = (HashMap::new(), HashSet::new(), 2..);
    for name in top.properties.keys().filter(|name| !is_identifier(name)) {
        let ascii = deunicode::deunicode_with_tofu(name, " ");
        let words: Vec<_> =
            ascii.split(|symbol: char| !symbol.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut stem = words.join("_");
        if !stem.starts_with(|first: char| first.is_ascii_alphabetic()) {
            stem.insert(0, '_');
        }
        stem.truncate(MAX_STEM_BYTES);
        let mut candidates =
            [stem.clone()].into_iter().chain(numbers.by_ref().map(|number| format!("{stem}_{number}")));
        let alias =
            candidates.find(|alias| !top.properties.contains_key(alias.as_str()) && taken.insert(alias.clone()));
        aliases.insert(name.as_ref(), alias.expect("the numbers do not run out"));
    }
    aliases
}

impl Aliases {
    pub fn of(top: &TopLevel) -> Self {
        Self(assign(top).into_iter().map(|(name, alias)| (alias, name.into())).collect())
    }

    /// `path` as the model would write it, if it starts with an argument that was given under its alias.
    pub fn path_as_given(&self, path: &str, arguments: Node) -> Option<String> {
        arguments.entries().find_map(|(given, _)| {
            let rest = path.strip_prefix(&**self.0.get(&given)?)?;
            (rest.is_empty() || rest.starts_with(['.', '['])).then(|| format!("{given}{rest}"))
        })
    }

    /// The arguments under their own names, or `None` if they use no alias. The error is a clause for the model.
    pub fn resolve(&self, arguments: Node) -> Result<Option<Raw>, String> {
        if self.0.is_empty() || arguments.entries().all(|(given, _)| self.0.get(&given).is_none()) {
            return Ok(None);
        }
        let given: HashSet<_> = arguments.entries().map(|(given, _)| given).collect();
        let twice = self.0.as_written().filter(|&(alias, name)| given.contains(alias) && given.contains(&**name));
        if let Some((alias, name)) = twice.min() {
            return Err(format!(
                "The arguments {} and {} are the same one; give only one of them",
                quoted(alias),
                quoted(name)
            ));
        }
        let mut renamed = String::new();
        json::write_list(&mut renamed, Kind::Object, arguments.entries(), |out, (given, value)| {
            let name = self.0.get(&given).map_or(&*given, |name| name);
            out.extend([&json::to_string(name), ":", value.text()]);
        });
        Ok(Some(Raw::parse(&renamed).expect("only its keys have changed")))
    }
}
