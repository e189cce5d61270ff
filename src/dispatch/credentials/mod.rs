//! How a request signs in to its endpoint. A transport builds the request, and the credential completes and sends it.

pub mod assertion;
pub mod challenge;
pub mod grants;
mod oauth;
mod pacing;
pub mod token_answer;
pub mod token_endpoint;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue};
use percent_encoding::utf8_percent_encode;

use self::grants::UserTokens;
use self::oauth::OAuth;
use super::answer::HttpAnswer;
use super::http::{ESCAPED, Exchange};
use super::redact::{REDACTED, Secrets};
use crate::infra::egress::{Identity, Outbound};
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::tool::auth::{Auth, AuthSecrets, KeyPlace};
use crate::model::tool::headers::{self, MAX_VALUE_BYTES};

/// A clone shares its tokens and its connections with the original.
#[derive(Clone)]
pub enum Credential {
    None,
    /// `Authorization`, with the name of its scheme.
    Fixed(Arc<(&'static str, HeaderValue)>),
    ApiKey(Arc<ApiKey>),
    ClientCertificate(Arc<Identity>),
    /// A token of the client's own.
    OAuth(Arc<OAuth>),
    /// A token of the call's end user.
    Grants(Arc<UserTokens>),
}

pub struct ApiKey {
    pub place: KeyPlace,
    pub name: String,
    pub value: String,
    /// `None` for a key in the query, which the transport adds.
    header: Option<(HeaderName, HeaderValue)>,
}

impl Credential {
    /// Joins `auth` to its secrets, and gives what an answer must not echo too. The types that use grants give `None` here,
    /// since they need their integration.
    pub fn open(auth: &Auth, opened: &AuthSecrets) -> Result<(Self, Secrets), Refusal> {
        let (secret, mut secrets) = (&opened.main, Secrets::default());
        let credential = match auth {
            Auth::Bearer {} => {
                Self::Fixed(Arc::new(("Bearer", header_value("auth.token", &format!("Bearer {secret}"))?)))
            }
            Auth::Basic { username } => {
                let pair = username.as_ref().map_or_else(|| format!("{secret}:"), |name| format!("{name}:{secret}"));
                let encoded = BASE64_STANDARD.encode(pair);
                secrets.add(&encoded);
                Self::Fixed(Arc::new(("Basic", header_value("auth.password", &format!("Basic {encoded}"))?)))
            }
            Auth::ApiKey { place, name } => {
                let header = auth.header().map(|name| header_value("auth.value", secret).map(|value| (name, value)));
                let (name, value) = (name.clone(), secret.clone());
                Self::ApiKey(Arc::new(ApiKey { place: *place, name, value, header: header.transpose()? }))
            }
            Auth::Mtls { certificate } => Self::ClientCertificate(Arc::new(Identity::parse(certificate, secret)?)),
            Auth::Oauth2ClientCredentials { .. } | Auth::Oauth2JwtBearer { .. } => {
                Self::OAuth(Arc::new(OAuth::new(auth, opened)?))
            }
            Auth::Oauth2User { .. } | Auth::UserToken {} => Self::None,
        };
        // A private key is never sent.
        if !matches!(auth, Auth::Mtls { .. } | Auth::Oauth2JwtBearer { .. }) {
            secrets.add(secret);
        }
        opened.client_secret.iter().for_each(|secret| secrets.add(secret));
        Ok((credential, secrets))
    }

    pub fn api_key(&self) -> Option<&Arc<ApiKey>> {
        if let Self::ApiKey(key) = self { Some(key) } else { None }
    }

    pub fn user_tokens(&self) -> Option<&Arc<UserTokens>> {
        if let Self::Grants(tokens) = self { Some(tokens) } else { None }
    }

    pub(super) fn identity(&self) -> Option<&Identity> {
        if let Self::ClientCertificate(identity) = self { Some(identity) } else { None }
    }

    /// Whether calls for this end user would soon have to wait for a token.
    pub fn needs_warming(&self, end_user_id: Option<&str>) -> bool {
        match self {
            Self::None | Self::Fixed(_) | Self::ApiKey(_) | Self::ClientCertificate(_) => false,
            Self::OAuth(oauth) => oauth.needs_warming(),
            Self::Grants(tokens) => tokens.needs_warming(end_user_id),
        }
    }

    /// Gets that token. If this fails, it is left to the first call to tell the model why.
    pub async fn warm(&self, exchange: &mut Exchange<'_>, end_user_id: Option<&str>) {
        match self {
            Self::None | Self::Fixed(_) | Self::ApiKey(_) | Self::ClientCertificate(_) => {}
            Self::OAuth(oauth) => oauth.warm(exchange).await,
            Self::Grants(tokens) => tokens.warm(exchange, end_user_id).await,
        }
    }

    /// The header that it adds, as a preview shows it.
    pub(super) fn masked_header(&self) -> Option<(String, String)> {
        let scheme = match self {
            Self::None | Self::ClientCertificate(_) => return None,
            Self::ApiKey(key) => return key.header.as_ref().map(|(name, _)| (name.to_string(), REDACTED.to_owned())),
            Self::Fixed(fixed) => fixed.0,
            Self::OAuth(_) | Self::Grants(_) => "Bearer",
        };
        Some((AUTHORIZATION.to_string(), format!("{scheme} {REDACTED}")))
    }

    pub(super) async fn send<'a>(
        &'a self,
        exchange: &mut Exchange<'_>,
        request: &mut Outbound<'a>,
    ) -> Result<HttpAnswer, Report> {
        match self {
            Self::None => {}
            Self::Fixed(fixed) => drop(request.headers.insert(AUTHORIZATION, fixed.1.clone())),
            Self::ApiKey(key) => request.headers.extend(key.header.clone()),
            Self::ClientCertificate(identity) => request.identity = Some(identity),
            Self::OAuth(oauth) => return Box::pin(oauth.send(exchange, request)).await,
            Self::Grants(tokens) => return Box::pin(tokens.send(exchange, request)).await,
        }
        exchange.fetch(request).await
    }
}

impl ApiKey {
    /// For a key in the query. It comes last there.
    pub fn added_to(&self, target: &PathAndQuery) -> PathAndQuery {
        let separator = if target.query().is_some() { '&' } else { '?' };
        let [name, value] = [&self.name, &self.value].map(|text| utf8_percent_encode(text, ESCAPED));
        format!("{target}{separator}{name}={value}")
            .parse()
            .expect("it is encoded, and both parts are far below the limit")
    }
}

fn header_value(field: &str, text: &str) -> Result<HeaderValue, Refusal> {
    let rule = || format!("must make a header of at most {MAX_VALUE_BYTES} bytes, without control characters");
    headers::parse_secret(text).ok_or_else(|| Refusal::invalid(field, rule()))
}
