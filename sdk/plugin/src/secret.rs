//! A setting that must not be shown, and need not be written in the configuration.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::child::Process;

/// Only ever set in a worker that ends after its handshake.
pub(crate) static WITHHELD: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// A plugin's setup has a thread of its own.
    static READ: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// The secrets that the setup has read.
pub(crate) fn take_read() -> Vec<String> {
    READ.take()
}

/// A secret in a plugin's settings. It does not print, and cannot be serialised.
///
/// It is written as `{ env = "NAME" }`, `{ file = "/path" }`, `{ command = ["pass", "show", "key"] }` or
/// plain text, and is looked up each time a generation starts. A final line end is dropped. While a plugin
/// is only inspected, as by `plugin add` and `bundle`, a reference reads as `withheld`.
#[derive(Clone)]
pub struct Secret {
    text: String,
    is_reference: bool,
}

impl Secret {
    fn new(text: String, is_reference: bool) -> Self {
        READ.with_borrow_mut(|read| read.extend((!read.contains(&text)).then(|| text.clone())));
        Self { text, is_reference }
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.text
    }

    /// Whether it was looked up, and not written as text. Where a setting holds ordinary values too, as a table
    /// of environment variables does, this tells which are certainly secret.
    pub fn is_reference(&self) -> bool {
        self.is_reference
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[redacted]")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reference {
    Env(String),
    File(PathBuf),
    Command(Vec<String>),
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let reference = match Value::deserialize(deserializer)? {
            Value::String(text) => return Ok(Self::new(text, false)),
            // serde's own message could quote the value.
            other => Reference::deserialize(other)
                .map_err(|_| D::Error::custom("expected text, {env = …}, {file = …} or {command = […]}"))?,
        };
        if WITHHELD.load(Ordering::Relaxed) {
            return Ok(Self { text: "withheld".to_owned(), is_reference: true });
        }
        let text = reference.look_up().map_err(D::Error::custom)?;
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(D::Error::custom("the secret that it refers to is empty")),
            text => Ok(Self::new(text.to_owned(), true)),
        }
    }
}

impl Reference {
    fn look_up(self) -> Result<String, String> {
        match self {
            // Not the error's own text, which quotes a value that is not UTF-8.
            Self::Env(name) => std::env::var(&name)
                .map_err(|_| format!("the variable {name} is not set for the host, or is not UTF-8")),
            Self::File(path) => {
                read_file(&path).map_err(|problem| format!("cannot read {}: {problem}", path.display()))
            }
            Self::Command(words) => {
                let (program, args) = words.split_first().ok_or("the command is empty")?;
                run(program, args).map_err(|problem| format!("the command `{program}` failed: {problem}"))
            }
        }
    }
}

fn read_file(path: &Path) -> std::io::Result<String> {
    match hotplate_protocol::from_home(path) {
        path if path.is_relative() => {
            Err(std::io::Error::other("the path must be absolute, or start with ~/"))
        }
        path => std::fs::read_to_string(path),
    }
}

/// It runs in the worker's process group, so it ends with a worker that is too slow to start.
fn run(program: &str, args: &[String]) -> Result<String, String> {
    Process::check_program(program).map_err(|error| error.to_string())?;
    // A secret store needs the host's own variables, such as an agent's socket or a session's token.
    let environment = Process::new(program).inherit_envs(["*"]);
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(environment.environment()).current_dir("/").stdin(Stdio::null());
    let output = command.output().map_err(|error| error.to_string())?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!(
            "{}; {}",
            output.status,
            complaint.lines().last().unwrap_or("it gave no reason")
        ));
    }
    String::from_utf8(output.stdout).map_err(|_| "its output is not UTF-8".to_owned())
}
