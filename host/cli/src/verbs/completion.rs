//! Completing a command line. The shell's script asks this executable each time, since plugins' commands change.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory, FromArgMatches};
use clap_complete::Shell;
use clap_complete::env::{CompleteEnv, Shells};
use hotplate_client::host::{Describe, Description};
use hotplate_subcommand::{Global, Purpose, Session as _, output};

use super::commands::{commands_of, for_call, for_plugin, spelling};
use crate::args::Cli;
use crate::session::{self, Session};

/// Not `HOTPLATE_*`, which is a setting.
const VARIABLE: &str = "_HOTPLATE_COMPLETE";
const NAME: &str = "hotplate";
/// A host that hangs must not hang the shell.
const TIMEOUT: Duration = Duration::from_secs(10);

/// clap's own function puts a candidate on the line unquoted, and offers no file where it has none.
const BASH: &str = r#"_hotplate() {
    local at
    _clap_complete_hotplate "$@"
    for at in "${!COMPREPLY[@]}"; do
        [[ ${COMPREPLY[at]} =~ ^~[[:alnum:]/._-]*$ ]] || COMPREPLY[at]=$(printf %q "${COMPREPLY[at]}")
    done
}
complete -o nospace -o bashdefault -o default -F _hotplate hotplate"#;

/// From `fpath`, the script is first run when something is to be completed, as the function `_hotplate`.
const ZSH: &str = r#"_hotplate_or_files() {
    [[ $PREFIX == '~'* ]] || _clap_dynamic_completer_hotplate
    (( compstate[nmatches] )) || _files
}
compdef _hotplate_or_files hotplate
[[ $funcstack[1] != _hotplate ]] || _hotplate_or_files"#;

pub fn print_script(shell: Shell) -> Result<()> {
    let (mut script, shells) = (Vec::new(), Shells::builtins());
    let completer = shells.completer(&shell.to_string()).context("that shell is not supported")?;
    completer.write_registration(VARIABLE, NAME, NAME, NAME, &mut script)?;
    output::line(String::from_utf8_lossy(&script).trim_end())?;
    Ok(match shell {
        Shell::Bash => output::line(BASH),
        Shell::Zsh => output::line(ZSH),
        _ => Ok(()),
    }?)
}

/// Exits, if a shell has started this process for that.
pub fn answer_if_asked() {
    let grammar = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
        let whole = runtime.and_then(|runtime| {
            runtime.block_on(async { tokio::time::timeout(TIMEOUT, grammar()).await.ok()? })
        });
        whole.unwrap_or_else(Cli::command)
    };
    CompleteEnv::with_factory(grammar).var(VARIABLE).complete();
}

async fn describe(global: &Global) -> Option<Description> {
    let session = Session::open(global, Purpose::Quiet).await.ok()?;
    let all = session.client.call(&Describe {}).await;
    session.close().await;
    all.ok()
}

/// With no host running, their files name them, and no code need run.
async fn plugin_names(global: &Global) -> Option<BTreeSet<String>> {
    let settings = session::load_settings(global).ok()?;
    let Ok(client) = session::connect(session::endpoint(global, &settings).ok()?).await else {
        let directories = settings.library_dirs();
        let builds = directories.iter().flat_map(|directory| hotplate_core::builds_in(directory));
        return Some(builds.map(|(plugin, _)| spelling(&plugin)).collect());
    };
    // The standard plugins have verbs of their own.
    let shown = client.call(&Describe {}).await.ok()?.commands.into_iter().filter(|command| {
        let is_built_in =
            |plugin: &String| crate::linked::BUILTINS.iter().any(|builtin| builtin.name == plugin);
        !command.info.internal && !command.plugin.as_ref().is_some_and(is_built_in)
    });
    Some(shown.filter_map(|command| Some(spelling(&command.plugin?))).collect())
}

/// `None` if our own verbs are all that the line needs.
async fn grammar() -> Option<Command> {
    let mut cli = Cli::command();
    let mut global =
        Global::from_arg_matches(&cli.clone().ignore_errors(true).get_matches_from([NAME])).ok()?;
    let line = std::env::args_os().skip_while(|word| word != "--").skip(2);
    let words = global.take_from(line.map(|word| word.to_string_lossy().into_owned()).collect());
    match &words[..] {
        [] | [_] => {
            let mut names = plugin_names(&global).await?;
            names.retain(|name| cli.find_subcommand(name).is_none() && name != "help");
            cli = cli.subcommands(
                names.into_iter().map(|name| Command::new(output::plain(&name)).about("A plugin")),
            );
        }
        [logs, _] if logs == "logs" => {
            let names = plugin_names(&global).await?;
            cli = cli.mut_subcommand("logs", |logs| {
                logs.mut_arg("plugin", |arg| arg.value_parser(Vec::from_iter(names)))
            });
        }
        [call, ..] if call == "call" => {
            let all = describe(&global).await?;
            cli = cli.mut_subcommand("call", |_| for_call(&all));
        }
        [plugin, ..] if cli.find_subcommand(plugin).is_none() && plugin != "help" => {
            let all = describe(&global).await.filter(|all| !commands_of(all, plugin).is_empty())?;
            cli = cli.subcommand(for_plugin(&all, plugin));
        }
        _ => {}
    }
    Some(cli)
}
