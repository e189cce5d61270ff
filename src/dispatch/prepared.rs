//! Tools and integrations made ready to call: their secrets opened and their headers built.

use std::sync::Arc;

use super::credentials::Credential;
use super::credentials::grants::{OrgGrants, UserTokens};
use super::fetch::Fetcher;
use super::gates::breaker::Breaker;
use super::gates::rate_limits::PlacedLimit;
use super::mcp::{RemoteCaller, Server};
use super::preview::RequestPreview;
use super::redact::Secrets;
use super::shape::Shaping;
use super::webhook::{BaseUrl, Endpoint, Outgoing, Setup, Withheld};
use crate::base::offload::Lane;
use crate::infra::egress::{ConnectTo, Origin};
use crate::model::call::Invocation;
use crate::model::failure::Failure;
use crate::model::integration::{IntegrationRecord, Protocol};
use crate::model::refusal::Refusal;
use crate::model::rules::Owner;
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
    /// Its own, and its integration's.
    pub rate_limits: Box<[PlacedLimit]>,
}

/// Where a tool's calls go.
pub enum Target {
    Webhook(Arc<Endpoint>),
    App { action_only: bool },
    Mcp(Arc<RemoteCaller>),
    Fetch(Box<Fetcher>),
}

pub struct PreparedIntegration {
    pub service: Service,
    pub credential: Credential,
    secrets: Secrets,
    rate_limits: Vec<PlacedLimit>,
}

pub enum Service {
    Http { base_url: BaseUrl, headers: Headers },
    Mcp(Arc<Server>),
}

impl PreparedTool {
    pub fn new(
        tool: &ToolRecord,
        integration: Option<&PreparedIntegration>,
        keyring: &Keyring,
        result_max_bytes: usize,
    ) -> Result<Self, Refusal> {
        let (target, credential, secrets) = match &tool.definition.kind {
            ToolKind::Webhook(webhook) => Self::open_webhook(tool, webhook, integration, keyring)?,
            ToolKind::Mcp(remote) => {
                let Some(PreparedIntegration { service: Service::Mcp(server), credential, secrets, .. }) = integration
                else {
                    return Err(Refusal::invalid("integration", "must have the protocol mcp"));
                };
                let target = Target::Mcp(Arc::new(RemoteCaller::new(server, remote, &tool.definition.parameters)?));
                (target, credential.clone(), secrets.clone())
            }
            &ToolKind::App { action_only } => (Target::App { action_only }, Credential::None, Secrets::default()),
            ToolKind::Fetch(rules) => {
                (Target::Fetch(Box::new(Fetcher::new(tool, rules))), Credential::None, Secrets::default())
            }
        };
        let breaker = match target {
            Target::Webhook(_) | Target::Mcp(_) => Some(Breaker::default()),
            Target::App { .. } | Target::Fetch(_) => None,
        };
        let own_limits = PlacedLimit::all_of(Owner::Tool, &tool.id, &tool.definition.rate_limits);
        let shared_limits = integration.into_iter().flat_map(|integration| &integration.rate_limits).cloned();
        let shaping = Shaping::new(&tool.definition, result_max_bytes);
        Ok(Self {
            target,
            credential,
            secrets,
            shaping,
            breaker,
            rate_limits: own_limits.into_iter().chain(shared_limits).collect(),
        })
    }

    fn open_webhook(
        tool: &ToolRecord,
        webhook: &Webhook,
        integration: Option<&PreparedIntegration>,
        keyring: &Keyring,
    ) -> Result<(Target, Credential, Secrets), Refusal> {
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
        let (base_url, shared_headers) = match integration.map(|integration| &integration.service) {
            Some(Service::Http { base_url, headers }) => (Some(base_url), headers),
            Some(Service::Mcp(_)) => return Err(Refusal::invalid("integration", "must have the protocol http")),
            None => (None, &Headers::new()),
        };
        let headers = [shared_headers, &own_headers];
        let setup = Setup { base_url, headers, credential: &credential, signing_secrets: Some(&signing) };
        let target = Target::Webhook(Arc::new(Endpoint::new(webhook, setup)?));
        Ok((target, credential, secrets))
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
        Ok(Self { target, credential, secrets, shaping, breaker: None, rate_limits: Box::default() })
    }

    /// The connection that its calls need. `None` if they need none, or if the model chooses it.
    pub fn connect_to<'a>(&'a self, org: &'a str) -> Option<ConnectTo<'a>> {
        let origin = match &self.target {
            Target::Webhook(endpoint) => endpoint.origin(),
            Target::Mcp(remote) => remote.origin(),
            Target::App { .. } | Target::Fetch(_) => return None,
        };
        Some(ConnectTo { org, origin, identity: self.credential.identity(), public_only: false })
    }

    pub fn sends_variable(&self, name: &str, withheld: &Withheld) -> bool {
        match &self.target {
            Target::Webhook(endpoint) => endpoint.sends_variable(name, withheld),
            Target::App { .. } | Target::Mcp(_) | Target::Fetch(_) => false,
        }
    }

    /// Finds out, without sending, whether a request can be made of the call. The error is a clause for the model.
    pub async fn check_sendable(&self, lane: &Lane, invocation: &Invocation) -> Result<(), String> {
        match &self.target {
            Target::Webhook(endpoint) => endpoint.check(lane, invocation).await,
            Target::Mcp(remote) => remote.headers_of(lane, &invocation.arguments).await.map(drop),
            Target::Fetch(_) => Fetcher::check(lane, invocation).await,
            Target::App { .. } => Ok(()),
        }
    }

    /// The request that a call would start with, and where it would go. `None` for a tool that is sent no request.
    pub fn preview(&self, call: Outgoing) -> Option<Result<(RequestPreview, Arc<Origin>), Failure>> {
        let built = match &self.target {
            Target::Webhook(endpoint) => {
                endpoint.preview(&self.credential, call).map(|shown| (shown, endpoint.origin()))
            }
            Target::Mcp(remote) => remote.preview(&call.invocation.arguments),
            Target::Fetch(fetcher) => return Some(fetcher.preview(call.invocation)),
            Target::App { .. } => return None,
        };
        Some(built.map(|(shown, origin)| (shown, Arc::clone(origin))).map_err(Failure::invalid_arguments))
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
        let auth = integration.complete_auth(keyring)?;
        let (mut credential, mut secrets) = match &auth {
            Some((auth, auth_secrets)) => Credential::open(auth, auth_secrets)?,
            None => (Credential::None, Secrets::default()),
        };
        if let Some((auth, auth_secrets)) = auth.filter(|(auth, _)| auth.uses_grants()) {
            credential = Credential::Grants(Arc::new(UserTokens::new(integration, &auth, &auth_secrets, grants())?));
        }
        headers.iter().for_each(|(name, value)| secrets.add_header(name, value));
        let service = match definition.protocol {
            Protocol::Http => Service::Http { base_url: BaseUrl::parse(&definition.base_url)?, headers },
            Protocol::Mcp => {
                Service::Mcp(Arc::new(Server::new(&definition.base_url, &headers, &credential, &secrets)?))
            }
        };
        let rate_limits = PlacedLimit::all_of(Owner::Integration, &integration.id, &definition.rate_limits);
        Ok(Self { service, credential, secrets, rate_limits })
    }
}
