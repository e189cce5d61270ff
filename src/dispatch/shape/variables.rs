//! `result_variables`: the parts of a JSON answer that go to the runtime, and never to the model.

use std::collections::HashMap;

use super::Unfilterable;
use crate::base::json::{self, Kind, Node, Raw};
use crate::model::tool::ResultVariables;

pub struct Variables {
    /// Each name with the keys of its path.
    paths: Vec<(String, Vec<String>)>,
    removed: Removed,
    max_bytes: usize,
}

/// The same paths as a tree.
#[derive(Default)]
struct Removed {
    /// A path ends here.
    whole: bool,
    below: HashMap<String, Removed>,
}

impl Variables {
    /// Together they may take `max_bytes`.
    pub fn new(variables: &ResultVariables, max_bytes: usize) -> Self {
        let keys = |path: &String| path.split('.').map(String::from).collect::<Vec<_>>();
        let paths: Vec<_> = variables.iter().map(|(name, path)| (name.clone(), keys(path))).collect();
        let mut removed = Removed::default();
        for (_, keys) in &paths {
            keys.iter().fold(&mut removed, |removed, key| removed.below.entry(key.clone()).or_default()).whole = true;
        }
        Self { paths, removed, max_bytes }
    }

    /// Gives the answer without them, and an object of those that it had.
    pub fn take(&self, answer: Node) -> Result<(String, Raw), Unfilterable> {
        if answer.kind() == Kind::String {
            return Err(Unfilterable::OnlyAString);
        }
        let (mut members, mut bytes) = (Vec::new(), 0);
        for (name, keys) in &self.paths {
            let Some(value) = find(answer, keys) else { continue };
            bytes += value.len();
            if bytes > self.max_bytes {
                return Err(Unfilterable::VariablesTooLong(self.max_bytes));
            }
            members.push(format!("{}:{value}", json::to_string(name)));
        }
        let variables = Raw::parse(&format!("{{{}}}", members.join(","))).map_err(|_| Unfilterable::TooDeep)?;
        let mut rest = String::new();
        self.removed.write_without(answer, &mut rest);
        Ok((rest, variables))
    }
}

/// A path through a list gives the list of what it finds in the items, unless they all lack it.
fn find(value: Node, keys: &[String]) -> Option<String> {
    let Some((key, later_keys)) = keys.split_first() else {
        let mut whole = String::new();
        json::write_compact(&mut whole, value);
        return Some(whole);
    };
    if value.kind() == Kind::Array {
        let found: Vec<_> = value.items().filter_map(|item| find(item, keys)).collect();
        return (!found.is_empty() || value.node_count() == 1).then(|| format!("[{}]", found.join(",")));
    }
    // Most parsers take the last of a repeated key.
    find(value.entries().filter(|(name, _)| name == key).last()?.1, later_keys)
}

impl Removed {
    fn write_without(&self, value: Node, out: &mut String) {
        match value.kind() {
            Kind::Array => json::write_list(out, Kind::Array, value.items(), |out, item| self.write_without(item, out)),
            Kind::Object => {
                let members = value.members().map(|(key, value)| (key, value, self.below_key(key)));
                let kept = members.filter(|(_, _, below)| below.is_none_or(|below| !below.whole));
                json::write_list(out, Kind::Object, kept, |out, (key, value, below)| {
                    out.extend([key.text(), ":"]);
                    match below {
                        Some(below) => below.write_without(value, out),
                        None => json::write_compact(out, value),
                    }
                });
            }
            _ => out.push_str(value.text()),
        }
    }

    fn below_key(&self, key: Node) -> Option<&Self> {
        self.below.get(&*key.as_str()?)
    }
}
