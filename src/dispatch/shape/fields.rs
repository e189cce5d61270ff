//! `result_fields`: the parts of a JSON answer that a model may see.

use std::collections::HashMap;

use crate::base::json::{self, Kind, Node};

#[derive(Default)]
pub struct Fields {
    /// A path ends here, which keeps all that is below.
    whole: bool,
    below: HashMap<String, Fields>,
}

impl Fields {
    pub fn new(paths: &[String]) -> Self {
        let mut root = Self::default();
        for path in paths {
            path.split('.').fold(&mut root, |fields, key| fields.below.entry(key.to_owned()).or_default()).whole = true;
        }
        root
    }

    /// As compact JSON.
    pub fn keep(&self, answer: Node) -> String {
        let mut kept = String::new();
        if self.reaches_into(answer) {
            self.write(answer, &mut kept)
        } else {
            kept.push_str("null")
        }
        kept
    }

    /// Whether the answer holds something, and no path leads anywhere in it.
    pub fn would_empty(&self, answer: Node) -> bool {
        let was_empty = answer.kind() == Kind::Object && answer.node_count() == 1;
        !was_empty && !self.finds_anything(answer)
    }

    /// Null or an empty list on the way is a finding too: it says that there is nothing below.
    fn finds_anything(&self, value: Node) -> bool {
        match value.kind() {
            _ if self.whole => true,
            Kind::Array => value.node_count() == 1 || value.items().any(|item| self.finds_anything(item)),
            Kind::Object => value
                .entries()
                .any(|(key, value)| self.below.get(&*key).is_some_and(|below| below.finds_anything(value))),
            kind => kind == Kind::Null,
        }
    }

    /// A path that goes on below a plain value does not name that value. Null hides nothing.
    fn reaches_into(&self, value: Node) -> bool {
        self.whole || matches!(value.kind(), Kind::Array | Kind::Object | Kind::Null)
    }

    fn write(&self, value: Node, out: &mut String) {
        match value.kind() {
            Kind::Array if !self.whole => {
                let items = value.items().filter(|item| self.reaches_into(*item));
                json::write_list(out, Kind::Array, items, |out, item| self.write(item, out));
            }
            Kind::Object if !self.whole => {
                let named =
                    value.members().filter_map(|(key, value)| Some((key, value, self.below.get(&*key.as_str()?)?)));
                let members = named.filter(|(_, value, fields)| fields.reaches_into(*value));
                json::write_list(out, Kind::Object, members, |out, (key, value, fields)| {
                    out.extend([key.text(), ":"]);
                    fields.write(value, out);
                });
            }
            _ => json::write_compact(out, value),
        }
    }
}
