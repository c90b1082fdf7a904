//! `GET /global/event`: the bus, as server-sent events.

use std::convert::Infallible;
use std::fmt::Write;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt, stream};
use hotplate_protocol::host::{Subscribe, Subscribed};
use hotplate_protocol::server::EventHead;
use hotplate_protocol::{Command, Error, decode};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::attached::Attached;
use super::commands::Query;
use super::response::Failure;
use super::visit::Visit;
use hotplate_router::{Event, Manner, Parcel};

pub const PATH: &str = "/global/event";
/// Events that are ready together go in one write, up to about this size.
const LARGEST_PIECE: usize = 64 * 1024;
const HEARTBEAT: Duration = Duration::from_secs(10);

fn subscription(query: &Query, headers: &HeaderMap) -> Result<Subscribe, Error> {
    let globs = Some(query.list("events")).filter(|globs| !globs.is_empty());
    // The header first: a browser that reconnects sends it with the URL that it began with.
    let last = headers.get("last-event-id").and_then(|id| id.to_str().ok()).or(query.first("lastEventId"));
    let position = last.filter(|id| !id.is_empty()).map(|id| {
        let (host_id, seq) =
            id.rsplit_once(':').map_or((None, id), |(host_id, seq)| (Some(host_id.to_owned()), seq));
        let seq = seq
            .parse()
            .map_err(|_| Error::invalid("Last-Event-ID", "expected the id of an event, or its seq"))?;
        Ok((host_id, seq))
    });
    let (host_id, since) = position.transpose()?.unzip();
    Ok(Subscribe {
        events: Some(globs.unwrap_or_else(|| vec!["*".to_owned()])),
        directory: query.directory(headers),
        subject: query.first("subject").map(Into::into),
        since,
        host_id: host_id.flatten(),
    })
}

pub async fn stream(
    Extension(visit): Extension<Visit>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let request = json!(subscription(&Query::of(&uri), &headers)?).to_string();
    let attached = Attached::new(&visit, Manner::Stream)?;
    let subscribed: Subscribed = decode(&attached.call(Subscribe::NAME, request, None).await?)?;
    let opening = format!(
        "event: subscribed\nid: {}:{}\ndata: {}\n\n",
        subscribed.host_id,
        subscribed.seq,
        json!(subscribed)
    );
    let feed = Feed { attached, host_id: subscribed.host_id, next_heartbeat: Instant::now() + HEARTBEAT };
    let rest = stream::unfold(feed, async |mut feed| Some((feed.next_piece().await?, feed)));
    let body = Body::from_stream(stream::iter([opening]).chain(rest).map(Ok::<_, Infallible>));
    // The second keeps nginx from holding events back.
    Ok(([("content-type", "text/event-stream"), ("x-accel-buffering", "no")], body).into_response())
}

struct Feed {
    attached: Attached,
    host_id: String,
    next_heartbeat: Instant,
}

impl Feed {
    async fn next_piece(&mut self) -> Option<String> {
        let mut piece = String::new();
        if Instant::now() < self.next_heartbeat
            && let Ok(first) = timeout_at(self.next_heartbeat, self.attached.next_parcel()).await
        {
            write_parcel(&mut piece, &self.host_id, &first?);
            while piece.len() < LARGEST_PIECE
                && let Some(Some(parcel)) = self.attached.next_parcel().now_or_never()
            {
                write_parcel(&mut piece, &self.host_id, &parcel);
            }
            return Some(piece);
        }
        self.next_heartbeat = Instant::now() + HEARTBEAT;
        // Its id moves a quiet stream past the events that it filters out, which could leave the ring meanwhile.
        let position = self.attached.caught_up_to();
        let id = position.map(|seq| format!("id: {}:{seq}\n", self.host_id)).unwrap_or_default();
        Some(format!("event: heartbeat\n{id}data: {{}}\n\n"))
    }
}

fn write_parcel(out: &mut String, host_id: &str, parcel: &Parcel) {
    match parcel {
        Parcel::Event(event) => write_event(out, host_id, event),
        Parcel::Outcome(outcome) if let Err(error) = &**outcome => {
            let _ = write!(out, "event: closing\ndata: {}\n\n", json!({ "error": error }));
        }
        _ => {}
    }
}

fn write_event(out: &mut String, host_id: &str, event: &Event) {
    let EventHead { name, seq, directory, subject } = event.head();
    if let Some(seq) = seq {
        let _ = writeln!(out, "id: {host_id}:{seq}");
    }
    // In JSON a line end can only be white space, but here it would end the field.
    let payload = String::from_utf8_lossy(event.payload()).replace(['\n', '\r'], " ");
    let _ = write!(out, r#"data: {{"eventName":{},"payload":{payload}"#, json!(name));
    for (key, value) in [("seq", json!(seq)), ("directory", json!(directory)), ("subject", json!(subject))] {
        if !value.is_null() {
            let _ = write!(out, r#","{key}":{value}"#);
        }
    }
    out.push_str("}\n\n");
}
