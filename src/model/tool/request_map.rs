//! How a call becomes a request to an existing REST API.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::json::Raw;
use crate::base::named::named_enum;

/// Each place maps a name to where its value comes from. An argument that is not placed goes to
/// the query for GET and DELETE, else to the body.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestMap {
    pub method: Method,
    #[serde(default)]
    pub encoding: Encoding,
    /// Fills each `{name}` in the URL's path.
    #[serde(default)]
    #[schema(value_type = std::collections::HashMap<String, Source>)]
    pub path: Placed,
    #[serde(default)]
    #[schema(value_type = std::collections::HashMap<String, Source>)]
    pub query: Placed,
    #[serde(default)]
    #[schema(value_type = std::collections::HashMap<String, Source>)]
    pub body: Placed,
    /// Takes no constants: those belong in the tool's sealed `headers`.
    #[serde(default)]
    #[schema(value_type = std::collections::HashMap<String, Source>)]
    pub headers: Placed,
}

pub type Placed = IndexMap<String, Source>;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Argument(String),
    Variable(String),
    #[schema(value_type = Value)]
    Constant(Raw),
}

named_enum! {
    pub enum Method {
        Get = "GET",
        Post = "POST",
        Put = "PUT",
        Patch = "PATCH",
        Delete = "DELETE",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum Encoding {
        #[default]
        Json = "json",
        Form = "form",
    }
}

impl RequestMap {
    pub fn new(method: Method) -> Self {
        let empty = Placed::new;
        Self { method, encoding: Encoding::Json, path: empty(), query: empty(), body: empty(), headers: empty() }
    }

    /// Each mapping: the place's field name, the name in that place, and the source.
    pub fn mappings(&self) -> impl Iterator<Item = (&'static str, &String, &Source)> {
        let places = [("path", &self.path), ("query", &self.query), ("body", &self.body), ("headers", &self.headers)];
        places.into_iter().flat_map(|(place, placed)| placed.iter().map(move |(name, source)| (place, name, source)))
    }
}

impl Method {
    pub fn takes_arguments_in_query(self) -> bool {
        matches!(self, Self::Get | Self::Delete)
    }
}
