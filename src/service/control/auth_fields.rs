//! A tool's `auth` as it is sent, and its split into what is shown and what is sealed.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::base::bounded::Text;
use crate::base::named::named_enum;
use crate::infra::egress::Identity;
use crate::model::refusal::Refusal;
use crate::model::tool::auth::Auth;

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthFields {
    #[serde(rename = "type")]
    auth_type: AuthType,
    /// For OAuth2, like the next three. It passes the guard as `url` does.
    pub token_url: Option<String>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    client_id: Option<Text<0, 2048>>,
    #[schema(value_type = Option<String>, max_length = 4096)]
    client_secret: Option<Text<0, 4096>>,
    #[schema(value_type = Option<String>, max_length = 2048)]
    scope: Option<Text<0, 2048>>,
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
        let foreign: &[&Field] = match self.auth_type {
            AuthType::Oauth2 => &[&certificate, &private_key],
            AuthType::Mtls => &[&token_url, &client_id, &client_secret, &scope],
        };
        if let Some(field) = foreign.iter().find(|field| field.value.is_some()) {
            return Err(field.refusal(&format!("does not apply to the type {}", self.auth_type.name())));
        }
        if self.auth_type == AuthType::Oauth2 {
            let shown = Auth::Oauth2ClientCredentials {
                token_url: token_url.required()?,
                client_id: client_id.required()?,
                scope: scope.value,
            };
            return Ok((shown, client_secret.required()?));
        }
        let (certificate, private_key) = (certificate.required()?, private_key.required()?);
        // Written out again, because people paste one file that holds the key too.
        Ok((Auth::Mtls { certificate: Identity::parse(&certificate, &private_key)?.certificate_pem() }, private_key))
    }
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
        self.value.clone().ok_or_else(|| self.refusal("is required"))
    }

    fn refusal(&self, problem: &str) -> Refusal {
        Refusal::invalid(&format!("auth.{}", self.name), problem)
    }
}
