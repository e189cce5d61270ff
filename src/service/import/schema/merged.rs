//! Schemas that all apply to one value, read as one: each with what its `$ref` and `allOf` lead to.

use std::borrow::Cow;
use std::collections::HashSet;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use crate::base::json::{Kind, Node};
use crate::service::import::document::{Api, Object, Skip, text_of};

pub(super) const ALTERNATIVES: [&str; 2] = ["oneOf", "anyOf"];
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];
/// These say nothing of a value's form, or are read where the schema is used.
const ANNOTATIONS: [&str; 12] = [
    "$ref",
    "allOf",
    "description",
    "title",
    "default",
    "deprecated",
    "nullable",
    "readOnly",
    "writeOnly",
    "example",
    "examples",
    "summary",
];

/// Each with the schemas that are given for it.
pub type Properties<'a> = IndexMap<Cow<'a, str>, Vec<Node<'a>>>;

pub struct Merged<'a> {
    /// Each with the values that the parts give it, the outermost part's first.
    keywords: HashMap<Cow<'a, str>, Vec<Node<'a>>>,
    /// The positions of all parts.
    parts: HashSet<usize>,
    /// The positions of the parts that hold more than annotations. Two schemas with the same ones differ in nothing else.
    pub(super) identity: Vec<usize>,
    /// The first reference that was followed.
    pub(super) reference: Option<Cow<'a, str>>,
    /// What all parts allow. `None` if none names a type, or if they contradict each other.
    pub(super) types: Option<Vec<&'static str>>,
    /// A part is the schema `false`.
    pub(super) is_impossible: bool,
    /// It takes null, whatever its types say.
    pub(super) is_nullable: bool,
    /// It has a discriminator of its own but lists no alternatives, so its subtypes add properties that it does not name.
    pub is_base_type: bool,
}

/// A `oneOf` or an `anyOf` whose branches only require properties.
#[derive(Clone)]
pub struct Choice {
    pub(super) keyword: &'static str,
    pub(super) branches: Vec<Vec<String>>,
}

