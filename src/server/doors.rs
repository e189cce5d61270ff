//! Sends each request to its door.

use std::sync::Arc;

use axum::response::Response;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Version};
use hyper::body::Incoming;
use tokio::sync::SetOnce;

use super::connection::Handler;
use crate::api::error;
use crate::api::grpc::{self, GrpcDoor};
use crate::api::http::HttpDoor;
use crate::api::mcp::{self, McpDoor};
use crate::api::ops::Ops;

pub struct Doors {
    pub http: HttpDoor,
    pub grpc: GrpcDoor,
    pub mcp: McpDoor,
    pub stopping: Arc<SetOnce<()>>,
}

impl Handler for Doors {
    async fn handle(self: Arc<Self>, request: Box<Request<Incoming>>) -> Response {
        let version = request.version();
        let response = if grpc::is_grpc(&request) {
            self.grpc.serve(request).await
        } else if mcp::is_mcp(&request) {
            Box::pin(self.mcp.serve(request)).await
        } else {
            self.http.serve(request).await
        };
        let mut response = error::finish(response);
        // The connection is closed with this answer, because closing it later could race with the caller's next request.
        if version != Version::HTTP_2 && self.stopping.initialized() {
            response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        }
        response
    }
}

impl Handler for Ops {
    async fn handle(self: Arc<Self>, request: Box<Request<Incoming>>) -> Response {
        self.serve(request.uri().path()).await
    }
}
