//! Adding builds to a running host. They are tried first, and written in place only if all have started.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hotplate_protocol::host::PluginState;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Report, to_json};

use super::held::Held;
use super::install::{Change, cannot_write, check_staged, plugin_dir};
use super::live_settings::is_enabled;
use super::queue::Reply;
use super::scanning::{Loader, Tried, Wording};
use super::script::is_script;
use super::sources::Source;

/// `path` is where the build would go, and still holds the one before.
fn verdict(Report { is_up_to_date, refusal, info }: Report, path: &str) -> Result<(), Error> {
    let problem = match (refusal, info.map(|info| info.state)) {
        (None, Some(PluginState::Active)) if is_up_to_date => return Ok(()),
        (Some(refusal), _) => refusal,
        (None, Some(PluginState::Starting)) => {
            Error::new(ErrorCode::Failed, "its on_start has not ended in time (limits.plugin_start)")
        }
        (None, _) => Error::new(ErrorCode::Failed, "it did not stay loaded"),
    };
    Err(Error::new(problem.code, problem.message.replacen(path, "the new build", 1)))
}

fn with_nothing_added(error: Error) -> Error {
    Error::new(error.code, format_args!("{}; nothing was added", error.message))
}

impl Loader {
    pub(super) async fn add_sent(&mut self, reply: Reply, bytes: &[u8], dry_run: bool) {
        let unpack = |directory| Held::unpacked(bytes, directory).map_err(cannot_write(directory));
        match plugin_dir(&self.settings.current).and_then(unpack) {
            Ok(sent) => self.add_one(reply, &sent.path, dry_run).await,
            Err(error) => reply.send(Err(error)),
        }
    }

    pub(super) async fn add_one(&mut self, reply: Reply, build: &Path, dry_run: bool) {
        match self.stage(&[build], Vec::new()).await {
            Ok(change) if dry_run => {
                reply.send(Ok(to_json(&change.builds.first().map(|staged| &staged.plugin))))
            }
            Err(error) if dry_run => reply.send(Err(error)),
            staged => self.try_out(reply, staged, |added| to_json(&added.first())),
        }
    }

    pub(super) async fn add_staged(&mut self, reply: Reply, paths: &[PathBuf], remove: Vec<String>) {
        if let Err(error) = paths.iter().try_for_each(|path| check_staged(&self.settings.current, path)) {
            return reply.send(Err(error));
        }
        let staged = self.stage(&Vec::from_iter(paths.iter().map(PathBuf::as_path)), remove).await;
        self.try_out(reply, staged, |added| to_json(&added));
    }

    async fn stage(&mut self, builds: &[&Path], remove: Vec<String>) -> Result<Change, Error> {
        self.settings.refresh();
        let loaded = self.router.read(|router| router.describe());
        let shown_as = |build| Path::new(if is_script(build) { "the script" } else { "the library" });
        let builds = Vec::from_iter(builds.iter().map(|&build| (build, shown_as(build))));
        Change::stage(&self.settings.current, &builds, remove, Some(loaded)).await
    }

    fn try_out(&mut self, reply: Reply, staged: Result<Change, Error>, wording: Wording) {
        let (names, change) = match staged.and_then(|change| Ok((self.put_first(&change)?, change))) {
            Ok(ready) => ready,
            Err(error) => return reply.send(Err(with_nothing_added(error))),
        };
        // An `on_start` may take long, and must not hold up other plugins' loads.
        let (reports, tried) = (self.rescan(&names, true), self.tried.0.clone());
        tokio::spawn(
            async move { tried.send(Tried { reports: reports.await, change, reply, wording }).is_ok() },
        );
    }

    /// Returns the plugins that are to be tried, which are those that are not turned off.
    fn put_first(&mut self, change: &Change) -> Result<Vec<String>, Error> {
        let is_busy = |name: &&str| self.being_added.contains_key(*name) || self.making_way.contains(*name);
        if let Some(name) = change.names().find(is_busy) {
            return Err(Error::new(
                ErrorCode::Conflict,
                format_args!("another build of `{name}` is being added"),
            ));
        }
        let mut sources = Vec::new();
        for staged in change.builds.iter().filter(|staged| is_enabled(&self.settings.current, staged.name()))
        {
            let library = self
                .scanner
                .admit(staged.path())
                .map_err(|problem| Error::new(ErrorCode::Failed, problem))?;
            let path = staged.plugin.path.clone().into();
            let source =
                Source::Library { path, library: Arc::new(library), displaces: None, on_trial: false };
            sources.push((staged.name().to_owned(), source));
        }
        let names = sources.iter().map(|(name, _)| name.clone()).collect();
        self.being_added.extend(sources);
        let mut wanted = self.router.read(|router| router.describe()).commands;
        let commands = || change.builds.iter().flat_map(|staged| &staged.plugin.manifest.commands);
        wanted.retain(|loaded| commands().any(|command| command.name == loaded.info.name));
        let owners = wanted.into_iter().filter_map(|loaded| loaded.plugin);
        self.making_way.extend(owners.filter(|owner| change.removed.contains(owner)));
        Ok(names)
    }

    /// Either way, the plugins then run what their directories hold.
    pub(super) fn finish_adding(&mut self, Tried { mut reports, change, reply, wording }: Tried) {
        let names = Vec::from_iter(change.names().map(str::to_owned));
        let has_started = change.builds.iter().try_for_each(|staged| {
            let outcome =
                reports.remove(staged.name()).map_or(Ok(()), |report| verdict(report, &staged.plugin.path));
            let subject = if names.len() > 1 { format!("{}: ", staged.name()) } else { String::new() };
            outcome.map_err(|error| with_nothing_added(Error::new(error.code, subject + &error.message)))
        });
        let outcome = has_started.and_then(|()| change.install());
        self.being_added.retain(|name, _| !names.contains(name));
        self.making_way.retain(|name| !names.contains(name));
        let settled = self.rescan(&names, false);
        reply.send_later(async move {
            settled.await;
            outcome.map(|added| wording(&added))
        });
    }
}
