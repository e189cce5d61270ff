//! What a handler answers.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::error::{Rejection, json_response};
use crate::api::unread;
use crate::base::json;
use crate::infra::tenant::Tenant;
use crate::model::refusal::Refusal;
use crate::service::access::Principal;

pub type Reply = Result<Response, Rejection>;

/// For an answer that is short, or an admin's.
pub fn reply(status: StatusCode, value: &impl Serialize) -> Reply {
    Ok(json_response(status, json::to_bytes(value, 1024)))
}

/// For the answer to a tenant's write.
pub fn write_reply(org: &Tenant, status: StatusCode, value: &impl Serialize) -> Reply {
    Ok(json_response(status, unread::owed(json::to_bytes(value, 1024), &org.memory)))
}

/// For the answer to a tenant's read, which is refused if the organisation has no room for it.
pub fn read_reply(org: &Tenant, value: &impl Serialize) -> Reply {
    let size = json::encoded_len(value);
    Ok(json_response(StatusCode::OK, unread::if_room(size, &org.memory, || json::to_bytes(value, size))?))
}

/// The same for a read from the catalog, which can be megabytes and so is made on another thread.
pub async fn listing<P: Send + 'static, T: Serialize>(
    caller: Principal<P>,
    read: impl FnOnce(&Principal<P>) -> Result<T, Refusal> + Send + 'static,
) -> Reply {
    let org = Arc::clone(&caller.org);
    org.lane.heavy(move || read_reply(&caller.org, &read(&caller)?)).await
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
