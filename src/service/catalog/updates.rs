//! Reads what changed in the store between two revisions. A replica's own writes come back this way too.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::integration::Integration;
use super::keys::Keys;
use super::library::Library;
use super::tool::ToolEntry;
use crate::infra::store::changes::{self, Change, Entity, Revision};
use crate::infra::store::integrations::IntegrationRow;
use crate::infra::store::tools::ToolRow;
use crate::infra::store::{self, Connection, accounts, agents, integrations, tools};
use crate::model::account::{KeyRecord, OrgRecord};

/// Makes entries of rows, and keeps what still holds of those that they replace.
pub trait Load: Sync {
    fn tool(&self, row: ToolRow) -> ToolEntry;
    fn integration(&self, row: IntegrationRow) -> Arc<Integration>;
}

pub enum Update {
    Org(OrgRecord),
    OrgGone(String),
    Key(KeyRecord),
    KeyGone(String),
    /// All that one revision changed in it, which calls must see at once.
    Library {
        org_id: String,
        edits: Vec<Edit>,
    },
    /// It was replaced or deleted.
    Grant {
        org_id: String,
        id: String,
    },
    Everything {
        orgs: Vec<OrgRecord>,
        keys: Keys,
        libraries: HashMap<String, Library>,
    },
}

pub enum Edit {
    Tool(ToolEntry),
    ToolGone(String),
    Integration(Arc<Integration>),
    IntegrationGone(String),
    /// Its tools' ids are joined by commas.
    Agent {
        id: String,
        tool_ids: String,
    },
}

/// `known` is the revision in memory, if there is one.
pub async fn read(
    db: &mut Connection,
    known: Option<&Revision>,
    current: &Revision,
    load: &impl Load,
) -> store::Result<Vec<Update>> {
    let changes = match known {
        Some(known) if known == current => Some(Vec::new()),
        Some(known) => store::within_timeout(changes::between(db, known, current)).await?,
        None => None,
    };
    let Some(changes) = changes else { return Ok(vec![read_everything(db, load).await?]) };
    let (mut updates, mut seen) = (Vec::new(), HashSet::new());
    let is_one_edit = |a: &Change, b: &Change| {
        is_in_library(a.entity) && is_in_library(b.entity) && (a.revision, &a.org_id) == (b.revision, &b.org_id)
    };
    for together in changes.chunk_by(is_one_edit) {
        // An organisation that was deleted and made again starts empty, so what follows must be read again.
        if together[0].entity == Entity::Org {
            seen.clear();
        }
        let unseen: Vec<_> =
            together.iter().filter(|change| seen.insert((change.entity, &change.org_id, &change.id))).collect();
        if !unseen.is_empty() {
            updates.push(store::within_timeout(read_update(db, &unseen, load)).await?);
        }
    }
    Ok(updates)
}

fn is_in_library(entity: Entity) -> bool {
    matches!(entity, Entity::Tool | Entity::Agent | Entity::Integration)
}

/// There are several changes only if they are all in one library.
async fn read_update(db: &mut Connection, changes: &[&Change], load: &impl Load) -> store::Result<Update> {
    let (org_id, id) = (changes[0].org_id.clone(), changes[0].id.clone());
    Ok(match changes[0].entity {
        Entity::Org => accounts::org(db, &id).await?.map_or(Update::OrgGone(id), Update::Org),
        Entity::Key => accounts::key(db, &id).await?.map_or(Update::KeyGone(id), Update::Key),
        Entity::Grant => Update::Grant { org_id, id },
        Entity::Tool | Entity::Agent | Entity::Integration => {
            Update::Library { edits: read_edits(db, &org_id, changes, load).await?, org_id }
        }
    })
}

async fn read_edits(
    db: &mut Connection,
    org_id: &str,
    changes: &[&Change],
    load: &impl Load,
) -> store::Result<Vec<Edit>> {
    let ids_of =
        |entity| Vec::from_iter(changes.iter().filter(|change| change.entity == entity).map(|change| &*change.id));
    let mut edits = Vec::new();
    for id in ids_of(Entity::Integration) {
        let row = integrations::integration(db, org_id, id).await?;
        edits
            .push(row.map_or_else(|| Edit::IntegrationGone(id.into()), |row| Edit::Integration(load.integration(row))));
    }
    for ids in ids_of(Entity::Tool).chunks(store::CHUNK) {
        let found: Vec<_> = tools::with_ids(db, org_id, ids).await?.into_iter().map(|row| load.tool(row)).collect();
        let gone = ids.iter().filter(|id| found.iter().all(|tool| tool.id() != **id));
        edits.extend(gone.map(|id| Edit::ToolGone((*id).into())));
        edits.extend(found.into_iter().map(Edit::Tool));
    }
    for ids in ids_of(Entity::Agent).chunks(store::CHUNK) {
        let rows = agents::with_ids(db, org_id, ids).await?;
        let mut found: HashMap<_, _> = rows.into_iter().map(|(_, id, tool_ids)| (id, tool_ids)).collect();
        edits.extend(
            ids.iter().map(|id| Edit::Agent { id: (*id).into(), tool_ids: found.remove(*id).unwrap_or_default() }),
        );
    }
    Ok(edits)
}

async fn read_everything(db: &mut Connection, load: &impl Load) -> store::Result<Update> {
    let orgs = store::within_timeout(accounts::all_orgs(db)).await?;
    let mut keys = Keys::default();
    store::within_timeout(accounts::all_keys(db)).await?.into_iter().for_each(|key| keys.insert(key));
    let mut libraries: HashMap<String, Library> = HashMap::new();
    let mut last_id = String::new();
    loop {
        let page = store::within_timeout(integrations::page(db, &last_id)).await?;
        if page.is_empty() {
            break;
        }
        for integration in page.into_iter().map(|row| load.integration(row)) {
            integration.id().clone_into(&mut last_id);
            libraries.entry(integration.org_id().to_owned()).or_default().put_integration(integration);
        }
    }
    last_id.clear();
    loop {
        let page = store::within_timeout(tools::page(db, &last_id)).await?;
        if page.is_empty() {
            break;
        }
        for tool in page.into_iter().map(|row| load.tool(row)) {
            tool.id().clone_into(&mut last_id);
            libraries.entry(tool.org_id().to_owned()).or_default().put_tool(tool);
        }
    }
    let mut after = (String::new(), String::new());
    loop {
        let page = store::within_timeout(agents::page(db, (&after.0, &after.1))).await?;
        if page.is_empty() {
            break;
        }
        for (org_id, agent_id, tool_ids) in page {
            libraries.entry(org_id.clone()).or_default().set_agent(&agent_id, tool_ids.split(','));
            after = (org_id, agent_id);
        }
    }
    Ok(Update::Everything { orgs, keys, libraries })
}
