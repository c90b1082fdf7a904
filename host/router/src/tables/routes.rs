//! Which plugin each command leads to.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::Effect;
use hotplate_protocol::host::{Audit, CommandInfo};
use hotplate_protocol::link::{Manifest, hook_command, locator_command, webhook_command};
use rustc_hash::FxHashMap;

use crate::base::Time;

/// A name is echoed in errors and logs, and no real one is near this long.
const LONGEST_NAME: usize = 200;

pub struct Route {
    pub command: Arc<str>,
    pub plugin: Arc<str>,
    pub timeout: Option<Duration>,
    pub grant: Option<String>,
    pub audit: Option<Audit>,
    pub is_internal: bool,
    pub is_ordered: bool,
    pub overlaps: bool,
    /// It only reads, so a drain need not wait for it.
    pub is_reading: bool,
    pub is_taken_while_draining: bool,
    /// Its plugin has dropped it, and another may be about to take it.
    vacancy: Option<Vacancy>,
}

impl Route {
    pub fn is_vacant(&self) -> bool {
        self.vacancy.is_some()
    }
}

/// How long the route of a dropped command is kept.
#[derive(Clone, Copy)]
pub struct Vacancy {
    pub earliest_end: Time,
    pub latest_end: Time,
}

/// What a call keeps of a name that may have no route.
pub fn kept_name(route: Option<&Route>, command: &str) -> Arc<str> {
    route.map_or_else(
        || command[..command.floor_char_boundary(LONGEST_NAME)].into(),
        |route| route.command.clone(),
    )
}

#[derive(Default)]
pub struct Routes(FxHashMap<Arc<str>, Route>);

impl Routes {
    pub fn get(&self, command: &str) -> Option<&Route> {
        self.0.get(command)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.values()
    }

    /// The commands of `manifest` that another plugin has, unless that is `displaced`.
    pub fn conflicts(&self, manifest: &Manifest, displaced: Option<&str>) -> Vec<&Route> {
        let routes = manifest.commands.iter().filter_map(|command| self.get(&command.name));
        let routes =
            routes.chain(manifest.webhooks.iter().filter_map(|name| self.get(&webhook_command(name))));
        let is_others = |plugin: &str| plugin != manifest.name && Some(plugin) != displaced;
        routes.filter(|route| !route.is_vacant() && is_others(&route.plugin)).collect()
    }

    /// Frees a plugin's commands for others to take.
    pub fn vacate(&mut self, plugin: &str, vacancy: Vacancy) {
        let hook = hook_command(plugin);
        let own = self.0.values().filter(|route| *route.plugin == *plugin);
        let locators: Vec<_> = own.map(|route| locator_command(&route.command)).collect();
        // Without these the host has an answer of its own, and need not wait.
        let is_asked_by_host = |command: &str| command == hook || locators.iter().any(|name| name == command);
        self.0.retain(|command, route| *route.plugin != *plugin || !is_asked_by_host(command));
        for route in self.0.values_mut().filter(|route| *route.plugin == *plugin) {
            route.vacancy.get_or_insert(vacancy);
        }
    }

    pub fn has_vacancies(&self) -> bool {
        self.iter().any(Route::is_vacant)
    }

    pub fn end_vacancies(&mut self, is_over: impl Fn(&str, Vacancy) -> bool) {
        self.0.retain(|command, route| !route.vacancy.is_some_and(|vacancy| is_over(command, vacancy)));
    }

    pub fn remove(&mut self, plugin: &str) {
        self.0.retain(|_, route| *route.plugin != *plugin);
    }

    /// Gives a plugin exactly the commands, the hook, the locators and the webhooks of `manifest`. Its others become vacant.
    pub fn replace(&mut self, manifest: &Manifest, default_timeout: Duration, vacancy: Vacancy) {
        let plugin: Arc<str> = manifest.name.as_str().into();
        self.vacate(&plugin, vacancy);
        let hook = manifest.hook.then(|| hook_command(&plugin));
        let asked_by_host = manifest.locators.iter().map(|command| locator_command(command)).chain(hook);
        let asked_by_host: Vec<_> = asked_by_host
            .chain(manifest.webhooks.iter().map(|name| webhook_command(name)))
            .map(|name| CommandInfo { name, internal: true, ..CommandInfo::default() })
            .collect();
        for command in manifest.commands.iter().chain(&asked_by_host) {
            let timeout = command.timeout_ms.map_or(default_timeout, Duration::from_millis);
            let is_guarded = command.is_destructive() || command.grant.is_some();
            let is_reading = command.effect == Some(Effect::Read);
            let route = Route {
                audit: command.audit.clone().or(is_guarded.then(|| Audit::Naming(Vec::new()))),
                command: command.name.as_str().into(),
                plugin: plugin.clone(),
                timeout: Some(timeout).filter(|timeout| !timeout.is_zero()),
                grant: command.grant.clone(),
                is_internal: command.internal,
                is_ordered: command.ordered,
                overlaps: command.overlaps,
                is_reading,
                is_taken_while_draining: is_reading || command.while_draining,
                vacancy: None,
            };
            self.0.insert(route.command.clone(), route);
        }
    }
}

#[test]
fn a_plugins_routes_are_replaced_whole_and_conflict_only_with_anothers() {
    let manifest = |plugin: &str, command: &str, hook| {
        let commands =
            vec![CommandInfo { name: command.into(), timeout_ms: Some(0), ..CommandInfo::default() }];
        Manifest { name: plugin.into(), commands, hook, ..Manifest::default() }
    };
    let mut routes = Routes::default();
    let vacancy = Vacancy { earliest_end: Time::default(), latest_end: Time::default() };
    routes.replace(&manifest("a", "Old", true), Duration::from_secs(1), vacancy);
    assert!(routes.get("hook/a").is_some_and(|hook| hook.is_internal && hook.timeout.is_some()));
    routes.replace(&manifest("a", "New", false), Duration::from_secs(1), vacancy);
    assert!(routes.get("Old").is_some_and(Route::is_vacant) && routes.get("hook/a").is_none());
    assert!(routes.conflicts(&manifest("b", "Old", false), None).is_empty());
    routes.end_vacancies(|_, _| true);
    assert_eq!(
        routes.iter().map(|route| (&*route.command, route.timeout)).collect::<Vec<_>>(),
        [("New", None)]
    );
    let conflicts =
        |plugin, displaced| !routes.conflicts(&manifest(plugin, "New", false), displaced).is_empty();
    assert_eq!([conflicts("a", None), conflicts("b", None), conflicts("b", Some("a"))], [false, true, false]);
}
