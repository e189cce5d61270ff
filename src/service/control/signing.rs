//! Gives a tool that is being saved its signing secret and its key pair.

use crate::model::refusal::Refusal;
use crate::model::seal::{Keyring, SealError, Sealed};
use crate::model::tool::{SignatureScheme, SigningSecrets, ToolKind, ToolRecord};

/// Returns the secret to show, or `None` for a kind of tool whose calls are not signed.
pub fn set_secrets(
    tool: &mut ToolRecord,
    mut secrets: SigningSecrets,
    keyring: &Keyring,
) -> Result<Option<String>, Refusal> {
    match &mut tool.definition.kind {
        ToolKind::Webhook(webhook) => {
            let has_key_pair = webhook.signature_scheme == SignatureScheme::StandardWebhooksEd25519;
            (webhook.secret_hint, webhook.public_key) =
                (Some(secrets.hint()), has_key_pair.then(|| secrets.public_key()));
        }
        ToolKind::App { .. } | ToolKind::Mcp(_) | ToolKind::Fetch(_) => return Ok(None),
    }
    tool.sealed_secret = Some(keyring.seal(tool.secret_place(), &secrets)?);
    Ok(Some(secrets.current))
}

/// For a tool whose `signature_scheme` may have changed. It keeps its `saved` secrets, and a key pair that it once had.
pub fn follow_scheme(tool: &mut ToolRecord, saved: Option<&Sealed>, keyring: &Keyring) -> Result<(), Refusal> {
    let ToolKind::Webhook(webhook) = &mut tool.definition.kind else { return Ok(()) };
    if webhook.signature_scheme != SignatureScheme::StandardWebhooksEd25519 {
        webhook.public_key = None;
    } else if webhook.public_key.is_none() {
        let secrets = keyring.open(tool.secret_place(), saved.ok_or(SealError::Unreadable)?)?;
        set_secrets(tool, secrets, keyring)?;
    }
    Ok(())
}
