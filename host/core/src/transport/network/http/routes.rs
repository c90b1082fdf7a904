//! The routes, and the small ones' handlers.

use std::sync::LazyLock;

use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use hotplate_protocol::{Error, ErrorCode};
use hyper_util::service::TowerToHyperService;

use super::response::{Failure, json};
use super::visit::Visit;
use super::{commands, events, guard, mcp, metrics, openapi, tickets, webhooks, websocket};

pub static ROUTES: LazyLock<TowerToHyperService<Router>> = LazyLock::new(|| {
    let routes = Router::new()
        .route("/commands/{name}", post(commands::call))
        .route(events::PATH, get(events::stream))
        .route("/global/health", get(health))
        .route("/mcp", post(mcp::serve).get(mcp::serve).delete(mcp::serve))
        .route("/metrics", get(metrics::report))
        .route("/openapi.json", get(openapi::document))
        .route("/tickets", post(tickets::issue))
        .route("/webhooks/{name}", post(webhooks::receive))
        .route(websocket::PATH, get(websocket::upgrade))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method);
    TowerToHyperService::new(routes.layer(middleware::from_fn(guard::guard)))
});

async fn health(Extension(visit): Extension<Visit>) -> Result<Response, Failure> {
    if let Some(problem) = visit.router().read(|router| router.ill_health()) {
        return Err(Error::new(ErrorCode::Unavailable, problem).into());
    }
    let host = visit.router().identity();
    Ok(json(serde_json::json!({ "healthy": true, "version": host.version, "hostId": host.id }).to_string()))
}

async fn no_route() -> Failure {
    Error::new(ErrorCode::NotFound, "there is no such route; GET /openapi.json lists them").into()
}

async fn wrong_method() -> Failure {
    let error = Error::new(
        ErrorCode::BadFrame,
        "this route does not take that method; commands, tickets and webhooks take POST",
    );
    Failure::with_status(405, error)
}
