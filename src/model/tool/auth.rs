//! How a tool proves itself to its endpoint.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::named::named_enum;

/// All of it that may be shown. The client secret or private key is sealed apart, as a JSON string.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    Oauth2ClientCredentials {
        token_url: String,
        client_id: String,
        scope: Option<String>,
        /// More fields of the token request's form.
        #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
        #[schema(value_type = std::collections::HashMap<String, String>)]
        params: IndexMap<String, String>,
        /// Absent: whichever works.
        #[serde(skip_serializing_if = "Option::is_none")]
        client_auth: Option<ClientAuth>,
    },
    Mtls {
        certificate: String,
    },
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
