//! Where each reference in a schema leads. A dynamic one is taken to lead where it would on its own.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use percent_encoding::percent_decode_str;

use crate::base::json::{Kind, Node};

pub const KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// Values are known by their positions.
#[derive(Default)]
pub struct References<'a> {
    by_referrer: HashMap<usize, Target<'a>>,
    targets: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct Target<'a> {
    pub schema: Node<'a>,
    /// The last step of the pointer, or the anchor.
    pub name: String,
}

#[derive(Default)]
struct Resolver<'a> {
    /// Each referrer, its reference, and the nearest schema around it that has an `$id`.
    found: Vec<(Node<'a>, Cow<'a, str>, Node<'a>)>,
    anchors: HashMap<(usize, String), Node<'a>>,
    /// Of the values that a pointer has passed through, so that many pointers do not each search one long object.
    children: HashMap<usize, HashMap<Cow<'a, str>, Node<'a>>>,
}

impl<'a> References<'a> {
    pub fn of(root: Node<'a>) -> Self {
        let (mut resolver, mut references) = (Resolver::default(), Self::default());
        resolver.collect(root, root);
        for (referrer, reference, resource) in std::mem::take(&mut resolver.found) {
            if let Some(target) = resolver.resolve(&reference, resource) {
                references.targets.insert(target.schema.position());
                references.by_referrer.insert(referrer.position(), target);
            }
        }
        references
    }

    pub fn target_of(&self, schema: Node) -> Option<&Target<'a>> {
        self.by_referrer.get(&schema.position())
    }

    pub fn lead_to(&self, schema: Node) -> bool {
        self.targets.contains(&schema.position())
    }

    /// Whether any leads to `value`, or to something inside it.
    pub fn lead_into(&self, value: Node) -> bool {
        self.targets.range(value.position()..value.position() + value.text().len()).next().is_some()
    }
}

impl<'a> Resolver<'a> {
    fn collect(&mut self, node: Node<'a>, around: Node<'a>) {
        if node.kind() == Kind::Array {
            return node.items().for_each(|item| self.collect(item, around));
        }
        let is_resource = node.get("$id").and_then(Node::as_str).is_some_and(|id| !id.starts_with('#'));
        let resource = if is_resource { node } else { around };
        for (key, value) in node.entries() {
            let anchor = match (&*key, value.as_str()) {
                (key, Some(reference)) if KEYWORDS.contains(&key) => {
                    self.found.push((node, reference, resource));
                    continue;
                }
                ("$anchor" | "$dynamicAnchor", Some(anchor)) => anchor.into_owned(),
                ("$id" | "id", Some(id)) if id.starts_with('#') => id[1..].to_owned(),
                _ => {
                    self.collect(value, resource);
                    continue;
                }
            };
            self.anchors.insert((resource.position(), anchor), node);
        }
    }

    fn resolve(&mut self, reference: &str, resource: Node<'a>) -> Option<Target<'a>> {
        let fragment = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?.into_owned();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            let schema = *self.anchors.get(&(resource.position(), fragment.clone()))?;
            return Some(Target { schema, name: fragment });
        }
        fragment.split('/').skip(1).try_fold(Target { schema: resource, name: "root".into() }, |at, step| {
            let name = step.replace("~1", "/").replace("~0", "~");
            let children = self.children.entry(at.schema.position()).or_insert_with(|| match at.schema.kind() {
                Kind::Array => {
                    at.schema.items().enumerate().map(|(index, item)| (index.to_string().into(), item)).collect()
                }
                _ => at.schema.entries().collect(),
            });
            Some(Target { schema: *children.get(name.as_str())?, name })
        })
    }
}
