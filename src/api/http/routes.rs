//! Every route of the API, from which its OpenAPI document is made.

use std::sync::Arc;

use axum::Router;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{agents, app, calls, error, openapi, platform, tools};
use crate::service::gateway::Worker;

pub fn all() -> Router<Arc<Worker>> {
    let (router, document) = OpenApiRouter::with_openapi(openapi::Base::openapi())
        .routes(routes!(calls::create_call, calls::list_dead_calls))
        .routes(routes!(calls::read_call))
        .routes(routes!(calls::cancel_call))
        .routes(routes!(calls::retry_call))
        .routes(routes!(app::create_app_token))
        .routes(routes!(tools::list_tools, tools::create_tool))
        .routes(routes!(tools::read_tool, tools::patch_tool, tools::delete_tool))
        .routes(routes!(tools::rotate_secret))
        .routes(routes!(tools::tool_calls))
        .routes(routes!(tools::test_tool))
        .routes(routes!(tools::test_draft))
        .routes(routes!(agents::agent_tools, agents::set_agent_tools))
        .routes(routes!(platform::read_limits))
        .routes(routes!(platform::list_orgs, platform::create_org))
        .routes(routes!(platform::read_org, platform::patch_org, platform::delete_org))
        .routes(routes!(platform::list_keys, platform::create_key))
        .routes(routes!(platform::revoke_key))
        .split_for_parts();
    router
        .merge(openapi::routes(&document))
        .fallback(error::unknown_route)
        .method_not_allowed_fallback(error::unknown_method)
}
