//! Every route of the API, from which its OpenAPI document is made.

use std::sync::Arc;

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{
    ControlState, agents, app, calls, docs, grants, integrations, library, log, openapi, platform, remote_tools,
    sessions, stats, tools, warm,
};
use crate::api::{console, error};
use crate::infra::telemetry::metrics::METRICS;
use crate::service::app_sessions::AppSessions;

const APP: &str = "/v1/app";

pub fn control(state: ControlState) -> Router {
    let (router, document) = OpenApiRouter::with_openapi(openapi::Base::openapi())
        .routes(routes!(calls::list_dead_calls))
        .routes(routes!(calls::read_call))
        .routes(routes!(calls::cancel_call))
        .routes(routes!(calls::retry_call))
        .routes(routes!(app::create_app_token))
        .routes(routes!(tools::list_tools, tools::create_tool))
        .routes(routes!(tools::read_tool, tools::patch_tool, tools::delete_tool))
        .routes(routes!(tools::rotate_secret))
        .routes(routes!(log::tool_calls))
        .routes(routes!(log::list_log))
        .routes(routes!(stats::tool_stats))
        .routes(routes!(stats::org_stats))
        .routes(routes!(tools::preview_tool))
        .routes(routes!(tools::test_tool))
        .routes(routes!(tools::test_draft))
        .routes(routes!(tools::tests_left, tools::test_unsaved))
        .routes(routes!(integrations::list_integrations, integrations::create_integration))
        .routes(routes!(
            integrations::read_integration,
            integrations::patch_integration,
            integrations::delete_integration
        ))
        .routes(routes!(remote_tools::list_remote_tools, remote_tools::approve_remote_tools))
        .routes(routes!(grants::list_grants))
        .routes(routes!(grants::read_grant, grants::put_grant, grants::delete_grant))
        .routes(routes!(grants::authorize))
        .routes(routes!(grants::exchange))
        .routes(routes!(library::export_library, library::apply_library))
        .routes(routes!(library::import_openapi))
        .routes(routes!(agents::list_agents))
        .routes(routes!(agents::agent_tools, agents::set_agent_tools))
        .routes(routes!(sessions::create_console_link))
        .routes(routes!(sessions::end_console_sessions))
        .routes(routes!(platform::read_limits))
        .routes(routes!(platform::list_orgs, platform::create_org))
        .routes(routes!(platform::read_org, platform::patch_org, platform::delete_org))
        .routes(routes!(platform::list_keys, platform::create_key))
        .routes(routes!(platform::revoke_key))
        .split_for_parts();
    let (sessions, origin, api) = (state.sessions.clone(), state.origin.clone(), router.with_state(state));
    let console = if sessions.is_console_on { console::routes(api.clone(), sessions, origin) } else { Router::new() };
    complete(api.merge(docs::routes(&openapi::completed(&document))).merge(console))
}

pub fn on_worker(app_sessions: Arc<AppSessions>, warming: warm::WarmState) -> Router {
    let socket = get(app::open_socket).with_state(app_sessions);
    let warm = post(warm::warm_agent).with_state(warming);
    complete(Router::new().route(APP, socket).route("/v1/agents/{agent_id}/warm", warm))
}

pub fn is_on_worker(path: &str) -> bool {
    path == APP || (path.starts_with("/v1/agents/") && path.ends_with("/warm"))
}

fn complete(router: Router) -> Router {
    let router = router.fallback(error::unknown_route).method_not_allowed_fallback(error::unknown_method);
    router.layer(middleware::from_fn(count_by_route))
}

async fn count_by_route(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    METRICS.requests(route.as_ref().map_or("unknown", MatchedPath::as_str), response.status()).inc();
    response
}
