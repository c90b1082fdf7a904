//! Which of the installed plugins came from which git repository: `.sources.json` in the user's plugin directory.

use std::collections::BTreeMap;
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
    /// The sum of each as it last came from there. An installed one that has another sum is the user's own.
    pub plugins: BTreeMap<String, String>,
}

impl Repository {
    pub fn is(&self, other: &Self) -> bool {
        (&self.url, self.all, &self.package) == (&other.url, other.all, &other.package)
    }
}

/// How things were before the last update.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Before {
    /// Those that it changed, as they were and as it left them.
    pub repositories: Vec<Repository>,
    pub successors: Vec<Repository>,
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
        let only_in = |one: &Record, other: &Record| {
            one.repositories.iter().filter(|known| !other.repositories.contains(known)).cloned().collect()
        };
        let (repositories, successors) =
            (only_in(&self.saved, &self.record), only_in(&self.record, &self.saved));
        self.record.before = Some(Before { repositories, successors, plugins });
    }

    /// If this build has come from git, a later update may replace it, as it is not the user's own.
    pub fn note_rollback(&mut self, plugin: &str, sum: &str) {
        let mut earlier =
            self.record.before.iter().flat_map(|before| before.repositories.iter().chain(&before.successors));
        if earlier.any(|repository| repository.plugins.get(plugin).is_some_and(|known| known == sum)) {
            let sums = self
                .record
                .repositories
                .iter_mut()
                .filter_map(|repository| repository.plugins.get_mut(plugin));
            sums.for_each(|known| sum.clone_into(known));
        }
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
