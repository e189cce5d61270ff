//! A webhook receiver that does what a customer's should: it checks the signature first.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{Request, StatusCode};
use hyper::body::Incoming;
use rustls::pki_types::CertificateDer;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::base::clock;
use crate::base::json::{self, Raw};
use crate::dispatch::webhook;
use crate::infra::tls;
use crate::model::account::DEFAULT_ORG;
use crate::model::call::Invocation;
use crate::model::seal::Keyring;
use crate::model::tool::SigningSecrets;
use crate::server::{Connections, Handler, Listener, Services, StartError};
use crate::service::catalog::Catalog;

pub struct Receiver {
    pub certificate: CertificateDer<'static>,
    listener: Listener,
}

struct Echo {
    catalog: Arc<Catalog>,
    keyring: Arc<Keyring>,
    max_bytes: usize,
}

#[derive(Serialize)]
struct EchoReply {
    signature_verified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Raw>,
}

impl Receiver {
    pub fn bind() -> Result<Self, StartError> {
        let identity = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let certificate = identity.cert.der().clone();
        let config = tls::server(vec![certificate.clone()], identity.signing_key.into())?;
        let mut listener = Listener::bind("the built-in receiver", (Ipv4Addr::LOCALHOST, 0).into(), 1024)?;
        listener.tls = Some(config.into());
        Ok(Self { certificate, listener })
    }

    pub fn url(&self) -> String {
        format!("https://{}/echo", self.listener.address)
    }

    pub fn serve(self, services: &Services) -> impl Future<Output = ()> + use<> {
        let Services { catalog, keyring, config, .. } = services.clone();
        let echo = Echo { catalog, keyring, max_bytes: config.limits.request_max_bytes * 2 };
        Connections::new(echo, &config.server, CancellationToken::new()).accept_from(self.listener)
    }
}

impl Handler for Echo {
    async fn handle(self: Arc<Self>, request: Box<Request<Incoming>>) -> Response {
        let arguments = self.verified(*request).await.map(|invocation| invocation.arguments);
        let status = if arguments.is_some() { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
        let answer = json::to_string(&EchoReply { signature_verified: arguments.is_some(), arguments });
        (status, [(http::header::CONTENT_TYPE, "application/json")], answer).into_response()
    }
}

impl Echo {
    async fn verified(&self, request: Request<Incoming>) -> Option<Invocation> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(Body::new(body), self.max_bytes).await.ok()?;
        let tool = self.catalog.org(DEFAULT_ORG)?.callable(super::ECHO, None)?;
        let sealed = tool.record()?.sealed_secret.as_ref()?;
        let secrets: SigningSecrets = self.keyring.open(tool.record()?.secret_place(), sealed).ok()?;
        let signature = head.headers.get(webhook::SIGNATURE)?.to_str().ok()?;
        webhook::sign::verify(&secrets.current, signature, &body, clock::now()).then(|| json::decode_own(&body).ok())?
    }
}
