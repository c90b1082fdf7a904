//! The shell that opencode and Kilo are given. They ask only about lines in which their own parser finds a command, and
//! so not about `> file`. This shell holds every line until it is known to have been approved.

use std::path::{Path, PathBuf};

use hotplate_protocol::tool_link::line;
use hotplate_sdk::prelude::*;
use hotplate_standard::shell_gate::{GATE_SOCKET, ShellRequest, ShellVerdict};
use tokio::net::UnixStream;

use crate::private_socket::PrivateSocket;
use crate::stand_in::StandIn;

pub struct ShellGate {
    pub socket: PrivateSocket<HeldLine>,
    /// What the agent runs. It has the real shell's name, by which the agent knows the syntax.
    pub stand_in: PathBuf,
    _file: StandIn,
}

impl ShellGate {
    pub fn open(shell: &Path) -> Result<Self> {
        let socket = PrivateSocket::open("hotplate-shell-", GATE_SOCKET, |request, socket| HeldLine {
            request,
            socket,
        })?;
        let stand_in = socket.directory().join(shell.file_name().unwrap_or_default());
        Ok(Self { socket, _file: StandIn::at(stand_in.clone())?, stand_in })
    }
}

/// Dropping it stops the line.
pub struct HeldLine {
    pub request: ShellRequest,
    socket: UnixStream,
}

impl HeldLine {
    /// Whether it is a lone `cd`, which changes nothing in a shell that then exits.
    pub fn does_nothing(&self) -> bool {
        let is_plain = |c: char| c.is_alphanumeric() || " ./_-~".contains(c);
        self.request.line.strip_prefix("cd ").is_some_and(|directory| directory.chars().all(is_plain))
    }

    /// Runs it in `shell`, or with none refuses it.
    pub fn answer(self, shell: Option<&Path>) {
        let verdict =
            shell.map_or(ShellVerdict::Refuse, |shell| ShellVerdict::Run(shell.display().to_string()));
        let _ = self.socket.try_write(&line(&verdict));
    }

    /// Returns once the agent has given up on it, as it does at its own time limit.
    pub async fn abandoned(&self) {
        let would_block = |error: std::io::Error| error.kind() == std::io::ErrorKind::WouldBlock;
        while self.socket.readable().await.is_ok() && self.socket.try_read(&mut [0]).is_err_and(would_block) {
        }
    }
}
