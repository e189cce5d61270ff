//! How a tool proves itself to its endpoint.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// All of it that may be shown. The client secret or private key is sealed apart, as a JSON string.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    Oauth2ClientCredentials { token_url: String, client_id: String, scope: Option<String> },
    Mtls { certificate: String },
}
