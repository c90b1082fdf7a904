//! The thread that owns the store's connection, and commits whatever has gathered as one transaction.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::time::{Duration, Instant};

use hotplate_protocol::Error;
use hotplate_router::{Identity, StoreId, StoreWork, Stored};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::files::StoreFiles;
use super::sqlite::{Entries, Owners, broken, is_broken};
use super::{format, space};
use crate::error::StartError;
use crate::files::live_hosts;

/// Bounds how long one transaction keeps other hosts waiting, and how many results gather at once.
const LARGEST_GROUP: usize = 256;
/// One wait for the write lock. Reads are served between these.
const ONE_WAIT: Duration = Duration::from_millis(25);
/// Writes fail once whoever has the lock has committed nothing for this long,
const TIMEOUT_WITH_A_HOLDER: Duration = Duration::from_secs(3);
/// or once busy hosts have kept handing it to each other for this long.
const TIMEOUT_WITH_OTHER_HOSTS: Duration = Duration::from_secs(10);
/// After this long without a try, the lock may have changed hands unseen.
const FORGETTING: Duration = Duration::from_secs(1);

/// How long a host that is stopping spends on giving space back.
const LAST_SHRINKING: Duration = Duration::from_secs(2);
/// SQLite's cache is emptied after this long without work. The system still has the pages.
/// Shorter than a second, or a plugin that looks every second would keep the cache full.
const UNUSED_CACHE: Duration = Duration::from_millis(500);

type Request = (StoreId, StoreWork);
type Results = Vec<(StoreId, Result<Stored, Error>)>;

/// The way to the thread. Work is done in the order that it was given, but reads pass writes that wait for the lock.
pub struct Store {
    requests: Option<Sender<Request>>,
    results: UnboundedReceiver<Results>,
}

impl Store {
    pub fn open(data_dir: &Path, identity: &Identity) -> Result<(Self, StoreFiles), StartError> {
        let path = data_dir.join(format::FILE);
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            let connection = format::open(&path)?;
            let can_shrink =
                space::make_shrinkable(&connection, &path, live_hosts(data_dir).len() <= 1, identity.private);
            connection.busy_timeout(ONE_WAIT)?;
            let (files, (requests, queued), (report, results)) =
                (StoreFiles::of(&path)?, channel(), unbounded_channel());
            let (data_dir, host_id) = (data_dir.to_owned(), identity.id.clone());
            let worker = Worker {
                connection,
                files: files.clone(),
                data_dir,
                host_id,
                can_shrink,
                syncs_commits: true,
                lockout: None,
                report,
            };
            std::thread::Builder::new().name("store".into()).spawn(move || worker.run(&queued))?;
            Ok((Self { requests: Some(requests), results }, files))
        };
        open().map_err(StartError::about("the store", &path))
    }

    pub fn submit(&self, id: StoreId, work: StoreWork) {
        let _ = self.requests.as_ref().map(|requests| requests.send((id, work)));
    }

    /// `None` once it has closed. Cancel safe.
    pub async fn results(&mut self) -> Option<Results> {
        self.results.recv().await
    }

    pub fn is_open(&self) -> bool {
        self.requests.is_some()
    }

    /// It finishes what it has been given, but waits no longer for the lock.
    pub fn close(&mut self) {
        self.requests = None;
    }
}

/// A spell during which the write lock could not be had.
struct Lockout {
    began: Instant,
    last_try: Instant,
    /// SQLite's `data_version`, which changes when another process commits, and when that was last seen to.
    version: (Option<i64>, Instant),
}

enum Failure {
    Locked,
    Broken(Error),
}

struct Worker {
    connection: Connection,
    files: StoreFiles,
    data_dir: PathBuf,
    host_id: String,
    can_shrink: bool,
    syncs_commits: bool,
    lockout: Option<Lockout>,
    /// Last, so that the file is closed before the host hears that the store is.
    report: UnboundedSender<Results>,
}

impl Worker {
    fn run(mut self, queued: &Receiver<Request>) {
        let mut waiting = VecDeque::new();
        // After a group has failed its members go one by one, so that a full disk does not also fail the reads.
        let mut going_alone: usize = 0;
        // An earlier host may have left space to give back.
        let mut has_written = true;
        while !waiting.is_empty() || self.wait_for(queued).map(|request| waiting.push_back(request)).is_some()
        {
            let is_closing = loop {
                match queued.try_recv() {
                    Ok(request) => waiting.push_back(request),
                    Err(error) => break error == TryRecvError::Disconnected,
                }
            };
            let count = if going_alone > 0 { 1 } else { waiting.len().min(LARGEST_GROUP) };
            let outcomes = match self.transact(waiting.range(..count)) {
                Ok(outcomes) => outcomes,
                Err(Failure::Broken(_)) if count > 1 => {
                    going_alone = count;
                    continue;
                }
                Err(Failure::Broken(error)) => {
                    tracing::error!("{error}");
                    vec![Err(error)]
                }
                Err(Failure::Locked) => {
                    self.while_locked_out(&mut waiting, is_closing);
                    going_alone = 0;
                    continue;
                }
            };
            going_alone = going_alone.saturating_sub(1);
            has_written |= waiting.range(..count).any(|(_, work)| work.writes());
            let _ = self.report.send(waiting.drain(..count).map(|(id, _)| id).zip(outcomes).collect());
            if waiting.is_empty() && has_written {
                self.shrink(|| {
                    queued.try_recv().map(|request| waiting.push_back(request)) == Err(TryRecvError::Empty)
                });
                has_written = !waiting.is_empty();
            }
        }
        let closed = Instant::now();
        self.shrink(|| closed.elapsed() < LAST_SHRINKING);
    }

