//! Performing `Effect::Launch` and `Effect::Describe`.

use std::collections::HashSet;
use std::sync::Arc;

use hotplate_protocol::host::Isolation;
use hotplate_protocol::link::Manifest;
use hotplate_router::{Build, GenerationId, Handshake, Input, MaySleep};
use tokio_util::task::TaskTracker;

use super::handshake::{Purpose, launch};
use super::recipe::Recipe;
use super::sources::Source;
use crate::blocking::off_thread;
use crate::shared_router::SharedRouter;

fn sleep_of(manifest: &Manifest, otherwise: MaySleep) -> MaySleep {
    if manifest.on_demand { MaySleep::Always } else { otherwise }
}

/// Keeps what a script has just declared for the next host. `None` if it has failed to load.
async fn remember(recipe: &Arc<Recipe>, declared: Option<Manifest>) {
    let recipe = recipe.clone();
    let noting = off_thread(move || match (recipe.memo(), declared) {
        (Some(memo), Some(manifest)) => memo.note(manifest),
        (Some(memo), None) => memo.forget(),
        (None, _) => Ok(()),
    });
    if let Err(error) = noting.await.flatten() {
        tracing::debug!("a script's manifest is not remembered: {error}");
    }
}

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
        let can_be_woken = isolation == Isolation::Worker && recipe.can_be_woken();
        self.links.spawn(async move {
            let report = |outcome| router.handle(Input::Launched(generation, isolation, outcome));
            let remembered = recipe.remembered.lock().take();
            if let Some(manifest) = remembered {
                let may_sleep = sleep_of(&manifest, MaySleep::UntilUsed);
                let asleep = Handshake { is_asleep: true, is_remembered: true, ..Handshake::default() };
                return report(Ok(Box::new(Handshake { manifest, may_sleep, ..asleep })));
            }
            // A built-in's setup has no side effects, so here it can check its settings and say what it is with no worker.
            if can_be_woken && is_first && matches!(recipe.source, Source::Builtin(_)) {
                match launch(
                    router.identity(),
                    Purpose::ServeUndescribed(&router),
                    &recipe,
                    Isolation::InProcess,
                )
                .await
                {
                    Ok((_, handshake)) if handshake.manifest.on_demand => {
                        return report(Ok(Box::new(Handshake {
                            pid: None,
                            is_asleep: true,
                            may_sleep: MaySleep::Always,
                            ..handshake
                        })));
                    }
                    Ok(_) => {}
                    Err(error) => return report(Err(error)),
                }
            }
            let script = recipe.source.script().cloned();
            // A host that is stopping still wakes a plugin for another's last calls.
            let launched = if router.read(|router| router.is_waking(generation)) {
                // What a script declares now is compared with what it did.
                let purpose = if script.is_some() { Purpose::Serve } else { Purpose::ServeUndescribed };
                Some(launch(router.identity(), purpose(&router), &recipe, isolation).await)
            } else {
                let launching = launch(router.identity(), Purpose::Serve(&router), &recipe, isolation);
                router.stopping().run_until_cancelled(launching).await
            };
            let Some(launched) = launched else { return };
            if script.is_some() {
                remember(&recipe, launched.as_ref().ok().map(|(_, it)| it.manifest.clone())).await;
            }
            let is_passive = |manifest: &Manifest| manifest.passive && !recipe.source.is_on_trial();
            let may_sleep = match &launched {
                Ok((_, Handshake { manifest, .. })) if can_be_woken => sleep_of(
                    manifest,
                    if is_passive(manifest) { MaySleep::UntilUsed } else { MaySleep::Never },
                ),
                _ => MaySleep::Never,
            };
            // A script may import from its copy for as long as it runs, so only that is kept.
            drop(recipe);
            match launched {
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
