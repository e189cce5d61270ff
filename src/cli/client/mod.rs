//! The commands that talk to a running gateway.

pub mod apply;
pub mod call;
mod placeholders;

use std::env;
use std::error::Error;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use secrecy::ExposeSecret;
use url::Url;

use super::terminal::{self, one_line};
use super::{CommandError, dev};
use crate::base::json::{self, Document, Node, Raw};
use crate::base::yaml;
use crate::infra::config::{ConfigError, variable_or_file};
use crate::model::tool::headers;
use crate::server::StartError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(300);

pub struct Gateway {
    url: String,
    client: reqwest::Client,
}

/// The body of a 2xx, or else that of a refusal.
type Answer = Result<Raw, Raw>;

impl Gateway {
    /// The key of `--dev` is never sent to any other gateway.
    pub fn from_environment() -> Result<Self, CommandError> {
        let variable =
            |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let key = variable_or_file("TOOLGATE_KEY")?.map(|key| key.expose_secret().to_owned());
        let unusable = |line: &str| CommandError::from(ConfigError(line.into()));
        let (url, key) = match (variable("TOOLGATE_URL"), dev::running()) {
            (Some(url), _) => (url, key.ok_or_else(|| unusable("TOOLGATE_URL is set, but TOOLGATE_KEY is not"))?),
            (None, Some((url, admin_key))) => (url, key.unwrap_or(admin_key)),
            (None, None) => {
                return Err(unusable(
                    "set TOOLGATE_URL and TOOLGATE_KEY, or run `toolgate serve --dev` in this folder",
                ));
            }
        };
        let parsed =
            Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        let parsed =
            parsed.ok_or_else(|| unusable("TOOLGATE_URL must be an address such as https://toolgate.example"))?;

        let mut sent = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        sent.insert(AUTHORIZATION, headers::bearer(&key).ok_or_else(|| unusable("TOOLGATE_KEY must be one line"))?);
        if let Some(org) = variable("TOOLGATE_ORG") {
            sent.insert(
                "toolgate-org",
                headers::parse_value(&org).ok_or_else(|| unusable("TOOLGATE_ORG must be one line"))?,
            );
        }
        #[expect(clippy::disallowed_methods, reason = "the user's own gateway, which no tenant chose")]
        let mut client = reqwest::Client::builder().default_headers(sent).redirect(reqwest::redirect::Policy::none());
        // Plain HTTP would show the key to a proxy, and needs no certificates.
        if parsed.scheme() == "http" {
            client = client.no_proxy().tls_certs_only([]);
        }
        let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build().map_err(StartError::from)?;
        Ok(Self { url: url.trim_end_matches('/').to_owned(), client })
    }

    async fn send(&self, method: Method, path: &str, body: String) -> Result<Answer, StartError> {
        let no_answer = |error: reqwest::Error| {
            let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
            StartError(format!("the gateway at {} did not answer: {}", self.url, cause.expect("it has one at least")))
        };
        let response =
            self.client.request(method, format!("{}{path}", self.url)).body(body).send().await.map_err(no_answer)?;
        let (status, bytes) = (response.status(), response.bytes().await.map_err(no_answer)?);
        match Document::parse_file(&bytes).as_ref().map(Document::root) {
            Ok(body) if status.is_success() => Ok(Ok(body.into())),
            Ok(body) if body.get("error").is_some_and(|error| error.get("message").is_some()) => Ok(Err(body.into())),
            _ => Err(StartError(format!("{} answered {status}, and not as a gateway does", self.url))),
        }
    }
}

pub async fn export(as_json: bool) -> Result<(), CommandError> {
    let (gateway, progress) = (Gateway::from_environment()?, terminal::progress("Exporting"));
    let answer = gateway.send(Method::GET, "/v1/library", String::new()).await?;
    drop(progress);
    let library = answer.or_else(|refusal| refused(&refusal, as_json))?;
    let head = "# Secrets and saved headers are not shown. Applying this file keeps those that the gateway has.\n\n";
    let text = if as_json {
        json::to_string(&library) + "\n"
    } else {
        head.to_owned() + &yaml::from_json(library.document().root())
    };
    Ok(terminal::print(&text)?)
}

/// With `as_json`, the refusal is printed too.
fn refused<T>(refusal: &Raw, as_json: bool) -> Result<T, StartError> {
    if as_json {
        terminal::print(&format!("{}\n", refusal.text()))?;
    }
    let document = refusal.document();
    Err(StartError(document.root().get("error").map(|error| text_at(error, "message")).unwrap_or_default()))
}

/// A string of the gateway's answer, made safe to print. It is empty if there is none.
fn text_at(object: Node, key: &str) -> String {
    one_line(&object.get(key).and_then(Node::as_str).unwrap_or_default())
}

fn items_at<'a>(object: Node<'a>, key: &str) -> impl Iterator<Item = Node<'a>> + Clone + use<'a> {
    object.get(key).into_iter().flat_map(Node::items)
}
