//! Reading requests within their limits of size and time, and writing JSON.

use std::pin::pin;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::error::Rejection;
use crate::base::budget::Share;
use crate::base::json;
use crate::base::offload;
use crate::model::refusal::{Code, Refusal};
use crate::service::gateway::Gateway;

pub type Reply = Result<Response, Rejection>;

/// The bytes, and the share of the gateway's memory that they took as they came.
pub async fn read(gateway: &Gateway, mut body: impl Body<Data = Bytes> + Unpin) -> Result<(Vec<u8>, Share), Rejection> {
    let limit = gateway.config.limits.request_max_bytes;
    let too_large = || Refusal::new(Code::TooLarge, format!("The body is over request_max_bytes = {limit}."));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large().into());
    }
    let mut reading = pin!(async {
        let (mut bytes, mut memory) = (Vec::new(), gateway.memory.empty_share());
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let frame =
                frame.map_err(|_| Refusal::new(Code::MalformedJson, "The body ended before it was complete."))?;
            let chunk = frame.into_data().unwrap_or_default();
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            memory.reserve(chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, memory))
    });
    // A small body came with its headers, and needs no timer.
    if let Some(read) = reading.as_mut().now_or_never() {
        return Ok(read?);
    }
    let timeout = gateway.config.server.body_timeout_secs;
    match tokio::time::timeout(timeout.get(), reading).await {
        Ok(read) => Ok(read?),
        Err(_) => {
            let message = format!("The body did not arrive within body_timeout_secs = {}.", timeout.0);
            Err(Rejection(StatusCode::REQUEST_TIMEOUT, Refusal::new(Code::Validation, message)))
        }
    }
}

pub async fn read_json<T: DeserializeOwned + Send + 'static>(
    gateway: &Gateway,
    body: axum::body::Body,
) -> Result<T, Rejection> {
    decode(read(gateway, body).await?.0).await
}

/// No body at all is read as `{}`.
pub async fn read_optional_json<T: DeserializeOwned + Send + 'static>(
    gateway: &Gateway,
    body: axum::body::Body,
) -> Result<T, Rejection> {
    let (bytes, _memory) = read(gateway, body).await?;
    decode(if bytes.trim_ascii().is_empty() { b"{}".into() } else { bytes }).await
}

async fn decode<T: DeserializeOwned + Send + 'static>(bytes: Vec<u8>) -> Result<T, Rejection> {
    Ok(offload::sized(bytes.len(), move || json::decode(&bytes)).await.map_err(Refusal::from)?)
}

pub fn reply(status: StatusCode, value: &impl Serialize) -> Reply {
    Ok(json_response(status, json::to_bytes(value, 1024)))
}

pub fn json_response(status: StatusCode, body: Bytes) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}

pub fn no_content() -> Reply {
    Ok(StatusCode::NO_CONTENT.into_response())
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    /// Pass it as `cursor` for the next page; null on the last.
    pub next_cursor: Option<String>,
}

impl<T: Serialize> Page<T> {
    /// The only page.
    pub fn reply(data: Vec<T>) -> Reply {
        reply(StatusCode::OK, &Self { data, next_cursor: None })
    }
}
