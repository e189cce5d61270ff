//! What a handler answers.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::error::{Rejection, json_response};
use crate::base::json;

pub type Reply = Result<Response, Rejection>;

pub fn reply(status: StatusCode, value: &impl Serialize) -> Reply {
    Ok(json_response(status, json::to_bytes(value, 1024)))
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
