//! Keeping the latest builds loaded in a host, and showing what they do there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hotplate_client::host::{PluginState, TrialNews, TryPlugin};
use hotplate_client::{Call, Client, Command, Error, Step};
use tokio::task::JoinSet;

use crate::building::cargo::Library;
use crate::output;

#[derive(Default)]
pub struct Trials {
    /// By package. `true` once the present host has been given it.
    latest: BTreeMap<String, (PathBuf, bool)>,
    followers: JoinSet<()>,
}

impl Trials {
    pub fn note_build(&mut self, Library { package, path, fresh }: Library) {
        if fresh && self.latest.contains_key(&package) {
            return;
        }
        self.latest.insert(package, (path, false));
    }

    pub fn forget_host(&mut self) {
        self.latest.values_mut().for_each(|(_, is_offered)| *is_offered = false);
    }

    pub fn offer_to(&mut self, client: &Client) {
        while self.followers.try_join_next().is_some() {}
        for (package, (path, is_offered)) in self.latest.iter_mut().filter(|(_, (_, is_offered))| !is_offered)
        {
            if let Ok(call) = client.begin(TryPlugin::NAME, &TryPlugin { path: path.display().to_string() }) {
                self.followers.spawn(follow(package.clone(), call));
                *is_offered = true;
            }
        }
    }
}

async fn follow(package: String, mut call: Call) {
    let mut name = package;
    loop {
        let news = match call.next().await {
            Ok(Step::Progress(news)) => serde_json::from_value(news),
            Err(Error::Call(error)) => return output::note(error),
            _ => return,
        };
        match news {
            Ok(TrialNews::Loaded(plugin)) => {
                name = plugin.name;
                output::note(format_args!("{name} is loaded (generation {})", plugin.generation));
            }
            Ok(TrialNews::Failed(plugin)) => {
                let sequel = if plugin.state == PluginState::Active {
                    "; the last good code is still serving"
                } else {
                    ""
                };
                output::note(format_args!("{}{sequel}", plugin.error.unwrap_or_default()));
            }
            Ok(TrialNews::Log { level, message }) => {
                let level = format!("{level:?}").to_uppercase();
                let _ = output::line(format_args!("{level:>5} {name}: {message}"));
            }
            _ => {}
        }
    }
}
