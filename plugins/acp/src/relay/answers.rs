//! What an agent gets back: a provider's answer, counted and with the key masked, or the relay's own refusal.

use futures_util::stream::{self, StreamExt, TryStreamExt};
use hotplate_sdk::prelude::*;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::sync::{mpsc, oneshot};

use super::route::Route;
use super::tally::{Tally, Used};
use crate::redact::Secrets;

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
const LONGEST_ERROR: usize = 1024 * 1024;

pub type Answer = Response<UnsyncBoxBody<Bytes, reqwest::Error>>;

pub enum News {
    /// If it is held, dropping the sender stops it.
    Request(Option<oneshot::Sender<()>>),
    Used(Used),
    /// In a way that agents try again.
    Failed(String),
}

pub fn whole(status: StatusCode, mut headers: HeaderMap, body: String) -> Answer {
    headers.remove(header::CONTENT_LENGTH);
    let mut answer = Response::new(Full::from(body).map_err(|never| match never {}).boxed_unsync());
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    answer
}

/// In the form that the providers' own errors share.
pub fn refusal(status: StatusCode, why: &str) -> Answer {
    let headers =
        HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    whole(
        status,
        headers,
        json!({ "type": "error", "error": { "type": "hotplate_relay", "message": why } }).to_string(),
    )
}

pub fn passed_on(mut headers: HeaderMap) -> HeaderMap {
    NOT_PASSED_ON.iter().for_each(|name| drop(headers.remove(*name)));
    headers
}

/// A provider's error may quote the key.
pub async fn masked_error(response: reqwest::Response, route: &Route) -> (StatusCode, HeaderMap, String) {
    let secrets = Secrets::new(route.headers.values().chain([&route.key]));
    let (head, body) = Response::from(response).into_parts();
    let bytes =
        Limited::new(body, LONGEST_ERROR).collect().await.map(|all| all.to_bytes()).unwrap_or_default();
    (head.status, masked_headers(head.headers, &secrets), secrets.mask(&String::from_utf8_lossy(&bytes)))
}

fn masked_headers(headers: HeaderMap, secrets: &Secrets) -> HeaderMap {
    let mut headers = passed_on(headers);
    for value in headers.values_mut() {
        *value = secrets
            .mask(&String::from_utf8_lossy(value.as_bytes()))
            .parse()
            .unwrap_or(HeaderValue::from_static(""));
    }
    headers
}

/// Gateways also report errors within a stream. What the model itself writes must not be changed.
fn masked_if_error(piece: Bytes, key: &Secrets) -> Bytes {
    let is_error = |text: &&str| text.contains("\"error\":") || text.contains("event: error");
    str::from_utf8(&piece).ok().filter(is_error).map(|text| key.mask(text)).map_or(piece, Bytes::from)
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

/// Whole lines, since the network may cut an error from its key, or the key in two. Empty at the end.
async fn next_lines(
    response: &mut reqwest::Response,
    counter: &mut Counter,
    held: &mut Vec<u8>,
) -> reqwest::Result<Bytes> {
    loop {
        let piece = response.chunk().await?;
        counter.take(piece.as_ref()).await;
        let Some(piece) = piece else { return Ok(std::mem::take(held).into()) };
        let whole = piece.iter().rposition(|&byte| byte == b'\n').map(|at| held.len() + at + 1);
        held.extend_from_slice(&piece);
        if let Some(end) = whole.or((held.len() > LONGEST_ERROR).then_some(held.len())) {
            let rest = held.split_off(end);
            return Ok(std::mem::replace(held, rest).into());
        }
    }
}

pub fn stream_of(response: reqwest::Response, route: &Route, news: Option<mpsc::Sender<News>>) -> Answer {
    let key = Secrets::new([&route.key]);
    let (status, mut headers) = (response.status(), masked_headers(response.headers().clone(), &key));
    // So that the agent sees the end only once the answer has been counted.
    headers.remove(header::CONTENT_LENGTH);
    let is_stream = headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let counter = Counter { tally: Tally::new(is_stream, route.prices), news };
    let pieces =
        stream::try_unfold((response, counter, Vec::new()), |(mut response, mut counter, mut held)| async {
            let lines = next_lines(&mut response, &mut counter, &mut held).await?;
            Ok(Some((lines, (response, counter, held))).filter(|(lines, _)| !lines.is_empty()))
        });
    let pieces = pieces.map_ok(move |lines| Frame::data(masked_if_error(lines, &key)));
    let mut answer = Response::new(StreamBody::new(pieces.boxed()).boxed_unsync());
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    answer
}
