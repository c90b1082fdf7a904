//! A loaded script: running its handlers, reading what it says, and watching that it is alive.

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hotplate_protocol::Command as _;
use hotplate_protocol::host::ReloadPlugin;
use hotplate_sdk::prelude::*;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Notify, Semaphore, oneshot};

use crate::interpreter::Interpreter;
use crate::lines::{self, Line, Word};
use crate::processes;
use crate::requests::{Request, Scope};
use crate::sdks::Language;
use crate::tap::Tap;

/// Past it the script's further lines are left unread. Its requests may be waiting for its own handlers, so it is generous.
const MOST_REQUESTS: usize = 16 * 1024;
/// How long a script gets to end a job that it has been told to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// Between looks at whether a generation that cannot be replaced has finished its work.
const IDLE_POLL: Duration = Duration::from_secs(1);

struct Run {
    handler: Arc<str>,
    scope: Scope,
    outcome: oneshot::Sender<Result<Value>>,
    /// Of a job that has been ended for ignoring a cancel. Its key may belong to another run by now.
    is_stopped: bool,
}

pub struct Session {
    tap: Arc<Tap>,
    writer: tokio::sync::Mutex<OwnedWriteHalf>,
    /// What the socket had no room for. The host's credit bounds it.
    unsent: Mutex<Vec<u8>>,
    has_unsent: Notify,
    /// Each is kept until the script has ended it, so that one that is cancelled can still tidy up.
    runs: Mutex<BTreeMap<u64, Run>>,
    last_run: AtomicU64,
    /// For what a script goes on doing after a handler has returned.
    context: OnceLock<Context>,
    ponged: Notify,
    is_being_replaced: AtomicBool,
}

impl Session {
    pub fn start(
        tap: Arc<Tap>,
        language: Language,
        interpreter: Interpreter,
        socket: BufReader<UnixStream>,
        folder: String,
    ) -> Result<Arc<Self>> {
        let (unread, socket) = (io::Cursor::new(socket.buffer().to_vec()), socket.into_inner());
        socket.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(socket)?.into_split();
        let session = Arc::new(Self {
            tap,
            writer: writer.into(),
            unsent: Mutex::default(),
            has_unsent: Notify::new(),
            runs: Mutex::default(),
            last_run: AtomicU64::new(0),
            context: OnceLock::new(),
            ponged: Notify::new(),
            is_being_replaced: AtomicBool::new(false),
        });
        tokio::spawn(session.clone().listen(unread.chain(reader), interpreter, folder));
        tokio::spawn(session.clone().write_the_rest());
        tokio::spawn(session.clone().pass_pings_on(language));
        Ok(session)
    }

    pub fn keep_context(self: &Arc<Self>, context: &Context) {
        if self.context.set(context.clone()).is_ok() {
            let (session, context) = (self.clone(), context.clone());
            tokio::spawn(async move {
                context.retiring().await;
                session.send(&lines::line(Word::Retiring, 0, 0, &()));
                context.stopping().await;
                session.send(&lines::line(Word::Stopping, 0, 0, &()));
            });
        }
    }

    /// Writes at once if the script has nothing else to do, and otherwise along with whatever else gathers.
    fn send(&self, line: &[u8]) {
        let mut unsent = self.unsent.lock();
        let writer = self.writer.try_lock().ok().filter(|_| unsent.is_empty() && self.runs.lock().len() <= 1);
        let written = writer.and_then(|writer| writer.try_write(line).ok()).unwrap_or(0);
        if written < line.len() {
            unsent.extend_from_slice(&line[written..]);
            self.has_unsent.notify_one();
        }
    }

    async fn write_the_rest(self: Arc<Self>) {
        loop {
            self.has_unsent.notified().await;
            let mut writer = self.writer.lock().await;
            let bytes = std::mem::take(&mut *self.unsent.lock());
            // The reader sees the same end.
            let _ = writer.write_all(&bytes).await;
        }
    }

    async fn listen(
        self: Arc<Self>,
        reader: impl AsyncRead + Unpin,
        mut interpreter: Interpreter,
        folder: String,
    ) {
        let (mut reader, room) = (tokio::io::BufReader::new(reader), Arc::new(Semaphore::new(MOST_REQUESTS)));
        loop {
            let mut bytes = Vec::new();
            if !matches!(reader.read_until(b'\n', &mut bytes).await, Ok(1..)) || !bytes.ends_with(b"\n") {
                return self.tap.give_up(interpreter.how_it_ended());
            }
            let line = match Line::parse(&bytes) {
                Ok(line) => line,
                Err(error) => return self.tap.give_up(format_args!("was ended, because {error}")),
            };
            match line {
                Line(Word::Ok, run, ..) => {
                    let unsendable =
                        |error| Error::failed(format_args!("the result cannot be sent: {error}"));
                    self.end(run, line.value().map_err(unsendable));
                }
                Line(Word::Error, run, ..) => self.end(run, Err(line.failure())),
                Line(Word::Ask, number, run, _) => {
                    let (session, turn) = (self.clone(), room.clone().acquire_owned().await);
                    let (scope, request) = (self.scope_of(run), Request::read(&line));
                    tokio::spawn(async move {
                        let outcome = async { request?.perform(scope?).await }.await;
                        session.send(&lines::answer(number, outcome));
                        drop(turn);
                    });
                }
                Line(Word::Kill, ..) => processes::kill_with_descendants(line.value().unwrap_or_default()),
                Line(Word::Stuck, ..) => {
                    tokio::spawn(self.clone().replace_generation(line.value().unwrap_or_default()));
                }
                Line(Word::Pong, ..) => self.ponged.notify_one(),
                _ => lines::log(&line, &folder),
            }
        }
    }

