//! `POST /webhooks/{name}`. It takes no token: the plugin checks a signature.

use std::collections::BTreeMap;

use axum::Extension;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use hotplate_protocol::link::{WebhookRequest, webhook_command};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Limits, Manner};
use tokio::sync::Semaphore;

use super::attached::Attached;
use super::response::{Failure, json};
use super::visit::Visit;

pub const PREFIX: &str = "/webhooks/";
/// Bounds the memory that strangers can make the host hold.
static BEING_RECEIVED: Semaphore = Semaphore::const_new(128);

pub async fn receive(Extension(visit): Extension<Visit>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let name = head.uri.path().trim_start_matches(PREFIX);
    let (connection, limits) = (&visit.connection, visit.router().limits());
    connection.shared.webhook_gate.count_delivery(limits, connection.address.ip())?;
    let busy = |_| Error::new(ErrorCode::Overloaded, "too many deliveries are arriving at once");
    let _place = BEING_RECEIVED.try_acquire().map_err(busy)?;
    let body = BASE64_STANDARD.encode(read(body, limits).await?);
    let data = serde_json::json!(WebhookRequest { headers: headers_of(&head.headers), body }).to_string();
    let attached = Attached::new(&visit, Manner::Request)?;
    let receipt = attached
        .call(&webhook_command(name), data, None)
        .await
        .map_err(|error| for_strangers(name, error))?;
    Ok((StatusCode::ACCEPTED, json(receipt)).into_response())
}

async fn read(body: Body, limits: &Limits) -> Result<Bytes, Failure> {
    let limit = limits.webhook_body;
    let too_large = || {
        let problem = format!("the body is cut short, or longer than {limit} bytes (limits.webhook_body)");
        Failure::from(Error::new(ErrorCode::TooLarge, problem))
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let too_slow = |_| {
        let problem = "the body did not arrive in time (limits.unauthenticated_time)";
        Failure::with_status(408, Error::new(ErrorCode::Timeout, problem))
    };
    let read = tokio::time::timeout(limits.unauthenticated_time, axum::body::to_bytes(body, limit));
    read.await.map_err(too_slow)?.map_err(|_| too_large())
}

/// Without the credentials that a proxy may have added, since a delivery is stored.
fn headers_of(headers: &HeaderMap) -> BTreeMap<String, String> {
    let secret = [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE];
    let joined = |name| {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(", ")
    };
    headers
        .keys()
        .filter(|name| !secret.contains(name))
        .map(|name| (name.to_string(), joined(name)))
        .collect()
}

/// Most errors name plugins, commands or paths, so their words go only to the log.
fn for_strangers(name: &str, error: Error) -> Error {
    match error.code {
        ErrorCode::UnknownCommand => Error::new(ErrorCode::NotFound, "there is no such webhook"),
        ErrorCode::Unauthenticated => error,
        code => {
            tracing::warn!("a delivery to the webhook `{name:.64}` was not stored: {error}");
            Error::new(code, "the delivery was not stored, so send it again; the host's log says why")
        }
    }
}
