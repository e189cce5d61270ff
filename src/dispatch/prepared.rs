//! Tools and integrations made ready to call: their secrets opened and their headers built.

use std::sync::Arc;

use super::breaker::Breaker;
use super::credentials::Credential;
use super::credentials::grants::{OrgGrants, UserTokens};
use super::redact::Secrets;
use super::shape::Shaping;
use super::webhook::{BaseUrl, Endpoint, Setup, Withheld};
use crate::base::offload::Lane;
use crate::model::call::Invocation;
use crate::model::integration::IntegrationRecord;
use crate::model::refusal::Refusal;
use crate::model::seal::{Keyring, SealError};
use crate::model::tool::headers::Headers;
use crate::model::tool::{ToolKind, ToolRecord, Webhook};

pub struct PreparedTool {
    pub target: Target,
    /// From the tool's own `auth`, or shared with the other tools of its integration.
    pub credential: Credential,
    /// Those that every request carries. A token is added when it is known.
    pub(super) secrets: Secrets,
    pub(super) shaping: Shaping,
    /// `None` if one caller's failures say nothing about the next caller's chances.
    pub(super) breaker: Option<Breaker>,
}

/// Where a tool's calls go.
pub enum Target {
    Webhook(Arc<Endpoint>),
    App { action_only: bool },
}

pub struct PreparedIntegration {
    base_url: BaseUrl,
    headers: Headers,
    pub credential: Credential,
    secrets: Secrets,
}

impl PreparedTool {
    pub fn new(
        tool: &ToolRecord,
        integration: Option<&PreparedIntegration>,
        keyring: &Keyring,
        result_max_bytes: usize,
    ) -> Result<Self, Refusal> {
        let shaping = Shaping::new(&tool.definition, result_max_bytes);
        let webhook = match &tool.definition.kind {
            ToolKind::Webhook(webhook) => webhook,
            &ToolKind::App { action_only } => {
                let (target, secrets) = (Target::App { action_only }, Secrets::default());
                return Ok(Self { target, credential: Credential::None, secrets, shaping, breaker: None });
            }
        };
        let signing = keyring.open(tool.secret_place(), tool.sealed_secret.as_ref().ok_or(SealError::Unreadable)?)?;
        let own_headers = tool.sealed_headers.as_ref().map(|sealed| keyring.open(tool.headers_place(), sealed));
        let own_headers: Headers = own_headers.transpose()?.unwrap_or_default();
        let (credential, mut secrets) = match (integration, webhook.auth.as_deref()) {
            (Some(integration), _) => (integration.credential.clone(), integration.secrets.clone()),
            (None, Some(auth)) => Credential::open(
                auth,
                &keyring.open(tool.auth_place(), tool.sealed_auth.as_deref().unwrap_or_default())?,
            )?,
            (None, None) => (Credential::None, Secrets::default()),
        };
        own_headers.iter().for_each(|(name, value)| secrets.add_header(name, value));
        let no_headers = Headers::new();
        let setup = Setup {
            base_url: integration.map(|integration| &integration.base_url),
            headers: [integration.map_or(&no_headers, |integration| &integration.headers), &own_headers],
            credential: &credential,
            signing_secrets: Some(&signing),
        };
        let target = Target::Webhook(Arc::new(Endpoint::new(webhook, setup)?));
        Ok(Self { target, credential, secrets, shaping, breaker: Some(Breaker::default()) })
    }

    /// For the test of a webhook that is not saved. Its answer is shown as text, whatever it holds.
    pub fn unsaved(webhook: &Webhook, headers: &Headers, result_max_bytes: usize) -> Result<Self, Refusal> {
        let (credential, mut secrets) = (Credential::None, Secrets::default());
        headers.iter().for_each(|(name, value)| secrets.add_header(name, value));
        let setup = Setup {
            base_url: None,
            headers: [&Headers::new(), headers],
            credential: &credential,
            signing_secrets: None,
        };
        let target = Target::Webhook(Arc::new(Endpoint::new(webhook, setup)?));
        let shaping = Shaping { as_text: true, ..Shaping::cut_at(result_max_bytes) };
        Ok(Self { target, credential, secrets, shaping, breaker: None })
    }

    pub fn sends_variable(&self, name: &str, withheld: &Withheld) -> bool {
        match &self.target {
            Target::Webhook(endpoint) => endpoint.sends_variable(name, withheld),
            Target::App { .. } => false,
        }
    }

    /// Finds out, without sending, whether a request can be made of the call. The error is a clause for the model.
    pub async fn check_sendable(&self, lane: &Lane, invocation: &Invocation) -> Result<(), String> {
        match &self.target {
            Target::Webhook(endpoint) => endpoint.check(lane, invocation).await,
            Target::App { .. } => Ok(()),
        }
    }
}

impl PreparedIntegration {
    /// `grants` gives those of its organisation, which are needed only if it signs in as end users.
    pub fn new(
        integration: &IntegrationRecord,
        keyring: &Keyring,
        grants: impl FnOnce() -> Arc<OrgGrants>,
    ) -> Result<Self, Refusal> {
        let (definition, headers) = (&integration.definition, integration.headers(keyring)?);
        let auth_secrets = integration.auth_secrets(keyring)?.unwrap_or_default();
        let (mut credential, mut secrets) = match &definition.auth {
            Some(auth) => Credential::open(auth, &auth_secrets)?,
            None => (Credential::None, Secrets::default()),
        };
        if definition.uses_grants() {
            credential = Credential::Grants(Arc::new(UserTokens::new(integration, &auth_secrets, grants())?));
        }
        headers.iter().for_each(|(name, value)| secrets.add_header(name, value));
        Ok(Self { base_url: BaseUrl::parse(&definition.base_url)?, headers, credential, secrets })
    }
}
