//! `ask_first`: single-use tokens, each bound to one call's content and one version of its tool and its integration.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::base::clock::{self, Millis};
use crate::infra::store::{self, Store, confirmations};
use crate::infra::tenant::Tenant;
use crate::model::call::ParsedCall;
use crate::model::id;
use crate::service::catalog::Tool;

const TOKEN_PREFIX: &str = "tgc_";
const LIFETIME: Millis = 5 * 60_000;

pub struct Confirmations(pub Store);

pub enum Confirmation {
    Given(SpentToken),
    /// The call has to come again with this token.
    Needed(String),
}

pub struct SpentToken {
    id: String,
    expires_at: Millis,
}

/// Only the store can say more, and it cannot tell a token that was never issued from one that is spent or expired.
pub fn has_the_form_of_a_token(text: &str) -> bool {
    text.strip_prefix(TOKEN_PREFIX).is_some_and(|digits| hex::decode_to_slice(digits, &mut [0; 16]).is_ok())
}

impl Confirmations {
    /// Spends the call's token if it has a valid one, and otherwise issues one.
    pub(super) async fn check(&self, org: &Arc<Tenant>, tool: &Tool, call: &ParsedCall) -> store::Result<Confirmation> {
        // Only this hash is stored, so the store shows neither a token nor a way to guess at arguments.
        let row_id = |token: &str| {
            let mut bound = Sha256::new()
                .chain_update(call.content_hash)
                .chain_update(&tool.record.id)
                .chain_update(tool.record.version.to_be_bytes());
            if let Some(Ok(integration)) = tool.integration.as_ref().map(|integration| &integration.row) {
                bound.update(integration.version.to_be_bytes());
            }
            hex::encode(bound.chain_update(token.trim()).finalize())
        };
        let fresh = id::generate(TOKEN_PREFIX);
        let (given_id, fresh_id) = (call.confirmation_token.as_deref().map(row_id), row_id(&fresh));
        let store = self.0.of(org);
        let spend_or_issue = store.write(move |db| {
            Box::pin(async move {
                if let Some(id) = given_id
                    && let Some(expires_at) = confirmations::take(db, &id).await?
                {
                    return Ok(Confirmation::Given(SpentToken { id, expires_at }));
                }
                confirmations::insert(db, &fresh_id, clock::now() + LIFETIME).await?;
                Ok(Confirmation::Needed(fresh))
            })
        });
        spend_or_issue.await
    }

    /// For a call that sent nothing. If the store fails here, the person is only asked again.
    pub(super) async fn give_back(&self, org: &Arc<Tenant>, SpentToken { id, expires_at }: SpentToken) {
        let store = self.0.of(org);
        let _ = store.write(move |db| Box::pin(async move { confirmations::insert(db, &id, expires_at).await })).await;
    }
}
