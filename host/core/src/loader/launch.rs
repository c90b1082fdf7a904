//! Performing `Effect::Launch`.

use std::collections::HashSet;

use hotplate_protocol::host::Isolation;
use hotplate_router::{Build, GenerationId, Input};
use tokio_util::task::TaskTracker;

use super::handshake::{Purpose, launch};
use super::recipe::Recipe;
use super::sources::Source;
use crate::shared_router::SharedRouter;

pub struct Launcher {
    router: SharedRouter,
    links: TaskTracker,
    /// The plugins that have had their first load.
    launched: HashSet<String>,
}

impl Launcher {
    pub fn new(router: &SharedRouter, links: &TaskTracker) -> Self {
        Self { router: router.clone(), links: links.clone(), launched: HashSet::new() }
    }

    /// Code in the host's own process can never be unloaded, so only a plugin's first load may go there.
    fn isolation_for(&mut self, Recipe { plugin, source, settings, .. }: &Recipe) -> Isolation {
        let is_first = match source {
            Source::Embedded(_) => return Isolation::InProcess,
            source if source.script().is_some() => return Isolation::Worker,
            Source::Broken { .. } => !self.launched.contains(plugin),
            source => !source.is_on_trial() && self.launched.insert(plugin.clone()),
        };
        settings
            .config
            .plugins
            .get(plugin)
            .filter(|_| is_first)
            .map(|table| table.isolation)
            .unwrap_or_default()
    }

    pub fn launch(&mut self, generation: GenerationId, build: &Build) {
        let Ok(recipe) = build.recipe.clone().downcast::<Recipe>() else { return };
        let (router, isolation) = (self.router.clone(), self.isolation_for(&recipe));
        self.links.spawn(async move {
            let launching = launch(router.identity(), Purpose::Serve(&router), &recipe, isolation);
            let Some(launched) = router.stopping().run_until_cancelled(launching).await else { return };
            // A script may import from its copy for as long as it runs.
            let _copy = recipe.source.script().cloned();
            drop(recipe);
            match launched {
                Ok((link, handshake)) => {
                    let signals = router.add_link(generation);
                    router.handle(Input::Launched(generation, isolation, Ok(Box::new(handshake))));
                    link.pump(&router, generation, &signals).await;
                }
                Err(error) => router.handle(Input::Launched(generation, isolation, Err(error))),
            }
        });
    }
}
