//! The fields of a create or a patch, and what they make of an integration.

use indexmap::IndexMap;
use serde::Deserialize;
use utoipa::ToSchema;

use super::auth_fields::{AuthFields, Earlier};
use super::tool_fields::create_faults;
use super::tool_rules;
use crate::base::json::{present, quoted};
use crate::dispatch::mcp::{Server, discovery};
use crate::dispatch::webhook::BaseUrl;
use crate::infra::egress::ToolUrl;
use crate::model::discovered::Discovered;
use crate::model::id;
use crate::model::integration::{IntegrationDefinition, IntegrationName, IntegrationRecord, Protocol};
use crate::model::rate_limit::{self, RateLimit};
use crate::model::refusal::{Code, Refusal};
use crate::model::rules::{self, CallRule};
use crate::model::seal::Keyring;
use crate::model::tool::auth::{Auth, AuthSecrets, AuthType};
use crate::model::tool::headers::{self, Headers, MAX_HEADERS, Sending};

const MOVE: &str = "when base_url or token_url moves to another origin";

type HeaderChanges = IndexMap<String, Option<String>>;

/// An omitted field is left alone.
#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct IntegrationFields {
    /// Unique in the organisation, and serves wherever its id does. Required in a create, like the next.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = String, pattern = "^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
    pub name: Option<IntegrationName>,
    /// A public `https://` address. Its tools' paths are appended to it, and can never leave it.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = String, max_length = 2048)]
    pub base_url: Option<String>,
    /// With `mcp`, `base_url` is a remote MCP server's endpoint. By default `http`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Protocol>)]
    pub protocol: Option<Option<Protocol>>,
    /// Up to ten headers for every call, never shown again. A patch changes only the names that it gives, and null
    /// removes one.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<std::collections::HashMap<String, Option<String>>>)]
    headers: Option<Option<HeaderChanges>>,
    /// Replaced as a whole, but a secret that is left out is kept while the type and the origins stay the same.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<AuthFields>)]
    pub auth: Option<Option<AuthFields>>,
    /// They hold for each of its tools, beside the tool's own. Replaced as a whole.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<CallRule>>, max_items = 32)]
    pub rules: Option<Option<Vec<CallRule>>>,
    /// Each counts the calls of all its tools together. Replaced as a whole.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<Vec<RateLimit>>, max_items = 10)]
    pub rate_limits: Option<Option<Vec<RateLimit>>>,
    /// Refuses the patch with 409 if the integration is no longer at this version.
    pub expected_version: Option<i64>,
}

impl IntegrationFields {
    /// What keeps these fields from being a whole integration.
    pub fn faults_as_create(&self) -> impl Iterator<Item = Refusal> {
        create_faults([("name", self.name.is_some()), ("base_url", self.base_url.is_some())], self.expected_version)
    }

    /// Each URL that must pass the guard, after its field.
    pub fn destinations(&self) -> Vec<(&'static str, &String)> {
        let of_auth = self.auth.iter().flatten().flat_map(AuthFields::urls);
        self.base_url.iter().map(|url| ("base_url", url)).chain(of_auth).collect()
    }

    /// Lays these fields over `before`, checks what results, and seals it. If its grants end, it has a new grant set.
    pub fn apply(self, before: &IntegrationRecord, keyring: &Keyring) -> Result<IntegrationRecord, Refusal> {
        let Self { name, base_url, protocol, headers, auth, rules, rate_limits, expected_version: _ } = self;
        let old = &before.definition;
        let rules = rules.map(Option::unwrap_or_default).map(rules::checked).transpose()?;
        let rate_limits = rate_limits.map(Option::unwrap_or_default).map(rate_limit::checked).transpose()?;
        let base_url = base_url.map_or_else(|| old.base_url.clone(), |url| url.trim().to_owned());
        let protocol = protocol.map_or(old.protocol, Option::unwrap_or_default);
        let base = match protocol {
            Protocol::Http => BaseUrl::parse(&base_url)?.0,
            Protocol::Mcp => Server::parse_url(&base_url)?,
        };
        let old_token_url = old.auth.as_ref().and_then(Auth::token_url);
        let token_url = auth.as_ref().map_or(old_token_url, |auth| auth.as_ref().and_then(AuthFields::token_url));
        let [old_token_origin, token_origin, old_origin] =
            [old_token_url, token_url, Some(&*old.base_url)].map(origin_of);
        let base_moves = old_origin.is_some_and(|origin| origin != base.origin.to_string());
        let token_url_changes = old_token_origin != token_origin;
        let issuer_moves = auth.iter().flatten().any(|given| changes_issuer(old, given));
        let moves =
            base_moves || issuer_moves || (token_url_changes && old_token_origin.is_some() && token_origin.is_some());

        let (auth, mut auth_secrets) = new_auth(before, auth, moves, keyring)?.unzip();
        let headers = new_headers(before, headers, moves, keyring)?;
        let discovered =
            old.discovered.clone().filter(|_| !moves).and_then(|known| still_holding(known, auth.as_ref()?));
        let is_registered =
            |discovered: &Option<Discovered>| discovered.as_ref().is_some_and(|known| known.registration.is_some());
        if let (Some(Auth::Oauth2User { .. }), Some(secrets)) = (&auth, &mut auth_secrets) {
            let earlier = is_registered(&discovered).then(|| before.auth_secrets(keyring)).transpose()?.flatten();
            secrets.client_secret = earlier.and_then(|earlier| earlier.client_secret);
        }
        let definition = IntegrationDefinition {
            name: name.map_or_else(|| old.name.clone(), |name| name.0),
            base_url,
            header_names: headers.keys().cloned().collect(),
            auth,
            protocol,
            rules: rules.unwrap_or_else(|| old.rules.clone()),
            rate_limits: rate_limits.unwrap_or_else(|| old.rate_limits.clone()),
            discovered,
        };
        check_suits_protocol(&definition)?;
        tool_rules::check_auth(definition.auth.as_ref(), &base, "base_url")?;
        tool_rules::check_headers_beside_auth(definition.auth.as_ref(), &definition.header_names)?;

        // Even a token URL that comes or goes ends them, or two patches could carry refresh tokens to another origin.
        let loses_its_client = is_registered(&old.discovered) && !is_registered(&definition.discovered);
        let forgets_its_issuer = old.discovered.is_some() && definition.discovered.is_none();
        let ends_grants =
            moves || token_url_changes || loses_its_client || forgets_its_issuer || !definition.uses_grants();
        let grant_set = if ends_grants && old.uses_grants() { id::generate("") } else { before.grant_set.clone() };
        let mut after = IntegrationRecord { definition, grant_set, ..before.clone() };
        after.seal(&headers, auth_secrets.as_ref(), keyring)?;
        Ok(after)
    }
}

