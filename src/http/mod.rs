//! The HTTP door: decodes, authenticates and encodes. No rules live here.

mod agents;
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
use axum::extract::{MatchedPath, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderName, Method, Request, StatusCode};
use hyper::body::Incoming;
use prometheus::IntCounter;
use tokio::runtime::Handle;
use tower::ServiceExt;

pub use ops::Ops;

use crate::gateway::Worker;
use crate::id;
use crate::metrics::METRICS;
use crate::refusal::Refusal;
use crate::server::Handler;

const CALLS: &str = "/v1/calls";
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The API as one worker serves it.
pub struct Api {
    worker: Arc<Worker>,
    control: Control,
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

    async fn serve(&self, request: Request<Body>) -> Response {
        match self.runtime.spawn(self.router.clone().oneshot(request)).await {
            Ok(Ok(response)) => response,
            Err(_) => Refusal::internal().into_response(),
        }
    }
}

impl Api {
    pub fn new(worker: Arc<Worker>, control: Control) -> Self {
        Self { worker, control, calls_answered: requests(CALLS, StatusCode::OK) }
    }

    /// The hot path, which skips the router.
    async fn call(&self, request: Request<Body>) -> Response {
        let response = calls::create_call(State(Arc::clone(&self.worker)), request).await.into_response();
        match response.status() {
            StatusCode::OK => self.calls_answered.inc(),
            status => requests(CALLS, status).inc(),
        }
        response
    }
}

impl Handler for Api {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let request = request.map(Body::new);
        let response = if request.method() == Method::POST && request.uri().path() == CALLS {
            self.call(request).await
        } else {
            Box::pin(self.control.serve(request)).await
        };
        finish(response)
    }
}

fn finish(response: Response) -> Response {
    let request_id = id::generate("req_");
    let mut response = error::render(response, &request_id);
    response.headers_mut().insert(REQUEST_ID, request_id.try_into().expect("a generated id is ASCII"));
    response
}

async fn count_by_route(request: Request<Body>, next: axum::middleware::Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    requests(route.as_ref().map_or("unknown", MatchedPath::as_str), response.status()).inc();
    response
}

fn requests(route: &str, status: StatusCode) -> IntCounter {
    METRICS.api_requests.with_label_values(&[route, status.as_str()])
}
