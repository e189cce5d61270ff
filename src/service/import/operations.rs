//! Finds a document's operations, names them, and chooses those that were asked for.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexSet;

use super::document::{Api, Object, Skip, shortened};
use super::names::ToolNames;
use super::options::Options;
use super::servers::server_of;
use super::{Skipped, invalid};
use crate::base::json::{Kind, Node, quoted};
use crate::model::refusal::Refusal;

const METHODS: [&str; 9] = ["get", "post", "put", "patch", "delete", "head", "options", "trace", "query"];
const MAX_OPERATIONS: usize = 50_000;
/// An id or a path is read this far for a name, a label or a glob.
const MAX_LABEL_CHARS: usize = 250;

pub struct Operation<'a> {
    /// In upper case.
    pub method: String,
    /// The key in `paths`.
    pub path: Node<'a>,
    pub node: Node<'a>,
    /// The parameters that all operations on its path have.
    pub shared_parameters: Option<Node<'a>>,
    pub name: String,
    /// How a message names it.
    pub label: String,
    /// Its server's position among all that the document's operations have, and its URL. 0 is the document's own.
    pub server: (usize, Rc<str>),
}

struct Lister<'a, 'b> {
    api: &'b Api<'a>,
    options: &'b Options,
    names: ToolNames,
    servers: IndexSet<Rc<str>>,
    chosen: Vec<Operation<'a>>,
    count: usize,
    /// Those of the options that some operation has.
    matched_tags: HashSet<usize>,
}

/// Names and servers are numbered over the whole document, so that they do not depend on which operations are chosen.
pub fn list<'a>(api: &Api<'a>, options: &Options, skipped: &mut Vec<Skipped>) -> Result<Vec<Operation<'a>>, Refusal> {
    let paths = api.top.get("paths");
    if let Some(paths) = paths.filter(|paths| paths.kind() != Kind::Object) {
        return Err(invalid(format!("The document's paths must be an object, not {}", paths.kind().with_article())));
    }
    let servers = [server_of(api, &[]).unwrap_or_default().into()].into();
    let (names, matched_tags) = (ToolNames::default(), HashSet::new());
    let mut lister = Lister { api, options, names, servers, chosen: Vec::new(), count: 0, matched_tags };
    // Azure lists apart the paths that have a query.
    for (key, item) in paths.into_iter().chain(api.top.get("x-ms-paths")).flat_map(Node::members) {
        let path = shortened(&key.as_str().unwrap_or_default(), MAX_LABEL_CHARS);
        if path.starts_with("x-") {
            continue;
        }
        api.begin(&path)?;
        match api.resolved(Some(item)) {
            Ok(item) => lister.add_path(key, &path, &item, skipped)?,
            Err(Skip(reason)) => skipped.push(Skipped { operation: path, reason }),
        }
        if lister.count + skipped.len() > MAX_OPERATIONS {
            return Err(invalid(format!("The document has over {MAX_OPERATIONS} operations")));
        }
    }
    if let Some((_, tag)) = options.tags.iter().enumerate().find(|(index, _)| !lister.matched_tags.contains(index)) {
        return Err(Refusal::invalid("tag", format!("{} is on no operation of the document", quoted(tag))));
    }
    if lister.chosen.is_empty() && !options.only.is_empty() {
        return Err(Refusal::invalid("only", "matches the name, id or path of none of the operations"));
    }
    Ok(lister.chosen)
}

impl<'a> Lister<'a, '_> {
    fn add_path(
        &mut self,
        key: Node<'a>,
        path: &str,
        item: &Object<'a>,
        skipped: &mut Vec<Skipped>,
    ) -> Result<(), Refusal> {
        for (method, node) in
            item.0.iter().filter(|(key, _)| METHODS.iter().any(|known| known.eq_ignore_ascii_case(key)))
        {
            let route = format!("{} {path}", method.to_ascii_uppercase());
            self.api.begin(&route)?;
            self.count += 1;
            if let Err(Skip(reason)) = self.add(key, &route, item, *node) {
                skipped.push(Skipped { operation: route, reason });
            }
        }
        Ok(())
    }

    fn add(&mut self, key: Node<'a>, route: &str, item: &Object<'a>, node: Node<'a>) -> Result<(), Skip> {
        if node.kind() != Kind::Object {
            return Err(Skip(format!("It is {}, and not an object.", node.kind().with_article())));
        }
        let ((method, path), fields) = (route.split_once(' ').expect("it has both"), self.api.resolved(Some(node))?);
        let id = fields.text("operationId").map(|id| shortened(&id, MAX_LABEL_CHARS)).filter(|id| !id.is_empty());
        let name = self.names.next(&self.options.prefix, id.as_deref(), route);
        let (server, _) = self.servers.insert_full(server_of(self.api, &[&fields, item])?.into());

        let tags = self.api.texts(fields.get("tags"))?;
        self.api.charge(tags.len() * self.options.tags.len() + self.options.only.len() * 10)?;
        let is_on_it = |wanted: &String| tags.iter().any(|tag| tag.trim().eq_ignore_ascii_case(wanted));
        let matched: Vec<_> =
            (0..self.options.tags.len()).filter(|index| is_on_it(&self.options.tags[*index])).collect();
        let has_tag = self.options.tags.is_empty() || !matched.is_empty();
        self.matched_tags.extend(matched);
        let subjects = [&name, id.as_deref().unwrap_or_default(), path, route].map(str::to_lowercase);
        let mut globs = self.options.only.iter();
        if has_tag && (globs.len() == 0 || globs.any(|glob| subjects.iter().any(|subject| glob.matches(subject)))) {
            self.chosen.push(Operation {
                method: method.to_owned(),
                path: key,
                node,
                shared_parameters: item.get("parameters"),
                name,
                label: id.map_or_else(|| route.to_owned(), |id| format!("{route} ({id})")),
                server: (server, self.servers[server].clone()),
            });
        }
        Ok(())
    }
}
