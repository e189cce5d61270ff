//! How a tool or an integration proves itself to its endpoint.

use http::HeaderName;
use http::header::AUTHORIZATION;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::named::named_enum;

/// Fields of a form or a query.
pub type Params = IndexMap<String, String>;

/// All of it that may be shown. Its secrets are sealed apart.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    Bearer {},
    Basic {
        /// Null if the password is empty, since the user name is then the secret.
        username: Option<String>,
    },
    ApiKey {
        #[serde(rename = "in")]
        place: KeyPlace,
        name: String,
    },
    Mtls {
        certificate: String,
    },
    Oauth2ClientCredentials {
        token_url: String,
        client_id: String,
        scope: Option<String>,
        /// More fields of the token request's form.
        #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
        #[schema(value_type = std::collections::HashMap<String, String>)]
        params: Params,
        /// Absent: whichever works.
        #[serde(skip_serializing_if = "Option::is_none")]
        client_auth: Option<ClientAuth>,
    },
    Oauth2JwtBearer {
        token_url: String,
        issuer: String,
        /// Null: the issuer.
        subject: Option<String>,
        /// Null: `token_url`.
        audience: Option<String>,
        key_id: Option<String>,
        scope: Option<String>,
        #[schema(value_type = Object)]
        claims: Claims,
        client_id: Option<String>,
        #[schema(value_type = std::collections::HashMap<String, String>)]
        params: Params,
        client_auth: Option<ClientAuth>,
    },
    Oauth2User {
        /// The MCP server names its own authorisation server. The next two are then null, and so may `client_id` be.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        #[schema(required = false)]
        discover: bool,
        authorize_url: Option<String>,
        token_url: Option<String>,
        client_id: Option<String>,
        scope: Option<String>,
        #[schema(value_type = std::collections::HashMap<String, String>)]
        authorize_params: Params,
        issuer: Option<String>,
        /// Null: any.
        redirect_uris: Option<Vec<String>>,
        shared_grant: Option<String>,
        #[schema(value_type = std::collections::HashMap<String, String>)]
        params: Params,
        client_auth: Option<ClientAuth>,
    },
    UserToken {},
}

pub type Claims = serde_json::Map<String, serde_json::Value>;

/// The secrets of an [`Auth`]. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "SealedSecrets", into = "SealedSecrets")]
pub struct AuthSecrets {
    /// The token, password, key, client secret or private key. It is empty if there is none.
    pub main: String,
    /// Beside a private key that signs assertions, or of a client that the gateway registered.
    pub client_secret: Option<String>,
}

/// One secret is sealed as a JSON string, which is all that the first release reads.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum SealedSecrets {
    One(String),
    Two { main: String, client_secret: String },
}

named_enum! {
    pub enum AuthType {
        Bearer = "bearer",
        Basic = "basic",
        ApiKey = "api_key",
        Mtls = "mtls",
        Oauth2ClientCredentials = "oauth2_client_credentials",
        Oauth2JwtBearer = "oauth2_jwt_bearer",
        Oauth2User = "oauth2_user",
        UserToken = "user_token",
    }
}

named_enum! {
    pub enum KeyPlace {
        Header = "header",
        Query = "query",
    }
}

named_enum! {
    /// How the client's id and secret reach the token endpoint: as HTTP Basic, form-encoded first as RFC 6749 says; in the
    /// form; or as HTTP Basic without that encoding.
    pub enum ClientAuth {
        Basic = "basic",
        Form = "form",
        BasicRaw = "basic_raw",
    }
}

impl Auth {
    pub fn auth_type(&self) -> AuthType {
        match self {
            Self::Bearer {} => AuthType::Bearer,
            Self::Basic { .. } => AuthType::Basic,
            Self::ApiKey { .. } => AuthType::ApiKey,
            Self::Mtls { .. } => AuthType::Mtls,
            Self::Oauth2ClientCredentials { .. } => AuthType::Oauth2ClientCredentials,
            Self::Oauth2JwtBearer { .. } => AuthType::Oauth2JwtBearer,
            Self::Oauth2User { .. } => AuthType::Oauth2User,
            Self::UserToken {} => AuthType::UserToken,
        }
    }

    pub fn token_url(&self) -> Option<&str> {
        match self {
            Self::Oauth2ClientCredentials { token_url, .. } | Self::Oauth2JwtBearer { token_url, .. } => {
                Some(token_url)
            }
            Self::Oauth2User { token_url, .. } => token_url.as_deref(),
            Self::Bearer {} | Self::Basic { .. } | Self::ApiKey { .. } | Self::Mtls { .. } | Self::UserToken {} => None,
        }
    }

    /// Whether each call signs in as its end user.
    pub fn uses_grants(&self) -> bool {
        matches!(self, Self::Oauth2User { .. } | Self::UserToken {})
    }

    pub fn discovers(&self) -> bool {
        matches!(self, Self::Oauth2User { discover: true, .. })
    }

    pub fn shared_grant(&self) -> Option<&str> {
        if let Self::Oauth2User { shared_grant, .. } = self { shared_grant.as_deref() } else { None }
    }

    /// The header that carries the credential, if one does.
    pub fn header(&self) -> Option<HeaderName> {
        match self {
            Self::ApiKey { place: KeyPlace::Header, name } => name.parse().ok(),
            Self::ApiKey { place: KeyPlace::Query, .. } | Self::Mtls { .. } => None,
            Self::Bearer {}
            | Self::Basic { .. }
            | Self::Oauth2ClientCredentials { .. }
            | Self::Oauth2JwtBearer { .. }
            | Self::Oauth2User { .. }
            | Self::UserToken {} => Some(AUTHORIZATION),
        }
    }

    /// The name and place of an API key.
    pub fn key(&self) -> Option<(&String, KeyPlace)> {
        if let Self::ApiKey { place, name } = self { Some((name, *place)) } else { None }
    }
}

impl From<SealedSecrets> for AuthSecrets {
    fn from(sealed: SealedSecrets) -> Self {
        match sealed {
            SealedSecrets::One(main) => Self { main, client_secret: None },
            SealedSecrets::Two { main, client_secret } => Self { main, client_secret: Some(client_secret) },
        }
    }
}

impl From<AuthSecrets> for SealedSecrets {
    fn from(AuthSecrets { main, client_secret }: AuthSecrets) -> Self {
        match client_secret {
            None => Self::One(main),
            Some(client_secret) => Self::Two { main, client_secret },
        }
    }
}
