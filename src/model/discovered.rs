//! What the gateway has found out about an MCP server's authorisation server, and its registration there.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::tool::auth::{Auth, AuthSecrets, ClientAuth};

/// Grants are refreshed at this token URL alone. A server that names another issuer ends them.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Discovered {
    pub issuer: String,
    pub authorize_url: String,
    pub token_url: String,
    /// RFC 8707's name for the MCP server, to which its tokens are bound.
    pub resource: String,
    /// Whether an exchange must have `iss`.
    pub requires_iss: bool,
    /// How a given client names itself, if the token endpoint takes only one way.
    pub client_auth: Option<ClientAuth>,
    /// Null if the gateway has not registered itself.
    pub registration: Option<Registration>,
}

/// Its secret is sealed with those of `auth`.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    pub client_id: String,
    pub client_auth: ClientAuth,
    pub redirect_uris: Vec<String>,
    /// In seconds since 1970. Null if its secret lasts.
    pub expires_at: Option<i64>,
}

impl Discovered {
    /// `auth` as a tenant would have written it, had they known all this.
    pub fn complete(&self, auth: &mut Auth, secrets: &mut AuthSecrets) {
        let Auth::Oauth2User {
            authorize_url, token_url, client_id, issuer, authorize_params, params, client_auth, ..
        } = auth
        else {
            return;
        };
        (*authorize_url, *token_url) = (Some(self.authorize_url.clone()), Some(self.token_url.clone()));
        *issuer = Some(self.issuer.clone());
        for fields in [authorize_params, params] {
            fields.entry("resource".to_owned()).or_insert_with(|| self.resource.clone());
        }
        match self.registration.as_ref().filter(|_| client_id.is_none()) {
            Some(registration) => {
                (*client_id, *client_auth) = (Some(registration.client_id.clone()), Some(registration.client_auth));
                secrets.main = secrets.client_secret.take().unwrap_or_default();
            }
            None => *client_auth = client_auth.or(self.client_auth.filter(|_| !secrets.main.is_empty())),
        }
    }
}
