//! One task for each plugin, which keeps the best of its sources running.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::{Isolation, PluginInfo};
use hotplate_protocol::{Error, ErrorCode};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::launch::{Purpose, Recipe, Refusal, attempt_info, launch};
use super::sources::Source;
use crate::config::ConfigError;
use crate::state::{Host, Identity, to_json};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A generation that lived this long, or answered a call, did not crash at its start.
const HEALTHY_AGE: Duration = Duration::from_secs(10);
/// After this many crashes at the start in a row the plugin shows as failed. Restarts go on.
const CRASHES_BEFORE_FAILED: u32 = 5;

struct Order {
    /// Best first, and empty if the plugin has been removed. `None` leaves them as they are.
    recipes: Option<Vec<Recipe>>,
    reload: Reload,
    done: oneshot::Sender<Report>,
}

/// Whether even unchanged code is started again.
#[derive(Clone, Copy, PartialEq)]
pub enum Reload {
    IfChanged,
    Forced,
    /// Forced by this `ReloadPlugin` call.
    Answering(u64),
}

#[derive(Default)]
pub struct Report {
    /// The best recipe is the one that is serving.
    pub up_to_date: bool,
    /// Why it is not.
    pub refusal: Option<Error>,
    pub bad_settings: Option<ConfigError>,
}

/// Dropping it stops the task, and leaves the plugin's generations as they are.
pub struct Supervisor {
    orders: mpsc::UnboundedSender<Order>,
    _task: AbortOnDropHandle<()>,
}

impl Supervisor {
    pub fn start(host: &Host, links: &TaskTracker, plugin: &str, isolation: Isolation) -> Self {
        let (identity, changed) = {
            let state = host.lock();
            (state.identity.clone(), state.plugins.changed.subscribe())
        };

        let (orders, queued) = mpsc::unbounded_channel();
        let task = Task {
            host: host.clone(),
            identity,
            links: links.clone(),
            plugin: plugin.to_owned(),
            isolation,
            recipes: Vec::new(),
            last_good: None,
            refused: Vec::new(),
            running: None,
            restart_at: None,
            early_crashes: 0,
        };
        Self { orders, _task: AbortOnDropHandle::new(tokio::spawn(task.run(queued, changed))) }
    }

    pub fn order(&self, recipes: Vec<Recipe>, reload: Reload) -> oneshot::Receiver<Report> {
        let (done, report) = oneshot::channel();
        let _ = self.orders.send(Order { recipes: Some(recipes), reload, done });
        report
    }

    pub async fn settled(&self) {
        let (done, report) = oneshot::channel();
        let _ = self.orders.send(Order { recipes: None, reload: Reload::IfChanged, done });
        let _ = report.await;
    }
}

struct Running {
    since: Instant,
    closed: CancellationToken,
}

struct Task {
    host: Host,
    identity: Arc<Identity>,
    links: TaskTracker,
    plugin: String,
    /// For the next load. Code in the host's own process can never be unloaded, so that happens once.
    isolation: Isolation,
    recipes: Vec<Recipe>,
    last_good: Option<Recipe>,
    /// Not tried again until they change, or the conflict that refused them may have passed.
    refused: Vec<(Recipe, Error)>,
    running: Option<Running>,
    restart_at: Option<Instant>,
    early_crashes: u32,
}

