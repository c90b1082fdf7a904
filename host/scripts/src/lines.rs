//! What passes between a worker and its interpreter: lines of JSON, each `[word, number, other, value]`. It is private,
//! since both ends always come from one executable.
//!
//! | To the script | From it | Means |
//! |---|---|---|
//! | `load` | `declare`, or `error` 0 | Import the plugin |
//! | `run` RUN PART, `cancel` RUN | `ok` RUN, `error` RUN | Run the handler of a part of the declaration |
//! | `stop` RUN | `kill`, with process ids | End a job that has ignored its cancel, and the processes that it started |
//! | | `stuck`, with the reason | Cancelled code runs on, and only a new process gets rid of it |
//! | `ok` REQUEST, `error` REQUEST | `ask` REQUEST RUN | Do something with that run's context |
//! | `ping` | `pong` | |
//! | | `log` | |

use hotplate_protocol::link::{Level, Log};
use hotplate_sdk::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Word {
    Load,
    Declare,
    Run,
    Cancel,
    Stop,
    /// This generation is.
    Retiring,
    /// The host is.
    Stopping,
    Kill,
    Stuck,
    Ask,
    Ok,
    Error,
    Ping,
    Pong,
    Log,
}

#[derive(Deserialize)]
pub struct Line<'a>(pub Word, pub u64, pub u64, #[serde(borrow)] pub &'a RawValue);

impl<'a> Line<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|error| {
            Error::failed(format_args!("its interpreter sent what is not a message: {error}"))
        })
    }

    pub fn value<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(hotplate_protocol::decode(self.3.get().as_bytes())?)
    }

    /// Of an `error`.
    pub fn failure(&self) -> Error {
        self.value::<hotplate_protocol::Error>().map_or_else(Error::failed, Into::into)
    }
}

pub fn line(word: Word, number: u64, other: u64, value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(&(word, number, other, value)).unwrap_or_default();
    bytes.push(b'\n');
    bytes
}

pub fn answer(request: u64, outcome: Result<impl Serialize>) -> Vec<u8> {
    match outcome {
        Ok(value) => line(Word::Ok, request, 0, &value),
        Err(error) => line(Word::Error, request, 0, error.__wire()),
    }
}

/// Passes on a `log`. `folder` is the private copy, whose path would mean nothing to the reader.
pub fn log(line: &Line<'_>, folder: &str) {
    let Ok(Log { level, message }) = line.value() else { return };
    let message = without_folder(&message, folder);
    if level == Level::Error { tracing::error!("{message}") } else { tracing::warn!("{message}") }
}

pub fn without_folder(text: &str, folder: &str) -> String {
    text.replace(&format!("file://{folder}/"), "").replace(&format!("{folder}/"), "")
}
