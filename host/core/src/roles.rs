//! The host's executable in its other roles: a plugin's worker, and a child's keeper.

use std::path::Path;
use std::process::ExitCode;

use crate::executable::{KEEPER, WORKER};
use crate::loader::Builtin;

/// Call this first in `main`: if the host started this process as a helper, it does that job and
/// returns the code to exit with.
pub fn run_if_helper(builtins: &[Builtin]) -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let outcome = match args.next()?.to_str()? {
        WORKER => {
            let name = args.next()?.into_string().ok()?;
            set_process_name(&format!("hp:{name}"));
            crate::link::run_worker(&name, args.next().as_ref().map(Path::new), builtins)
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

fn set_process_name(name: &str) {
    #[cfg(target_os = "linux")]
    if let Ok(name) = std::ffi::CString::new(name) {
        let _ = rustix::thread::set_name(&name);
    }
    let _ = name;
}
