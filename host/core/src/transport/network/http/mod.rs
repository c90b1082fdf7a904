//! HTTP: its connections and its routes. Each route is a client of the same router as a socket's.

mod attached;
mod commands;
mod events;
mod failure;
mod guard;
mod metrics;
mod openapi;
mod tickets;
mod websocket;

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use failure::Failure;
use hotplate_protocol::{Error, ErrorCode};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
pub use tickets::Tickets;
use tokio_util::sync::CancellationToken;

use super::stream::Meter;
use super::{Port, Shared, Visitor};
use crate::access::Permit;
use crate::clients::Fault;
use crate::transport::connection::linger;

/// What hyper may hold of a connection, each way, beside the bodies that are counted.
const BUFFER: usize = 64 * 1024;

/// The connection that a request came on.
struct Line {
    shared: Arc<Shared>,
    port: Arc<Port>,
    address: SocketAddr,
    meter: Arc<Meter>,
    refusal: Option<Fault>,
    /// Ends it, even in the middle of a write.
    cut: CancellationToken,
}

/// A request that has been authenticated.
#[derive(Clone)]
struct Visit {
    line: Arc<Line>,
    permit: Arc<Permit>,
}

static ROUTES: LazyLock<TowerToHyperService<Router>> = LazyLock::new(|| {
    let routes = Router::new()
        .route("/commands/{name}", post(commands::call))
        .route(events::PATH, get(events::stream))
        .route("/global/health", get(health))
        .route("/metrics", get(metrics::report))
        .route("/openapi.json", get(openapi::document))
        .route("/tickets", post(tickets::issue))
        .route(websocket::PATH, get(websocket::upgrade))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method);
    TowerToHyperService::new(routes.layer(middleware::from_fn(guard::guard)))
});

fn json(body: impl Into<Body>) -> Response {
    ([("content-type", "application/json")], body.into()).into_response()
}

async fn health(Extension(visit): Extension<Visit>) -> Result<Response, Failure> {
    let state = visit.line.shared.host.lock();
    if state.stop.is_cancelled() {
        return Err(Error::new(ErrorCode::Unavailable, "the host is stopping").into());
    }
    Ok(json(
        serde_json::json!({ "healthy": true, "version": crate::VERSION, "hostId": state.identity.id })
            .to_string(),
    ))
}

async fn no_route() -> Failure {
    Error::new(ErrorCode::NotFound, "there is no such route; GET /openapi.json lists them").into()
}

async fn wrong_method() -> Failure {
    let error = Error::new(
        ErrorCode::BadFrame,
        "this route does not take that method; commands and tickets take POST",
    );
    Failure::with_status(405, error)
}

pub async fn serve(
    shared: Arc<Shared>,
    port: Arc<Port>,
    Visitor { mut stream, address, refusal, .. }: Visitor,
) {
    let (identity, stop) = {
        let state = shared.host.lock();
        (state.identity.clone(), state.stop.clone())
    };
    let (cut, socket) = (CancellationToken::new(), stream.when_dropped());
    let line =
        Arc::new(Line { shared, port, address, meter: stream.meter.clone(), refusal, cut: cut.clone() });
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(line.clone());
        ROUTES.call(request)
    });
    let limits = identity.limits();
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        // Every request has to authenticate, so these also end a connection that is idle.
        .header_read_timeout(limits.unauthenticated_time)
        .max_header_size(limits.unauthenticated_input)
        .max_buf_size(BUFFER.max(limits.unauthenticated_input))
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let answering = async move {
        let mut connection = std::pin::pin!(connection);
        if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    };
    // After an upgrade the socket comes back when the WebSocket ends.
    if cut.run_until_cancelled(answering).await.is_some()
        && let Ok((socket, _place)) = socket.await
    {
        let (reader, writer) = tokio::io::split(socket);
        linger(reader, writer).await;
    }
}
