//! Keeping a vault small, in the background: a file's versions are stored as their differences.

use std::fs::{self, DirEntry, Metadata};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use hotplate_git::{Git, Lock};
use hotplate_sdk::prelude::*;
use tokio::time::Instant;

use crate::vault::{self, Vault};

pub const JOB: &str = "pack";

const MIB: u64 = 1 << 20;
/// Packing takes along the newest packs up to this size, or four times what is new. So its cost follows what has changed,
/// and not the size of the directory.
const REPACKED_BYTES: u64 = 64 * MIB;
const MOST_LOOSE_OBJECTS: usize = 2000;
const MOST_SMALL_PACKS: usize = 8;
/// A private host stops with its turn, and would otherwise never pack. This is within the default limits.shutdown.
const GRACE_WHILE_STOPPING: Duration = Duration::from_secs(3);

/// All jobs share one, since one may start when another has used up its time.
#[derive(Default)]
pub struct StopDeadline(OnceLock<Instant>);

pub async fn request(context: &Context, directory: &str) {
    if let Err(error) = context.as_host().job(JOB, directory).send(&()).await {
        debug!(directory, "its checkpoints are packed another time: {error}");
    }
}

pub async fn run(context: Context, mut mailbox: Mailbox<()>) -> Result<()> {
    mailbox.recv().await;
    while mailbox.try_recv().is_some() {}
    let directory = mailbox.key();
    let Some(Some(packer)) = until_stop(&context, Packer::of(&context, directory)).await.transpose()? else {
        return Ok(());
    };
    let pack = async {
        packer.remove_leftovers(&Vault::open(&context, directory).await?);
        if let Some(spared) = packs_to_spare(&packer.objects) {
            packer.repack(&context, &spared).await?;
            Vault::open(&context, directory).await?.git.bytes(&["pack-refs", "--all"]).await?;
        }
        Ok(())
    };
    packer.run(&context, pack).await.map(drop)
}

/// `None` if the host is stopping, and `work` has taken too long.
pub async fn until_stop<T>(context: &Context, work: impl Future<Output = T>) -> Option<T> {
    let stop = async {
        context.stopping().await;
        if let Ok(StopDeadline(deadline)) = context.state() {
            tokio::time::sleep_until(*deadline.get_or_init(|| Instant::now() + GRACE_WHILE_STOPPING)).await;
        }
    };
    tokio::select! {
        biased;
        () = stop => None,
        outcome = work => Some(outcome),
    }
}

/// The right to pack a vault or to delete from it. Take it before the vault itself. Checkpoints go on meanwhile.
pub struct Packer {
    pub git: Git,
    objects: PathBuf,
    directory: String,
    _lock: Lock,
}

impl Packer {
    /// `None` if the directory has no vault.
    pub async fn of(context: &Context, directory: &str) -> Result<Option<Self>> {
        let path = vault::path_for(context, directory)?;
        if !path.exists() {
            return Ok(None);
        }
        let lock = Lock::on(&path.join("packing")).await?;
        let limits = ["-c", "pack.threads=1", "-c", "pack.windowMemory=128m"];
        let git = vault::git_for(context, &path, &path).with(&[], &limits);
        let git = git.one_at_a_time(&format!("packing {directory}"));
        let packer =
            Self { git, objects: path.join("git/objects"), directory: directory.to_owned(), _lock: lock };
        Ok(path.join("git/HEAD").exists().then_some(packer))
    }

    /// Returns whether `work` has finished. If not, it leaves no half-written pack.
    pub async fn run(&self, context: &Context, work: impl Future<Output = Result<()>>) -> Result<bool> {
        let outcome = until_stop(context, work).await;
        if !matches!(outcome, Some(Ok(()))) {
            // This waits for the git that was cut short.
            self.git.bytes(&["version"]).await?;
            self.remove_leftovers(&Vault::open(context, &self.directory).await?);
        }
        outcome.transpose().map(|finished| finished.is_some())
    }

    /// What a git that was ended had half written. With both the packer and the vault held, none is writing.
    pub fn remove_leftovers(&self, _: &Vault) {
        let is_temporary = |file: &DirEntry| {
            file.file_name().to_str().is_some_and(|name| name.trim_start_matches('.').starts_with("tmp"))
        };
        for directory in entries(&self.objects).filter(is_temporary) {
            let _ = fs::remove_dir_all(directory.path());
        }
        for file in
            entries(&self.objects).flat_map(|directory| entries(&directory.path())).filter(is_temporary)
        {
            let _ = fs::remove_file(file.path());
        }
    }

    pub fn is_large(&self) -> bool {
        let packed: u64 = packs(&self.objects).iter().map(|(_, pack)| pack.len()).sum();
        packed + loose_sizes(&self.objects).iter().sum::<u64>() > REPACKED_BYTES
    }

    /// It keeps what nothing refers to, which a checkpoint that is being made may be about to.
    pub async fn repack(&self, context: &Context, spared: &[String]) -> Result<()> {
        // A backup would miss objects that move while it copies.
        let _no_backup = vault::between_backups(context).await?;
        let spared = Vec::from_iter(spared.iter().map(|name| format!("--keep-pack={name}")));
        let args = ["repack", "-a", "-d", "-n", "--quiet", "--keep-unreachable"];
        self.git
            .bytes(&Vec::from_iter(args.into_iter().chain(spared.iter().map(String::as_str))))
            .await
            .map(drop)
    }
}

fn entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    directory.read_dir().into_iter().flatten().flatten()
}

fn loose_sizes(objects: &Path) -> Vec<u64> {
    let directories = entries(objects).filter(|directory| directory.file_name().len() == 2);
    let files = directories.flat_map(|directory| entries(&directory.path()));
    files.filter_map(|file| Some(file.metadata().ok()?.len())).collect()
}

/// Newest first.
fn packs(objects: &Path) -> Vec<(String, Metadata)> {
    let described = |file: DirEntry| Some((file.file_name().into_string().ok()?, file.metadata().ok()?));
    let mut packs = Vec::from_iter(entries(&objects.join("pack")).filter_map(described));
    packs.retain(|(name, _)| name.ends_with(".pack"));
    packs.sort_by_key(|(_, pack)| std::cmp::Reverse(pack.modified().ok()));
    packs
}

/// The packs to leave as they are, or `None` if packing is not yet worth its cost.
fn packs_to_spare(objects: &Path) -> Option<Vec<String>> {
    let loose = loose_sizes(objects);
    let loose_bytes: u64 = loose.iter().sum();
    let (mut taken, mut taken_bytes, mut spared) = (0, 0, Vec::new());
    for (name, pack) in packs(objects) {
        if taken_bytes + pack.len() <= REPACKED_BYTES.max(4 * loose_bytes) {
            taken += 1;
            taken_bytes += pack.len();
        } else {
            spared.push(name);
        }
    }
    let is_due = loose_bytes >= MIB.max(taken_bytes / 8)
        || loose.len() > MOST_LOOSE_OBJECTS
        || taken > MOST_SMALL_PACKS;
    is_due.then_some(spared)
}
