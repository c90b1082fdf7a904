//! One HTTP connection.

use std::sync::Arc;

use axum::extract::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio_util::sync::CancellationToken;

use super::routes::ROUTES;
use super::visit::HttpConnection;
use crate::transport::connection::linger;
use crate::transport::network::visitor::{Port, Shared, Visitor};

/// What hyper may hold of a connection, each way, beside the bodies that are counted.
const BUFFER: usize = 64 * 1024;

pub async fn serve(
    shared: Arc<Shared>,
    port: Arc<Port>,
    Visitor { mut stream, address, refusal, .. }: Visitor,
) {
    let router = shared.router.clone();
    let (cut, socket) = (CancellationToken::new(), stream.when_dropped());
    let known = Arc::new(HttpConnection {
        shared,
        port,
        address,
        meter: stream.meter.clone(),
        refusal,
        cut: cut.clone(),
    });
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(known.clone());
        ROUTES.call(request)
    });
    let (limits, stop) = (router.limits(), router.stopping());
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
        && let Ok((socket, _slot)) = socket.await
    {
        let (reader, writer) = tokio::io::split(socket);
        linger(reader, writer).await;
    }
}