    fn wait_for(&self, queued: &Receiver<Request>) -> Option<Request> {
        queued.recv_timeout(UNUSED_CACHE).ok().or_else(|| {
            let _ = self.connection.execute_batch("PRAGMA shrink_memory");
            queued.recv().ok()
        })
    }

    fn shrink(&self, may_go_on: impl FnMut() -> bool) {
        if self.can_shrink
            && let Err(error) = space::give_back(&self.connection, may_go_on)
        {
            tracing::debug!("the store has not shrunk: {error}");
        }
    }

    /// Serves the reads, and fails all the writes if it is time to give up.
    fn while_locked_out(&mut self, waiting: &mut VecDeque<Request>, is_closing: bool) {
        let (writes, reads): (VecDeque<_>, VecDeque<_>) =
            waiting.drain(..).partition(|(_, work)| work.writes());
        for (id, work) in reads {
            let _ = self.report.send(vec![(id, self.perform(&work))]);
        }
        *waiting = writes;
        if self.has_waited_enough() || is_closing {
            let error = broken("another process is holding its write lock");
            tracing::error!(writes = waiting.len(), "{error}");
            let _ = self.report.send(waiting.drain(..).map(|(id, _)| (id, Err(error.clone()))).collect());
        }
    }

    fn has_waited_enough(&mut self) -> bool {
        let (now, version) =
            (Instant::now(), self.connection.query_row("PRAGMA data_version", [], |row| row.get(0)).ok());
        self.lockout.take_if(|lockout| now - lockout.last_try > FORGETTING);
        let lockout =
            self.lockout.get_or_insert(Lockout { began: now, last_try: now, version: (version, now) });
        lockout.last_try = now;
        if lockout.version.0 != version {
            lockout.version = (version, now);
        }
        now - lockout.version.1 > TIMEOUT_WITH_A_HOLDER || now - lockout.began > TIMEOUT_WITH_OTHER_HOSTS
    }

    fn transact<'a>(
        &mut self,
        group: impl Iterator<Item = &'a Request> + Clone,
    ) -> Result<Vec<Result<Stored, Error>>, Failure> {
        if group.clone().any(|(_, work)| work.writes()) {
            self.files.check().map_err(Failure::Broken)?;
            self.sync_commits(group.clone().any(|(_, work)| work.must_reach_the_disk()))?;
            self.connection.execute_batch("BEGIN IMMEDIATE").map_err(|error| {
                match error.sqlite_error_code() {
                    Some(ErrorCode::DatabaseBusy) => Failure::Locked,
                    _ => Failure::Broken(broken(error)),
                }
            })?;
            self.lockout = None;
        } else {
            self.connection.execute_batch("BEGIN").map_err(|error| Failure::Broken(broken(error)))?;
        }
        let outcomes = group.map(|(_, work)| match self.perform(work) {
            Err(error) if is_broken(&error) => Err(error),
            outcome => Ok(outcome),
        });
        let outcomes = outcomes.collect::<Result<Vec<_>, Error>>();
        let committed = outcomes
            .and_then(|outcomes| self.connection.execute_batch("COMMIT").map(|()| outcomes).map_err(broken));
        committed.inspect_err(|_| drop(self.connection.execute_batch("ROLLBACK"))).map_err(Failure::Broken)
    }

    /// Unsynced, a commit is still safe from a crash of the host, and the next synced one takes it to the disk.
    fn sync_commits(&mut self, is_wanted: bool) -> Result<(), Failure> {
        if self.syncs_commits != is_wanted {
            let mode = if is_wanted { "FULL" } else { "NORMAL" };
            self.connection
                .pragma_update(None, "synchronous", mode)
                .map_err(|error| Failure::Broken(broken(error)))?;
            self.syncs_commits = is_wanted;
        }
        Ok(())
    }

    fn perform(&self, work: &StoreWork) -> Result<Stored, Error> {
        let connection = &self.connection;
        let owners = Owners { connection, data_dir: &self.data_dir, host_id: &self.host_id };
        match work {
            StoreWork::Keys { plugin, operation } => {
                operation.run(&mut Entries { connection, plugin }).map(Stored::Keys)
            }
            StoreWork::FindOwner(job) => owners.find(job).map(Stored::Owner),
            StoreWork::Claim(job) => owners.claim(job).map(Stored::Owner),
            StoreWork::Release(job) => owners.release(job).map(|()| Stored::Released),
        }
    }
}
