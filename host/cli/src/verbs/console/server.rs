//! The console's files, and a WebSocket that leads to the host.

use std::future::ready;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{SinkExt, StreamExt};
use hotplate_authoring::console::FILES;
use hotplate_client::{CallError, Endpoint, Error, ErrorCode};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

/// The page offers this and its token as subprotocols, since a browser's WebSocket can send no other header.
const SUBPROTOCOL: &str = "hotplate";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const ON_EVERY_RESPONSE: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];
/// The host has its own limit, and says so.
const LONGEST_FRAME: usize = 256 * 1024 * 1024;

struct Door {
    token: String,
    host: Endpoint,
}

pub struct Site {
    door: Arc<Door>,
    files: Router<Arc<Door>>,
}

impl Site {
    pub fn new(directory: &Path, host: Endpoint) -> Result<Self> {
        let mut files = Router::new();
        for (name, kind) in FILES {
            let path = directory.join(name);
            let bytes =
                Bytes::from(std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?);
            let route = format!("/{}", name.trim_end_matches("index.html"));
            files = files.route(&route, get(move || ready(([(header::CONTENT_TYPE, kind)], bytes))));
        }
        Ok(Self { door: Arc::new(Door { token: uuid::Uuid::new_v4().simple().to_string(), host }), files })
    }

    pub fn token(&self) -> &str {
        &self.door.token
    }

    pub async fn serve(self, listener: TcpListener) -> Result<()> {
        let routes =
            self.files.route("/ws", get(upgrade)).layer(middleware::from_fn(guard)).with_state(self.door);
        let listener = axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
        Ok(axum::serve(listener, routes).await?)
    }
}

/// Any port will do, so that it can be forwarded.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    host.parse::<Authority>().is_ok_and(|authority| matches!(authority.host(), "127.0.0.1" | "localhost"))
        && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}

async fn guard(request: Request, next: Next) -> Response {
    if !is_from_own_page(request.headers()) {
        return (StatusCode::FORBIDDEN, "the console answers only its own page, at 127.0.0.1 or localhost")
            .into_response();
    }
    (ON_EVERY_RESPONSE, next.run(request).await).into_response()
}

async fn upgrade(State(door): State<Arc<Door>>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    let offered = headers.get(header::SEC_WEBSOCKET_PROTOCOL).and_then(|offered| offered.to_str().ok());
    let token = offered.and_then(|offered| offered.rsplit(',').next()).unwrap_or_default().trim();
    let is_admitted = bool::from(token.as_bytes().ct_eq(door.token.as_bytes()));
    // Even without the token, since a page cannot learn why a handshake failed. Nothing is read from it then.
    let upgrade =
        upgrade.protocols([SUBPROTOCOL]).max_frame_size(LONGEST_FRAME).max_message_size(LONGEST_FRAME);
    upgrade.on_upgrade(move |socket| relay(socket, is_admitted.then_some(door)))
}

async fn relay(socket: WebSocket, door: Option<Arc<Door>>) {
    let (sink, messages) = socket.split();
    let mut to_page = sink.with(|frame: String| ready(Ok::<_, axum::Error>(Message::text(frame))));
    let from_page = messages.take_while(|message| ready(message.is_ok())).filter_map(|message| {
        ready(if let Ok(Message::Text(frame)) = message { Some(frame.to_string()) } else { None })
    });
    let outcome = match door {
        Some(door) => hotplate_client::tunnel(&door.host, from_page, &mut to_page).await,
        None => Err(Error::Call(CallError::new(
            ErrorCode::Unauthenticated,
            "this page is not signed in; open the address that `hotplate console` printed",
        ))),
    };
    if let Err(error) = outcome {
        let error = if let Error::Call(error) = error {
            error
        } else {
            CallError::new(ErrorCode::Unavailable, error)
        };
        let refusal = serde_json::json!({ "type": "reply", "data": { "requestId": null, "error": error } });
        let _ = to_page.send(refusal.to_string()).await;
    }
    let _ = to_page.close().await;
}
