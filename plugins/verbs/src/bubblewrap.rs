//! This executable as Codex's `bwrap`, inside a task's sandbox. Codex runs there what it does not ask about, and so
//! whatever mounts it names, the command may only read.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use hotplate_subcommand::output;
use landlock::{AccessFs, Ruleset, RulesetAttr, Scope};
use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

/// Codex takes its own `bwrap` unless the help has these.
const OPTIONS: &str = "--argv0 --as-pid-1 --perms";

/// `None` unless it was started as `hotplate-bwrap`.
pub fn run_if_bubblewrap() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    arguments.next().filter(|name| Path::new(name).ends_with("hotplate-bwrap"))?;
    let arguments = Vec::from_iter(arguments);
    if arguments == ["--help"] {
        let help =
            format_args!("Hotplate's stand-in for bubblewrap runs a command that may only read.\n{OPTIONS}");
        return Some(u8::from(output::line(help).is_err()).into());
    }
    let Err(error) = run(&arguments);
    output::note(format_args!("this command was not run: {error:#}"));
    Some(ExitCode::FAILURE)
}

fn run(arguments: &[OsString]) -> Result<Infallible> {
    let (options, command) = arguments.split_at(arguments.iter().position(|word| word == "--").unwrap_or(0));
    let [_, program, rest @ ..] = command else { bail!("a task's sandbox has no real bubblewrap") };
    ensure!(!options.is_empty(), "a task's sandbox has no real bubblewrap");
    let value_of = |name: &str| options.windows(2).find(|pair| pair[0] == name).map(|pair| &pair[1]);
    // By this the sandbox knows a process that has given up changing anything.
    rustix::process::setrlimit(Resource::Rss, Rlimit { current: Some(0), maximum: Some(0) })?;
    let is_read_only =
        std::fs::create_dir("/").is_err_and(|error| error.kind() == ErrorKind::ReadOnlyFilesystem);
    ensure!(is_read_only, "it is not in a sandbox that can keep it from writing");
    // Any rule will do: from a domain of its own it cannot open the agent's pipes in /proc, and so answer for the user.
    Ruleset::default().handle_access(AccessFs::MakeSock)?.scope(Scope::Signal)?.create()?.restrict_self()?;
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    let mut command = Command::new(program);
    command.args(rest).arg0(value_of("--argv0").unwrap_or(program));
    value_of("--chdir").into_iter().for_each(|directory| _ = command.current_dir(directory));
    Err(command.exec()).with_context(|| program.display().to_string())
}
