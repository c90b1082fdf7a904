//! What every request must pass: its Host, its Origin and its credentials.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::Request;
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Fault, Permit, Router};
use wildmatch::WildMatch;

use super::commands::Query;
use super::response::Failure;
use super::visit::{HttpConnection, Visit};
use crate::transport::connection::note_refusal;
use crate::transport::network::visitor::Shared;

const PREFLIGHT: [(HeaderName, &str); 3] = [
    (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
    (
        header::ACCESS_CONTROL_ALLOW_HEADERS,
        "authorization, content-type, last-event-id, x-hotplate-directory, mcp-method, mcp-name, \
         mcp-protocol-version, mcp-session-id",
    ),
    (header::ACCESS_CONTROL_MAX_AGE, "600"),
];
const ON_EVERY_RESPONSE: [(HeaderName, &str); 3] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::VARY, "origin"),
];

pub async fn guard(
    Extension(connection): Extension<Arc<HttpConnection>>,
    mut request: Request,
    next: Next,
) -> Response {
    let origin =
        connection.refusal.clone().map_or_else(|| check_host_and_origin(&connection, request.headers()), Err);
    let is_preflight = request.method() == Method::OPTIONS && origin.as_ref().is_ok_and(Option::is_some);
    // Only an authenticated client may keep its connection.
    let closing = [(header::CONNECTION, "close")];
    let is_webhook = request.uri().path().starts_with(super::webhooks::PREFIX);
    let permit = match &origin {
        Ok(_) if is_preflight => Ok(None),
        Ok(_) if is_webhook => Ok(Some(Permit::for_webhooks())),
        Ok(_) => authenticate(&connection, request.headers(), request.uri()).await.map(Some),
        Err(fault) => Err(fault.clone()),
    };
    let mut response = match permit {
        Ok(Some(permit)) => {
            let (router, is_upgrade) =
                (connection.shared.router.clone(), request.headers().contains_key(header::UPGRADE));
            request.extensions_mut().insert(Visit { connection, permit });
            let response = next.run(request).await;
            // Closing it while it is idle could meet the next request.
            let belongs_to_new_host = !is_upgrade && router.read(Router::is_replaced);
            if is_webhook || belongs_to_new_host { (closing, response).into_response() } else { response }
        }
        Ok(None) => (StatusCode::NO_CONTENT, closing, PREFLIGHT).into_response(),
        Err(fault) => {
            note_refusal(&connection.shared.router, &fault);
            (closing, Failure::from(fault.1)).into_response()
        }
    };
    response
        .headers_mut()
        .extend(ON_EVERY_RESPONSE.map(|(name, value)| (name, HeaderValue::from_static(value))));
    if let Ok(Some(origin)) = origin {
        let exposed = (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("mcp-session-id"));
        response.headers_mut().extend([(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin), exposed]);
    }
    response
}

/// Returns the request's origin if it is a foreign one that the configuration allows.
fn check_host_and_origin(
    connection: &HttpConnection,
    headers: &HeaderMap,
) -> Result<Option<HeaderValue>, Fault> {
    let settings = &connection.port.settings;
    let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
    let listed = |globs: &[String], name: &str| {
        globs.iter().any(|glob| WildMatch::new(&glob.to_lowercase()).matches(name))
    };
    // A hostile page can point a name of its own at this port. It cannot do that with an address.
    let host = text(header::HOST).unwrap_or_default();
    let is_ours = |name: &str| {
        name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || listed(&settings.hosts, name)
    };
    if !host
        .parse::<Authority>()
        .is_ok_and(|authority| is_ours(authority.host()) || listed(&settings.hosts, &host))
    {
        let problem = format!(
            "the Host {host:.200?} is not an address or localhost, and is not among the listener's `hosts`"
        );
        return Err(("bad_host", Error::new(ErrorCode::Forbidden, problem)));
    }
    match text(header::ORIGIN) {
        Some(origin) if listed(&settings.origins, &origin) => Ok(headers.get(header::ORIGIN).cloned()),
        Some(origin) if origin != format!("{}://{host}", connection.port.scheme()) => {
            let problem = format!("the Origin {origin:.200?} is not among the listener's `origins`");
            Err(("bad_origin", Error::new(ErrorCode::Forbidden, problem)))
        }
        _ => Ok(None),
    }
}

async fn authenticate(
    connection: &HttpConnection,
    headers: &HeaderMap,
    uri: &Uri,
) -> Result<Arc<Permit>, Fault> {
    let shared = &connection.shared;
    if let Some(token) = headers.get(header::AUTHORIZATION).and_then(token_in) {
        return shared.authenticate(connection.address.ip(), &token).await;
    }
    // These failures are not rate-limited: any web page could then lock this machine out.
    let refusal = match Query::of(uri).first("ticket") {
        Some(ticket) => match redeem(shared, ticket, uri.path()).await {
            Ok(permit) => return Ok(permit),
            Err(refusal) => refusal,
        },
        None => Error::new(
            ErrorCode::Unauthenticated,
            "send a token as `Authorization: Bearer TOKEN`; `hotplate token create` makes one",
        ),
    };
    Err(("unauthenticated", refusal))
}

async fn redeem(shared: &Shared, ticket: &str, route: &str) -> Result<Arc<Permit>, Error> {
    let permit = shared.tickets.take(ticket, route, Instant::now())?;
    shared.tokens.refresh().await;
    shared.router.read(|router| router.check_token(&permit.access)).map(|()| permit)
}

/// With Basic the token is the password, or the user's name if there is no password.
fn token_in(authorization: &HeaderValue) -> Option<String> {
    let (scheme, credentials) = authorization.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_lowercase() {
        "bearer" => Some(credentials.trim().to_owned()),
        "basic" => {
            let pair =
                String::from_utf8(base64::prelude::BASE64_STANDARD.decode(credentials.trim()).ok()?).ok()?;
            let (user, password) = pair.split_once(':')?;
            Some(if password.is_empty() { user } else { password }.to_owned())
        }
        _ => None,
    }
}
