//! Plans the agents of a library file, once its tools are planned.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::changes::{Item, Part};
use super::file::FileItem;
use super::plan::Plan;
use crate::base::json::{Kind, Node, quoted};
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};

/// How often one apply may give a tool to an agent or take one from it. Each is a row, written while the catalog is locked.
const MAX_ASSIGNMENTS: usize = 25_000;

/// `items` is `None` if the file has no such part.
pub fn plan(plan: &mut Plan, items: Option<&[FileItem]>, prune: bool) -> Result<(), Refusal> {
    let deleted: HashSet<_> = plan.changes.deleted_ids(Part::Tool).into_iter().map(str::to_owned).collect();
    let kept = plan.before.tools.values().filter(|tool| !deleted.contains(tool.id()));
    let mut ids: HashMap<&str, &str> =
        kept.flat_map(|tool| [(tool.name(), tool.id()), (tool.id(), tool.id())]).collect();
    ids.extend(plan.file_tools.iter().map(|(name, id)| (name.as_str(), id.as_str())));

    let (mut in_file, mut assignments) = (HashSet::new(), 0);
    for item in items.into_iter().flatten() {
        let id = item.name.as_deref().unwrap_or_default();
        let before = plan.before.agents.get(id).map_or(&[][..], Vec::as_slice);
        let most = plan.libraries.limits.agent_tools.max(before.len());
        let wanted = match in_file.insert(id) {
            true => tool_ids(item, &ids, most),
            false => Err(Refusal::new(Code::Validation, "The agent appears twice.")),
        };
        let Some(wanted) = plan.faults.note(&item.place, wanted)? else { continue };
        let entry = Item::new(Part::Agent, id, id);
        if wanted.iter().copied().eq(before.iter().map(|id| &**id)) {
            plan.changes.unchanged.push(entry);
            continue;
        }
        match (before.is_empty(), wanted.is_empty()) {
            (true, _) => plan.changes.created.push(entry),
            (_, true) => plan.changes.deleted.push(entry),
            _ => plan.changes.update(entry, Vec::new()),
        }
        assignments += before.len() + wanted.len();
        if assignments <= MAX_ASSIGNMENTS {
            plan.agents.push((id.to_owned(), wanted.into_iter().map(str::to_owned).collect()));
        }
    }
    for (id, tool_ids) in plan.before.agents.iter().filter(|(id, _)| !in_file.contains(&***id)) {
        if prune && items.is_some() {
            assignments += tool_ids.len();
            plan.changes.deleted.push(Item::new(Part::Agent, id, id));
            plan.agents.push((id.to_string(), Vec::new()));
        } else {
            assignments += tool_ids.iter().filter(|id| deleted.contains(&***id)).count();
        }
    }
    if assignments > MAX_ASSIGNMENTS {
        let problem = format!(
            "would gain and lose {assignments} tools in all, and one apply may change {MAX_ASSIGNMENTS}; apply them in parts"
        );
        plan.faults.push(Refusal::invalid("agents", problem));
    }
    Ok(())
}

/// `ids` has those of the tools that there will be, by name and by id.
fn tool_ids<'a>(item: &FileItem, ids: &HashMap<&str, &'a str>, most: usize) -> Result<IndexSet<&'a str>, Refusal> {
    let refuse = |message: String| Err(Refusal::new(Code::Validation, message));
    if let Err(refusal) = RuntimeId::parse("Its id", item.name.clone().unwrap_or_default()) {
        return refuse(refusal.message);
    }
    let document = item.document()?;
    let list = document.root();
    let Some(names) = list.items().map(Node::as_str).collect::<Option<Vec<_>>>().filter(|_| list.kind() == Kind::Array)
    else {
        return refuse("It must be a list of tools' names.".to_owned());
    };
    if names.len() > most {
        return refuse(format!("It holds {} tools, and agent_tools is {most}.", names.len()));
    }
    let id_of = |name: &str| ids.get(name.trim().to_ascii_lowercase().as_str()).copied();
    let unknown: Vec<_> = names.iter().filter(|name| id_of(name).is_none()).map(|name| quoted(name)).collect();
    if !unknown.is_empty() {
        return refuse(format!("No tool would be named {}.", unknown.join(" or ")));
    }
    Ok(names.iter().filter_map(|name| id_of(name)).collect())
}
