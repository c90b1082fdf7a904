//! The host's executable in its other roles: a plugin's worker, and a child's keeper.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hotplate_abi::Port;

use crate::executable::{KEEPER, WORKER};
use crate::link::{load_library, run_worker};
use crate::loader::{Builtin, is_script_name};

/// Starts a generation of the script whose file this is.
pub type OpenScript = fn(&Path, Port) -> Port;

/// What the executable has linked in for its helpers.
#[derive(Default)]
pub struct Helpers {
    pub builtins: &'static [Builtin],
    pub open_script: Option<OpenScript>,
}

/// Call this first in `main`: if the host started this process as a helper, it does that job and
/// returns the code to exit with.
pub fn run_if_helper(&Helpers { builtins, open_script }: &Helpers) -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let outcome = match args.next()?.to_str()? {
        WORKER => {
            let name = args.next()?.into_string().ok()?;
            set_process_name(&format!("hp:{name}"));
            run_worker(|| find(&name, args.next().map(PathBuf::from), builtins, open_script))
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

/// The code in `copy`, or else the built-in.
fn find(
    plugin: &str,
    copy: Option<PathBuf>,
    builtins: &[Builtin],
    open_script: Option<OpenScript>,
) -> Result<Box<dyn FnOnce(Port) -> Port>, String> {
    let open = match copy {
        Some(entry) if is_script_name(&entry) => {
            let open = open_script.ok_or("this host does not run scripts")?;
            return Ok(Box::new(move |sink| open(&entry, sink)));
        }
        Some(library) => load_library(&library, plugin)?,
        None => builtins.iter().find(|builtin| builtin.name == plugin).ok_or("it is not built in")?.open,
    };
    Ok(Box::new(move |sink| open(sink)))
}

fn set_process_name(name: &str) {
    #[cfg(target_os = "linux")]
    if let Ok(name) = std::ffi::CString::new(name) {
        let _ = rustix::thread::set_name(&name);
    }
    let _ = name;
}
