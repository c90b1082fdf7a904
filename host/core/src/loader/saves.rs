//! Following scripts that are in no plugin directory, for `hotplate dev`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::look::Look;
use super::settling::Settling;
use super::watcher::Watcher;

pub struct ScriptSaves {
    /// Each with how it looked when it was last reported.
    scripts: BTreeMap<PathBuf, Option<Look>>,
    watcher: Watcher,
    settling: Settling<PathBuf, Look>,
}

impl ScriptSaves {
    pub fn of(scripts: &[PathBuf], poll_interval: Option<Duration>) -> Self {
        let scripts = scripts.iter().map(|script| (script.clone(), None)).collect();
        Self { scripts, watcher: Watcher::new(poll_interval), settling: Settling::new() }
    }

    /// The scripts that have been saved since the last call, which at first is all of them.
    pub async fn next(&mut self) -> Vec<PathBuf> {
        loop {
            self.watcher.aim(&[], self.scripts.keys().cloned());
            let saved = self.look_for_saves();
            if !saved.is_empty() {
                return saved;
            }
            match self.settling.next_due() {
                Some(due) => _ = timeout_at(due.into(), self.watcher.changed()).await,
                None => self.watcher.changed().await,
            }
        }
    }

    fn look_for_saves(&mut self) -> Vec<PathBuf> {
        let (now, mut saved) = (Instant::now(), Vec::new());
        for (script, known) in self.scripts.iter_mut().filter(|(script, _)| script.exists()) {
            let look = Look::at(script);
            let must_settle = known.is_some() && script.is_dir();
            let delay = if must_settle { look.folder_delay(*known) } else { Duration::ZERO };
            if *known != Some(look) && self.settling.has_settled(script.clone(), look, delay, now) {
                *known = Some(look);
                saved.push(script.clone());
            }
        }
        self.settling.end_look();
        saved
    }
}
