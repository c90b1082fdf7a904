//! Performing `Effect::Launch` and `Effect::Describe`.

use std::collections::HashSet;

use hotplate_protocol::host::Isolation;
use hotplate_router::{Build, GenerationId, Handshake, Input};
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

    fn is_first_load(&mut self, Recipe { plugin, source, .. }: &Recipe) -> bool {
        match source {
            source if source.script().is_some() => false,
            Source::Broken { .. } => !self.launched.contains(plugin),
            source => !source.is_on_trial() && self.launched.insert(plugin.clone()),
        }
    }

    /// Runs a built-in's setup once more, for its schemas.
    pub fn describe(&self, generation: GenerationId, build: &Build) {
        let Ok(recipe) = build.recipe.clone().downcast::<Recipe>() else { return };
        let router = self.router.clone();
        self.links.spawn(async move {
            let launched = launch(router.identity(), Purpose::Check, &recipe, Isolation::InProcess).await;
            let manifest = launched
                .inspect_err(|error| {
                    tracing::warn!("`Describe` lacks the schemas of `{}`: {error}", recipe.plugin)
                })
                .map(|(_, handshake)| Box::new(handshake.manifest));
            router.handle(Input::Described(generation, manifest.ok()));
        });
    }

    pub fn launch(&mut self, generation: GenerationId, build: &Build) {
        let Ok(recipe) = build.recipe.clone().downcast::<Recipe>() else { return };
        let (router, is_first) = (self.router.clone(), self.is_first_load(&recipe));
        let isolation = match (&recipe.source, recipe.settings.config.plugins.get(&recipe.plugin)) {
            (Source::Embedded(_), _) => Isolation::InProcess,
            // Code in the host's own process can never be unloaded, so only a plugin's first load may go there.
            (_, Some(table)) if is_first => table.isolation,
            _ => Isolation::Worker,
        };
        // Elsewhere a later worker could be another release's, since an upgrade replaces the executable.
        let may_sleep = cfg!(target_os = "linux")
            && isolation == Isolation::Worker
            && recipe.works_on_request
            && !recipe.may_fetch_secrets();
        // A built-in's setup has no side effects, so here it can check its settings and say what it is with no worker.
        let starts_asleep = may_sleep && is_first;
        self.links.spawn(async move {
            let place = if starts_asleep { Isolation::InProcess } else { isolation };
            let is_waking = router.read(|router| router.is_waking(generation));
            let purpose = if is_waking || starts_asleep {
                Purpose::ServeUndescribed(&router)
            } else {
                Purpose::Serve(&router)
            };
            let launching = launch(router.identity(), purpose, &recipe, place);
            // A host that is stopping still wakes a plugin for another's last calls.
            let launched = if may_sleep {
                Some(launching.await)
            } else {
                router.stopping().run_until_cancelled(launching).await
            };
            let Some(launched) = launched else { return };
            // A script may import from its copy for as long as it runs.
            let _copy = recipe.source.script().cloned();
            drop(recipe);
            let report = |outcome| router.handle(Input::Launched(generation, isolation, outcome));
            match launched {
                Ok((_, handshake)) if starts_asleep => {
                    report(Ok(Box::new(Handshake { pid: None, may_sleep, ..handshake })))
                }
                Ok((link, handshake)) => {
                    let signals = router.add_link(generation);
                    report(Ok(Box::new(Handshake { may_sleep, ..handshake })));
                    link.pump(&router, generation, &signals).await;
                }
                Err(error) => report(Err(error)),
            }
        });
    }
}
