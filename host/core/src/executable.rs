//! Starting the host's own executable again, in another role.

use std::path::PathBuf;
use std::process::Command;

pub const WORKER: &str = "__worker";
pub const KEEPER: &str = "__keeper";

/// On Linux this still leads to the running build after an upgrade has replaced the file.
pub fn own_executable() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok(PathBuf::from("/proc/self/exe")) } else { std::env::current_exe() }
}

/// The path by which this process was started, with its symlinks, since an upgrade may switch one. Ask before that.
pub fn started_as() -> std::io::Result<PathBuf> {
    let real = std::env::current_exe()?;
    let named =
        std::env::args_os().next().and_then(|name| std::path::absolute(which::which(name).ok()?).ok());
    Ok(named.filter(|named| named.canonicalize().ok() == real.canonicalize().ok()).unwrap_or(real))
}

/// A command that starts this executable again as `role`.
pub fn command(role: &str) -> std::io::Result<Command> {
    let mut command = Command::new(own_executable()?);
    std::os::unix::process::CommandExt::arg0(&mut command, "hotplate").arg(role);
    Ok(command)
}
