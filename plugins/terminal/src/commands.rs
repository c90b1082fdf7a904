//! The commands, each of which mails the terminal's job.

use std::num::NonZeroU16;

use hotplate_sdk::prelude::*;

use crate::register::{self, Terminal};
use crate::session::{self, Ending, Order, Reading};
use crate::settings::Settings;

const COLUMNS: NonZeroU16 = NonZeroU16::new(80).unwrap();
const ROWS: NonZeroU16 = NonZeroU16::new(24).unwrap();

/// Opens a terminal in the call's directory.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Open {
    /// A program and its arguments. By default the user's shell.
    command: Option<Vec<String>>,
    /// 80 by default.
    columns: Option<NonZeroU16>,
    /// 24 by default.
    rows: Option<NonZeroU16>,
}

pub async fn open(context: Context, Open { command, columns, rows }: Open) -> Result<Terminal> {
    if command.as_ref().is_some_and(|command| command.first().is_none_or(String::is_empty)) {
        return Err(Error::invalid("command", "it must start with a program; leave it out for the shell"));
    }
    let terminal = Terminal {
        terminal_id: uuid::Uuid::now_v7().to_string(),
        directory: context.caller().directory_str().to_owned(),
        command: command.unwrap_or(context.state::<Settings>()?.shell.clone()),
        columns: columns.unwrap_or(COLUMNS),
        rows: rows.unwrap_or(ROWS),
    };
    let order = Order::Open(terminal.clone());
    context.job(session::KIND, &terminal.terminal_id).request::<()>(&order).await.map(|()| terminal)
}

/// Lists the open terminals of all directories, oldest first.
#[derive(Deserialize, JsonSchema)]
pub struct List {}

pub async fn list(context: Context, _: List) -> Result<Vec<Terminal>> {
    let mut terminals = register::all(&context).await?;
    terminals.retain(|terminal| context.caller().may_enter(terminal.directory.as_ref()));
    Ok(terminals)
}

/// Streams a terminal's scrollback and then its new output, as progress `{text, next, skipped, scrollback, modes?}`, until it ends.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    terminal_id: String,
    /// The `next` of the last progress that was seen, to carry on from there.
    #[serde(default)]
    offset: u64,
    /// Each piece also has the `size` that it was written at, as `[columns, rows]`, and a resize alone is a piece with no text.
    #[serde(default)]
    sizes: bool,
}

pub async fn attach(context: Context, Attach { terminal_id, mut offset, sizes }: Attach) -> Result<Ending> {
    let job = context.job(session::KIND, &terminal_id);
    let first_new: u64 = job.request(&Order::Measure).await?;
    let mut size = None;
    loop {
        match job.request(&if sizes { Order::ReadSized(offset, size) } else { Order::Read(offset) }).await? {
            Reading::Output(mut piece) => {
                piece.scrollback = offset + piece.skipped < first_new;
                (offset, size) = (piece.next, piece.size);
                context.progress(&piece).await?;
            }
            Reading::AskAgain => {}
            Reading::Ended(ending) => return Ok(ending),
        }
    }
}

/// Types text in a terminal. Enter is "\r", and Ctrl-C is "\u0003".
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    terminal_id: String,
    text: String,
}

pub async fn write(context: Context, Write { terminal_id, text }: Write) -> Result<()> {
    context.job(session::KIND, &terminal_id).request(&Order::Write(text)).await
}

/// Resizes a terminal, for everyone who is attached to it. When one of those disconnects, the others' latest size holds.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    terminal_id: String,
    columns: NonZeroU16,
    rows: NonZeroU16,
}

pub async fn resize(context: Context, Resize { terminal_id, columns, rows }: Resize) -> Result<()> {
    context.job(session::KIND, &terminal_id).request(&Order::Resize(columns, rows)).await
}

/// Hangs up a terminal, and ends every process that was started in it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Close {
    terminal_id: String,
}

pub async fn close(context: Context, Close { terminal_id }: Close) -> Result<()> {
    context.job(session::KIND, &terminal_id).request(&Order::Close).await
}
