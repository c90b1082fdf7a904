//! Keeping the latest builds loaded in a host, and showing what they do there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use hotplate_client::host::{PluginState, TrialNews, TryPlugin};
use hotplate_client::{Call, Client, Command, Error, Step};
use hotplate_subcommand::output;
use tokio_util::task::AbortOnDropHandle;

use crate::building::cargo::Library;
use crate::building::encoded;

struct Trial {
    library: PathBuf,
    /// The plugin that it is, if it is a script.
    script: Option<String>,
    is_offered: bool,
    /// Dropping one ends its call. The earlier one is kept until the host has let the later take over.
    followers: Vec<AbortOnDropHandle<()>>,
}

/// By the manifest of each package, or the path of each script.
#[derive(Default)]
pub struct Trials(BTreeMap<PathBuf, Trial>);

impl Trials {
    pub fn note_build(&mut self, Library { manifest, path, fresh }: Library) {
        let script = hotplate_core::plugin_of(&path);
        let new = || Trial {
            library: path.clone(),
            script: script.clone(),
            is_offered: false,
            followers: Vec::new(),
        };
        let trial = self.0.entry(manifest).or_insert_with(new);
        // Under another name it is another plugin, which would find its commands taken.
        if trial.library != path || (script.is_some() && trial.script != script) {
            *trial = new();
        }
        trial.followers.retain(|follower| !follower.is_finished());
        trial.is_offered &= fresh && !trial.followers.is_empty();
    }

    pub fn forget_host(&mut self) {
        self.0.values_mut().for_each(|trial| trial.is_offered = false);
    }

    pub fn offer_to(&mut self, client: &Client) -> Result<()> {
        for trial in self.0.values_mut().filter(|trial| !trial.is_offered && trial.library.exists()) {
            let library =
                client.endpoint().socket().is_none().then(|| encoded(&trial.library)).transpose()?;
            let request = TryPlugin { path: trial.library.display().to_string(), library };
            if let Ok(call) = client.begin(TryPlugin::NAME, &request) {
                trial.followers.push(AbortOnDropHandle::new(tokio::spawn(follow(call))));
                trial.is_offered = true;
            }
        }
        Ok(())
    }
}

async fn follow(mut call: Call) {
    loop {
        let news = match call.next().await {
            Ok(Step::Progress(news)) => serde_json::from_value(news),
            Err(Error::Call(error)) => return output::note(error),
            _ => return,
        };
        match news {
            Ok(TrialNews::Loaded(plugin)) => {
                output::note(format_args!("{} is loaded (generation {})", plugin.name, plugin.generation))
            }
            Ok(TrialNews::Failed(plugin)) => {
                let sequel = if plugin.state == PluginState::Active {
                    "; the last good code is still serving"
                } else {
                    ""
                };
                output::note(format_args!("{}{sequel}", plugin.error.unwrap_or_default()));
            }
            Ok(TrialNews::Log { plugin, level, message }) => {
                let _ = output::line(format_args!(
                    "{:>5} {plugin}: {message}",
                    format!("{level:?}").to_uppercase()
                ));
            }
            Ok(TrialNews::Commands { plugin, added, removed }) => {
                let changes = [("added", added), ("removed", removed)]
                    .into_iter()
                    .filter(|(_, names)| !names.is_empty());
                let changes: Vec<_> =
                    changes.map(|(how, names)| format!("{how} {}", names.join(", "))).collect();
                output::note(format_args!("{plugin}'s commands: {}", changes.join("; ")));
            }
            Ok(TrialNews::OldCode { plugin, generation, running }) if running.is_empty() => {
                output::note(format_args!("the old code of {plugin} (generation {generation}) has ended"))
            }
            Ok(TrialNews::OldCode { plugin, generation, running }) => output::note(format_args!(
                "old code of {plugin} (generation {generation}) is still running {}; `hotplate job cancel` ends a job",
                running.join(", ")
            )),
            _ => {}
        }
    }
}
