//! Taking an agent's requests, and sending each on with the real key.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hotplate_sdk::prelude::*;
use hyper::body::Incoming;
use hyper::header::{HeaderMap, HeaderName};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::Client;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::answers::{Answer, News, masked_error, passed_on, refusal, stream_of, whole};
use super::client::client_for;
use super::route::{ORIGIN_TO_COME, Route, SECRET_TO_COME};

const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
/// These cost nothing, and agents send them at any time.
const COUNTS_TOKENS: [&str; 3] = ["/count_tokens", ":countTokens", "/input_tokens"];
const MOST_UNREAD: usize = 64;
const MOST_CONNECTIONS: usize = 256;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// What becomes of a request to the model.
#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    /// No prompt is under way, so nothing would count it.
    Refused,
    AtOnce,
    /// It waits for leave, since the task has a cap.
    Held,
}

/// Dropping it closes the port, and its stand-ins for the keys are then worth nothing.
pub struct Relay {
    pub address: SocketAddr,
    pub news: mpsc::Receiver<News>,
    forwarder: Arc<Forwarder>,
    _serving: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn open(routes: Vec<Route>, environment: &BTreeMap<String, String>) -> Result<Self> {
        let client = client_for(&routes, environment)
            .map_err(|error| Error::failed(format_args!("cannot prepare requests to the model: {error}")))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (sender, news) = mpsc::channel(MOST_UNREAD);
        let secret = format!("hotplate-{}", uuid::Uuid::new_v4().simple());
        let forwarder = Arc::new(Forwarder {
            routes,
            secret,
            client,
            admission: Mutex::new(Admission::Refused),
            news: sender,
        });
        let address = listener.local_addr()?;
        Ok(Self {
            address,
            news,
            _serving: AbortOnDropHandle::new(tokio::spawn(serve(listener, forwarder.clone()))),
            forwarder,
        })
    }

    /// Completes the URLs and keys that were planned.
    pub fn fill_in(&self, environment: &mut BTreeMap<String, String>) {
        for value in environment.values_mut() {
            *value = value
                .replace(ORIGIN_TO_COME, &format!("http://{}", self.address))
                .replace(SECRET_TO_COME, &self.forwarder.secret);
        }
    }

    /// It also stops the requests that are still held from before.
    pub fn admit(&mut self, admission: Admission) {
        *self.forwarder.admission.lock() = admission;
        while self.news.try_recv().is_ok() {}
    }
}

async fn serve(listener: TcpListener, forwarder: Arc<Forwarder>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            continue;
        }
        let _ = stream.set_nodelay(true);
        let forwarder = forwarder.clone();
        connections.spawn(async move {
            let answer = hyper::service::service_fn(|request| async {
                Ok::<_, Infallible>(forwarder.forward(request).await)
            });
            let _ = hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), answer)
                .await;
        });
    }
}

struct Forwarder {
    routes: Vec<Route>,
    secret: String,
    client: Client,
    admission: Mutex<Admission>,
    news: mpsc::Sender<News>,
}

impl Forwarder {
    /// The route whose stand-in the request has, with the headers to send. Any other key is left out, so that a task cannot
    /// send what it has read to another account.
    fn authorise(&self, given: &HeaderMap) -> Option<(&Route, HeaderMap)> {
        let mut headers = passed_on(given.clone());
        let offered = KEY_HEADERS.map(|name| Some((name, headers.remove(name)?)));
        let (route, name, scheme) = offered.iter().flatten().find_map(|(name, value)| {
            let value = value.to_str().ok()?;
            let (scheme, key) = value.split_at(value.find(' ').map_or(0, |space| space + 1));
            let is_its_own =
                |route: &&Route| route.stand_in(&self.secret).as_bytes().ct_eq(key.as_bytes()).into();
            Some((self.routes.iter().find(is_its_own)?, *name, scheme))
        })?;
        headers.insert(name, format!("{scheme}{}", route.key).parse().ok()?);
        for (name, value) in &route.headers {
            headers.insert(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
        Some((route, headers))
    }

    async fn is_admitted(&self) -> bool {
        let admission = *self.admission.lock();
        match admission {
            Admission::Refused => false,
            Admission::AtOnce => self.news.send(News::Request(None)).await.is_ok(),
            Admission::Held => {
                let (leave, given) = oneshot::channel();
                self.news.send(News::Request(Some(leave))).await.is_ok() && given.await.is_ok()
            }
        }
    }

    async fn forward(&self, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        let Some((route, headers)) = self.authorise(&head.headers) else {
            return refusal(
                StatusCode::UNAUTHORIZED,
                "Hotplate's relay did not give out that key, or the real one does not fit in a header",
            );
        };
        let Some(url) = route.url_of(head.uri.path(), head.uri.query()) else {
            return refusal(
                StatusCode::FORBIDDEN,
                "Hotplate's relay forwards only to the provider's base URL",
            );
        };
        let is_free = [Method::GET, Method::HEAD].contains(&head.method)
            || COUNTS_TOKENS.iter().any(|end| url.path().ends_with(end));
        if !is_free && !self.is_admitted().await {
            return refusal(StatusCode::FORBIDDEN, "the task's turn has ended");
        }
        let sent = self
            .client
            .request(head.method, url)
            .headers(headers)
            .body(reqwest::Body::wrap(body))
            .send()
            .await;
        let (status, headers, text) = match sent {
            Ok(response) if response.status().is_success() => {
                return stream_of(response, route, (!is_free).then(|| self.news.clone()));
            }
            Ok(response) => masked_error(response, route).await,
            Err(error) => {
                let why = format!("cannot reach the model: {}", Error::from(error.without_url()));
                let _ = self.news.send(News::Failed(why.clone())).await;
                return refusal(StatusCode::BAD_GATEWAY, &why);
            }
        };
        if !is_free && (status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS) {
            let _ = self.news.send(News::Failed(format!("{status} {text}"))).await;
        }
        whole(status, headers, text)
    }
}
