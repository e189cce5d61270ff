//! API keys.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::bounded::Label;
use crate::base::clock;
use crate::infra::store::accounts;
use crate::infra::store::changes::Entity;
use crate::model::account::{self, KeyRecord, Scope};
use crate::model::refusal::Refusal;
use crate::service::access::{IsAdmin, Principal};
use crate::service::catalog::{Catalog, CatalogWrite};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// The one organisation that the key sees. Give this or `platform`.
    org_id: Option<String>,
    /// A key that acts for the organisation named in `Toolgate-Org`.
    platform: Option<bool>,
    #[schema(min_items = 1)]
    scopes: Vec<Scope>,
    #[schema(value_type = Option<String>, min_length = 1, max_length = 200)]
    name: Option<Label>,
}

#[derive(Serialize, ToSchema)]
pub struct KeyInfo {
    id: String,
    org_id: Option<String>,
    platform: bool,
    scopes: Vec<Scope>,
    name: Option<String>,
    #[schema(format = DateTime)]
    created_at: String,
}

#[derive(Serialize, ToSchema)]
pub struct KeyWithSecret {
    #[serde(flatten)]
    info: KeyInfo,
    /// Shown only here.
    key: String,
}

pub fn list(catalog: &Catalog, _: &Principal<IsAdmin>) -> Vec<KeyInfo> {
    let mut keys = catalog.keys();
    keys.sort_by(|a, b| (b.created_at, &b.id).cmp(&(a.created_at, &a.id)));
    keys.iter().map(|key| KeyInfo::from(KeyRecord::clone(key))).collect()
}

pub async fn create(catalog: &Catalog, admin: &Principal<IsAdmin>, new: NewKey) -> Result<KeyWithSecret, Refusal> {
    if new.org_id.is_some() == new.platform.unwrap_or_default() {
        return Err(Refusal::invalid("org_id", "or \"platform\": true is required, and not both"));
    }
    let scopes: indexmap::IndexSet<_> = new.scopes.into_iter().collect();
    if scopes.is_empty() {
        return Err(Refusal::invalid("scopes", "must hold at least one scope"));
    }
    if new.org_id.is_some() && scopes.contains(&Scope::Admin) {
        return Err(Refusal::invalid("scopes", "may hold admin only on a platform key"));
    }
    let key = account::generate_key();
    let record = KeyRecord::new(&key, new.org_id, scopes.into_iter().collect(), new.name.map(Into::into));
    let creating = catalog.write(async |write| match &record.org_id {
        Some(org_id) if catalog.org(org_id).is_none() => Err(Refusal::not_found("organisation")),
        _ => insert(write, &record).await,
    });
    creating.await?;
    admin.audit("key.create", &record.id);
    Ok(KeyWithSecret { info: record.into(), key })
}

pub async fn revoke(catalog: &Catalog, admin: &Principal<IsAdmin>, id: &str) -> Result<(), Refusal> {
    let revoking = catalog.write(async |write| {
        if !accounts::delete_key(&mut write.db, id).await? {
            return Err(Refusal::not_found("key"));
        }
        write.touch(Entity::Key, "", id).await
    });
    revoking.await?;
    admin.audit("key.revoke", id);
    Ok(())
}

/// On an empty store, makes the first key and returns it.
pub async fn bootstrap(catalog: &Catalog) -> Result<Option<String>, Refusal> {
    if !catalog.is_new() {
        return Ok(None);
    }
    let making = catalog.write(async |write| {
        // Another replica may have started at the same moment.
        if write.revision > 1 {
            return Ok(None);
        }
        let key = account::generate_key();
        insert(write, &KeyRecord::admin(&key)).await.map(|()| Some(key))
    });
    making.await
}

async fn insert(write: &mut CatalogWrite, key: &KeyRecord) -> Result<(), Refusal> {
    accounts::insert_key(&mut write.db, key).await?;
    write.touch(Entity::Key, "", &key.id).await
}

impl From<KeyRecord> for KeyInfo {
    fn from(KeyRecord { id, org_id, name, scopes, created_at, .. }: KeyRecord) -> Self {
        Self { id, platform: org_id.is_none(), org_id, scopes, name, created_at: clock::rfc3339(created_at) }
    }
}
