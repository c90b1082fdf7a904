//! A quick reading of frames as Roo Code's client and ours write them: no white space, no escapes in names, and no
//! unknown keys. It gives up on any other, which is then read layer by layer.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::parts::{Request, RequestId};
use crate::frame::nests_deeper_than;

pub const OPENING: &str = r#"{"type":"message","data":{"type":"TaskCommand","origin":"client","#;
/// The envelope, the message and the command.
const LAYERS: usize = 3;

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn skips(&mut self, literal: &str) -> bool {
        self.0.strip_prefix(literal).map(|rest| self.0 = rest).is_some()
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(length)?;
        Some(taken)
    }

    fn plain_string(&mut self) -> Option<&'a str> {
        self.skips("\"").then_some(())?;
        let text = self.take(self.0.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?)?;
        self.skips("\"").then_some(text)
    }

    fn value(&mut self) -> Option<&'a str> {
        let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(self.0)).ok()?.get();
        // White space before it has been skipped.
        (value.as_ptr() == self.0.as_ptr()).then(|| self.take(value.len()))?
    }

    fn request_id(&mut self) -> Option<RequestId> {
        match self.0.bytes().next()? {
            b'1'..=b'9' => {
                RequestId::parse(self.take(self.0.bytes().position(|byte| !byte.is_ascii_digit())?)?)
            }
            _ => RequestId::parse(self.value()?),
        }
    }
}

pub fn parse(frame: &str, nesting_limit: usize) -> Option<Request<'_>> {
    let mut rest = Cursor(frame.strip_prefix(OPENING)?);
    if rest.skips(r#""clientId":"#) {
        rest.plain_string().filter(|_| rest.skips(","))?;
    }
    rest.skips(r#""data":{"#).then_some(())?;
    let (mut command, mut data, mut id, mut directory) = (None, None, None, None);
    loop {
        let is_repeated = if rest.skips(r#""commandName":"#) {
            command.replace(rest.plain_string()?).is_some()
        } else if rest.skips(r#""data":"#) {
            data.replace(rest.value()?).is_some()
        } else if rest.skips(r#""requestId":"#) {
            id.replace(rest.request_id()?).is_some()
        } else if rest.skips(r#""directory":"#) {
            directory.replace(rest.plain_string()?.into()).is_some()
        } else {
            return None;
        };
        if is_repeated {
            return None;
        }
        if !rest.skips(",") {
            break;
        }
    }
    let data = data.unwrap_or("null");
    // Each level of valid JSON takes two bytes.
    let room = nesting_limit.checked_sub(LAYERS)?;
    let fits = data.len() / 2 <= room || !nests_deeper_than(data.as_bytes(), room);
    (rest.0 == "}}}" && fits).then_some(Request { command: command?.into(), data, id, directory })
}

/// Every frame that is one edit away from a stock one.
#[test]
fn it_accepts_only_what_the_general_reading_reads_the_same() {
    let stock = format!(
        r#"{OPENING}"clientId":"a-1","data":{{"commandName":"E","data":[1],"requestId":7,"directory":"/"}}}}}}"#
    );
    let mut quick = 0;
    for (at, removed) in (0..stock.len()).flat_map(|at| [(at, 0), (at, 1)]) {
        for added in [
            "",
            " ",
            "\"",
            "\\",
            "{",
            "}",
            "[",
            "[1]",
            ",",
            "0",
            "-",
            ".5",
            "\n",
            r#","data":1"#,
            r#""x":1,"#,
        ] {
            let frame = format!("{}{added}{}", &stock[..at], &stock[at + removed..]);
            let Some(request) = parse(frame.trim(), 4) else { continue };
            let general =
                Request::parse_any(frame.trim(), 4).unwrap_or_else(|bad| panic!("{frame}: {bad:?}"));
            assert_eq!(format!("{request:?}"), format!("{general:?}"), "{frame}");
            quick += 1;
        }
    }
    assert!(quick > 50, "{quick}");
}
