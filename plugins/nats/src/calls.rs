//! Calls to this host, by request and reply. Each is a job of its own, so that it is answered across a reload.

use std::time::Duration;

use async_nats::{Message, Subscriber};
use futures_util::StreamExt;
use hotplate_sdk::prelude::*;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use wildmatch::WildMatch;

use crate::link::Link;
use crate::settings::Settings;

pub const KIND: &str = "call";

const DIRECTORY_HEADER: &str = "Hotplate-Directory";
pub const MOST_AT_ONCE: usize = 256;
/// NATS does not say when a caller has given up, so a command with no time-out of its own gets this.
const LONGEST_CALL: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub struct Request {
    command: String,
    data: String,
    directory: Option<String>,
    reply_to: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Result(Box<RawValue>),
    Error { code: ErrorCode, message: String },
}

pub async fn listen(context: &Context, name: &str) -> Subscriber {
    // In a group, so that a call is run once even if two hosts were given one name.
    let subscribe = |link: Link| async move {
        Ok(link.client.queue_subscribe(link.subject(&format!("call.{name}.>")), name.to_owned()).await?)
    };
    Link::persist(context, subscribe).await
}

pub async fn pass_on(context: &Context, mut requests: Subscriber) -> Result<()> {
    while let Some(Message { subject, payload, headers, reply, .. }) = requests.next().await {
        let request = Request {
            command: subject.splitn(4, '.').last().unwrap_or_default().to_owned(),
            data: hotplate_protocol::frame::repair(hotplate_protocol::frame::trim(&payload)).into_owned(),
            directory: headers.and_then(|headers| Some(headers.get(DIRECTORY_HEADER)?.to_string())),
            reply_to: reply.map(|subject| subject.to_string()),
        };
        context.job(KIND, &uuid::Uuid::new_v4().to_string()).send(&request).await?;
    }
    Err(Error::failed("the subscription to calls has ended"))
}

pub async fn answer(context: Context, mut mailbox: Mailbox<Request>) -> Result<()> {
    let Some(mail) = mailbox.recv().await else { return Ok(()) };
    let outcome = tokio::select! {
        outcome = tokio::time::timeout(LONGEST_CALL, call(&context, &mail.message)) => {
            outcome.unwrap_or_else(|_| Err(Error::new(ErrorCode::Timeout, "a call over NATS may take ten minutes")))
        }
        () = context.stopping() => Err(Error::new(ErrorCode::Unavailable, "the host is stopping")),
    };
    let Some(reply_to) = mail.message.reply_to else { return outcome.map(drop) };
    let link = Link::open(&context).await?;
    let encode = |outcome: Result<Box<RawValue>>| {
        serde_json::to_vec(&outcome.map_or_else(
            |error| Reply::Error { code: error.code(), message: error.to_string() },
            Reply::Result,
        ))
    };
    let mut reply = encode(outcome)?;
    if let Err(refusal) = link.check_room("the call has run, but its answer", reply.len(), None) {
        reply = encode(Err(refusal))?;
    }
    link.client.publish(reply_to, reply.into()).await?;
    Ok(link.client.flush().await?)
}

async fn call(
    context: &Context,
    Request { command, data, directory, .. }: &Request,
) -> Result<Box<RawValue>> {
    let settings: &Settings = context.state()?;
    if !settings.commands.iter().any(|glob| WildMatch::new(glob).matches(command)) {
        let problem = format!("`{command:.200}` is not among this host's plugins.nats.commands");
        return Err(Error::new(ErrorCode::Forbidden, problem));
    }
    let _place = context.state::<Semaphore>()?.try_acquire().map_err(|_| {
        Error::new(ErrorCode::Overloaded, format_args!("this host is serving {MOST_AT_ONCE} calls over NATS"))
    })?;
    let data = if data.is_empty() { "null" } else { data };
    // Reading it as a `Value` holds it to serde_json's limit on nesting. Passing it on raw keeps its numbers exact.
    let data: &RawValue = serde_json::from_str::<Value>(data)
        .and_then(|_| serde_json::from_str(data))
        .map_err(|error| Error::new(ErrorCode::BadFrame, format_args!("the body is not JSON: {error}")))?;
    let outsider =
        context.for_outsider(&settings.grants).enter(directory.as_deref().unwrap_or_default()).await?;
    outsider.call(command, &data).await
}
