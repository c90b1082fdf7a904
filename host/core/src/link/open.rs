//! Loading a staged library into this process.

#![allow(unsafe_code)]

use std::path::Path;

use abi_stable::library::{AbiHeaderRef, LibraryError};
use hotplate_abi::{ENTRY_PREFIX, Open, PluginModuleRef};

/// The library stays loaded for good: its threads, wakers and thread-locals outlive any link.
/// The error completes "cannot load <path>: …".
pub fn load_library(copy: &Path, plugin: &str) -> Result<Open, String> {
    // SAFETY: this runs the library's initialisers. It is code that the user put in a plugin directory.
    let library = unsafe { libloading::Library::new(copy) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        cause.replace(&format!("{}: ", copy.display()), "")
    })?;
    let library: &'static libloading::Library = Box::leak(Box::new(library));
    let symbols = [format!("{ENTRY_PREFIX}hotplate_{plugin}"), format!("{ENTRY_PREFIX}{plugin}")];
    // SAFETY: an entry symbol is a `LibHeader`, which starts with the header that `upgrade` checks.
    let header =
        symbols.iter().find_map(|symbol| unsafe { library.get::<AbiHeaderRef>(symbol.as_str()) }.ok());
    let header = *header.ok_or("its entry symbol cannot be found")?;
    // Not `RootModule::load_from_file`, which returns the first module that was ever loaded.
    let module = header.upgrade().and_then(|header| header.init_root_module::<PluginModuleRef>());
    module.map(|module| module.open()).map_err(|error| {
        format!("its ABI is not this host's ({}); rebuild it against this host's SDK", cause(&error))
    })
}

/// abi_stable's own report of a layout mismatch runs to hundreds of lines.
fn cause(error: &LibraryError) -> String {
    match error {
        LibraryError::IncompatibleVersionNumber { expected_version, actual_version, .. } => {
            format!("it has version {actual_version}, and the host {expected_version}")
        }
        LibraryError::InvalidAbiHeader(_) => {
            "its header is from another version of abi_stable, or from none".to_owned()
        }
        other => {
            let report = other.to_string();
            let lines = || report.lines().map(str::trim);
            let first = lines()
                .find_map(|line| line.strip_prefix("Error:"))
                .or_else(|| lines().find(|line| !line.is_empty()));
            first.unwrap_or("no reason given").to_owned()
        }
    }
}