    fn end(&self, run: u64, outcome: Result<Value>) {
        if let Some(run) = self.runs.lock().remove(&run) {
            let _ = run.outcome.send(outcome);
        }
    }

    fn scope_of(&self, run: u64) -> Result<Scope> {
        match self.runs.lock().get(&run) {
            Some(run) if run.is_stopped => Err(Error::new(ErrorCode::Cancelled, "the job has been ended")),
            Some(run) => Ok(run.scope.clone()),
            None => self
                .context
                .get()
                .cloned()
                .map(Scope::of_call)
                .ok_or_else(|| Error::failed("the plugin has not started")),
        }
    }

    fn stop_job(self: &Arc<Self>, number: u64, name: &str) {
        self.runs.lock().entry(number).and_modify(|run| run.is_stopped = true);
        self.send(&lines::line(Word::Stop, number, 0, &()));
        let session = self.clone();
        let reason = format!("{name} ignored a cancel (limits.job_grace)");
        tokio::spawn(async move {
            tokio::time::sleep(STOP_TIMEOUT).await;
            if session.runs.lock().contains_key(&number) {
                session.replace_generation(reason).await;
            }
        });
    }

    /// Gets rid of code that cannot be stopped. As after any reload, this process ends once its other work has.
    async fn replace_generation(self: Arc<Self>, reason: String) {
        let Some(context) = self.context.get().map(Context::as_host) else { return };
        if self.is_being_replaced.swap(true, Ordering::Relaxed) {
            return;
        }
        let replacing = async {
            tracing::warn!(
                "reloading, because {reason}; that code ends when this generation's other work has"
            );
            let reload = ReloadPlugin { name: self.tap.hello().name.clone() };
            let Err(error) = context.call::<Value>(ReloadPlugin::NAME, &reload).await else { return };
            tracing::warn!("the reload failed, so the plugin restarts once it is idle: {error}");
            while self.runs.lock().values().any(|run| !run.outcome.is_closed()) {
                tokio::time::sleep(IDLE_POLL).await;
            }
            self.tap.give_up(format_args!("was ended, because {reason}"));
        };
        tokio::select! {
            biased;
            () = context.retiring() => {}
            () = replacing => {}
        }
    }

    async fn pass_pings_on(self: Arc<Self>, language: Language) {
        let remedy = match language {
            Language::Python => {
                "an async handler must not block, and no handler may keep the interpreter's lock"
            }
            Language::JavaScript => "work that blocks belongs in a worker thread, or in a child process",
        };
        loop {
            self.tap.pinged.notified().await;
            // A cancel that came with the ping must reach the script first.
            tokio::task::yield_now().await;
            self.send(&lines::line(Word::Ping, 0, 0, &()));
            if tokio::time::timeout(self.tap.blocked_after(), self.ponged.notified()).await.is_err() {
                self.tap.blocked(self.suspects(), remedy);
                self.ponged.notified().await;
            }
            self.tap.pong();
        }
    }

    /// The oldest few of the handlers that are running.
    fn suspects(&self) -> String {
        let mut names = Vec::new();
        for run in self.runs.lock().values() {
            if names.len() < 3 && !names.contains(&run.handler) {
                names.push(run.handler.clone());
            }
        }
        if names.is_empty() { "its own background work".to_owned() } else { names.join(" or ") }
    }
}

/// One of the script's handlers.
#[derive(Clone)]
pub struct Handler {
    session: Arc<Session>,
    part: u64,
    name: Arc<str>,
}

#[derive(Serialize)]
struct Order<'a> {
    caller: &'a hotplate_sdk::Caller,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    input: Value,
}

impl Handler {
    pub fn new(session: &Arc<Session>, part: u64, name: &str) -> Self {
        Self { session: session.clone(), part, name: name.into() }
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub fn run(&self, scope: Scope, input: Value) -> impl Future<Output = Result<Value>> + use<> {
        let (session, (outcome, mut ended)) = (&self.session, oneshot::channel());
        let number = session.last_run.fetch_add(1, Ordering::Relaxed) + 1;
        let order = Order { caller: scope.context.caller(), key: scope.job_key(), input };
        let line = lines::line(Word::Run, number, self.part, &order);
        session.runs.lock().insert(
            number,
            Run { handler: self.name.clone(), scope: scope.clone(), outcome, is_stopped: false },
        );
        session.send(&line);
        let mut running = Running { handler: self.clone(), number, is_cancelled_job: false };
        async move {
            let outcome = tokio::select! {
                biased;
                outcome = &mut ended => outcome,
                _ = scope.context.cancelled(), if scope.is_job => {
                    running.cancel_job();
                    ended.await
                }
            };
            outcome?
        }
    }

    /// For a handler whose result means nothing.
    pub fn notify(&self, scope: Scope, input: Value) -> impl Future<Output = Result<()>> + use<> {
        let running = self.run(scope, input);
        async { running.await.map(drop) }
    }
}

/// The Rust SDK drops a handler when its call is cancelled, and a job once that has ignored a cancel.
struct Running {
    handler: Handler,
    number: u64,
    is_cancelled_job: bool,
}

impl Running {
    fn cancel_job(&mut self) {
        self.is_cancelled_job = true;
        self.handler.session.send(&lines::line(Word::Cancel, self.number, 0, &()));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Handler { session, name, .. } = &self.handler;
        if !session.runs.lock().contains_key(&self.number) {
            return;
        }
        if self.is_cancelled_job {
            session.stop_job(self.number, name);
        } else {
            session.send(&lines::line(Word::Cancel, self.number, 0, &()));
        }
    }
}
