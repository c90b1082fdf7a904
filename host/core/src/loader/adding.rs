//! Adding a build to a running host. It is tried first, and only one that has started is written in place.

use std::path::Path;
use std::sync::Arc;

use hotplate_protocol::host::PluginState;
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Report, to_json};

use super::held::Held;
use super::install::{Staged, cannot_write, plugin_dir, stage_plugin};
use super::live_settings::is_enabled;
use super::queue::Reply;
use super::scanning::{Loader, Tried};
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
    let cause = problem.message.replacen(path, "the new build", 1);
    Err(Error::new(problem.code, format_args!("{cause}; nothing was added")))
}

impl Loader {
    pub(super) async fn add_sent(&mut self, reply: Reply, bytes: &[u8], dry_run: bool) {
        let unpack = |directory| Held::unpacked(bytes, directory).map_err(cannot_write(directory));
        let sent = plugin_dir(&self.settings.current).and_then(unpack);
        self.add(reply, sent.as_ref().map(|sent| &*sent.path), dry_run).await
    }

    pub(super) async fn add(&mut self, reply: Reply, build: Result<&Path, &Error>, dry_run: bool) {
        let build = match build {
            Ok(build) => build,
            Err(error) => return reply.send(Err(error.clone())),
        };
        self.settings.refresh();
        let loaded = self.router.read(|router| router.describe());
        let shown_as = Path::new(if is_script(build) { "the script" } else { "the library" });
        let staged = match stage_plugin(&self.settings.current, build, shown_as, Some(&loaded), dry_run).await
        {
            Ok(staged) if !dry_run => staged,
            outcome => return reply.send(outcome.map(|checked| to_json(&checked.plugin))),
        };
        let name = staged.plugin.manifest.name.clone();
        if !is_enabled(&self.settings.current, &name) {
            return reply.send(staged.install().map(|added| to_json(&added)));
        }
        if let Err(error) = self.put_first(&staged) {
            return reply.send(Err(error));
        }
        // An `on_start` may take long, and must not hold up other plugins' loads.
        let (report, tried) = (self.rescan(Some(&name), true), self.tried.0.clone());
        tokio::spawn(async move { tried.send(Tried { report: report.await, staged, reply }).is_ok() });
    }

    fn put_first(&mut self, staged: &Staged) -> Result<(), Error> {
        let name = &staged.plugin.manifest.name;
        if self.being_added.contains_key(name) {
            let problem = format!("another build of `{name}` is being added; nothing was changed");
            return Err(Error::new(ErrorCode::Conflict, problem));
        }
        let library =
            self.scanner.admit(staged.path()).map_err(|problem| Error::new(ErrorCode::Failed, problem))?;
        let path = staged.plugin.path.clone().into();
        let source = Source::Library { path, library: Arc::new(library), displaces: None, on_trial: false };
        self.being_added.insert(name.clone(), source);
        Ok(())
    }

    /// Either way, the plugin then runs what its directories hold.
    pub(super) fn finish_adding(&mut self, Tried { report, staged, reply }: Tried) {
        let name = staged.plugin.manifest.name.clone();
        let outcome = verdict(report, &staged.plugin.path).and_then(|()| staged.install());
        self.being_added.remove(&name);
        let settled = self.rescan(Some(&name), false);
        reply.send_later(async move {
            settled.await;
            outcome.map(|added| to_json(&added))
        });
    }
}
