//! What a tenant may say about a tool of the kind `fetch`.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::json::Raw;
use crate::model::host::HostPattern;

/// Of each list.
pub const MAX_HOSTS: usize = 200;

/// Both lists hold for redirects too.
#[derive(Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FetchRules {
    /// Such as `example.com`, or `*.example.com` for its subdomains. If there are any, no other host is read.
    #[schema(value_type = Vec<String>, max_items = 200)]
    pub allow_hosts: Vec<HostPattern>,
    #[schema(value_type = Vec<String>, max_items = 200)]
    pub deny_hosts: Vec<HostPattern>,
    /// Whether `robots.txt` is obeyed.
    pub robots: bool,
}

impl Default for FetchRules {
    fn default() -> Self {
        Self { allow_hosts: Vec::new(), deny_hosts: Vec::new(), robots: true }
    }
}

pub fn parameters() -> Raw {
    let url = json!({"type": "string", "description": "The address of the page, starting with https://"});
    let offset = json!({"type": "integer", "description": "To read on, the next_offset of the last result."});
    let properties = json!({"url": url, "offset": offset});
    Raw::of(&json!({"type": "object", "properties": properties, "required": ["url"]}))
}
