//! Frames from a client to the host.

mod parts;
mod stock;

use std::borrow::Cow;
use std::fmt::Display;

pub use parts::{Request, RequestId};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{Error, ErrorCode};
use crate::frame::{FORM_FEED, nests_deeper_than};
use crate::json::push_json;

/// Why a frame is not a command, and the call it was probably meant to be.
#[derive(Debug)]
pub struct BadFrame {
    pub id: Option<RequestId>,
    pub error: Error,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The envelope, the message and the command share this shape, so one reader serves all three.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<&'a RawValue>,
    origin: Option<&'a RawValue>,
    data: Option<&'a RawValue>,
    command_name: Option<&'a RawValue>,
    request_id: Option<&'a RawValue>,
    directory: Option<&'a RawValue>,
}

fn bad(problem: impl Display) -> Error {
    Error::new(ErrorCode::BadFrame, problem)
}

fn text<'a>(value: Option<&'a RawValue>, name: &str) -> Result<Option<Cow<'a, str>>, Error> {
    let parsed = value.map(|value| serde_json::from_str::<Text>(value.get())).transpose();
    Ok(parsed.map_err(|_| bad(format_args!("`{name}` must be a string")))?.map(|text| text.0))
}

impl<'a> Layer<'a> {
    fn parse(json: &'a str, what: &str) -> Result<Self, Error> {
        // serde would also read an array as a struct.
        if !json.starts_with('{') {
            return Err(bad(format_args!("{what} must be a JSON object")));
        }
        serde_json::from_str(json).map_err(|error| bad(format_args!("{what} is not valid JSON: {error}")))
    }

    fn inner(&self, what: &str) -> Result<Self, Error> {
        Self::parse(self.data.map_or("", RawValue::get), what)
    }
}

impl<'a> Request<'a> {
    /// Reads a frame that has been through [`trim`](crate::frame::trim) and [`repair`](crate::frame::repair).
    pub fn parse(frame: &'a str, nesting_limit: usize) -> Result<Self, BadFrame> {
        stock::parse(frame, nesting_limit).map_or_else(|| Self::parse_any(frame, nesting_limit), Ok)
    }

    fn parse_any(frame: &'a str, nesting_limit: usize) -> Result<Self, BadFrame> {
        let mut id = None;
        match Self::parse_noting_id(frame, nesting_limit, &mut id) {
            Ok(request) => Ok(Self { id, ..request }),
            Err(error) => Err(BadFrame { id, error }),
        }
    }

    fn parse_noting_id(
        frame: &'a str,
        nesting_limit: usize,
        id: &mut Option<RequestId>,
    ) -> Result<Self, Error> {
        let mut message = Layer::parse(frame, "a frame")?;
        if text(message.kind, "type")?.as_deref() == Some("message") {
            message = message.inner("the envelope's `data`")?;
        }
        let command = message.inner("the message's `data`");
        if let Some(raw) = command.as_ref().ok().and_then(|command| command.request_id) {
            *id = Some(
                RequestId::parse(raw.get())
                    .ok_or_else(|| bad("`requestId` must be a string or a number of up to 64 bits"))?,
            );
        }
        if text(message.kind, "type")?.as_deref() != Some("TaskCommand") {
            return Err(bad(
                r#"expected {"type":"TaskCommand","data":{"commandName":…}}, bare or in a "message" envelope"#,
            ));
        }
        if text(message.origin, "origin")?.is_some_and(|origin| !origin.eq_ignore_ascii_case("client")) {
            return Err(bad(r#"`origin` must be "client""#));
        }
        if nests_deeper_than(frame.as_bytes(), nesting_limit) {
            return Err(bad(format_args!(
                "the JSON nests deeper than {nesting_limit} levels (limits.nesting)"
            )));
        }
        let command = command?;
        Ok(Self {
            command: text(command.command_name, "commandName")?
                .ok_or_else(|| bad("`commandName` is missing"))?,
            data: command.data.map_or("null", RawValue::get),
            id: None,
            directory: text(command.directory, "directory")?,
        })
    }

    /// Appends this command as a whole frame.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(stock::OPENING.as_bytes());
        out.extend_from_slice(br#""data":{"commandName":"#);
        push_json(out, &self.command);
        if let Some(id) = &self.id {
            out.extend_from_slice(br#","requestId":"#);
            push_json(out, id);
        }
        if let Some(directory) = &self.directory {
            out.extend_from_slice(br#","directory":"#);
            push_json(out, directory);
        }
        out.extend_from_slice(br#","data":"#);
        out.extend_from_slice(self.data.as_bytes());
        out.extend_from_slice(b"}}}");
        out.push(FORM_FEED);
    }
}
