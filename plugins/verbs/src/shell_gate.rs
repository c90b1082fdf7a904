//! This executable as an agent's shell: it runs a command line only once the task's runner has agreed.

use std::convert::Infallible;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use hotplate_protocol::tool_link::line;
use hotplate_standard::shell_gate::{FORMAT, GATE_SOCKET, ShellRequest, ShellVerdict};

/// What a shell returns for a command that it may not run.
const NOT_RUN: u8 = 126;

/// `None` unless it was started as `<symlink> -c LINE`, beside a runner's socket.
pub fn run_if_shell() -> Option<ExitCode> {
    let [link, flag, command_line] = Vec::from_iter(std::env::args_os()).try_into().ok()?;
    let socket = Some(Path::new(&link).with_file_name(GATE_SOCKET))
        .filter(|socket| flag == "-c" && socket.exists())?;
    let Err(error) = run(&socket, &command_line.to_string_lossy());
    hotplate_subcommand::output::note(format_args!("this command was not run: {error:#}"));
    Some(NOT_RUN.into())
}

fn run(socket: &Path, command_line: &str) -> Result<Infallible> {
    let directory = std::env::current_dir()?.to_string_lossy().into_owned();
    let mut socket = UnixStream::connect(socket)?;
    socket.write_all(&line(&ShellRequest { format: FORMAT, line: command_line.to_owned(), directory }))?;
    let mut answer = String::new();
    BufReader::new(socket).read_line(&mut answer)?;
    match serde_json::from_str(&answer) {
        Ok(ShellVerdict::Run(shell)) => {
            Err(Command::new(&shell).args(["-c", command_line]).exec()).context(shell)
        }
        Ok(ShellVerdict::Refuse) => bail!("the user rejected it"),
        Err(_) => bail!("the task's turn has ended"),
    }
}