impl Task {
    async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>, mut changed: watch::Receiver<()>) {
        loop {
            let closed = self.running.as_ref().map(|running| running.closed.clone()).unwrap_or_default();
            let in_conflict =
                self.refused.first().is_some_and(|(_, error)| error.code == ErrorCode::Conflict);
            tokio::select! {
                biased;
                () = closed.cancelled() => self.schedule_restart(),
                () = tokio::time::sleep_until(self.restart_at.unwrap_or_else(Instant::now)), if self.restart_at.is_some() => self.restart().await,
                Some(order) = orders.recv() => self.obey(order).await,
                Ok(()) = changed.changed(), if in_conflict => drop(self.reconcile(Retry::Conflicts).await),
            }
        }
    }

    async fn obey(&mut self, order: Order) {
        let Some(recipes) = order.recipes else { return };
        self.recipes = recipes;
        self.refused.retain(|(refused, _)| self.recipes.iter().any(|recipe| recipe.is_same(refused)));
        let retry = if order.reload == Reload::IfChanged { Retry::Nothing } else { Retry::Everything };
        let mut report = self.reconcile(retry).await;
        report.refusal = self.recipes.first().and_then(|best| self.refusal_of(best)).cloned();
        if let Reload::Answering(call) = order.reload {
            let mut state = self.host.lock();
            let info =
                state.plugins.slots.get(&*self.plugin).map(|slot| to_json(&slot.info)).unwrap_or_default();
            state.finish_call(call, report.refusal.as_ref().map_or(Ok(&info), Err));
        }
        let _ = order.done.send(report);
    }

    /// Also true, without this task's doing, once another plugin's library has displaced this one.
    fn is_unloaded(&self) -> bool {
        self.host.lock().plugins.slots.get(&*self.plugin).is_none_or(|slot| slot.manifest.is_none())
    }

    fn refusal_of(&self, recipe: &Recipe) -> Option<&Error> {
        self.refused.iter().find(|(refused, _)| refused.is_same(recipe)).map(|(_, error)| error)
    }

    /// Goes down the recipes until one loads, or until it comes to the one that is serving.
    async fn reconcile(&mut self, retry: Retry) -> Report {
        if self.is_unloaded() {
            (self.last_good, self.running) = (None, None);
        }
        let mut report = Report::default();
        for (rank, recipe) in self.recipes.clone().into_iter().enumerate() {
            let forced = retry == Retry::Everything && rank == 0;
            let earlier_refusal = self.refusal_of(&recipe).cloned();
            if !forced && self.last_good.as_ref().is_some_and(|good| good.is_same(&recipe)) {
                if rank == 0 {
                    self.refused.clear();
                    self.host.lock().confirm_source(&self.plugin, recipe.source.label());
                }
                self.last_good = Some(recipe);
                return Report { up_to_date: rank == 0, ..report };
            }
            if forced
                || earlier_refusal
                    .as_ref()
                    .is_none_or(|error| retry == Retry::Conflicts && error.code == ErrorCode::Conflict)
            {
                self.refused.retain(|(refused, _)| !refused.is_same(&recipe));
                let Err(refusal) = self.load(&recipe).await else {
                    self.early_crashes = 0;
                    return Report { up_to_date: rank == 0, ..report };
                };
                if let Refusal::Settings(problem) = &refusal {
                    report.bad_settings = Some(problem.clone());
                }
                let error = refusal.into_error(&recipe.source);
                if forced || earlier_refusal.as_ref() != Some(&error) {
                    self.report_failure(&recipe, &error);
                }
                self.refused.insert(0, (recipe.clone(), error));
            }
            // A bad build of the library that is serving, or a bad edit of its table, changes nothing.
            let same_place = |good: &Recipe| good.source.label() == recipe.source.label();
            if self.last_good.as_ref().is_some_and(|good| same_place(good) || recipe.source.is_on_trial()) {
                return report;
            }
        }
        if self.last_good.take().is_some() || self.recipes.is_empty() {
            (self.running, self.restart_at) = (None, None);
            self.host.lock().unload(&self.plugin);
        }
        report
    }

    async fn load(&mut self, recipe: &Recipe) -> Result<(), Refusal> {
        let isolation = match &recipe.source {
            Source::Broken { .. } | Source::Embedded(_) => self.isolation,
            source if source.is_on_trial() => Isolation::Worker,
            _ => std::mem::take(&mut self.isolation),
        };
        let (link, manifest) =
            launch(&self.identity, Purpose::Serve(Arc::downgrade(&self.host)), recipe, isolation).await?;
        let info = PluginInfo {
            version: manifest.version.clone(),
            pid: Some(link.pid().unwrap_or_else(std::process::id)),
            ..attempt_info(&self.plugin, &recipe.source, isolation)
        };
        let displaced =
            if let Source::Library { displaces, .. } = &recipe.source { displaces.as_deref() } else { None };
        let closed = CancellationToken::new();
        let activated = self.host.lock().activate(info, manifest, displaced, closed.clone());
        match activated {
            Ok(id) => {
                self.links.spawn(link.pump(self.host.clone(), id, closed.clone()));
                (self.running, self.restart_at) = (Some(Running { since: Instant::now(), closed }), None);
                self.last_good = Some(recipe.clone());
                Ok(())
            }
            Err(error) => {
                link.close().await;
                Err(Refusal::Code(error))
            }
        }
    }

    fn report_failure(&self, recipe: &Recipe, error: &Error) {
        self.host
            .lock()
            .report_failure(&attempt_info(&self.plugin, &recipe.source, self.isolation), &error.message);
    }

    /// The current generation has gone, or a restart has failed.
    fn schedule_restart(&mut self) {
        let running = self.running.take();
        if self.is_unloaded() {
            return;
        }
        let mut state = self.host.lock();
        let Some(slot) = state.plugins.slots.get(&*self.plugin) else { return };
        let was_healthy =
            running.is_some_and(|running| slot.has_answered || running.since.elapsed() >= HEALTHY_AGE);
        self.early_crashes = if was_healthy { 0 } else { self.early_crashes.saturating_add(1) };
        let delay =
            FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.early_crashes) - 1).min(LONGEST_DELAY);
        self.restart_at = Some(Instant::now() + delay);
        if self.early_crashes >= CRASHES_BEFORE_FAILED {
            state.give_up_waiting(&self.plugin);
        }
    }

    async fn restart(&mut self) {
        self.restart_at = None;
        let Some(recipe) = self.last_good.clone() else { return };
        if let Err(refusal) = self.load(&recipe).await {
            self.report_failure(&recipe, &refusal.into_error(&recipe.source));
            self.schedule_restart();
        }
    }
}

/// Which refused recipes get another try.
#[derive(Clone, Copy, PartialEq)]
enum Retry {
    Nothing,
    Conflicts,
    Everything,
}
