//! The loader's thread, and what the host's commands ask of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use hotplate_protocol::{Error, ErrorCode, did_you_mean};
use hotplate_router::{CallId, Input, LoadRequest, to_json};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::held::Held;
use super::install::{previous_build, remove_plugin};
use super::live_settings::is_enabled;
use super::queue::{LoaderInbox, Reply, reloaded};
use super::scanning::Loader;
use super::sources::Source;
use crate::error::StartError;

impl Loader {
    /// Returns once the plugins that are there now have loaded. It goes on watching until the guard is dropped.
    pub async fn start(mut self, inbox: LoaderInbox) -> Result<DropGuard, StartError> {
        let (runtime, unwanted, (loaded, outcome)) =
            (tokio::runtime::Handle::current(), CancellationToken::new(), oneshot::channel());
        let (guard, scratch_dir) = (unwanted.clone().drop_guard(), self.scanner.scratch_dir.clone());
        let work = async move {
            let outcome = self.load_all().await;
            let is_up = outcome.is_ok();
            if loaded.send(outcome).is_ok() && is_up {
                self.serve(inbox).await;
            }
        };
        let thread = std::thread::Builder::new().name("loader".into());
        let failed = StartError::about("the loader's directory", &scratch_dir);
        thread
            .spawn(move || runtime.block_on(unwanted.run_until_cancelled(work)))
            .map_err(|error| failed(error.to_string()))?;
        outcome.await.map_err(|error| failed(error.to_string()))?.map(|()| guard)
    }

    async fn serve(&mut self, mut inbox: LoaderInbox) {
        // Most private hosts have gone by then.
        let delay = if self.router.identity().private { Duration::from_secs(1) } else { Duration::ZERO };
        let mut copies_due = Some(Instant::now() + delay);
        loop {
            let due = self.scanner.next_due().into_iter().chain(self.settings.next_due()).min();
            let request = tokio::select! {
                () = sleep_until(due.map_or_else(Instant::now, Into::into)), if due.is_some() => None,
                Some(()) = OptionFuture::from(copies_due.map(sleep_until)) => {
                    copies_due = None;
                    self.scanner.copy_scripts();
                    continue;
                }
                () = self.watcher.changed() => None,
                Some(plugin) = self.displacers.1.recv() => {
                    self.scanner.forget_displaced(&plugin);
                    None
                }
                Some(tried) = self.tried.1.recv() => {
                    self.finish_adding(tried);
                    continue;
                }
                Some(request) = inbox.recv() => request,
            };
            match request {
                Some((reply, request)) => self.obey(reply, request).await,
                None => drop(self.rescan(&[], false)),
            }
        }
    }

    async fn obey(&mut self, reply: Reply, request: LoadRequest) {
        match request {
            LoadRequest::Reload { name } => self.reload(reply, &name),
            LoadRequest::Try { path, library } => match self.begin_trial(reply.call, path, library) {
                Ok(Some(plugin)) => drop(self.rescan(&[plugin], true)),
                Ok(None) => {}
                Err(error) => reply.send(Err(error)),
            },
            LoadRequest::Add { library, dry_run } => self.add_sent(reply, &library, dry_run).await,
            LoadRequest::AddStaged { paths, remove } => self.add_staged(reply, &paths, remove).await,
            LoadRequest::RollBack { name, dry_run } => match previous_build(&self.settings.current, &name) {
                Ok(previous) => self.add_one(reply, &previous, dry_run).await,
                Err(error) => reply.send(Err(error)),
            },
            LoadRequest::ListRollbacks { mut plugins } => {
                plugins.retain(|name| previous_build(&self.settings.current, name).is_ok());
                reply.send(Ok(to_json(&plugins)));
            }
            LoadRequest::Remove { name } => match remove_plugin(&self.settings.current, &name) {
                Ok(_) => {
                    let report = self.rescan(&[name], false);
                    reply.send_later(async {
                        report.await;
                        Ok(to_json(&()))
                    });
                }
                Err(error) => reply.send(Err(error)),
            },
        }
    }

    fn reload(&mut self, reply: Reply, name: &str) {
        let awaited = [name.to_owned()];
        let found = self.find(&awaited);
        let verdict = if found.contains_key(name) {
            self.check_enabled(name)
        } else {
            let hint = did_you_mean(name, found.keys().map(String::as_str));
            Err(Error::new(ErrorCode::NotFound, format_args!("there is no plugin `{name:.200}`{hint}")))
        };
        let reports = self.offer_all(found, &awaited, verdict.is_ok());
        let report = async { reports.await.into_values().next().unwrap_or_default() };
        match verdict {
            Ok(()) => reply.send_later(reloaded(report)),
            Err(error) => reply.send(Err(error)),
        }
    }

    fn check_enabled(&self, name: &str) -> Result<(), Error> {
        if is_enabled(&self.settings.current, name) {
            return Ok(());
        }
        let problem = format!("the plugin `{name}` is turned off by plugins.{name}.enabled");
        Err(Error::new(ErrorCode::Unavailable, problem))
    }

    /// Returns the plugin that the library holds, unless the call has ended meanwhile.
    fn begin_trial(
        &mut self,
        call: CallId,
        path: PathBuf,
        sent: Option<Vec<u8>>,
    ) -> Result<Option<String>, Error> {
        let copy = sent.map(|bytes| Held::unpacked(&bytes, &self.scanner.scratch_dir)).transpose();
        let library = copy
            .map_err(|error| error.to_string())
            .and_then(|copy| self.scanner.admit(copy.as_ref().map_or(&path, |copy| &copy.path)))
            .map_err(|problem| {
                Error::new(ErrorCode::Failed, format_args!("cannot load {}: {problem}", path.display()))
            })?;
        let plugin = library.plugin.clone();
        self.check_enabled(&plugin)?;
        self.router.handle(Input::TrialStaged(call, &plugin));
        if self.router.read(|router| router.trial_of(&plugin)) != Some(call) {
            return Ok(None);
        }
        let source = Source::Library { path, library: Arc::new(library), displaces: None, on_trial: true };
        self.trials.insert(plugin.clone(), (call, source));
        Ok(Some(plugin))
    }
}
