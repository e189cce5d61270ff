//! How a request signs in to its endpoint. A transport builds the request, and the credential completes and sends it.

mod oauth;
mod token_endpoint;

use std::sync::atomic::Ordering::Relaxed;

use http::StatusCode;
use http::header::AUTHORIZATION;

use self::oauth::OAuth;
use self::token_endpoint::{TokenEndpoint, form};
use super::answer::HttpAnswer;
use super::http::Exchange;
use crate::infra::egress::{Identity, Outbound, ToolUrl};
use crate::model::refusal::Refusal;
use crate::model::report::Report;
use crate::model::seal::Keyring;
use crate::model::tool::auth::Auth;
use crate::model::tool::{Delivery, ToolRecord};

pub enum Credential {
    None,
    ClientCertificate(Box<Identity>),
    OAuth(Box<OAuth>),
}

impl Credential {
    /// Joins a tool's `auth` to its sealed secret.
    pub(super) fn open(tool: &ToolRecord, auth: Option<&Auth>, keyring: &Keyring) -> Result<Self, Refusal> {
        let Some(auth) = auth else { return Ok(Self::None) };
        let secret: String = keyring.open(tool.auth_place(), tool.sealed_auth.as_deref().unwrap_or_default())?;
        Ok(match auth {
            Auth::Mtls { certificate } => Self::ClientCertificate(Box::new(Identity::parse(certificate, &secret)?)),
            Auth::Oauth2ClientCredentials { token_url, client_id, scope, params, client_auth } => {
                let url = ToolUrl::parse_field("auth.token_url", token_url)?;
                let scope = scope.as_deref().map(|scope| ("scope", scope));
                let params = params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
                let grant = form([("grant_type", "client_credentials")].into_iter().chain(scope).chain(params));
                Self::OAuth(Box::new(OAuth::new(TokenEndpoint::new(url, client_id, &secret, *client_auth), grant)))
            }
        })
    }

    pub(super) async fn send<'a>(
        &'a self,
        exchange: &mut Exchange<'_>,
        request: &mut Outbound<'a>,
    ) -> Result<HttpAnswer, Report> {
        match self {
            Self::None => {}
            Self::ClientCertificate(identity) => request.identity = Some(identity),
            Self::OAuth(oauth) => return Box::pin(send_with_token(oauth, exchange, request)).await,
        }
        exchange.fetch(request).await
    }
}

/// A 401 says that the request was not acted on, so it is sent once more if there is a new token to be had.
async fn send_with_token(
    oauth: &OAuth,
    exchange: &mut Exchange<'_>,
    request: &mut Outbound<'_>,
) -> Result<HttpAnswer, Report> {
    let was_in_doubt = exchange.in_doubt.load(Relaxed);
    let bearer = oauth.bearer(exchange).await?;
    request.headers.insert(AUTHORIZATION, bearer.clone());
    let answer = exchange.fetch(&mut request.clone()).await?;
    let is_replaced = answer.status == StatusCode::UNAUTHORIZED && oauth.replace(&bearer, exchange.deadline).await;
    if !is_replaced || exchange.delivery == Delivery::AtMostOnce {
        return Ok(answer);
    }
    exchange.in_doubt.store(was_in_doubt, Relaxed);
    request.headers.insert(AUTHORIZATION, oauth.bearer(exchange).await?);
    exchange.fetch(request).await
}
