//! Which of the installed plugins came from which git repository: `.sources.json` in the user's plugin directory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use hotplate_core::config::{Settings, create_private_dir};
use hotplate_core::{installed_build, plugin_dir, sum_of};
use serde::{Deserialize, Serialize};

const FORMAT: u64 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    pub url: String,
    /// What an update follows. By default, the default branch.
    pub revision: Option<String>,
    pub commit: String,
    /// An update also brings its new plugins, and takes those away that it no longer has.
    pub all: bool,
    /// Unless it is `all`, what chooses its one plugin.
    pub package: Option<String>,
    /// The sum of each as it was installed.
    pub plugins: BTreeMap<String, String>,
    /// Its plugins that the user has replaced with others.
    pub left_alone: BTreeSet<String>,
}

/// How things were before the last update.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Before {
    pub repositories: Vec<Repository>,
    /// The sum of each plugin that it changed, or `None` for one that it brought.
    pub plugins: BTreeMap<String, Option<String>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    format: u64,
    pub repositories: Vec<Repository>,
    pub before: Option<Before>,
}

/// No other command changes it meanwhile.
pub struct Sources {
    pub record: Record,
    saved: Record,
    path: PathBuf,
    _lock: File,
}

pub fn installed_sum(settings: &Settings, plugin: &str) -> Option<String> {
    sum_of(&installed_build(settings, plugin)?)
}

impl Sources {
    pub fn open(settings: &Settings) -> Result<Self> {
        let directory = plugin_dir(settings)?;
        let lock = create_private_dir(directory).and_then(|()| File::open(directory));
        let lock =
            lock.with_context(|| format!("cannot write in the plugin directory {}", directory.display()))?;
        // Not every file system has locks.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            hotplate_subcommand::output::note("waiting for another command that is changing the plugins");
            lock.lock()?;
        }
        let path = directory.join(".sources.json");
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Record { format: FORMAT, repositories: Vec::new(), before: None })
            }
            bytes => {
                let record: serde_json::Value = serde_json::from_slice(&bytes?)?;
                if record["format"].as_u64() > Some(FORMAT) {
                    bail!("a newer Hotplate has written it");
                }
                Ok(serde_json::from_value(record)?)
            }
        };
        let record = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { saved: record.clone(), record, path, _lock: lock })
    }

    /// Notes what a change of these plugins is about to replace, for a rollback of the whole.
    pub fn remember<'a>(&mut self, settings: &Settings, plugins: impl Iterator<Item = &'a str>) {
        let plugins =
            BTreeMap::from_iter(plugins.map(|name| (name.to_owned(), installed_sum(settings, name))));
        if !plugins.is_empty() {
            self.record.before = Some(Before { repositories: self.saved.repositories.clone(), plugins });
        }
    }

    /// This plugin now comes from elsewhere.
    pub fn leave_alone(&mut self, plugin: &str) {
        for repository in &mut self.record.repositories {
            repository.left_alone.extend(repository.plugins.remove(plugin).map(|_| plugin.to_owned()));
        }
        self.record.repositories.retain(|repository| repository.all || !repository.plugins.is_empty());
    }

    pub fn save(self) -> Result<()> {
        if self.record == self.saved {
            return Ok(());
        }
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
            file.write_all(&serde_json::to_vec_pretty(&self.record)?)?;
            file.as_file().sync_all()?;
            anyhow::Ok(file.persist(&self.path).map(drop)?)
        };
        write().with_context(|| {
            format!("the plugins have changed, but {} cannot be written", self.path.display())
        })
    }
}
