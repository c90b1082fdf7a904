//! What a plugin may declare.

use std::collections::BTreeSet;

use hotplate_protocol::link::Manifest;
use hotplate_protocol::{Error, ErrorCode};

use super::events::is_own_event;
use super::host_commands::is_host_command;
use crate::boundary::Filter;
use crate::tables::timetable::problem_with;

/// Refuses a manifest that contradicts itself or the host.
pub fn check_manifest(manifest: &Manifest) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    let command_problem = manifest.commands.iter().find_map(|command| match &*command.name {
        name if is_host_command(name) => Some(format!("the command `{name}` belongs to the host")),
        name if !seen.insert(name) => Some(format!("it declares the command `{name}` twice")),
        name => misnamed(name, "a command"),
    });
    let event_problem = manifest.events.iter().find_map(|event| match &*event.name {
        name if is_own_event(name) => Some(format!("the event `{name}` belongs to the host")),
        name => misnamed(name, "an event"),
    });
    let glob_problem = Filter::check_globs("subscriptions", &manifest.subscriptions).err();
    let schedule_problem = manifest.schedules.iter().find_map(|schedule| {
        problem_with(schedule).map(|problem| format!("the schedule `{}`: {problem}", schedule.name))
    });
    let webhook_problem = manifest.webhooks.iter().find_map(|name| {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (!is_plain || !(1..=64).contains(&name.len()))
            .then(|| format!("{name:.100?} cannot name a webhook: use 1 to 64 letters, digits, - and _"))
    });
    let stray_locator = manifest.locators.iter().find(|command| !seen.contains(command.as_str()));
    let problem =
        (webhook_problem.or(command_problem).or(event_problem).or(glob_problem.map(|error| error.message)))
            .or(schedule_problem)
            .or(stray_locator
                .map(|command| format!("`Plugin::locate` names `{command}`, which is not its command")));
    problem.map_or(Ok(()), |problem| Err(Error::new(ErrorCode::Failed, problem)))
}

/// Whether the commands and jobs that both have are open to the same callers.
pub fn is_as_guarded(one: &Manifest, other: &Manifest) -> bool {
    let commands_agree = one.commands.iter().all(|own| {
        let mut namesakes = other.commands.iter().filter(|theirs| theirs.name == own.name);
        namesakes.all(|theirs| {
            (&own.grant, own.effect, own.internal, own.not_for_agents)
                == (&theirs.grant, theirs.effect, theirs.internal, theirs.not_for_agents)
        })
    });
    let jobs_agree = one.jobs.iter().all(|own| {
        other.jobs.iter().filter(|theirs| theirs.name == own.name).all(|theirs| own.grant == theirs.grant)
    });
    commands_agree && jobs_agree
}

fn misnamed(name: &str, what: &str) -> Option<String> {
    let is_bad = !(1..=128).contains(&name.len())
        || name.contains(|c: char| c.is_whitespace() || c.is_control() || c == '/');
    is_bad.then(|| format!("{name:?} cannot name {what}: use 1 to 128 characters, with no space or slash"))
}
