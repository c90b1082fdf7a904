//! What the host's commands ask of the loader.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hotplate_protocol::{Error, ErrorCode};
use tokio::sync::oneshot;

use super::Loader;
use super::install::{add_plugin, hidden_copy, remove_plugin};
use super::sources::Source;
use super::supervisor::{Reload, Report};
use crate::state::to_json;

/// Each but the last is a call to answer.
pub enum LoadRequest {
    Reload { name: String, call: u64 },
    Try { path: PathBuf, library: Option<Vec<u8>>, call: u64 },
    Add { library: Vec<u8>, dry_run: bool, call: u64 },
    Remove { name: String, call: u64 },
    Rescan,
}

impl Loader {
    pub(super) async fn obey(&mut self, request: LoadRequest) {
        let (call, outcome) = match request {
            LoadRequest::Reload { name, call } => {
                return drop(self.apply_changes(Some((name, Reload::Answering(call)))).await);
            }
            LoadRequest::Try { path, library, call } => match self.begin_trial(path, library, call).await {
                Ok(plugin) => return drop(self.apply_changes(Some((plugin, Reload::Forced))).await),
                Err(error) => (call, Err(error)),
            },
            LoadRequest::Add { library, dry_run, call } => (call, self.add(&library, dry_run).await),
            LoadRequest::Remove { name, call } => (call, self.remove(&name).await),
            LoadRequest::Rescan => return drop(self.apply_changes(None).await),
        };
        self.host.lock().finish_call(call, outcome.as_deref());
    }

    /// Returns the plugin that the library holds.
    async fn begin_trial(
        &mut self,
        path: PathBuf,
        sent: Option<Vec<u8>>,
        call: u64,
    ) -> Result<String, Error> {
        let (scanner, original) = (self.scanner.clone(), path.clone());
        let staged = tokio::task::spawn_blocking(move || {
            let scanner = scanner.lock();
            let copy = sent
                .map(|bytes| hidden_copy(&bytes[..], &scanner.scratch_dir))
                .transpose()
                .map_err(|error| error.to_string())?;
            scanner.admit(copy.as_ref().map_or(&original, |copy| copy.path()))
        });
        let library = staged.await.map_err(|error| error.to_string()).flatten().map_err(|problem| {
            Error::new(ErrorCode::Failed, format_args!("cannot load {}: {problem}", path.display()))
        })?;
        let plugin = library.plugin.clone();
        self.check_enabled(&plugin)?;
        let mut state = self.host.lock();
        if !state.calls.is_trial(call) {
            return Err(Error::new(ErrorCode::Cancelled, "the call has ended"));
        }
        let source = Source::Library { path, library: Arc::new(library), displaces: None, on_trial: true };
        state.begin_trial(call, &plugin, source);
        Ok(plugin)
    }

    async fn add(&mut self, library: &[u8], dry_run: bool) -> Result<Vec<u8>, Error> {
        let (loaded, settings) = (self.host.lock().describe(), self.settings.current.clone());
        let added = add_plugin(&settings, library, Path::new("the library"), Some(&loaded), dry_run).await?;
        if !dry_run
            && let Some(refusal) =
                outcome_of(self.apply_changes(Some((added.manifest.name.clone(), Reload::Forced))).await)
                    .await
        {
            return Err(Error::new(refusal.code, format_args!("it was added, but {refusal}")));
        }
        Ok(to_json(&added))
    }

    async fn remove(&mut self, name: &str) -> Result<Vec<u8>, Error> {
        remove_plugin(&self.settings.current, name)?;
        self.apply_changes(None).await;
        self.settled(name).await;
        Ok(to_json(&()))
    }
}

async fn outcome_of(report: Option<oneshot::Receiver<Report>>) -> Option<Error> {
    report?.await.ok()?.refusal
}
