//! The host's executable in its other roles: a plugin's worker, and a child's keeper.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::Builtin;

pub(crate) const WORKER: &str = "__worker";
pub(crate) const KEEPER: &str = "__keeper";

/// Call this first in `main`: if the host started this process as a helper, it does that job and
/// returns the code to exit with.
pub fn run_if_helper(builtins: &[Builtin]) -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let outcome = match args.next()?.to_str()? {
        WORKER => {
            let name = args.next()?.into_string().ok()?;
            set_process_name(&format!("hp:{name}"));
            crate::plugins::run_worker(&name, args.next().as_ref().map(Path::new), builtins)
        }
        KEEPER => {
            // Not "hotplate", so that `pkill -9 hotplate` leaves it alive to clean up.
            set_process_name("hp-keeper");
            crate::children::run_keeper()
        }
        _ => return None,
    };
    Some(outcome.map_or_else(
        |error| {
            eprintln!("hotplate: this helper is started by the host, and failed: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

/// On Linux this still leads to the running build after an upgrade has replaced the file.
pub fn own_executable() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok(PathBuf::from("/proc/self/exe")) } else { std::env::current_exe() }
}

/// A command that starts this executable again as `role`.
pub(crate) fn command(role: &str) -> std::io::Result<Command> {
    let mut command = Command::new(own_executable()?);
    std::os::unix::process::CommandExt::arg0(&mut command, "hotplate").arg(role);
    Ok(command)
}

fn set_process_name(name: &str) {
    #[cfg(target_os = "linux")]
    if let Ok(name) = std::ffi::CString::new(name) {
        let _ = rustix::thread::set_name(&name);
    }
    let _ = name;
}
