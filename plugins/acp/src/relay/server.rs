//! Taking an agent's requests, and sending each on with the real key.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use hotplate_sdk::prelude::*;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, NoProxy, Proxy};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::route::{ORIGIN_TO_COME, Route, SECRET_TO_COME};
use super::tally::{Tally, Used};
use crate::redact::Secrets;

const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
/// They are about one connection. And an answer must come uncompressed, to be counted.
const NOT_PASSED_ON: [&str; 8] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "te",
    "transfer-encoding",
    "proxy-authorization",
    "accept-encoding",
];
/// These cost nothing, and agents send them at any time.
const COUNTS_TOKENS: [&str; 3] = ["/count_tokens", ":countTokens", "/input_tokens"];
const LONGEST_ERROR: usize = 1024 * 1024;
const MOST_UNREAD: usize = 64;
const MOST_CONNECTIONS: usize = 256;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

type Answer = Response<UnsyncBoxBody<Bytes, reqwest::Error>>;

/// What becomes of a request to the model.
#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    /// No prompt is under way, so nothing would count it.
    Refused,
    AtOnce,
    /// It waits for leave, since the task has a cap.
    Held,
}

pub enum News {
    /// If it is held, dropping the sender stops it.
    Request(Option<oneshot::Sender<()>>),
    Used(Used),
    /// In a way that agents try again.
    Failed(String),
}

/// Dropping it closes the port, and its stand-ins for the keys are then worth nothing.
pub struct Relay {
    pub address: SocketAddr,
    pub news: mpsc::Receiver<News>,
    forwarder: Arc<Forwarder>,
    _serving: AbortOnDropHandle<()>,
}

impl Relay {
    /// It uses the proxy and the certificates that the agent would have, with this `environment`.
    pub async fn open(routes: Vec<Route>, environment: &BTreeMap<String, String>) -> Result<Self> {
        let client = client_for(&routes, environment).map_err(|error| {
            Error::failed(format_args!("cannot prepare requests to the model: {}", with_causes(&*error)))
        })?;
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

fn client_for(
    routes: &[Route],
    environment: &BTreeMap<String, String>,
) -> Result<Client, Box<dyn std::error::Error>> {
    let variable = |name: &str| {
        environment.get(name).or(environment.get(&name.to_uppercase())).filter(|value| !value.is_empty())
    };
    let mut client = Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    let proxies = [
        variable("https_proxy").map(Proxy::https),
        variable("http_proxy").map(Proxy::http),
        variable("all_proxy").map(Proxy::all),
    ];
    for proxy in proxies.into_iter().flatten() {
        client =
            client.proxy(proxy?.no_proxy(variable("no_proxy").and_then(|list| NoProxy::from_string(list))));
    }
    if !routes.iter().any(Route::is_encrypted) {
        // A machine need not have any, and reading them takes time.
        return Ok(client.tls_certs_only([]).build()?);
    }
    let extra = variable("NODE_EXTRA_CA_CERTS").and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
    Ok(client.tls_certs_merge(Certificate::from_pem_bundle(&extra)?).build()?)
}

fn with_causes(error: &dyn std::error::Error) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string))
        .join(": ")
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

fn whole(status: StatusCode, mut headers: HeaderMap, body: String) -> Answer {
    headers.remove(header::CONTENT_LENGTH);
    let mut answer = Response::new(Full::from(body).map_err(|never| match never {}).boxed_unsync());
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    answer
}

/// In the form that the providers' own errors share.
fn refusal(status: StatusCode, why: &str) -> Answer {
    let headers =
        HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    whole(
        status,
        headers,
        json!({ "type": "error", "error": { "type": "hotplate_relay", "message": why } }).to_string(),
    )
}

fn passed_on(mut headers: HeaderMap) -> HeaderMap {
    NOT_PASSED_ON.iter().for_each(|name| drop(headers.remove(*name)));
    headers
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
                let why = format!("cannot reach the model: {}", with_causes(&error.without_url()));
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

/// A provider's error may quote the key.
async fn masked_error(response: reqwest::Response, route: &Route) -> (StatusCode, HeaderMap, String) {
    let secrets = Secrets::new(route.headers.values().chain([&route.key]));
    let (head, body) = Response::from(response).into_parts();
    let bytes =
        Limited::new(body, LONGEST_ERROR).collect().await.map(|all| all.to_bytes()).unwrap_or_default();
    let mut headers = passed_on(head.headers);
    for value in headers.values_mut() {
        *value = secrets
            .mask(&String::from_utf8_lossy(value.as_bytes()))
            .parse()
            .unwrap_or(HeaderValue::from_static(""));
    }
    (head.status, headers, secrets.mask(&String::from_utf8_lossy(&bytes)))
}

/// Tells of what an answer has used, even if the agent hangs up on it.
struct Counter {
    tally: Tally,
    news: Option<mpsc::Sender<News>>,
}

impl Counter {
    async fn take(&mut self, piece: Option<&Bytes>) {
        let used = match piece {
            Some(piece) => self.tally.add(piece),
            None => self.tally.finish(),
        };
        if let Some((news, used)) = self.news.as_ref().zip(used) {
            let _ = news.send(News::Used(used)).await;
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.news.as_ref().zip(self.tally.finish()).map(|(news, used)| news.try_send(News::Used(used)));
    }
}

fn stream_of(response: reqwest::Response, route: &Route, news: Option<mpsc::Sender<News>>) -> Answer {
    let (status, mut headers) = (response.status(), passed_on(response.headers().clone()));
    // So that the agent sees the end only once the answer has been counted.
    headers.remove(header::CONTENT_LENGTH);
    let is_stream = headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let counter = Counter { tally: Tally::new(is_stream, route.prices), news };
    let pieces = stream::try_unfold((response, counter), |(mut response, mut counter)| async {
        let piece = response.chunk().await?;
        counter.take(piece.as_ref()).await;
        Ok(piece.map(|piece| (Frame::data(piece), (response, counter))))
    });
    let mut answer = Response::new(StreamBody::new(pieces.boxed()).boxed_unsync());
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    answer
}
