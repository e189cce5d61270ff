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
    Tool(ToolEntry),
    ToolGone {
        org_id: String,
        id: String,
    },
    Integration(Arc<Integration>),
    IntegrationGone {
        org_id: String,
        id: String,
    },
    /// It was replaced or deleted.
    Grant {
        org_id: String,
        id: String,
    },
    Agent {
        org_id: String,
        id: String,
        tool_ids: Vec<String>,
    },
    Everything {
        orgs: Vec<OrgRecord>,
        keys: Keys,
        libraries: HashMap<String, Library>,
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
    for change in changes {
        // An organisation that was deleted and made again starts empty, so what follows must be read again.
        if change.entity == Entity::Org {
            seen.clear();
        }
        if seen.insert(change.clone()) {
            updates.push(store::within_timeout(read_update(db, change, load)).await?);
        }
    }
    Ok(updates)
}

async fn read_update(db: &mut Connection, change: Change, load: &impl Load) -> store::Result<Update> {
    let Change { entity, org_id, id } = change;
    Ok(match entity {
        Entity::Org => accounts::org(db, &id).await?.map_or(Update::OrgGone(id), Update::Org),
        Entity::Key => accounts::key(db, &id).await?.map_or(Update::KeyGone(id), Update::Key),
        Entity::Agent => Update::Agent { tool_ids: agents::tools(db, &org_id, &id).await?, org_id, id },
        Entity::Tool => match tools::tool(db, &org_id, &id).await? {
            Some(row) => Update::Tool(load.tool(row)),
            None => Update::ToolGone { org_id, id },
        },
        Entity::Integration => match integrations::integration(db, &org_id, &id).await? {
            Some(row) => Update::Integration(load.integration(row)),
            None => Update::IntegrationGone { org_id, id },
        },
        Entity::Grant => Update::Grant { org_id, id },
    })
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
