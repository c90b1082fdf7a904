//! The job that owns one terminal.

use std::num::NonZeroU16;
use std::ops::ControlFlow;
use std::time::Duration;

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Answer, Child, ChildInput, Decoder, Exit, Mail, Output, Subscription};

use crate::keyboard::Keyboard;
use crate::register::{self, Terminal};
use crate::scrollback::{Piece, Scrollback};
use crate::settings::Settings;
use crate::viewers::{Size, Viewers};

pub const KIND: &str = "terminal";
const PLUGIN_UNLOADED: &str = "pluginUnloaded";
const CLIENT_DISCONNECTED: &str = "clientDisconnected";

/// How long an ended terminal can still be attached to: a quick command may end before its client has.
const AFTERLIFE: Duration = Duration::from_secs(60);
/// The same, for one that is keeping old code or an old host alive.
const SHORT_AFTERLIFE: Duration = Duration::from_secs(2);
/// Readers that have gone cannot be told from those that wait, so at this many all are made to ask again. It is more
/// than a host has connections by default.
const MOST_READERS: usize = 16 * 1024;

/// A generation may be sent one by an older or a newer one, so variants are only ever added.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Open(Terminal),
    /// Answered with a [`Reading`], once there is one.
    Read(u64),
    /// The same, for a reader that follows the size, with the last that it was told.
    ReadSized(u64, Option<Size>),
    /// Answered with the offset at which new output will start.
    Measure,
    Write(String),
    Resize(NonZeroU16, NonZeroU16),
    Close,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reading {
    Output(Piece),
    AskAgain,
    Ended(Ending),
}

/// Has neither field if the terminal was closed.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Ending {
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<i32>,
}

struct Reader {
    offset: u64,
    /// If it follows the size, the last that it was told.
    sized: Option<Option<Size>>,
    answer: Answer,
}

fn not_found(id: &str) -> Error {
    Error::new(ErrorCode::NotFound, format_args!("there is no terminal `{id:.128}`"))
}

pub async fn run(context: Context, mut mailbox: Mailbox<Order>) -> Result<()> {
    let Some(Mail { message, answer, .. }) = mailbox.recv().await else { return Ok(()) };
    let Order::Open(terminal) = message else {
        answer.send::<()>(Err(not_found(mailbox.key())));
        return Ok(());
    };
    let events = context.subscribe(&[PLUGIN_UNLOADED, CLIENT_DISCONNECTED]).await?;
    let child = match open(&context, &terminal).await {
        Ok(child) => child,
        Err(error) => {
            context.memory().delete(mailbox.key()).await?;
            answer.send::<()>(Err(error));
            return Ok(());
        }
    };
    answer.send(Ok(()));
    let (keyboard, keys) = Keyboard::of(child.input());
    let mut session = Session {
        context,
        terminal,
        keyboard,
        input: child.input(),
        scrollback: Scrollback::default(),
        readers: Vec::new(),
        viewers: Viewers::default(),
        ending: None,
    };
    session.scrollback.resize((session.terminal.columns, session.terminal.rows));
    let outcome = tokio::select! {
        outcome = session.live(child, events, &mut mailbox) => outcome,
        never = keys => never,
    };
    session.ending = Some(outcome.clone().map(Option::unwrap_or_default));
    register::strike(&session.context, mailbox.key()).await?;
    session.answer_readers();
    let context = session.context.clone();
    let cut_short = async {
        context.retiring().await;
        tokio::time::sleep(SHORT_AFTERLIFE).await;
    };
    let afterlife = async {
        while let Some(mail) = mailbox.recv().await
            && session.obey(mail).await.is_continue()
        {}
    };
    if matches!(outcome, Ok(Some(_))) {
        tokio::select! {
            _ = tokio::time::timeout(AFTERLIFE, afterlife) => {}
            () = cut_short => {}
        }
    }
    Ok(())
}

async fn open(context: &Context, terminal: &Terminal) -> Result<Child> {
    let settings: &Settings = context.state()?;
    // Before counting, so that terminals that are opened at once see each other.
    register::save(context, terminal).await?;
    if register::all(context).await?.len() > settings.max_terminals {
        let problem =
            format!("{} terminals are open (plugins.terminal.max_terminals)", settings.max_terminals);
        return Err(Error::new(ErrorCode::Overloaded, problem));
    }
    let process = settings.process(&terminal.command).terminal(terminal.columns.get(), terminal.rows.get());
    let mut child = context.spawn(process).await;
    while !matches!(child.next().await?, Output::Started) {}
    register::announce_opening(context, &terminal.terminal_id).await.map(|()| child)
}