pub(super) fn origin_of(url: Option<&str>) -> Option<String> {
    ToolUrl::parse(url?.trim()).ok().map(|url| url.origin.to_string())
}

/// Discovery can lead anywhere, so turning it on or off is a move, as is naming another issuer than the one it found.
fn changes_issuer(old: &IntegrationDefinition, given: &AuthFields) -> bool {
    let Some(Auth::Oauth2User { discover, issuer, .. }) = &old.auth else { return false };
    let known = old.discovered.as_ref().map(|discovered| &discovered.issuer).or(issuer.as_ref());
    match given.discovery() {
        Some(named) => !discover || named.zip(known).is_some_and(|(named, known)| !discovery::is_same(named, known)),
        None => *discover && given.auth_type == AuthType::Oauth2User,
    }
}

/// What was discovered, as far as it goes with the new `auth`.
fn still_holding(mut known: Discovered, auth: &Auth) -> Option<Discovered> {
    let Auth::Oauth2User { discover: true, client_id, redirect_uris, .. } = auth else { return None };
    known.registration.take_if(|registered| {
        client_id.is_some() || redirect_uris.iter().flatten().any(|uri| !registered.redirect_uris.contains(uri))
    });
    Some(known)
}

fn check_suits_protocol(definition: &IntegrationDefinition) -> Result<(), Refusal> {
    let is_mcps_own = |name: &&String| name.to_ascii_lowercase().starts_with("mcp-");
    match (definition.protocol, definition.header_names.iter().find(is_mcps_own)) {
        (Protocol::Http, _) if definition.discovers() => {
            Err(Refusal::invalid("auth.discover", "needs the protocol mcp"))
        }
        (Protocol::Mcp, Some(name)) => Err(Refusal::at(
            Code::InvalidToolHeaders,
            "headers",
            format!("must not set {}, which is MCP's own", quoted(name)),
        )),
        _ => Ok(()),
    }
}

fn new_auth(
    before: &IntegrationRecord,
    given: Option<Option<AuthFields>>,
    moves: bool,
    keyring: &Keyring,
) -> Result<Option<(Auth, AuthSecrets)>, Refusal> {
    let (old_auth, old_secrets) = (before.definition.auth.as_ref(), before.auth_secrets(keyring));
    let Some(given) = given else {
        let kept = old_auth.cloned().zip(old_secrets?);
        return match &kept {
            Some((_, secrets)) if moves && !secrets.main.is_empty() => {
                Err(Refusal::invalid("auth", format!("must be sent again with its secrets {MOVE}")))
            }
            _ => Ok(kept),
        };
    };
    // Secrets that cannot be opened are no error here, because giving new ones is how such an integration recovers.
    let old_secrets = old_secrets.ok().flatten();
    let earlier = old_auth.zip(old_secrets.as_ref()).map(|(auth, secrets)| Earlier { auth, secrets, moves });
    given.map(|fields| fields.split(earlier)).transpose()
}

fn new_headers(
    before: &IntegrationRecord,
    given: Option<Option<HeaderChanges>>,
    moves: bool,
    keyring: &Keyring,
) -> Result<Headers, Refusal> {
    let refuse = |problem: String| Err(Refusal::at(Code::InvalidToolHeaders, "headers", problem));
    let Some(changes) = given.unwrap_or(Some(HeaderChanges::new())) else { return Ok(Headers::new()) };
    if changes.len() > MAX_HEADERS * 2 {
        return refuse(format!("must hold at most {MAX_HEADERS} headers, not {}", changes.len()));
    }
    let is_changed = |name: &String| changes.keys().any(|given| given.trim().eq_ignore_ascii_case(name));
    let mut headers = match before.definition.header_names.iter().find(|name| !is_changed(name)) {
        Some(name) if moves => {
            return Err(Refusal::invalid(
                "headers",
                format!("must give {} again, or null for it, {MOVE}", quoted(name)),
            ));
        }
        Some(_) => before.headers(keyring)?.into_iter().filter(|(name, _)| !is_changed(name)).collect(),
        None => Headers::new(),
    };
    for (name, value) in changes.into_iter().filter_map(|(name, value)| Some((name.trim().to_owned(), value?))) {
        if headers.insert(name.clone(), value).is_some() {
            return refuse(format!("names {} twice", quoted(&name)));
        }
    }
    headers::parse(&headers, Sending::Mapped).map(|_| headers)
}
