//! MCP over HTTP. The listener has checked the request's Host, Origin and token, and has read its body.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Request, Response};
use futures_util::StreamExt;
use hotplate_protocol::{Access, Error, ErrorCode};
use parking_lot::Mutex;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::arguments::screened;
use crate::commands::Commands;
use crate::handover::{KeptSession, Openings, Store};
use crate::server::Server;

/// Of one token. One whose client has gone ends after five minutes, or when its place is needed.
const MOST_SESSIONS: usize = 256;

/// When a session last finished a response.
type LastUse = Arc<Mutex<Instant>>;

/// A response under way. Its session is idle when none of these shares its [`LastUse`].
struct InUse(LastUse);

impl Drop for InUse {
    fn drop(&mut self) {
        *self.0.lock() = Instant::now();
    }
}

#[derive(Default)]
struct Usage {
    last_uses: Mutex<HashMap<SessionId, LastUse>>,
    openings: Arc<Openings>,
}

impl Usage {
    fn begin(&self, session: SessionId) -> InUse {
        InUse(self.last_uses.lock().entry(session).or_insert_with(|| Arc::new(Instant::now().into())).clone())
    }

    /// The session that has been idle longest. Also forgets those that are no longer `open`.
    fn idlest<Handle>(&self, open: &HashMap<SessionId, Handle>) -> Option<SessionId> {
        self.openings.retain(|session| open.contains_key(session));
        let mut uses = self.last_uses.lock();
        uses.retain(|session, _| open.contains_key(session));
        // A client may have left before its `initialize` was answered.
        for session in open.keys() {
            uses.entry(session.clone()).or_insert_with(|| Arc::new(Instant::now().into()));
        }
        let idle = uses.iter().filter(|(_, last_use)| Arc::strong_count(last_use) == 1);
        idle.min_by_key(|(_, last_use)| *last_use.lock()).map(|(session, _)| session.clone())
    }
}

struct OfToken {
    access: Arc<Access>,
    /// Its sessions keep it alive.
    manager: Weak<LocalSessionManager>,
    usage: Arc<Usage>,
}

/// The sessions of revisions before 2026-07-28. A token reaches only its own.
#[derive(Default)]
pub struct Sessions {
    tokens: Mutex<Vec<OfToken>>,
    /// Those of earlier hosts whose clients have not come back yet.
    inherited: Mutex<Vec<KeptSession>>,
    /// A client may come back with several requests at once.
    restoring: tokio::sync::Mutex<()>,
}

fn opens_a_session(body: &str) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: String,
    }
    serde_json::from_str(body).is_ok_and(|Message { method }| method == "initialize")
}

async fn session_in(headers: &HeaderMap, manager: &LocalSessionManager) -> Option<SessionId> {
    let named = headers.get(HEADER_SESSION_ID)?.to_str().ok()?;
    manager.sessions.read().await.get_key_value(named).map(|(session, _)| session.clone())
}

/// Clients often leave without a DELETE. One that comes back gets 404, which tells it to open a new session.
async fn make_room(manager: &LocalSessionManager, usage: &Usage) -> Result<(), Error> {
    loop {
        let open = manager.sessions.read().await;
        let idlest = usage.idlest(&open);
        if open.len() < MOST_SESSIONS {
            return Ok(());
        }
        drop(open);
        let idlest = idlest.ok_or_else(|| {
            let problem =
                format!("this token has {MOST_SESSIONS} MCP sessions, each with a call or a stream open");
            Error::new(ErrorCode::Overloaded, problem)
        })?;
        // It has been taken out of the manager even if this fails.
        let _ = manager.close_session(&idlest).await;
    }
}

impl Sessions {
    pub fn inheriting(inherited: Vec<KeptSession>) -> Self {
        Self { inherited: inherited.into(), ..Self::default() }
    }

    /// For a new host.
    pub async fn kept(&self) -> Vec<KeptSession> {
        let mut kept = Vec::from_iter(self.inherited.lock().iter().filter(|kept| kept.is_live()).cloned());
        let tokens = Vec::from_iter(self.tokens.lock().iter().map(|token| token.access.clone()));
        for access in tokens {
            let (manager, usage) = self.of(&access);
            let open = manager.sessions.read().await;
            usage.openings.retain(|session| open.contains_key(session));
            kept.extend(usage.openings.kept_for(&access));
        }
        kept
    }

    fn of(&self, access: &Arc<Access>) -> (Arc<LocalSessionManager>, Arc<Usage>) {
        let mut all = self.tokens.lock();
        all.retain(|token| token.manager.strong_count() > 0);
        let known = all.iter().find(|token| token.access == *access);
        known.and_then(|token| Some((token.manager.upgrade()?, token.usage.clone()))).unwrap_or_else(|| {
            let mut manager = LocalSessionManager::default();
            // No limit would count the answers that it kept for a client that reconnects.
            (manager.session_config.completed_cache_ttl, manager.session_config.sse_retry) =
                (Duration::ZERO, None);
            let manager = Arc::new(manager);
            let usage = Arc::<Usage>::default();
            all.push(OfToken {
                access: access.clone(),
                manager: Arc::downgrade(&manager),
                usage: usage.clone(),
            });
            (manager, usage)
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
        let (manager, usage) = self.of(access);
        let named = head
            .headers
            .get(HEADER_SESSION_ID)
            .and_then(|id| id.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        let inherited = || {
            self.inherited.lock().iter().find(|kept| kept.is(access, &named)).map(|kept| kept.opening.clone())
        };
        let restoring = if inherited().is_some() { Some(self.restoring.lock().await) } else { None };
        let mut in_use = session_in(&head.headers, &manager).await.map(|session| usage.begin(session));
        if in_use.is_none() && opens_a_session(&body) {
            make_room(&manager, &usage).await?;
        }
        let body = screened(body.into_bytes());
        let mut config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .disable_allowed_origins()
            .with_sse_retry(None)
            .with_max_request_body_bytes(body.len())
            .with_cancellation_token(stopping.child_token());
        config.session_store =
            Some(Arc::new(Store { openings: usage.openings.clone(), inherited: inherited() }));
        let commands = Arc::new(commands);
        let service =
            StreamableHttpService::new(move || Ok(Server::new(commands.clone())), manager.clone(), config);
        let response = service.handle(Request::from_parts(head, Body::from(body))).await.map(Body::new);
        if restoring.is_some() && response.status().is_success() {
            self.inherited.lock().retain(|kept| !kept.is(access, &named));
            in_use = Some(usage.begin(named.into()));
        } else if let Some(opened) = session_in(response.headers(), &manager).await {
            in_use = Some(usage.begin(opened));
        }
        let Some(in_use) = in_use else { return Ok(response) };
        let keeping = move |_: &_| {
            let _until_the_body_is_dropped = &in_use;
        };
        Ok(response.map(|body| Body::from_stream(body.into_data_stream().inspect(keeping))))
    }
}