impl<'a> Merged<'a> {
    pub fn of(api: &Api<'a>, schemas: &[Node<'a>]) -> Result<Self, Skip> {
        let (keywords, parts, identity) = (HashMap::default(), HashSet::new(), Vec::new());
        let mut merged = Self {
            keywords,
            parts,
            identity,
            reference: None,
            types: None,
            is_impossible: false,
            is_nullable: false,
            is_base_type: false,
        };
        let mut unread: Vec<_> = schemas.iter().rev().copied().collect();
        api.charge(unread.len())?;
        let mut is_extension = false;
        while let Some(part) = unread.pop() {
            if !merged.parts.insert(part.position()) {
                continue;
            }
            merged.is_impossible |= part.text() == "false";
            let mut object = api.object(Some(part))?;
            if let Some(only) = take_nullable_schema(api, &mut object)? {
                merged.is_nullable = true;
                unread.push(only);
            }
            merged.is_nullable |= ["nullable", "x-nullable"].iter().any(|keyword| object.flag(keyword) == Some(true));
            let included = api.list(object.get("allOf"))?;
            merged.is_base_type |= !is_extension && object.get("discriminator").is_some();
            is_extension |= included.len() > 1 || object.get("properties").is_some();
            unread.extend(included.into_iter().rev());
            if let Some(reference) = object.get("$ref").and_then(Node::as_str) {
                let target = api.target(&reference)?;
                if merged.parts.contains(&target.position()) {
                    // This fails for references that lead only to each other.
                    api.resolved(Some(target))?;
                }
                unread.push(target);
                merged.reference.get_or_insert(reference);
            }
            if object.0.keys().any(|key| !ANNOTATIONS.contains(&&**key) && !key.starts_with("x-")) {
                merged.identity.push(part.position());
            }
            object.0.into_iter().for_each(|(key, value)| merged.keywords.entry(key).or_default().push(value));
        }
        merged.is_base_type &= !merged.has_alternatives();
        merged.types = merged.common_types(api)?;
        Ok(merged)
    }

    pub(super) fn all(&self, keyword: &str) -> &[Node<'a>] {
        self.keywords.get(keyword).map_or(&[], Vec::as_slice)
    }

    pub(super) fn first(&self, keyword: &str) -> Option<Node<'a>> {
        self.all(keyword).first().copied()
    }

    pub(super) fn has(&self, keyword: &str) -> bool {
        self.keywords.contains_key(keyword)
    }

    pub(super) fn says(&self, keyword: &str) -> bool {
        self.all(keyword).iter().any(|value| value.text() == "true")
    }

    /// Whether it is of this type and no other, null apart. Many documents leave out a type that the keywords imply.
    pub fn is(&self, name: &str) -> bool {
        match &self.types {
            Some(types) => types.contains(&name) && types.iter().all(|other| [name, "null"].contains(other)),
            None if self.has_alternatives() => false,
            None if self.has("properties") => name == "object",
            None => name == "array" && self.has("items"),
        }
    }

    pub fn may_be(&self, name: &str) -> bool {
        self.types.as_ref().is_none_or(|types| types.contains(&name))
    }

    pub fn has_alternatives(&self) -> bool {
        ALTERNATIVES.iter().any(|keyword| self.has(keyword))
    }

    pub fn pattern(&self) -> Option<Cow<'a, str>> {
        self.first("pattern")?.as_str()
    }

    /// The names that a request must not have: its `readOnly` properties, and those that no branch allows if one forbids them.
    pub(super) fn forbidden_names(&self, api: &Api<'a>) -> Result<IndexSet<Cow<'a, str>>, Skip> {
        let (mut forbidden, mut allowed) = (IndexSet::new(), HashSet::new());
        for schema in self.branches(api)?.iter().chain([self]) {
            for (name, schemas) in schema.properties(api)? {
                let _ =
                    if Self::of(api, &schemas)?.is_forbidden() { forbidden.insert(name) } else { allowed.insert(name) };
            }
        }
        forbidden.retain(|name| !allowed.contains(name));
        Ok(forbidden)
    }

    /// Whether `oneOf` can tell these branches apart by what they require. Many documents write it for branches that a value
    /// cannot help fitting several of, and `anyOf` says the same wherever types or constants keep them apart.
    pub(super) fn are_told_apart(api: &Api<'a>, branches: Node<'a>) -> Result<bool, Skip> {
        let required = api.list(Some(branches))?.into_iter().map(|branch| Self::of(api, &[branch])?.required(api));
        let required = required.collect::<Result<Vec<_>, _>>()?;
        for (index, own) in required.iter().enumerate() {
            api.charge(required.len() * (1 + own.len()) / 8)?;
            if required.iter().enumerate().any(|(other, names)| other != index && own.is_subset(names)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn is_closed(&self) -> bool {
        self.all("additionalProperties").iter().any(|value| value.text() == "false")
    }

    /// Whether a request must not have it.
    pub fn is_forbidden(&self) -> bool {
        self.says("readOnly") || self.is_impossible
    }

    /// Whether it is a file, or a list of them.
    pub fn is_file(&self, api: &Api<'a>) -> Result<bool, Skip> {
        let is_binary = |schema: &Self| {
            let is =
                |keyword, wanted| schema.first(keyword).and_then(Node::as_str).is_some_and(|found| found == wanted);
            let media = schema.first("contentMediaType").and_then(Node::as_str);
            let is_raw = media.is_some_and(|media| !media.contains("json") && !media.starts_with("text/"))
                && !schema.has("contentEncoding");
            is("type", "file") || is("format", "binary") || is("contentEncoding", "binary") || is_raw
        };
        let is_one_or_many = |schema: &Self| Ok(is_binary(schema) || is_binary(&Self::of(api, schema.all("items"))?));
        let branches = self.branches(api)?;
        let mut all_are = !branches.is_empty();
        for branch in branches.iter().filter(|branch| !branch.is("null")) {
            all_are &= is_one_or_many(branch)?;
        }
        Ok(all_are || is_one_or_many(self)?)
    }

    pub fn properties(&self, api: &Api<'a>) -> Result<Properties<'a>, Skip> {
        let mut properties = Properties::new();
        for declared in self.all("properties") {
            api.object(Some(*declared))?
                .0
                .into_iter()
                .for_each(|(name, schema)| properties.entry(name).or_default().push(schema));
        }
        Ok(properties)
    }

    pub fn required(&self, api: &Api<'a>) -> Result<IndexSet<Cow<'a, str>>, Skip> {
        let lists = self.all("required").iter().map(|list| api.texts(Some(*list))).collect::<Result<Vec<_>, _>>()?;
        Ok(lists.into_iter().flatten().collect())
    }

    /// The properties that it or any of its branches has, and whether it always requires them.
    pub fn names_in_any_branch(&self, api: &Api<'a>) -> Result<IndexMap<Cow<'a, str>, bool>, Skip> {
        let (mut names, required) = (IndexMap::new(), self.required(api)?);
        let (mut unread, mut seen) = (vec![self.branches(api)?], HashSet::new());
        names.extend(self.properties(api)?.into_keys().map(|name| (name, false)));
        let in_branches = unread[0].iter().map(|branch| branch.required(api)).collect::<Result<Vec<_>, _>>()?;
        while let Some(branches) = unread.pop() {
            for branch in branches.iter().filter(|branch| seen.insert(branch.identity.clone())) {
                names.extend(branch.properties(api)?.into_keys().map(|name| (name, false)));
                unread.push(branch.branches(api)?);
            }
        }
        for (name, is_required) in &mut names {
            *is_required = required.contains(name)
                || (!in_branches.is_empty() && in_branches.iter().all(|own| own.contains(name)));
        }
        Ok(names)
    }

    /// `None` unless it has one list of alternatives, which differ only in the properties that they require.
    pub fn choice(&self, api: &Api<'a>) -> Result<Option<Choice>, Skip> {
        let mut lists = ALTERNATIVES.into_iter().flat_map(|keyword| self.all(keyword).iter().map(move |_| keyword));
        let (Some(keyword), None) = (lists.next(), lists.next()) else { return Ok(None) };
        let is_exclusive = keyword == "oneOf" && Self::are_told_apart(api, self.all(keyword)[0])?;
        let (keyword, mut branches) = (if is_exclusive { keyword } else { "anyOf" }, Vec::new());
        for branch in self.branches(api)? {
            let only_requires = |key: &Cow<str>| ANNOTATIONS.contains(&&**key) || matches!(&**key, "required" | "type");
            if !branch.keywords.keys().all(only_requires) || !branch.may_be("object") {
                return Ok(None);
            }
            branches.push(branch.required(api)?.into_iter().map(Into::into).collect());
        }
        Ok((!branches.is_empty()).then_some(Choice { keyword, branches }))
    }

    /// Whether `branch`, from one of its lists of alternatives, is a part of this schema. A subtype often includes its
    /// parent, which lists all its subtypes, and the choice among those is then already made.
    pub(super) fn includes(&self, api: &Api<'a>, branch: Node<'a>) -> Result<bool, Skip> {
        let reference = api.object(Some(branch))?.get("$ref").and_then(Node::as_str);
        Ok(reference
            .map(|reference| api.target(&reference))
            .transpose()?
            .is_some_and(|target| self.parts.contains(&target.position())))
    }

    fn branches(&self, api: &Api<'a>) -> Result<Vec<Self>, Skip> {
        let mut branches = Vec::new();
        for list in ALTERNATIVES.iter().flat_map(|keyword| self.all(keyword)) {
            for branch in api.list(Some(*list))? {
                branches.push(Self::of(api, &[branch])?);
            }
        }
        Ok(branches)
    }

    fn common_types(&self, api: &Api<'a>) -> Result<Option<Vec<&'static str>>, Skip> {
        let mut common: Option<Vec<&'static str>> = None;
        for declared in self.all("type") {
            let names = if declared.kind() == Kind::Array { api.list(Some(*declared))? } else { vec![*declared] };
            // YAML reads a bare `null` as no text.
            let known = |name: Node| {
                let name = text_of(name).unwrap_or(name.text().into());
                TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(name.trim()))
            };
            let own = names.into_iter().map(known).collect::<Option<IndexSet<_>>>();
            let Some(own) = own.filter(|own| !own.is_empty() && declared.kind() != Kind::Null) else { continue };
            let allows =
                |types: &[&str], name: &str| types.contains(&name) || (name == "integer" && types.contains(&"number"));
            let own = Vec::from_iter(own);
            common = Some(match common {
                Some(earlier) => {
                    TYPES.into_iter().filter(|name| allows(&earlier, name) && allows(&own, name)).collect()
                }
                None => own,
            });
        }
        Ok(common.filter(|types| !types.is_empty()))
    }
}

/// Generators write an optional value as "this or null", which is read here as this one schema.
fn take_nullable_schema<'a>(api: &Api<'a>, schema: &mut Object<'a>) -> Result<Option<Node<'a>>, Skip> {
    let is_null = |branch| api.object(Some(branch)).map(|branch| branch.word("type") == "null");
    for keyword in ALTERNATIVES {
        let only = match api.list(schema.get(keyword))?[..] {
            [only, other] if is_null(other)? => only,
            [other, only] if is_null(other)? => only,
            _ => continue,
        };
        schema.0.swap_remove(keyword);
        return Ok(Some(only));
    }
    Ok(None)
}
