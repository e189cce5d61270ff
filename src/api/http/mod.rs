//! The HTTP door.

mod agents;
mod app;
mod calls;
mod docs;
mod extract;
mod grants;
mod integrations;
mod library;
mod log;
mod openapi;
mod platform;
mod remote_tools;
mod reply;
mod routes;
mod sessions;
mod stats;
mod tools;
mod warm;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::ALLOW;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use prometheus::IntCounter;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

pub use self::extract::ControlState;
use self::extract::Payer;
use super::body::BodyReader;
use super::error::{self, RequestId};
use crate::infra::telemetry::metrics::METRICS;
use crate::infra::tenant::Tenant;
use crate::model::refusal::Refusal;
use crate::service::access::Access;
use crate::service::calls::pipeline::Calls;
use crate::service::warming::Warmer;

const CALLS: &str = "/v1/calls";

/// The API as one worker serves it.
pub struct HttpDoor {
    access: Arc<Access>,
    bodies: BodyReader,
    calls: Arc<Calls>,
    calls_answered: IntCounter,
    /// The routes that hold or open a connection, and so stay on the worker.
    worker_routes: Router,
    control: Control,
}

/// All other routes. They run on the control thread, where they delay no call.
#[derive(Clone)]
pub struct Control {
    state: ControlState,
    router: Router,
    runtime: Handle,
    platform: Arc<Tenant>,
}

impl HttpDoor {
    pub fn new(calls: Arc<Calls>, warmer: Arc<Warmer>, control: Control) -> Self {
        let ControlState { access, bodies, app_sessions, .. } = control.state.clone();
        let warming = warm::WarmState { access: access.clone(), bodies: bodies.clone(), warmer };
        let (worker_routes, calls_answered) =
            (routes::on_worker(app_sessions, warming), METRICS.requests(CALLS, StatusCode::OK));
        Self { access, bodies, calls, calls_answered, worker_routes, control }
    }

    pub async fn serve(&self, request: Box<Request<Incoming>>) -> Response {
        match request.uri().path() {
            CALLS if !matches!(*request.method(), Method::GET | Method::HEAD) => self.call(request).await,
            path if routes::is_on_worker(path) => {
                Box::pin(self.worker_routes.clone().oneshot(*request)).await.into_response()
            }
            _ => Box::pin(self.control.serve(request.map(Body::new))).await,
        }
    }

    /// Calls skip the router, which would add 9% to their CPU.
    async fn call(&self, request: Box<Request<Incoming>>) -> Response {
        let response = match *request.method() {
            Method::POST => calls::create_call(&self.access, &self.bodies, &self.calls, request).await.into_response(),
            _ => ([(ALLOW, "POST,GET,HEAD")], error::unknown_method().await).into_response(),
        };
        match response.status() {
            StatusCode::OK => self.calls_answered.inc(),
            status => METRICS.requests(CALLS, status).inc(),
        }
        response
    }
}

impl Control {
    /// Call it on the control thread's runtime.
    pub fn new(state: ControlState, platform: Arc<Tenant>) -> Self {
        Self { router: routes::control(state.clone()), state, runtime: Handle::current(), platform }
    }

    async fn serve(&self, mut request: Request<Body>) -> Response {
        let (request_id, payer) = (RequestId::generate(), Payer::new(&self.platform));
        request.extensions_mut().insert(request_id.clone());
        request.extensions_mut().insert(payer.clone());
        let (router, is_read) = (self.router.clone(), request.method().is_safe());
        let serving = self.runtime.spawn(async move { (router.oneshot(request).await, payer).0 });
        // A read is dropped when its caller hangs up, but a write must not stop halfway.
        let served = if is_read { AbortOnDropHandle::new(serving).await } else { serving.await };
        let mut response = match served {
            Ok(Ok(response)) => response,
            Err(_) => Refusal::internal().into_response(),
        };
        response.extensions_mut().insert(request_id);
        response
    }
}
