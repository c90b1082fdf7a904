//! A plugin as a verb, and its commands as that verb's.

use clap::Command;
use heck::ToKebabCase;
use hotplate_client::host::{CommandInfo, Description};
use hotplate_subcommand::output;

use super::flags::Flags;

/// How a plugin's name is written as a verb.
pub fn spelling(plugin: &str) -> String {
    plugin.replace('_', "-")
}

/// The first paragraph of its description, cut to a line.
pub fn summary_of(info: &CommandInfo) -> String {
    const LONGEST: usize = 100;
    let paragraph =
        output::plain(info.description.split("\n\n").next().unwrap_or_default()).replace('\n', " ");
    format!("{paragraph:.LONGEST$}{}", if paragraph.chars().count() > LONGEST { "…" } else { "" })
}

/// Those of `plugin` that a client may call, each with its verb. Commands that would have the same one keep their own names.
pub fn commands_of<'a>(all: &'a Description, plugin: &str) -> Vec<(String, &'a CommandInfo)> {
    let own = all
        .commands
        .iter()
        .filter(|command| command.plugin.as_deref().map(spelling) == Some(spelling(plugin)));
    let own = Vec::from_iter(own.map(|command| &command.info).filter(|info| !info.internal));
    let verb = |info: &CommandInfo| {
        let verb = info.name.to_kebab_case();
        let is_own =
            !verb.is_empty() && own.iter().filter(|other| other.name.to_kebab_case() == verb).count() == 1;
        if is_own { verb } else { info.name.clone() }
    };
    own.iter().map(|&info| (verb(info), info)).collect()
}

#[cfg(feature = "verbs")]
pub use hotplate_verbs::is_workflow;

#[cfg(not(feature = "verbs"))]
pub fn is_workflow(_: &Description, _: &str) -> bool {
    false
}

fn with_commands(parent: Command, commands: impl Iterator<Item = (String, Command)>) -> Command {
    let commands = commands.filter(|(name, _)| !name.starts_with('-'));
    parent.disable_help_subcommand(true).subcommands(commands.map(|(name, command)| command.name(name)))
}

/// For help and completion.
pub fn for_plugin(all: &Description, plugin: &str) -> Command {
    let commands = commands_of(all, plugin).into_iter().map(|(verb, info)| {
        let flags = Flags::of_verb(&format!("{plugin} {verb}"), info, is_workflow(all, &info.name), 0);
        (verb, flags.into_grammar().about(summary_of(info)))
    });
    with_commands(
        Command::new(plugin.to_owned()).about(format!("The commands of the plugin `{plugin}`")),
        commands,
    )
}

/// For completion.
pub fn for_call(all: &Description) -> Command {
    let callable = all.commands.iter().map(|command| &command.info).filter(|info| !info.internal);
    let commands =
        callable.map(|info| (info.name.clone(), Flags::of_call(info).into_grammar().about(summary_of(info))));
    with_commands(Command::new("call"), commands)
}
