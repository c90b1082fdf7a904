//! Which plugin each command leads to.

use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::host::CommandInfo;
use hotplate_protocol::link::{Manifest, hook_command, locator_command};
use rustc_hash::FxHashMap;

/// A name is echoed in errors and logs, and no real one is near this long.
const LONGEST_NAME: usize = 200;

pub struct Route {
    pub command: Arc<str>,
    pub plugin: Arc<str>,
    pub timeout: Option<Duration>,
    pub grant: Option<String>,
    pub is_internal: bool,
    pub is_ordered: bool,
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

    /// A command of `manifest` that another plugin has, unless that is `displaced`.
    pub fn conflict(&self, manifest: &Manifest, displaced: Option<&str>) -> Option<&Route> {
        let mut routes = manifest.commands.iter().filter_map(|command| self.get(&command.name));
        routes.find(|route| *route.plugin != manifest.name && Some(&*route.plugin) != displaced)
    }

    pub fn remove(&mut self, plugin: &str) {
        self.0.retain(|_, route| *route.plugin != *plugin);
    }

    /// Gives a plugin exactly the commands, the hook and the locators of `manifest`.
    pub fn replace(&mut self, manifest: &Manifest, default_timeout: Duration) {
        let plugin: Arc<str> = manifest.name.as_str().into();
        self.remove(&plugin);
        let hook = manifest.hook.then(|| hook_command(&plugin));
        let asked_by_host = manifest.locators.iter().map(|command| locator_command(command)).chain(hook);
        let asked_by_host: Vec<_> = asked_by_host
            .map(|name| CommandInfo { name, internal: true, ..CommandInfo::default() })
            .collect();
        for command in manifest.commands.iter().chain(&asked_by_host) {
            let timeout = command.timeout_ms.map_or(default_timeout, Duration::from_millis);
            let route = Route {
                command: command.name.as_str().into(),
                plugin: plugin.clone(),
                timeout: Some(timeout).filter(|timeout| !timeout.is_zero()),
                grant: command.grant.clone(),
                is_internal: command.internal,
                is_ordered: command.ordered,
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
    routes.replace(&manifest("a", "Old", true), Duration::from_secs(1));
    assert!(routes.get("hook/a").is_some_and(|hook| hook.is_internal && hook.timeout.is_some()));
    routes.replace(&manifest("a", "New", false), Duration::from_secs(1));
    assert_eq!(
        routes.iter().map(|route| (&*route.command, route.timeout)).collect::<Vec<_>>(),
        [("New", None)]
    );
    let conflicts = |plugin, displaced| routes.conflict(&manifest(plugin, "New", false), displaced).is_some();
    assert_eq!([conflicts("a", None), conflicts("b", None), conflicts("b", Some("a"))], [false, true, false]);
}
