//! MCP over HTTP. The listener has checked the request's Host, Origin and token, and has read its body.

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{Request, Response};
use hotplate_protocol::{Access, Error, ErrorCode};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::commands::Commands;
use crate::server::Server;

/// Of one token. One whose client has gone ends after five minutes.
const MOST_SESSIONS: usize = 256;

/// The sessions of revisions before 2026-07-28. A token reaches only its own.
#[derive(Default)]
pub struct Sessions(Mutex<Vec<(Arc<Access>, Weak<LocalSessionManager>)>>);

fn opens_a_session(body: &str) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: String,
    }
    serde_json::from_str(body).is_ok_and(|Message { method }| method == "initialize")
}

impl Sessions {
    fn of(&self, access: &Arc<Access>) -> Arc<LocalSessionManager> {
        let mut all = self.0.lock();
        all.retain(|(_, sessions)| sessions.strong_count() > 0);
        let known =
            all.iter().find(|(owner, _)| owner == access).and_then(|(_, sessions)| sessions.upgrade());
        known.unwrap_or_else(|| {
            let mut sessions = LocalSessionManager::default();
            // No limit would count the answers that it kept for a client that reconnects.
            (sessions.session_config.completed_cache_ttl, sessions.session_config.sse_retry) =
                (Duration::ZERO, None);
            let sessions = Arc::new(sessions);
            all.push((access.clone(), Arc::downgrade(&sessions)));
            sessions
        })
    }

    /// A session keeps the `commands` of its first request.
    pub async fn answer(
        &self,
        access: &Arc<Access>,
        commands: impl Commands,
        (head, body): (Parts, String),
        stopping: &CancellationToken,
    ) -> Result<Response<Body>, Error> {
        let (sessions, commands) = (self.of(access), Arc::new(commands));
        if sessions.sessions.read().await.len() >= MOST_SESSIONS && opens_a_session(&body) {
            let problem =
                format!("this token has its limit of {MOST_SESSIONS} MCP sessions; end one with DELETE");
            return Err(Error::new(ErrorCode::Overloaded, problem));
        }
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .disable_allowed_origins()
            .with_sse_retry(None)
            .with_max_request_body_bytes(body.len())
            .with_cancellation_token(stopping.child_token());
        let service = StreamableHttpService::new(move || Ok(Server::new(commands.clone())), sessions, config);
        Ok(service.handle(Request::from_parts(head, Body::from(body))).await.map(Body::new))
    }
}
