//! Keeps what an integration knows of its authorisation server equal to what its MCP server says.
//!
//! It runs whenever a person's consent is asked for. In between, tokens go only to the token URL that was saved, so a
//! server cannot have them sent elsewhere by changing its metadata.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use tokio::time::Instant;

use super::integration_fields::origin_of;
use super::integrations::{find, save};
use super::oauth_fields::MAX_REDIRECT_URIS;
use super::remote_failure::refusal;
use super::tools::check_destination;
use crate::base::clock;
use crate::base::json::quoted;
use crate::dispatch::http::standalone::{RESERVED_BYTES, Standalone};
use crate::dispatch::http::{Exchange, Peer};
use crate::dispatch::mcp::Server;
use crate::dispatch::mcp::discovery::{Findings, discover, is_same};
use crate::dispatch::prepared::Service;
use crate::infra::egress::Client;
use crate::infra::store::{Store, grants};
use crate::model::discovered::{Discovered, Registration};
use crate::model::id;
use crate::model::integration::IntegrationRecord;
use crate::model::refusal::{Code, Refusal};
use crate::model::seal::Keyring;
use crate::model::tool::auth::Auth;
use crate::service::access::{CanCall, Principal};
use crate::service::catalog::{Catalog, Integration};

const TIMEOUT: Duration = Duration::from_secs(20);
/// It starts again if another write saved the integration meanwhile.
const MAX_TRIES: usize = 5;
const MAX_SCOPE_BYTES: usize = 8192;

/// One request for consent's look at the server.
pub struct Discovery<'a> {
    pub catalog: &'a Catalog,
    pub store: &'a Store,
    pub keyring: &'a Keyring,
    pub client: &'a Arc<Client>,
    pub caller: &'a Principal<CanCall>,
    pub redirect_uri: &'a str,
}

/// What `auth` says about the client.
struct Wanted<'a> {
    has_client_id: bool,
    issuer: Option<&'a str>,
    scope: Option<&'a str>,
    redirect_uris: &'a [String],
}

