//! Frames from the host to a client.

use std::borrow::Cow;
use std::ops::Range;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, ErrorCode};
use crate::frame::FORM_FEED;
use crate::json::{push_json, refuse_wide_integers};
use crate::request::RequestId;

/// Raised whenever a release's own clients need something that earlier hosts lack.
pub const REVISION: u32 = 1;

/// The first frame on a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ack {
    pub client_id: String,
    pub pid: u32,
    pub ppid: u32,
    /// New at each start of the host.
    pub host_id: String,
    pub version: String,
    /// The host's [`REVISION`].
    #[serde(default)]
    pub revision: u32,
}

/// Replaces this connection's event filter, and optionally replays recent events.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Subscribe {
    /// Event names, in which `*` and `?` are wildcards. Absent means the default events.
    pub events: Option<Vec<String>>,
    /// Leaves out events that belong to another directory.
    pub directory: Option<String>,
    /// Only events about this subject, such as a job's key.
    pub subject: Option<String>,
    /// Replays events whose `seq` is higher than this.
    pub since: Option<u64>,
    /// The host that `since` was counted by.
    pub host_id: Option<String>,
}

/// Everything about an event but its payload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventHead {
    pub name: String,
    /// Absent on an event that was sent to one caller.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

impl EventHead {
    /// Refuses an event whose frame would be longer than `limit`, whatever `seq` it is given.
    pub fn check_size(&self, payload_length: usize, limit: usize) -> Result<(), Error> {
        const LONGEST_ENVELOPE: usize = 160;
        const LONGEST_ESCAPE: usize = 6;
        let labels = [Some(&self.name), self.directory.as_ref(), self.subject.as_ref()];
        let labels: usize = labels.into_iter().flatten().map(String::len).sum();
        if payload_length + LONGEST_ENVELOPE + LONGEST_ESCAPE * labels <= limit {
            return Ok(());
        }
        let mut envelope = Vec::new();
        write_event(&mut envelope, &Self { seq: Some(u64::MAX), ..self.clone() }, b"");
        if payload_length + envelope.len() <= limit {
            return Ok(());
        }
        let name = &self.name;
        let problem = format!(
            "the event `{name}` of {payload_length} bytes does not fit in a frame of {limit} (limits.frame)"
        );
        Err(Error::new(ErrorCode::TooLarge, problem))
    }
}

/// An event as its receiver sees it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    #[serde(rename = "eventName")]
    pub name: String,
    /// Absent on an event that was sent to one caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// What the event is about, such as a task's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    pub payload: Value,
}

impl Event {
    #[doc(hidden)]
    pub fn new(head: EventHead, payload: Value) -> Self {
        Self { name: head.name, seq: head.seq, directory: head.directory, subject: head.subject, payload }
    }

    /// The payload as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.payload).map_err(|error| {
            Error::new(ErrorCode::InvalidData, format_args!("event `{}`: {error}", self.name))
        })
    }
}

pub fn write_ack(out: &mut Vec<u8>, ack: &Ack) {
    out.extend_from_slice(br#"{"type":"message","data":{"type":"Ack","origin":"server","data":"#);
    push_json(out, ack);
    end(out);
}

/// Appends an event's frame and says where in `out` its payload lies.
pub fn write_event(out: &mut Vec<u8>, head: &EventHead, payload: &[u8]) -> Range<usize> {
    out.extend_from_slice(br#"{"type":"message","data":{"type":"TaskEvent","origin":"server""#);
    if let Some(seq) = head.seq {
        out.extend_from_slice(br#","seq":"#);
        push_json(out, &seq);
    }
    for (key, value) in [(r#","directory":"#, &head.directory), (r#","subject":"#, &head.subject)] {
        if let Some(value) = value {
            out.extend_from_slice(key.as_bytes());
            push_json(out, value);
        }
    }
    out.extend_from_slice(br#","data":{"eventName":"#);
    push_json(out, &head.name);
    out.extend_from_slice(br#","payload":"#);
    let start = out.len();
    out.extend_from_slice(payload);
    out.push(b'}');
    end(out);
    start..start + payload.len()
}

pub fn write_reply(out: &mut Vec<u8>, id: Option<&RequestId>, outcome: Result<&[u8], &Error>) {
    out.extend_from_slice(br#"{"type":"reply","data":{"requestId":"#);
    push_json(out, &id);
    match outcome {
        Ok(result) => {
            out.extend_from_slice(br#","result":"#);
            out.extend_from_slice(result);
        }
        Err(error) => {
            out.extend_from_slice(br#","error":"#);
            push_json(out, error);
        }
    }
    end(out);
}

pub fn write_progress(out: &mut Vec<u8>, id: &RequestId, value: &[u8]) {
    out.extend_from_slice(br#"{"type":"progress","data":{"requestId":"#);
    push_json(out, id);
    out.extend_from_slice(br#","value":"#);
    out.extend_from_slice(value);
    end(out);
}

fn end(out: &mut Vec<u8>) {
    out.extend_from_slice(&[b'}', b'}', FORM_FEED]);
}

/// A frame from the host, as a client reads it.
#[derive(Debug)]
pub enum ServerFrame {
    Ack(Ack),
    Event(Event),
    Progress {
        id: RequestId,
        value: Value,
    },
    Reply {
        id: Option<RequestId>,
        outcome: Result<Value, Error>,
    },
    /// Something that a later host added.
    Unknown,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type", default, borrow)]
    kind: Cow<'a, str>,
    data: Option<&'a RawValue>,
}

/// The fields of any kind of frame.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    seq: Option<&'a RawValue>,
    directory: Option<&'a RawValue>,
    subject: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    request_id: Option<&'a RawValue>,
    value: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventData {
    event_name: String,
    #[serde(default)]
    payload: Value,
}

fn read<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Result<T, serde_json::Error> {
    serde_json::from_str(json.map_or("null", RawValue::get))
}

impl ServerFrame {
    /// A result or progress that a [`Value`] cannot hold is read as its call's failure, with `too_large`.
    pub fn parse(frame: &[u8]) -> Result<Self, serde_json::Error> {
        let Envelope { kind, data } = serde_json::from_slice(frame)?;
        if data.is_none() || !["message", "progress", "reply"].contains(&&*kind) {
            return Ok(Self::Unknown);
        }
        let body: Body<'_> = read(data)?;
        let too_wide = refuse_wide_integers(frame).err().map(|error| {
            let problem = error.message.strip_prefix("data.").unwrap_or(&error.message);
            Error::unreadable_answer(problem)
        });
        Ok(match (&*kind, body.kind.as_deref()) {
            ("message", Some("Ack")) => Self::Ack(read(body.data)?),
            ("message", Some("TaskEvent")) => {
                let EventData { event_name: name, payload } = read(body.data)?;
                let (seq, directory, subject) = (read(body.seq)?, read(body.directory)?, read(body.subject)?);
                Self::Event(Event { name, seq, directory, subject, payload })
            }
            ("progress" | "reply", _) if let Some(error) = too_wide => {
                Self::Reply { id: read(body.request_id)?, outcome: Err(error) }
            }
            ("progress", _) => Self::Progress { id: read(body.request_id)?, value: read(body.value)? },
            ("reply", _) => Self::Reply {
                id: read(body.request_id)?,
                outcome: read::<Option<Error>>(body.error)?.map_or(Ok(read(body.result)?), Err),
            },
            _ => Self::Unknown,
        })
    }
}
