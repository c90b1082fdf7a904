//! One directory's git store, which its tasks share.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use hotplate_git::{Git, Journal, Lock};
use hotplate_sdk::prelude::*;
use sha2::{Digest, Sha256};

/// Part of each store's path.
const FORMAT: &str = "1";
/// Whatever the directory's own attributes say, files are kept byte for byte, and no driver of the user's runs.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n";
/// Always the same, so that a directory that has not changed has the same commit.
const COMMIT_DATE: &str = "1000000000 +0000";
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
    /// What its user should know of an undo that was found interrupted.
    pub recovery_note: Option<String>,
    lock: Lock,
}

/// Waits until `hotplate backup` is not copying, and keeps it waiting meanwhile.
pub async fn between_backups(context: &Context) -> Result<Lock> {
    let own = context.own_directory()?;
    Lock::shared_on(own.parent().unwrap_or(own)).await
}

/// On the vault at `path`.
pub fn git_for(context: &Context, path: &Path, work_tree: &Path) -> Git {
    let (git_dir, work_tree) = (path.join("git"), work_tree.to_string_lossy());
    let variables = [
        ("GIT_DIR", &*git_dir.to_string_lossy()),
        ("GIT_WORK_TREE", &work_tree),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_CONFIG_COUNT", "0"),
        ("GIT_AUTHOR_DATE", COMMIT_DATE),
        ("GIT_COMMITTER_DATE", COMMIT_DATE),
    ];
    Git::new(context).with(&variables, &["-C", &work_tree])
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
        let work_tree = Some(Path::new(directory)).filter(|top| top.is_dir()).unwrap_or(&path);
        let git = git_for(context, &path, work_tree);
        let vault = Self { git, directory: directory.into(), path, recovery_note: None, lock };
        if git_dir.join("index.lock").exists() {
            // This waits for the git of a checkpoint that was cut short. One that was killed has left its lock.
            vault.index_writer().bytes(&["version"]).await?;
        }
        for name in ["index.lock", "packed-refs.lock", "packed-refs.new"] {
            let _ = fs::remove_file(git_dir.join(name));
        }
        Ok(vault)
    }

    pub fn index_writer(&self) -> Git {
        self.git.one_at_a_time(&format!("index {}", self.directory.display()))
    }

    pub fn journal(&self) -> Journal {
        Journal::at(self.path.join("journal"), &self.directory, &self.lock)
    }

    pub fn git_file(&self, name: &str) -> PathBuf {
        self.path.join("git").join(name)
    }

    /// Keeps checkpoints for as long as their task.
    pub async fn keep(&self, task: &str, commits: &[&str]) -> Result<()> {
        let (refs, mut updates) = (refs_of(task), String::new());
        for commit in BTreeSet::from_iter(commits) {
            // Git would refuse this ref for ever, if one that was killed had left its lock.
            let _ = fs::remove_file(self.git_file(&format!("{refs}{commit}.lock")));
            updates.push_str(&format!("update {refs}{commit} {commit}\n"));
        }
        self.git.feed(&["update-ref", "--stdin"], updates.as_bytes()).await.map(drop)
    }

    /// Lets go of a task's checkpoints. Returns whether other tasks have any; if not, it deletes everything.
    pub async fn release(&self, task: &str) -> Result<bool> {
        let deletions =
            self.git.bytes(&["for-each-ref", "--format=delete %(refname)", &refs_of(task)]).await?;
        self.git.feed(&["update-ref", "--stdin"], &deletions).await?;
        let is_needed = !self.git.bytes(&["for-each-ref", "--count=1"]).await?.is_empty();
        if !is_needed {
            // The locks' files stay, since others may be waiting for them.
            for name in [crate::notes::MODES_FILE, crate::notes::RECENT_FILE] {
                let _ = fs::remove_file(self.path.join(name));
            }
            fs::remove_file(self.git_file("HEAD"))?;
            fs::remove_dir_all(self.git_file(""))?;
        }
        Ok(is_needed)
    }
}

/// An imported task's id may hold what a ref's name cannot.
fn refs_of(task: &str) -> String {
    format!("refs/tasks/{}/", task.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
}
