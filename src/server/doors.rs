//! Sends each request on the API port to its door.

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use http::Request;
use hyper::body::Incoming;

use super::Handler;
use crate::gateway::Worker;
use crate::grpc::{self, Grpc};
use crate::http::{Api, Control};
use crate::mcp;

pub struct Doors {
    http: Api,
    grpc: Grpc,
}

impl Doors {
    pub async fn new(worker: Arc<Worker>, control: Control) -> Self {
        Self {
            grpc: Grpc::new(Arc::clone(&worker)).await,
            http: Api::new(worker, control, axum::routing::post(mcp::serve)),
        }
    }
}

impl Handler for Doors {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response {
        let request = request.map(Body::new);
        let response =
            if grpc::is_grpc(&request) { self.grpc.serve(request).await } else { self.http.serve(request).await };
        crate::http::finish(response)
    }
}
