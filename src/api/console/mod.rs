//! The console: a page that runs in the browser, and the control API's own routes behind a session cookie.
//!
//! The page has no operation of its own but signing in and out, so its scopes, limits and audit lines are the API's.

mod assets;
mod session;

use std::sync::Arc;

use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Router, middleware};

use super::origin::PublicOrigin;
use crate::service::sessions::Sessions;

/// `api` is the control API. Only here does it take a cookie; under `/v1` it takes keys alone.
pub fn routes(api: Router, sessions: Arc<Sessions>, origin: PublicOrigin) -> Router {
    let own = get(session::describe).post(session::sign_in_with_key).delete(session::sign_out);
    let own = Router::new().route("/session", own).route("/session/link", post(session::sign_in_with_link));
    let api = api
        .route_layer(middleware::from_fn_with_state(Arc::clone(&sessions), session::resume))
        .merge(own.with_state(sessions))
        .route_layer(middleware::from_fn_with_state(origin, session::refuse_other_sites));
    Router::new().route("/", get(Redirect::temporary("/console"))).nest("/console/api", api).merge(assets::routes())
}