impl Discovery<'_> {
    /// Gives the integration as it then is, and the scope that its server suggests.
    pub async fn run(&self, entry: &Arc<Integration>) -> Result<(IntegrationRecord, Option<String>), Refusal> {
        let (org, first) = (&self.caller.org, entry.record()?);
        let mut standalone = Standalone::new(self.client, org);
        let exchange = &mut standalone.exchange(Peer::Discovery, Instant::now() + TIMEOUT, RESERVED_BYTES);
        let findings = self.ask_server(entry, exchange).await?;
        let scope = scope_to_ask(&Wanted::of(first)?, &findings, &findings.scopes)?;
        if self.is_settled(first, &findings)? {
            return Ok((first.clone(), scope));
        }
        let _patching = org.patching.lock().await;
        for _ in 0..MAX_TRIES {
            self.catalog.catch_up(org).await?;
            let before = find(org, &first.id)?.record()?.clone();
            if before.definition.base_url != first.definition.base_url {
                break;
            }
            if self.is_settled(&before, &findings)? {
                return Ok((before, scope));
            }
            let mut after = self.updated(&before, &findings, exchange).await?;
            if self.save(&mut after).await? {
                return Ok((after, scope));
            }
        }
        Err(changed_meanwhile())
    }

    async fn ask_server(&self, entry: &Arc<Integration>, exchange: &mut Exchange<'_>) -> Result<Findings, Refusal> {
        let (org, record) = (&self.caller.org, entry.record()?);
        let prepared = self.catalog.compiler.prepare_integration(org, entry).await?;
        let Service::Mcp(server) = &prepared.service else { return Err(Refusal::internal()) };
        let known = Wanted::of(record)?.issuer.or(record.definition.discovered.as_ref().map(|known| &*known.issuer));
        let base_url = Server::parse_url(&record.definition.base_url)?;
        let findings = discover(server, &base_url, known, exchange).await.map_err(refusal)?;
        let Discovered { authorize_url, token_url, .. } = &findings.discovered;
        for (field, url) in [("discovered.authorize_url", authorize_url), ("discovered.token_url", token_url)] {
            check_destination(self.client.egress(), org, field, url).await?;
        }
        Ok(findings)
    }

    fn is_settled(&self, record: &IntegrationRecord, findings: &Findings) -> Result<bool, Refusal> {
        let (wanted, Some(known)) = (Wanted::of(record)?, &record.definition.discovered) else { return Ok(false) };
        let has_client = wanted.has_client_id || known.registration.as_ref().is_some_and(|client| self.can_use(client));
        Ok(has_client && Discovered { registration: None, ..known.clone() } == findings.discovered)
    }

    fn can_use(&self, client: &Registration) -> bool {
        !has_expired(client) && client.redirect_uris.iter().any(|uri| uri == self.redirect_uri)
    }

    async fn updated(
        &self,
        before: &IntegrationRecord,
        findings: &Findings,
        exchange: &mut Exchange<'_>,
    ) -> Result<IntegrationRecord, Refusal> {
        let (wanted, found, known) = (Wanted::of(before)?, &findings.discovered, before.definition.discovered.as_ref());
        let (mut after, mut secrets) = (before.clone(), before.auth_secrets(self.keyring)?.unwrap_or_default());
        let is_another = known.is_some_and(|known| {
            !is_same(&known.issuer, &found.issuer)
                || origin_of(Some(&known.token_url)) != origin_of(Some(&found.token_url))
        });
        // A secret that the tenant gave is for one token endpoint, and only the tenant may say that it is for another.
        if (is_another && !secrets.main.is_empty())
            || wanted.issuer.is_some_and(|issuer| !is_same(issuer, &found.issuer))
        {
            if is_another && self.grant_count(before).await? > 0 {
                self.save(&mut IntegrationRecord { grant_set: id::generate(""), ..after }).await?;
            }
            let message = match known.filter(|known| is_same(&known.issuer, &found.issuer)) {
                Some(_) => {
                    "The issuer's token URL has moved to another origin. To use it, patch auth to null and then back."
                        .into()
                }
                None => format!(
                    "The MCP server now names the issuer {}. To use it, give it as auth.issuer, with a client of that issuer.",
                    quoted(&found.issuer)
                ),
            };
            return Err(Refusal::new(Code::Conflict, message));
        }
        let earlier =
            known.and_then(|known| known.registration.as_ref()).filter(|client| !is_another && !has_expired(client));
        let registration = match earlier {
            _ if wanted.has_client_id => None,
            Some(client) if self.can_use(client) => Some(client.clone()),
            // Refresh tokens belong to one client, and another address takes another client.
            Some(_) if self.grant_count(before).await? > 0 => {
                let problem = "is not one that the gateway registered; to register again, and end the grants, list it in \
                               auth.redirect_uris";
                return Err(Refusal::at(Code::Conflict, "redirect_uri", problem));
            }
            _ => {
                let client;
                (client, secrets.client_secret) = self.register(&wanted, earlier, findings, exchange).await?;
                Some(client)
            }
        };
        if is_another || known.is_some_and(|known| known.registration.is_some() && known.registration != registration) {
            after.grant_set = id::generate("");
        }
        after.definition.discovered = Some(Discovered { registration, ..found.clone() });
        after.seal(&before.headers(self.keyring)?, Some(&secrets), self.keyring)?;
        Ok(after)
    }

    async fn register(
        &self,
        wanted: &Wanted<'_>,
        earlier: Option<&Registration>,
        findings: &Findings,
        exchange: &mut Exchange<'_>,
    ) -> Result<(Registration, Option<String>), Refusal> {
        let problem = "is required, because the authorisation server does not let clients register themselves";
        let registrar = findings.registrar.as_ref().ok_or_else(|| Refusal::invalid("auth.client_id", problem))?;
        let others =
            wanted.redirect_uris.iter().chain(earlier.iter().flat_map(|client| &client.redirect_uris)).cloned();
        let uris: IndexSet<_> = [self.redirect_uri.to_owned()].into_iter().chain(others).collect();
        // Some servers let a client ask only for what it registered, so this covers what a tool may come to need.
        let scopes = [&findings.scopes[..], &findings.supported_scopes].concat();
        let scope = scope_to_ask(wanted, findings, &scopes)?;
        registrar.register(uris.into_iter().take(MAX_REDIRECT_URIS).collect(), scope, exchange).await.map_err(refusal)
    }

    /// False if the integration is no longer at this version.
    async fn save(&self, record: &mut IntegrationRecord) -> Result<bool, Refusal> {
        let org = &self.caller.org;
        let saving = self.catalog.write_for(org, async |write| {
            if find(org, &record.id)?.record()?.version != record.version {
                return Ok(false);
            }
            save(write, org, record).await.map(|()| true)
        });
        let is_saved = saving.await?;
        if is_saved {
            self.caller.audit("integration.discover", &record.id);
        }
        Ok(is_saved)
    }

    async fn grant_count(&self, record: &IntegrationRecord) -> Result<i64, Refusal> {
        let (store, id) = (self.store.of(&self.caller.org.tenant), record.id.clone());
        Ok(store.query(move |db| Box::pin(async move { grants::count_of_integration(db, &id).await })).await?)
    }
}

impl<'a> Wanted<'a> {
    fn of(record: &'a IntegrationRecord) -> Result<Self, Refusal> {
        let Some(Auth::Oauth2User { discover: true, client_id, issuer, scope, redirect_uris, .. }) =
            &record.definition.auth
        else {
            return Err(changed_meanwhile());
        };
        let redirect_uris = redirect_uris.as_deref().unwrap_or_default();
        Ok(Self {
            has_client_id: client_id.is_some(),
            issuer: issuer.as_deref(),
            scope: scope.as_deref(),
            redirect_uris,
        })
    }
}

/// The tenant's own scope, or else `suggested`.
fn scope_to_ask(wanted: &Wanted, findings: &Findings, suggested: &[String]) -> Result<Option<String>, Refusal> {
    // Alone, it would take the place of the issuer's default scope.
    let offline = (findings.has_offline_access && !suggested.is_empty()).then_some("offline_access");
    match wanted.scope.map(String::from).or_else(|| joined_scopes(suggested.iter().map(String::as_str).chain(offline)))
    {
        Some(scope) if scope.len() > MAX_SCOPE_BYTES || scope.contains(char::is_control) => Err(Refusal::new(
            Code::RemoteServerFailed,
            "The MCP server names scopes that cannot be asked for; set auth.scope.",
        )),
        scope => Ok(scope),
    }
}

/// Each of `lists` holds scopes with spaces between them. `None` if there are none.
pub fn joined_scopes<'a>(lists: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let scopes: IndexSet<_> = lists.into_iter().flat_map(str::split_whitespace).collect();
    (!scopes.is_empty()).then(|| Vec::from_iter(scopes).join(" "))
}

fn has_expired(client: &Registration) -> bool {
    client.expires_at.is_some_and(|at| at <= clock::now() / 1000)
}

fn changed_meanwhile() -> Refusal {
    Refusal::new(Code::Conflict, "The integration was changed while its server was being asked; try again.")
}
