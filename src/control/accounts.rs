//! Organisations and keys.

use crate::account::{self, KeyRecord};
use crate::gateway::Gateway;
use crate::store::changes::{self, Entity};
use crate::store::{self, accounts};

/// On an empty store without `TOOLGATE_ADMIN_KEY`, makes the first key and returns it.
pub async fn bootstrap(gateway: &Gateway) -> store::Result<Option<String>> {
    if gateway.admin_key.is_some() || changes::current_revision(&mut *gateway.store.read().await?).await? > 0 {
        return Ok(None);
    }
    let mut write = gateway.catalog.write().await?;
    // Another replica may have started at the same moment.
    if write.revision > 1 {
        return Ok(None);
    }
    let key = account::generate_key();
    let record = KeyRecord::admin(&key);
    accounts::insert_key(&mut write.db, &record).await?;
    write.touch(Entity::Key, "", &record.id).await?;
    write.commit().await?;
    Ok(Some(key))
}
