//! The HTTP door: decodes, authenticates and encodes. No rules live here.

mod agents;
mod app;
mod body;
mod calls;
mod error;
mod extract;
mod openapi;
mod ops;
mod platform;
mod routes;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::MatchedPath;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use http::{HeaderName, Method, Request, StatusCode};
use hyper::body::Incoming;
use prometheus::IntCounter;
use tokio::runtime::Handle;
use tower::ServiceExt;

pub use body::read as read_body;
pub use error::Rejection;
pub use extract::PathId;
pub use ops::Ops;

use crate::infra::telemetry::metrics::METRICS;
use crate::model::id;
use crate::model::refusal::Refusal;
use crate::service::gateway::Worker;

const CALLS: &str = "/v1/calls";
const APP: &str = "/v1/app";
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Frees the catalog's lock from a write whose connection went silent. The slowest test ends well before.
const CONTROL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(90);

/// The API as one worker serves it.
pub struct Api {
    worker: Arc<Worker>,
    control: Control,
    /// The routes that hold a connection or a call, and so stay on the worker.
    own_routes: Router,
    calls_answered: IntCounter,
}

/// Every route but the calls themselves. They run on the store's thread, where a caller who hangs
/// up cannot stop a write halfway and a large listing delays no call.
#[derive(Clone)]
pub struct Control {
    router: Router,
    runtime: Handle,
}

impl Control {
    /// Call it on the store's runtime, with that runtime's worker.
    pub fn new(worker: Arc<Worker>) -> Self {
        let router = routes::all().layer(axum::middleware::from_fn(count_by_route)).with_state(worker);
        Self { router, runtime: Handle::current() }
    }

    async fn serve(&self, mut request: Request<Body>) -> Response {
        let request_id = RequestId::generate();
        request.extensions_mut().insert(request_id.clone());
        let router = self.router.clone();
        let serving =
            self.runtime.spawn(async { tokio::time::timeout(CONTROL_TIMEOUT, router.oneshot(request)).await });
        let mut response = match serving.await {
            Ok(Ok(Ok(response))) => response,
            Ok(Err(_)) => Refusal::store_unavailable().into_response(),
            Err(_) => Refusal::internal().into_response(),
        };
        response.extensions_mut().insert(request_id);
        response
    }
}

#[derive(Clone)]
struct RequestId(String);

impl RequestId {
    fn generate() -> Self {
        Self(id::generate("req_"))
    }
}

impl Api {
    /// `mcp` serves `/v1/agents/{agent_id}/mcp`.
    pub fn new(worker: Arc<Worker>, control: Control, mcp: MethodRouter<Arc<Worker>>) -> Self {
        let own_routes = Router::new().route(APP, get(app::open_socket)).route("/v1/agents/{agent_id}/mcp", mcp);
        let own_routes = own_routes.fallback(error::unknown_route).method_not_allowed_fallback(error::unknown_method);
        let own_routes = own_routes.layer(axum::middleware::from_fn(count_by_route)).with_state(Arc::clone(&worker));
        Self { worker, control, own_routes, calls_answered: requests(CALLS, StatusCode::OK) }
    }

    /// The hot path, which skips the router.
    async fn call(&self, request: Box<Request<Incoming>>) -> Response {
        let response = calls::answer_call(&self.worker, request).await.into_response();
        match response.status() {
            StatusCode::OK => self.calls_answered.inc(),
            status => requests(CALLS, status).inc(),
        }
        response
    }

    pub async fn serve(&self, request: Box<Request<Incoming>>) -> Response {
        match request.uri().path() {
            CALLS if request.method() == Method::POST => self.call(request).await,
            path if path == APP || (path.starts_with("/v1/agents/") && path.ends_with("/mcp")) => {
                Box::pin(self.own_routes.clone().oneshot(*request)).await.into_response()
            }
            _ => Box::pin(self.control.serve(request.map(Body::new))).await,
        }
    }
}

/// Gives a response its `X-Request-Id`, and a refusal its body.
pub fn finish(mut response: Response) -> Response {
    let RequestId(request_id) = response.extensions_mut().remove().unwrap_or_else(RequestId::generate);
    let mut response = error::render(response, &request_id);
    response.headers_mut().insert(REQUEST_ID, id::unique_header(request_id));
    response
}

async fn count_by_route(request: Request<Body>, next: axum::middleware::Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    requests(route.as_ref().map_or("unknown", MatchedPath::as_str), response.status()).inc();
    response
}

pub fn requests(route: &str, status: StatusCode) -> IntCounter {
    METRICS.api_requests.with_label_values(&[route, status.as_str()])
}
