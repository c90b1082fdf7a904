//! Frames from a client to the host.

use std::borrow::Cow;
use std::fmt::Display;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::frame::{FORM_FEED, nests_deeper_than};
use crate::{Error, ErrorCode, push_json};

/// A client's own label for a call, echoed in its progress and reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a number")]
pub enum RequestId {
    Number(serde_json::Number),
    Text(String),
}

/// One command from a client. Its data is checked to be JSON and otherwise left as it came.
#[derive(Debug)]
pub struct Request<'a> {
    pub command: Cow<'a, str>,
    pub data: &'a str,
    pub id: Option<RequestId>,
    pub directory: Option<Cow<'a, str>>,
}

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

/// A frame as nearly every client writes it, which can be read in one pass. Any other is read layer by layer.
#[derive(Deserialize)]
struct Usual<'a, Inner> {
    #[serde(rename = "type")]
    kind: &'a str,
    origin: Option<&'a str>,
    data: Object<Inner>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsualCommand<'a> {
    command_name: &'a str,
    data: Option<&'a RawValue>,
    request_id: Option<&'a RawValue>,
    directory: Option<&'a str>,
}

/// serde would also read an array as a struct.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
            type Value = T;

            fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(fields))
            }
        }

        deserializer.deserialize_map(Fields(PhantomData)).map(Self)
    }
}

impl RequestId {
    fn parse(json: &str) -> Option<Self> {
        json.parse::<u64>()
            .map(|number| Self::Number(number.into()))
            .or_else(|_| serde_json::from_str(json))
            .ok()
    }
}

/// How Roo Code's client and ours begin every frame.
const STOCK_OPENING: &str = r#"{"type":"message","data":{"type":"TaskCommand","origin":"client","#;

/// The command, if the envelope is byte for byte the stock one, which then need not be parsed.
fn inside_stock_envelope(frame: &str) -> Option<&str> {
    let mut rest = frame.strip_prefix(STOCK_OPENING)?;
    if let Some(id) = rest.strip_prefix(r#""clientId":""#) {
        rest =
            id.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '-').strip_prefix(r#"","#)?;
    }
    rest.strip_prefix(r#""data":"#)?.strip_suffix("}}")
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
        if let Some(request) =
            Self::parse_usual(frame).filter(|_| !nests_deeper_than(frame.as_bytes(), nesting_limit))
        {
            return Ok(request);
        }
        Self::parse_any(frame, nesting_limit)
    }

    fn parse_any(frame: &'a str, nesting_limit: usize) -> Result<Self, BadFrame> {
        let mut id = None;
        match Self::parse_noting_id(frame, nesting_limit, &mut id) {
            Ok(request) => Ok(Self { id, ..request }),
            Err(error) => Err(BadFrame { id, error }),
        }
    }

    fn parse_usual(frame: &'a str) -> Option<Self> {
        let command: UsualCommand = match inside_stock_envelope(frame).map(serde_json::from_str) {
            Some(Ok(Object(command))) => command,
            _ => {
                let Object::<Usual<Usual<UsualCommand>>>(envelope) = serde_json::from_str(frame).ok()?;
                let Usual { kind, origin, data } = envelope.data.0;
                (envelope.kind == "message" && kind == "TaskCommand" && origin == Some("client"))
                    .then_some(data.0)?
            }
        };
        let id = match command.request_id {
            Some(id) => Some(RequestId::parse(id.get())?),
            None => None,
        };
        let (data, directory) =
            (command.data.map_or("null", RawValue::get), command.directory.map(Into::into));
        Some(Self { command: command.command_name.into(), data, id, directory })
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
                RequestId::parse(raw.get()).ok_or_else(|| bad("`requestId` must be a string or a number"))?,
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
        out.extend_from_slice(STOCK_OPENING.as_bytes());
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Every frame that is one edit away from a stock one.
    #[test]
    fn the_quick_readings_accept_only_what_the_general_one_reads_the_same() {
        let stock = format!(
            r#"{STOCK_OPENING}"clientId":"a-1","data":{{"commandName":"E","data":[1],"requestId":7,"directory":"/"}}}}}}"#
        );
        let mut quick = 0;
        for (at, removed) in (0..stock.len()).flat_map(|at| [(at, 0), (at, 1)]) {
            for added in
                ["", " ", "\"", "\\", "{", "}", "[", ",", "0", "-", ".5", "\n", r#","data":1"#, r#""x":1,"#]
            {
                let frame = format!("{}{added}{}", &stock[..at], &stock[at + removed..]);
                let Some(request) = Request::parse_usual(frame.trim()) else { continue };
                let general =
                    Request::parse_any(frame.trim(), 128).unwrap_or_else(|bad| panic!("{frame}: {bad:?}"));
                assert_eq!(format!("{request:?}"), format!("{general:?}"), "{frame}");
                quick += 1;
            }
        }
        assert!(quick > 100);
    }
}
