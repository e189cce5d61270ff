//! A tool's `auth` as it is sent, and its split into what is shown and what is sealed.

use indexmap::IndexMap;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::base::bounded::Text;
use crate::base::json::quoted;
use crate::base::named::named_enum;
use crate::infra::egress::Identity;
use crate::model::refusal::Refusal;
use crate::model::tool::auth::{Auth, ClientAuth};

const MAX_PARAMS: usize = 20;

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthFields {
    #[serde(rename = "type")]
    auth_type: AuthType,
    /// For OAuth2, like the next five. It passes the guard as `url` does.
    pub token_url: Option<String>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    client_id: Option<Text<0, 2048>>,
    #[schema(value_type = Option<String>, max_length = 4096)]
    client_secret: Option<Text<0, 4096>>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    scope: Option<Text<0, 2048>>,
    /// Up to 20 more fields of the token request's form, such as `audience`. They are shown, so not for secrets.
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    params: Option<IndexMap<String, Text<0, 2048>>>,
    /// By default, whichever works.
    client_auth: Option<ClientAuth>,
    /// For mTLS, like the next: PEM, the tool's own certificate first.
    #[schema(value_type = Option<String>, max_length = 32768)]
    certificate: Option<Text<0, 32_768>>,
    #[schema(value_type = Option<String>, max_length = 32768)]
    private_key: Option<Text<0, 32_768>>,
}

named_enum! {
    pub enum AuthType {
        Oauth2 = "oauth2_client_credentials",
        Mtls = "mtls",
    }
}

impl AuthFields {
    /// What may be shown, and the secret.
    pub fn split(self) -> Result<(Auth, String), Refusal> {
        let (token_url, client_id, scope) =
            (field("token_url", self.token_url), field("client_id", self.client_id), field("scope", self.scope));
        let client_secret = field("client_secret", self.client_secret);
        let (certificate, private_key) =
            (field("certificate", self.certificate), field("private_key", self.private_key));
        let params = self.params.unwrap_or_default();
        let foreign: &[_] = match self.auth_type {
            AuthType::Oauth2 => &[certificate.given(), private_key.given()],
            AuthType::Mtls => &[
                token_url.given(),
                client_id.given(),
                client_secret.given(),
                scope.given(),
                (!params.is_empty()).then_some("params"),
                self.client_auth.map(|_| "client_auth"),
            ],
        };
        if let Some(name) = foreign.iter().flatten().next() {
            return Err(refusal(name, &format!("does not apply to the type {}", self.auth_type.name())));
        }
        if self.auth_type == AuthType::Oauth2 {
            let shown = Auth::Oauth2ClientCredentials {
                token_url: token_url.required()?,
                client_id: client_id.required()?,
                params: checked_params(params, scope.value.is_some())?,
                scope: scope.value,
                client_auth: self.client_auth,
            };
            return Ok((shown, client_secret.required()?));
        }
        let (certificate, private_key) = (certificate.required()?, private_key.required()?);
        // Written out again, because people paste one file that holds the key too.
        Ok((Auth::Mtls { certificate: Identity::parse(&certificate, &private_key)?.certificate_pem() }, private_key))
    }
}

fn checked_params(
    given: IndexMap<String, Text<0, 2048>>,
    has_scope: bool,
) -> Result<IndexMap<String, String>, Refusal> {
    if given.len() > MAX_PARAMS {
        return Err(refusal("params", &format!("must hold at most {MAX_PARAMS} fields, not {}", given.len())));
    }
    let mut params = IndexMap::new();
    for (name, value) in given {
        let name = name.trim();
        let problem = match name.to_ascii_lowercase().as_str() {
            _ if !(1..=128).contains(&name.len()) => "must have names of 1 to 128 bytes".to_owned(),
            "grant_type" | "client_id" | "client_secret" => format!("must not set {}, which auth sets", quoted(name)),
            "scope" if has_scope => format!("must not set {}, which auth.scope sets", quoted(name)),
            _ => match params.insert(name.to_owned(), String::from(value).trim().to_owned()) {
                Some(_) => format!("names {} twice", quoted(name)),
                None => continue,
            },
        };
        return Err(refusal("params", &problem));
    }
    Ok(params)
}

fn refusal(name: &str, problem: &str) -> Refusal {
    Refusal::invalid(&format!("auth.{name}"), problem)
}

struct Field {
    name: &'static str,
    value: Option<String>,
}

fn field(name: &'static str, given: Option<impl Into<String>>) -> Field {
    let trimmed = |text: String| text.trim_start_matches('\u{feff}').trim().to_owned();
    Field { name, value: given.map(Into::into).map(trimmed).filter(|text| !text.is_empty()) }
}

impl Field {
    fn required(&self) -> Result<String, Refusal> {
        self.value.clone().ok_or_else(|| refusal(self.name, "is required"))
    }

    /// Its name, if it has a value.
    fn given(&self) -> Option<&'static str> {
        self.value.as_ref().map(|_| self.name)
    }
}
