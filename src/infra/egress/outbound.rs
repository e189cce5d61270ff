//! A request to an endpoint, and the connection that it needs.

use std::sync::Arc;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method};

use super::{Destination, HeaderCase, Identity, Origin, Priority, ToolUrl};

#[derive(Clone)]
pub struct Outbound<'a> {
    pub org: &'a str,
    pub origin: &'a Arc<Origin>,
    pub identity: Option<&'a Identity>,
    pub method: Method,
    pub target: PathAndQuery,
    pub headers: HeaderMap,
    pub header_case: Option<&'a HeaderCase>,
    pub body: Option<Bytes>,
    /// Sending it twice does no harm, so it is sent again if a reused connection closes under it.
    pub is_safe: bool,
    /// It may not go to an address that only `egress.allow` admits.
    pub public_only: bool,
    pub priority: Priority,
}

/// The fields of a request that decide which connection can carry it.
#[derive(Clone, Copy)]
pub struct ConnectTo<'a> {
    pub org: &'a str,
    pub origin: &'a Arc<Origin>,
    pub identity: Option<&'a Identity>,
    pub public_only: bool,
}

impl<'a> Outbound<'a> {
    /// Without a body or a certificate.
    pub fn new(org: &'a str, method: Method, url: &'a ToolUrl, headers: HeaderMap) -> Self {
        Self {
            org,
            origin: &url.origin,
            identity: None,
            is_safe: method == Method::GET,
            method,
            target: url.target.clone(),
            headers,
            header_case: None,
            body: None,
            public_only: false,
            priority: Priority::Call,
        }
    }

    pub(super) fn connect_to(&self) -> ConnectTo<'a> {
        let Self { org, origin, identity, public_only, .. } = *self;
        ConnectTo { org, origin, identity, public_only }
    }
}

impl<'a> ConnectTo<'a> {
    pub fn destination(self) -> Destination {
        Destination { origin: Arc::clone(self.origin), identity: self.identity.map(|identity| identity.serial) }
    }

    pub(super) fn org_for_allow(self) -> Option<&'a str> {
        (!self.public_only).then_some(self.org)
    }
}