struct Session {
    context: Context,
    terminal: Terminal,
    keyboard: Keyboard,
    input: ChildInput,
    scrollback: Scrollback,
    /// Each waits for output past its offset.
    readers: Vec<Reader>,
    viewers: Viewers,
    ending: Option<Result<Ending>>,
}

impl Session {
    /// `None` if it was closed.
    async fn live(
        &mut self,
        mut child: Child,
        mut events: Subscription,
        mailbox: &mut Mailbox<Order>,
    ) -> Result<Option<Ending>> {
        let mut decoder = Decoder::default();
        let exit = loop {
            tokio::select! {
                output = child.next() => match output? {
                    Output::Stdout(bytes) => {
                        self.scrollback.push(&decoder.decode(&bytes));
                        self.answer_readers();
                    }
                    Output::Exit(exit) => break exit,
                    _ => {}
                },
                Ok(event) = events.next() => match (&*event.name, event.subject.as_deref()) {
                    // Nobody could reach it any more.
                    (PLUGIN_UNLOADED, Some(plugin)) if plugin == self.context.plugin_name() => return Ok(None),
                    (CLIENT_DISCONNECTED, Some(client)) => if let Some(size) = self.viewers.leave(client) {
                        // It fails if the program has ended, which its output will say.
                        let _ = self.resize(size).await;
                    },
                    _ => {}
                },
                mail = mailbox.recv() => {
                    let Some(mail) = mail else { return Ok(None) };
                    if self.obey(mail).await.is_break() {
                        return Ok(None);
                    }
                }
            }
        };
        self.scrollback.push(&decoder.finish());
        Ok(Some(match exit {
            Exit::Code(code) => Ending { exit_code: Some(code), signal: None },
            Exit::Signal(signal) => Ending { exit_code: None, signal: Some(signal) },
        }))
    }

    async fn obey(&mut self, Mail { message, caller, answer, .. }: Mail<Order>) -> ControlFlow<()> {
        let id = &self.terminal.terminal_id;
        let outcome = match message {
            _ if !caller.may_enter(self.terminal.directory.as_ref()) => Err(not_found(id)),
            Order::Read(offset) => return self.add_reader(Reader { offset, sized: None, answer }),
            Order::ReadSized(offset, size) => {
                return self.add_reader(Reader { offset, sized: Some(size), answer });
            }
            Order::Measure => {
                caller.client().into_iter().for_each(|client| self.viewers.attach(client));
                answer.send(Ok(self.scrollback.end()));
                return ControlFlow::Continue(());
            }
            Order::Close => {
                answer.send(register::strike(&self.context, id).await);
                return ControlFlow::Break(());
            }
            _ if self.ending.is_some() => Err(Error::new(ErrorCode::Conflict, "the terminal has ended")),
            Order::Open(_) => Err(Error::new(ErrorCode::Conflict, "the terminal is open already")),
            Order::Write(text) => self.keyboard.press(text),
            Order::Resize(columns, rows) => {
                caller.client().into_iter().for_each(|client| self.viewers.resize(client, (columns, rows)));
                self.resize((columns, rows)).await
            }
        };
        answer.send(outcome);
        ControlFlow::Continue(())
    }

    async fn resize(&mut self, (columns, rows): Size) -> Result<()> {
        self.input.resize(columns.get(), rows.get()).await?;
        self.scrollback.resize((columns, rows));
        self.answer_readers();
        (self.terminal.columns, self.terminal.rows) = (columns, rows);
        register::save(&self.context, &self.terminal).await
    }

    fn add_reader(&mut self, reader: Reader) -> ControlFlow<()> {
        if self.readers.len() >= MOST_READERS {
            self.readers.drain(..).for_each(|reader| reader.answer.send(Ok(Reading::AskAgain)));
        }
        if reader.offset > self.scrollback.end() {
            reader
                .answer
                .send::<()>(Err(Error::invalid("offset", "it is past the end of the terminal's output")));
        } else {
            self.answer_or_keep(reader);
        }
        ControlFlow::Continue(())
    }

    fn answer_readers(&mut self) {
        std::mem::take(&mut self.readers).into_iter().for_each(|reader| self.answer_or_keep(reader));
    }

    fn answer_or_keep(&mut self, reader: Reader) {
        let piece = match reader.sized {
            Some(known) => self.scrollback.sized_after(reader.offset, known),
            None => self.scrollback.after(reader.offset),
        };
        match (piece, &self.ending) {
            (Some(piece), _) => reader.answer.send(Ok(Reading::Output(piece))),
            (None, Some(ending)) => reader.answer.send(ending.clone().map(Reading::Ended)),
            (None, None) => self.readers.push(reader),
        }
    }
}
