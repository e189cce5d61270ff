//! Sends each request on the API port to its door.

use std::sync::Arc;

use axum::response::Response;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Version};
use hyper::body::Incoming;

use super::{Handler, unread};
use crate::api::grpc::{self, Grpc};
use crate::api::http::{Api, Control};
use crate::api::mcp;
use crate::service::gateway::{Gateway, Worker};

pub struct Doors {
    gateway: Arc<Gateway>,
    http: Api,
    grpc: Grpc,
}

impl Doors {
    pub async fn new(worker: Arc<Worker>, control: Control) -> Self {
        Self {
            gateway: Arc::clone(&worker.gateway),
            grpc: Grpc::new(Arc::clone(&worker)).await,
            http: Api::new(worker, control, axum::routing::post(mcp::serve)),
        }
    }
}

impl Handler for Doors {
    async fn handle(self: Arc<Self>, request: Box<Request<Incoming>>) -> Response {
        let version = request.version();
        let response =
            if grpc::is_grpc(&request) { self.grpc.serve(request).await } else { self.http.serve(request).await };
        let mut response = crate::api::http::finish(response);
        if version == Version::HTTP_2 {
            return response.map(|body| unread::counted(body, &self.gateway.memory));
        }
        // Closing an idle connection later could cross the caller's next request.
        if self.gateway.stopping.initialized() {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        response
    }
}
