//! Finds an MCP server's authorisation server, as MCP specifies. The server's metadata (RFC 9728) names an issuer, whose
//! own metadata (RFC 8414) names its endpoints.
//!
//! The server chooses every URL here. Each passes the guard, and none is sent a credential.

mod documents;
mod registration;

use http::StatusCode;
use serde::Deserialize;

use self::documents::{failed, first_of, usable_url};
pub use self::registration::Registrar;
use super::server::Server;
use crate::base::json::quoted;
use crate::dispatch::credentials::challenge::Challenge;
use crate::dispatch::http::{Exchange, Peer};
use crate::infra::egress::ToolUrl;
use crate::model::discovered::Discovered;
use crate::model::report::Report;
use crate::model::tool::auth::ClientAuth;

pub struct Findings {
    /// It has no registration.
    pub discovered: Discovered,
    /// What a person should be asked for, unless the tenant knows better.
    pub scopes: Vec<String>,
    /// All that the server may come to want.
    pub supported_scopes: Vec<String>,
    /// The issuer gives a refresh token for the scope `offline_access`.
    pub has_offline_access: bool,
    /// `None` if clients cannot register themselves.
    pub registrar: Option<Registrar>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
struct IssuerMetadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    registration_endpoint: Option<String>,
    scopes_supported: Option<Vec<String>>,
    code_challenge_methods_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    authorization_response_iss_parameter_supported: Option<bool>,
}

/// Of several issuers, `known_issuer` is chosen.
pub async fn discover(
    server: &Server,
    base_url: &ToolUrl,
    known_issuer: Option<&str>,
    exchange: &mut Exchange<'_>,
) -> Result<Findings, Report> {
    exchange.peer = Peer::McpServer;
    let mut probed = exchange.fetch(&mut server.probe(exchange.org_id())).await?;
    let challenge = probed.unread.take().map(|unread| Challenge::of(&unread.headers)).unwrap_or_default();
    exchange.peer = Peer::Discovery;

    let (origin, path) = (base_url.origin.to_string(), base_url.target.path().trim_end_matches('/'));
    let (resource, metadata) = match resource_metadata(base_url, &challenge, exchange).await? {
        Some(resource) => {
            let issuers = &resource.authorization_servers;
            let issuer = issuers.iter().find(|issuer| known_issuer.is_some_and(|known| is_same(known, issuer)));
            let issuer =
                issuer.or(issuers.first()).ok_or_else(|| failed("The MCP server names no authorisation server"))?;
            let metadata = issuer_metadata(issuer, exchange).await?;
            let metadata =
                metadata.ok_or_else(|| failed(format_args!("The issuer {} has no OAuth metadata", quoted(issuer))))?;
            if !has(&metadata.code_challenge_methods_supported, "S256") {
                return Err(failed("The authorisation server does not declare PKCE with S256, which MCP requires"));
            }
            (resource, metadata)
        }
        // Metadata that is missing for a moment must not look like a change of issuer, which would end the grants.
        None if known_issuer.is_some_and(|known| !is_same(known, &origin)) => {
            return Err(failed("The MCP server has no metadata that names its authorisation server"));
        }
        // In 2025-03-26 a server is its own issuer, and may have its endpoints at fixed paths.
        None => {
            let resource = format!("{origin}{path}");
            let metadata = match issuer_metadata(&origin, exchange).await? {
                Some(metadata) => metadata,
                None if probed.status == StatusCode::UNAUTHORIZED => IssuerMetadata::at_fixed_paths(&origin),
                None => return Err(failed("The MCP server asks for no token, and has no OAuth metadata")),
            };
            (ResourceMetadata { resource, authorization_servers: Vec::new(), scopes_supported: None }, metadata)
        }
    };
    findings(resource, metadata, challenge)
}

/// Servers differ on whether an issuer without a path ends in a slash, even between their own two documents.
pub fn is_same(issuer: &str, other: &str) -> bool {
    issuer.trim_end_matches('/') == other.trim_end_matches('/')
}

async fn resource_metadata(
    base_url: &ToolUrl,
    challenge: &Challenge,
    exchange: &mut Exchange<'_>,
) -> Result<Option<ResourceMetadata>, Report> {
    let (origin, path) = (&base_url.origin, base_url.target.path().trim_end_matches('/'));
    let well_known = |path| format!("{origin}/.well-known/oauth-protected-resource{path}");
    let urls =
        challenge.resource_metadata.clone().map_or_else(|| vec![well_known(path), well_known("")], |named| vec![named]);
    let metadata: ResourceMetadata = match first_of(urls, exchange).await? {
        Some(metadata) => metadata,
        None if challenge.resource_metadata.is_some() => {
            return Err(failed(
                "The MCP server's resource_metadata leads to no metadata, and redirects are not followed",
            ));
        }
        None => return Ok(None),
    };
    // Otherwise a server could have a person sign in to another, and be sent that one's token.
    let resource = usable_url("resource", &metadata.resource)?;
    let below = path.strip_prefix(resource.target.path().trim_end_matches('/'));
    if resource.origin != *origin || !below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
        return Err(failed(format_args!(
            "The MCP server's metadata is for another resource, {}",
            quoted(&metadata.resource)
        )));
    }
    Ok(Some(metadata))
}

async fn issuer_metadata(issuer: &str, exchange: &mut Exchange<'_>) -> Result<Option<IssuerMetadata>, Report> {
    let url = usable_url("authorization_servers", issuer)?;
    let (origin, path) = (&url.origin, url.target.path().trim_end_matches('/'));
    let urls = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    match first_of::<IssuerMetadata>(urls, exchange).await? {
        Some(metadata) if !is_same(&metadata.issuer, issuer) => {
            let (issuer, other) = (quoted(issuer), quoted(&metadata.issuer));
            Err(failed(format_args!("The metadata of the issuer {issuer} is that of another, {other}")))
        }
        metadata => Ok(metadata),
    }
}

fn findings(resource: ResourceMetadata, metadata: IssuerMetadata, challenge: Challenge) -> Result<Findings, Report> {
    for (field, url) in [
        ("issuer", &metadata.issuer),
        ("authorization_endpoint", &metadata.authorization_endpoint),
        ("token_endpoint", &metadata.token_endpoint),
    ] {
        usable_url(field, url)?;
    }
    let methods = &metadata.token_endpoint_auth_methods_supported;
    let takes_only_the_form = has(methods, "client_secret_post") && !has(methods, "client_secret_basic");
    let supported_scopes = resource.scopes_supported.unwrap_or_default();
    Ok(Findings {
        scopes: challenge.scope.map_or_else(|| supported_scopes.clone(), |scope| vec![scope]),
        supported_scopes,
        has_offline_access: has(&metadata.scopes_supported, "offline_access"),
        registrar: metadata
            .registration_endpoint
            .map(|url| Registrar::new(url, methods.as_deref().unwrap_or_default())),
        discovered: Discovered {
            issuer: metadata.issuer,
            authorize_url: metadata.authorization_endpoint,
            token_url: metadata.token_endpoint,
            resource: resource.resource,
            requires_iss: metadata.authorization_response_iss_parameter_supported == Some(true),
            client_auth: takes_only_the_form.then_some(ClientAuth::Form),
            registration: None,
        },
    })
}

fn has(list: &Option<Vec<String>>, wanted: &str) -> bool {
    list.iter().flatten().any(|item| item == wanted)
}

impl IssuerMetadata {
    fn at_fixed_paths(origin: &str) -> Self {
        Self {
            issuer: origin.to_owned(),
            authorization_endpoint: format!("{origin}/authorize"),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            ..Self::default()
        }
    }
}
