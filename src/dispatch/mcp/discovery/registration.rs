//! Registers the gateway as a client of an authorisation server (RFC 7591).

use http::Method;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;

use super::documents::{failed, usable_url};
use crate::base::bounded::Text;
use crate::base::json;
use crate::dispatch::answer::status_in_words;
use crate::dispatch::credentials::token_answer;
use crate::dispatch::http::{Exchange, JSON, common_headers};
use crate::infra::egress::Outbound;
use crate::model::discovered::Registration;
use crate::model::host::Host;
use crate::model::report::Report;
use crate::model::tool::auth::ClientAuth;

const BASIC: &str = "client_secret_basic";
const PUBLIC: &str = "none";
/// In the order of preference. The form comes first, since servers disagree on how a `Basic` header is escaped.
const AUTH_METHODS: [&str; 3] = ["client_secret_post", BASIC, PUBLIC];

pub struct Registrar {
    url: String,
    auth_method: &'static str,
}

#[derive(Deserialize)]
struct Registered {
    client_id: Text<1, 2048>,
    client_secret: Option<Text<0, 4096>>,
    client_secret_expires_at: Option<i64>,
    token_endpoint_auth_method: Option<String>,
}

impl Registrar {
    /// A server that lists no methods takes `Basic`.
    pub(super) fn new(url: String, methods: &[String]) -> Self {
        let offered = AUTH_METHODS.into_iter().find(|wanted| methods.iter().any(|method| method == wanted));
        Self { url, auth_method: offered.unwrap_or(BASIC) }
    }

    /// Gives the client's secret too, if it has one.
    pub async fn register(
        &self,
        redirect_uris: Vec<String>,
        scope: Option<String>,
        exchange: &mut Exchange<'_>,
    ) -> Result<(Registration, Option<String>), Report> {
        let mut client = json!({
            "client_name": "Toolgate",
            "application_type": if redirect_uris.iter().all(|uri| is_on_the_web(uri)) { "web" } else { "native" },
            "redirect_uris": redirect_uris,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": self.auth_method,
        });
        scope.into_iter().for_each(|scope| client["scope"] = scope.into());
        let (url, mut headers) = (usable_url("registration_endpoint", &self.url)?, common_headers());
        headers.insert(CONTENT_TYPE, JSON);
        let request = Outbound::new(exchange.org_id(), Method::POST, &url, headers);
        let answer = exchange.fetch(&mut Outbound { body: Some(client.to_string().into()), ..request }).await?;
        if !answer.status.is_success() {
            let code =
                token_answer::read(&answer).err().and_then(|denial| denial.error).map(|code| format!(" ({code})"));
            let (status, code) = (status_in_words(answer.status), code.unwrap_or_default());
            return Err(failed(format_args!(
                "The authorisation server answered the gateway's registration with {status}{code}"
            )));
        }
        let registered: Registered = json::decode(answer.text.as_bytes()).map_err(|_| {
            failed("The authorisation server answered the gateway's registration with no usable client_id")
        })?;
        let method = registered.token_endpoint_auth_method.as_deref().unwrap_or(self.auth_method);
        let secret = registered.client_secret.map(String::from).filter(|secret| !secret.is_empty() && method != PUBLIC);
        let registration = Registration {
            client_id: registered.client_id.into(),
            client_auth: if secret.is_some() && method == BASIC { ClientAuth::Basic } else { ClientAuth::Form },
            redirect_uris,
            expires_at: registered.client_secret_expires_at.filter(|at| *at > 0 && secret.is_some()),
        };
        Ok((registration, secret))
    }
}

/// OpenID providers take a loopback address or an app's own scheme only from a native client.
fn is_on_the_web(uri: &str) -> bool {
    let host =
        url::Url::parse(uri).ok().filter(|url| url.scheme() == "https").and_then(|url| Host::from_parsed(url.host()?));
    host.is_some_and(|host| !host.is_localhost() && !matches!(host, Host::Address(address) if address.is_loopback()))
}
