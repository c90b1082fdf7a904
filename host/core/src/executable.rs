//! Starting the host's own executable again, in another role.

use std::path::PathBuf;
use std::process::Command;

pub const WORKER: &str = "__worker";
pub const KEEPER: &str = "__keeper";

/// On Linux this still leads to the running build after an upgrade has replaced the file.
pub fn own_executable() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok(PathBuf::from("/proc/self/exe")) } else { std::env::current_exe() }
}

/// A command that starts this executable again as `role`.
pub fn command(role: &str) -> std::io::Result<Command> {
    let mut command = Command::new(own_executable()?);
    std::os::unix::process::CommandExt::arg0(&mut command, "hotplate").arg(role);
    Ok(command)
}
