//! How a call becomes a request to an existing REST API.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::source::{Placed, Source};
use crate::base::named::named_enum;

/// Each place maps a name to where its value comes from. An argument that is not placed goes to
/// the query for GET and DELETE and beside `whole_body`, else to the body.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestMap {
    pub method: Method,
    #[serde(default)]
    pub encoding: Encoding,
    /// The body's media type, if it is not the encoding's own. It is shown, unlike a saved header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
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
    /// The body is this one value, in place of `body`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_body: Option<Box<Source>>,
    /// False: neither `X-Caller-Id` nor `X-Conversation-Id` is sent.
    #[serde(skip_serializing_if = "is_default")]
    pub caller_headers: Option<bool>,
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
        Multipart = "multipart",
        Text = "text",
    }
}

impl RequestMap {
    pub fn new(method: Method) -> Self {
        let empty = Placed::new;
        Self {
            method,
            encoding: Encoding::Json,
            content_type: None,
            path: empty(),
            query: empty(),
            body: empty(),
            headers: empty(),
            whole_body: None,
            caller_headers: None,
        }
    }

    /// Each mapping: the place's field name, the name in that place, and the source.
    pub fn mappings(&self) -> impl Iterator<Item = (&'static str, &String, &Source)> {
        let places = [("path", &self.path), ("query", &self.query), ("body", &self.body), ("headers", &self.headers)];
        places.into_iter().flat_map(|(place, placed)| placed.iter().map(move |(name, source)| (place, name, source)))
    }

    /// Every source at any depth, after the field that holds it.
    pub fn sources(&self) -> impl Iterator<Item = (&'static str, &Source)> {
        let whole_body = self.whole_body.as_deref().map(|source| ("whole_body", source));
        let outermost = self.mappings().map(|(place, _, source)| (place, source)).chain(whole_body);
        outermost.flat_map(|(place, source)| source.and_inner().map(move |inner| (place, inner)))
    }

    /// The names that `whole_body` fixes at the top of the body.
    pub fn whole_body_members(&self) -> impl Iterator<Item = (&String, &Source)> {
        self.whole_body.iter().flat_map(|whole| whole.layers()).filter_map(Source::members).flatten()
    }

    pub fn has_loose_arguments_in_query(&self) -> bool {
        matches!(self.method, Method::Get | Method::Delete) || self.whole_body.is_some()
    }

    pub fn sends_caller_headers(&self) -> bool {
        is_default(&self.caller_headers)
    }
}

fn is_default(caller_headers: &Option<bool>) -> bool {
    caller_headers.unwrap_or(true)
}
