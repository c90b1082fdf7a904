//! The thread that owns the store's file, and commits whatever has gathered as one transaction.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

use hotplate_protocol::Error;
use rusqlite::Connection;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

use super::sqlite::{self, Owners, broken, is_broken};
use crate::StartError;
use crate::state::{Host, State};

/// Bounds how long one transaction keeps other hosts waiting, and how many results gather at once.
const LARGEST_GROUP: usize = 256;

pub struct Database {
    pub connection: Connection,
    data_dir: PathBuf,
    host_id: String,
}

impl Database {
    pub fn owners(&self) -> Owners<'_> {
        Owners { connection: &self.connection, data_dir: &self.data_dir, host_id: &self.host_id }
    }
}

/// Work for the thread, and what the host does with its outcome.
trait Errand: Send {
    fn writes(&self) -> bool;
    /// May run again after a rollback. Fails only if the store itself did.
    fn run(&mut self, database: &Database) -> Result<(), Error>;
    fn fail(&mut self, error: Error);
    fn conclude(self: Box<Self>, state: &mut State);
}

struct Typed<T, Work, Then> {
    writes: bool,
    work: Work,
    then: Then,
    outcome: Option<Result<T, Error>>,
}

impl<T: Send, Work, Then> Errand for Typed<T, Work, Then>
where
    Work: Fn(&Database) -> Result<T, Error> + Send,
    Then: FnOnce(&mut State, Result<T, Error>) + Send,
{
    fn writes(&self) -> bool {
        self.writes
    }

    fn run(&mut self, database: &Database) -> Result<(), Error> {
        match self.outcome.insert((self.work)(database)) {
            Err(error) if is_broken(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn fail(&mut self, error: Error) {
        self.outcome = Some(Err(error));
    }

    fn conclude(self: Box<Self>, state: &mut State) {
        if let Some(outcome) = self.outcome {
            (self.then)(state, outcome);
        }
    }
}

type Group = Vec<Box<dyn Errand>>;

/// The way to the thread. Errands run, and conclude, in the order they were given.
pub struct Errands(Option<Sender<Box<dyn Errand>>>);

impl Errands {
    pub fn submit<T: Send + 'static>(
        &self,
        writes: bool,
        work: impl Fn(&Database) -> Result<T, Error> + Send + 'static,
        then: impl FnOnce(&mut State, Result<T, Error>) + Send + 'static,
    ) {
        if let Some(sender) = &self.0 {
            let _ = sender.send(Box::new(Typed { writes, work, then, outcome: None }));
        }
    }
}

/// The running thread.
pub struct Disk {
    finished: Option<UnboundedReceiver<Group>>,
    reporter: Option<JoinHandle<()>>,
}

impl Disk {
    pub(super) fn open(data_dir: &Path, host_id: &str) -> Result<(Errands, Self), StartError> {
        let path = data_dir.join("store.sqlite");
        let connection = sqlite::open(&path).map_err(StartError::about("the store", &path))?;
        let database = Database { connection, data_dir: data_dir.to_owned(), host_id: host_id.to_owned() };
        let ((errands, queued), (report, finished)) = (channel(), unbounded_channel());
        let thread = std::thread::Builder::new().name("store".into());
        thread
            .spawn(move || work(database, &queued, &report))
            .map_err(StartError::about("the store", &path))?;
        Ok((Errands(Some(errands)), Self { finished: Some(finished), reporter: None }))
    }

    pub fn report_to(&mut self, host: &Host) {
        let (host, Some(mut finished)) = (host.clone(), self.finished.take()) else { return };
        self.reporter = Some(tokio::spawn(async move {
            while let Some(group) = finished.recv().await {
                let mut state = host.lock();
                group.into_iter().for_each(|errand| errand.conclude(&mut state));
                state.enforce_client_budget();
            }
        }));
    }

    /// Finishes the errands that have been given, and closes the file.
    pub async fn close(self, host: &Host) {
        host.lock().storage.errands.0 = None;
        if let Some(reporter) = self.reporter {
            let _ = reporter.await;
        }
    }
}

fn work(database: Database, queued: &Receiver<Box<dyn Errand>>, report: &UnboundedSender<Group>) {
    while let Ok(first) = queued.recv() {
        let mut group: Group = std::iter::once(first).chain(queued.try_iter()).take(LARGEST_GROUP).collect();
        // One by one after a failure, so that a full disk does not also fail the reads.
        if group.len() == 1 || transact(&database, &mut group).is_err() {
            for alone in group.chunks_mut(1) {
                if let Err(error) = transact(&database, alone) {
                    tracing::error!("{error}");
                    alone.iter_mut().for_each(|errand| errand.fail(error.clone()));
                }
            }
        }
        let _ = report.send(group);
    }
}

fn transact(database: &Database, group: &mut [Box<dyn Errand>]) -> Result<(), Error> {
    let execute = |statement| database.connection.execute_batch(statement).map_err(broken);
    execute(if group.iter().any(|errand| errand.writes()) { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
    let outcome =
        group.iter_mut().try_for_each(|errand| errand.run(database)).and_then(|()| execute("COMMIT"));
    if outcome.is_err() {
        let _ = execute("ROLLBACK");
    }
    outcome
}
