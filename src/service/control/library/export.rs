//! A library as a file: the fields of a create, without secrets and without what is at its default.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::json::{self, Node, Raw};
use crate::model::integration::IntegrationDefinition;
use crate::model::refusal::Refusal;
use crate::model::tool::fetch::FetchRules;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{Definition, ToolKind, stored};
use crate::service::catalog::{SharedId, Snapshot};
use crate::service::control::per_tool::PerTool;
use crate::service::control::{IntegrationFields, ToolFields};

pub type Fields = IndexMap<String, Raw>;

/// Each part is in the order of its names, so that the file changes only where the library does.
#[derive(Serialize, ToSchema)]
#[schema(as = Library)]
pub struct Exported {
    #[schema(value_type = Vec<IntegrationFields>, required = false)]
    integrations: Vec<Fields>,
    #[schema(value_type = Vec<ToolFields>, required = false)]
    tools: PerTool<Fields>,
    /// Each agent's id, with the names of its tools.
    #[schema(value_type = HashMap<String, Vec<String>>, required = false)]
    agents: BTreeMap<SharedId, Vec<SharedId>>,
}

impl Exported {
    /// It fails on anything unreadable, since a file without that would delete it when applied with `prune`.
    pub(super) fn of(mut library: Snapshot) -> Result<Self, Refusal> {
        let integrations = library.integrations.values().map(|entry| Ok(of_integration(&entry.record()?.definition)));
        let integrations = integrations.collect::<Result<_, Refusal>>()?;
        let tools = library.tools.values().map(|entry| entry.readable().map(|tool| Arc::clone(&tool.record)));
        let tools = tools.collect::<Result<_, _>>()?;
        let names: HashMap<_, SharedId> = library.tools.values().map(|tool| (tool.id(), tool.name().into())).collect();
        let named = |ids: Vec<SharedId>| ids.into_iter().filter_map(|id| names.get(&*id).cloned()).collect();
        let agents = take(&mut library.agents).into_iter().map(|(id, tool_ids)| (id, named(tool_ids))).collect();
        Ok(Self {
            integrations,
            tools: PerTool::new(tools, move |tool| of_saved_tool(&tool.definition, &library)),
            agents,
        })
    }
}

pub fn of_integration(definition: &IntegrationDefinition) -> Fields {
    let IntegrationDefinition { name, base_url, header_names: _, auth, protocol, rules, rate_limits, discovered: _ } =
        definition;
    let protocol = (!protocol.is_http()).then(|| ("protocol", Raw::of(protocol)));
    let auth = auth.as_ref().map(|auth| ("auth", without_blanks(&Raw::of(auth))));
    let fields = [("name", Raw::of(name)), ("base_url", Raw::of(base_url))].into_iter().chain(protocol).chain(auth);
    let rules = (!rules.is_empty()).then(|| ("rules", Raw::of(rules)));
    let rate_limits = (!rate_limits.is_empty()).then(|| ("rate_limits", Raw::of(rate_limits)));
    fields.chain(rules).chain(rate_limits).map(|(name, value)| (name.to_owned(), value)).collect()
}

pub fn of_saved_tool(definition: &Definition, library: &Snapshot) -> Fields {
    let integration = definition.integration_id().and_then(|id| library.integration_with_id(id));
    of_tool(definition, integration.map(|integration| integration.name()))
}

/// `integration` is the name of the tool's.
pub fn of_tool(definition: &Definition, integration: Option<&str>) -> Fields {
    let (integration, header_names) = (integration.map(str::to_owned), Vec::new());
    let flat =
        FlatDefinition { integration, header_names, secret_hint: None, public_key: None, ..definition.clone().into() };
    let mut fields = stored::fields_not_at_default(&flat, &["name", "description", "kind"]);
    for (_, value) in fields.iter_mut().filter(|(name, _)| matches!(name.as_str(), "request" | "auth" | "annotations"))
    {
        *value = without_blanks(value);
    }
    if let ToolKind::Fetch(rules) = &definition.kind {
        fields.retain(|name, _| name != "parameters" && (name != "fetch" || **rules != FetchRules::default()));
    }
    // A reader wants to know first where a tool goes, and the schema is the longest.
    fields.sort_by_key(|name, _| match name.as_str() {
        "name" | "description" | "kind" | "integration" => 0,
        "url" | "request" | "remote_name" | "fetch" => 1,
        "parameters_dialect" => 3,
        "parameters" => 4,
        _ => 2,
    });
    fields.shrink_to_fit();
    fields
}

/// Whether the file's `item` is what an export would hold in its place.
pub fn is_as_exported(item: Node, exported: &Fields) -> bool {
    let is_given = |(name, value): (&String, &Raw)| {
        item.get(name).is_some_and(|given| json::is_same(given, value.document().root()))
    };
    item.members().count() == exported.len() && exported.iter().all(is_given)
}

/// The names of those that differ.
pub fn changed_fields(before: &Fields, after: &Fields) -> Vec<String> {
    let differs = |name: &&String| match (before.get(*name), after.get(*name)) {
        (Some(before), Some(after)) => !json::is_same(before.document().root(), after.document().root()),
        _ => true,
    };
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    after.keys().filter(differs).chain(removed).cloned().collect()
}

/// In these objects, a member that is null or empty means the same as an absent one.
fn without_blanks(object: &Raw) -> Raw {
    let is_blank = |name: &str, value: &str| matches!((name, value), (_, "null" | "{}") | ("encoding", "\"json\""));
    let document = object.document();
    let kept = document.root().entries().filter(|(name, value)| !is_blank(name, value.text()));
    Raw::of(&IndexMap::<_, Raw>::from_iter(kept.map(|(name, value)| (name, value.into()))))
}
