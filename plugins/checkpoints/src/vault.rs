//! One directory's git store, which its tasks share.

use std::fs;
use std::path::{Path, PathBuf};

use hotplate_git::{Git, Lock};
use hotplate_sdk::prelude::*;
use sha2::{Digest, Sha256};

/// Part of each store's path.
const FORMAT: &str = "1";
/// Whatever the directory's own attributes say, files are kept byte for byte, and no driver of the user's runs.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n";
const CONFIG: &str = "[core]
repositoryFormatVersion = 0
fileMode = true
symlinks = true
protectNTFS = false
protectHFS = false
excludesFile = /dev/null
attributesFile = /dev/null
logAllRefUpdates = false
compression = 1
fsync = committed
fsyncMethod = batch
[index]
version = 4
skipHash = true
[merge]
directoryRenames = false
[gc]
auto = 0
";

pub struct Vault {
    pub git: Git,
    /// What it records.
    pub directory: PathBuf,
    pub path: PathBuf,
    _lock: Lock,
}

pub fn path_for(context: &Context, directory: &str) -> Result<PathBuf> {
    let name: String = Sha256::digest(directory)[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(context.own_directory()?.join(FORMAT).join(name))
}

impl Vault {
    /// Waits until no other call or host is using it. `directory` need not exist any more.
    pub async fn open(context: &Context, directory: &str) -> Result<Self> {
        let path = path_for(context, directory)?;
        fs::create_dir_all(&path)?;
        let lock = Lock::on(&path.join("lock")).await?;
        let git_dir = path.join("git");
        if !git_dir.join("HEAD").exists() {
            ["objects", "refs", "info"].iter().try_for_each(|name| fs::create_dir_all(git_dir.join(name)))?;
            for (name, content) in
                [("config", CONFIG), ("info/attributes", ATTRIBUTES), ("HEAD", "ref: refs/heads/none\n")]
            {
                fs::write(git_dir.join(name), content)?;
            }
        }
        // Only a git that was killed can have left it.
        let _ = fs::remove_file(git_dir.join("index.lock"));
        let work_tree = if Path::new(directory).is_dir() { directory.into() } else { path.to_string_lossy() };
        let variables = [
            ("GIT_DIR", &*git_dir.to_string_lossy()),
            ("GIT_WORK_TREE", &work_tree),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ];
        let git = Git::new(context).with(&variables, &["-C", &work_tree]);
        Ok(Self { git, directory: directory.into(), path, _lock: lock })
    }

    pub fn git_file(&self, name: &str) -> PathBuf {
        self.path.join("git").join(name)
    }

    /// Keeps a checkpoint for as long as its task.
    pub async fn keep(&self, task: &str, checkpoint: &str) -> Result<()> {
        self.git.bytes(&["update-ref", &format!("{}{checkpoint}", refs_of(task)), checkpoint]).await.map(drop)
    }

    pub async fn release(&self, task: &str) -> Result<()> {
        let deletions =
            self.git.bytes(&["for-each-ref", "--format=delete %(refname)", &refs_of(task)]).await?;
        self.git.feed(&["update-ref", "--stdin"], &deletions).await?;
        if self.git.bytes(&["for-each-ref", "--count=1"]).await?.is_empty() {
            // The lock's file stays, since others may be waiting for it.
            for name in [crate::notes::MODES_FILE, crate::notes::RECENT_FILE] {
                let _ = fs::remove_file(self.path.join(name));
            }
            fs::remove_file(self.git_file("HEAD"))?;
            fs::remove_dir_all(self.git_file(""))?;
        }
        Ok(())
    }

    /// Deletes what no task needs any more.
    pub async fn sweep(&self) -> Result<()> {
        self.git.bytes(&["gc", "--quiet", "--prune=now"]).await.map(drop)
    }
}

/// An imported task's id may hold what a ref's name cannot.
fn refs_of(task: &str) -> String {
    format!("refs/tasks/{}/", task.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
}
