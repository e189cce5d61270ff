//! The session cookie: giving it, reading it, and keeping other sites from using it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::header::{CACHE_CONTROL, COOKIE, ORIGIN, SET_COOKIE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, StatusCode};

use crate::api::auth::bearer_token;
use crate::api::error::RequestId;
use crate::api::origin::PublicOrigin;
use crate::model::refusal::{Code, Refusal};
use crate::model::session::SessionKind;
use crate::service::access::Session;
use crate::service::sessions::{Sessions, signed_out};

const COOKIE_NAME: &str = "toolgate_session";
/// Another site's page cannot send it without a CORS preflight, which the gateway never grants.
const CONSOLE_HEADER: &str = "toolgate-console";

type Reply = Result<Response, Refusal>;

/// `SameSite` alone would not do, since it trusts every other port and subdomain.
pub async fn refuse_other_sites(State(own): State<PublicOrigin>, request: Request, next: Next) -> Reply {
    let (uri, headers) = (request.uri(), request.headers());
    let is_own_origin =
        headers.get(ORIGIN).is_none_or(|origin| origin.to_str().is_ok_and(|origin| own.is_own(origin, uri, headers)));
    let is_own_site = headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin");
    if !(headers.contains_key(CONSOLE_HEADER) && is_own_origin && is_own_site) {
        let message = "Only the console's own page may send this. If a proxy changes the Host, set console.public_url.";
        return Err(Refusal::new(Code::Forbidden, message));
    }
    // An answer can hold a secret that is shown once.
    Ok(([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], next.run(request).await).into_response())
}

/// A handler's principal is then made of the session, in place of a key.
pub async fn resume(sessions: State<Arc<Sessions>>, mut request: Request, next: Next) -> Reply {
    let session = sessions.resume(token(request.headers())?).await?;
    request.extensions_mut().insert(session);
    Ok(next.run(request).await)
}

pub async fn describe(sessions: State<Arc<Sessions>>, headers: HeaderMap) -> Reply {
    Ok(Json(sessions.describe(&sessions.resume(token(&headers)?).await?)?).into_response())
}

/// The key comes as a bearer token, so that no body is read from a stranger.
pub async fn sign_in_with_key(sessions: State<Arc<Sessions>>, id: Extension<RequestId>, headers: HeaderMap) -> Reply {
    let opened = sessions.sign_in_with_key(bearer_token(&headers).unwrap_or_default(), Some(&id.0.0)).await?;
    signed_in(&sessions, opened, &headers)
}

pub async fn sign_in_with_link(sessions: State<Arc<Sessions>>, id: Extension<RequestId>, headers: HeaderMap) -> Reply {
    let opened = sessions.sign_in_with_link(bearer_token(&headers).unwrap_or_default(), Some(&id.0.0)).await?;
    signed_in(&sessions, opened, &headers)
}

pub async fn sign_out(sessions: State<Arc<Sessions>>, headers: HeaderMap) -> Reply {
    if let Ok(token) = token(&headers) {
        sessions.sign_out(token).await?;
    }
    Ok((StatusCode::NO_CONTENT, [(SET_COOKIE, cookie("", 0, &headers))]).into_response())
}

fn signed_in(sessions: &Sessions, (session, token): (Session, String), headers: &HeaderMap) -> Reply {
    let cookie = cookie(&token, SessionKind::FromKey.lifetime() / 1000, headers);
    Ok((StatusCode::CREATED, [(SET_COOKIE, cookie)], Json(sessions.describe(&session)?)).into_response())
}

/// Only the page's origin says whether it came over TLS, since a proxy may have ended that.
fn cookie(token: &str, max_age_secs: i64, request: &HeaderMap) -> String {
    let is_secure = request.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
    let secure = if is_secure { "; Secure" } else { "" };
    format!("{COOKIE_NAME}={token}; Path=/console; Max-Age={max_age_secs}; HttpOnly; SameSite=Strict{secure}")
}

/// Other programs on the same host set cookies too, and not all of them in ASCII.
fn token(headers: &HeaderMap) -> Result<&str, Refusal> {
    let cookies = headers.get_all(COOKIE).iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b';'));
    let mut cookies = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    cookies.find(|(name, _)| *name == COOKIE_NAME).map(|(_, token)| token).ok_or_else(signed_out)
}
