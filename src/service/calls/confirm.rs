//! `ask_first`: single-use tokens, each bound to one call's content.

use sha2::Digest;

use crate::base::clock::{self, Millis};
use crate::infra::store::{self, Store, confirmations};
use crate::model::id;
use crate::model::tool::ToolRecord;

const LIFETIME: Millis = 5 * 60_000;

pub enum Confirmation {
    Given(Spent),
    /// With the token that will give it.
    Needed(String),
}

/// A token that was taken for a call.
pub struct Spent {
    id: String,
    expires_at: Millis,
}

/// `content` is [`super::content::stored_hash`].
pub async fn confirm(
    store: &Store,
    tool: &ToolRecord,
    content: &[u8],
    token: Option<&str>,
) -> store::Result<Confirmation> {
    // Only this hash is stored, so the store shows neither a token nor a way to guess at arguments.
    let row_id = |token: &str| {
        let bound =
            sha2::Sha256::new().chain_update(content).chain_update(&tool.id).chain_update(tool.version.to_be_bytes());
        hex::encode(bound.chain_update(token.trim()).finalize())
    };
    let fresh = id::generate("tgc_");
    let (given_id, fresh_id) = (token.map(row_id), row_id(&fresh));
    let spend_or_issue = store.write(move |db| {
        Box::pin(async move {
            if let Some(id) = given_id
                && let Some(expires_at) = confirmations::take(db, &id).await?
            {
                return Ok(Confirmation::Given(Spent { id, expires_at }));
            }
            confirmations::insert(db, &fresh_id, clock::now() + LIFETIME).await?;
            Ok(Confirmation::Needed(fresh))
        })
    });
    spend_or_issue.await
}

impl Spent {
    /// For a call that sent nothing. If the store fails here, the person is only asked again.
    pub async fn give_back(self, store: &Store) {
        let _ = store
            .write(move |db| Box::pin(async move { confirmations::insert(db, &self.id, self.expires_at).await }))
            .await;
    }
}
