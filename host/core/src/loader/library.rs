//! Turning a file in a plugin directory into something that is safe to load.
//!
//! A path that has been loaded before yields the old code, a file that is rewritten while loaded
//! crashes its process, and a truncated one raises SIGBUS. So only a checked, private copy is loaded.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use hotplate_abi::{ENTRY_PREFIX, plugin_name};
use object::{Architecture, Object, ObjectKind, ObjectSegment, ObjectSymbol, ReadCache, ReadRef};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::blocking::off_thread;
use crate::config::create_private_dir;
use crate::lock_file;

pub struct Library {
    pub plugin: String,
    pub hash: [u8; 32],
    /// Removed on drop.
    copy: PathBuf,
    /// Keeps the bytes for a restart, even if the copy is deleted.
    held_open: Mutex<File>,
}

impl Library {
    /// The error completes "cannot load <path>: …".
    pub fn stage(path: &Path, scratch_dir: &Path) -> Result<Self, String> {
        if let Some(problem) = super::trust::open_to_others(path) {
            return Err(problem);
        }
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err("it is not a file".to_owned());
        }
        let mut original = File::open(path).map_err(|error| error.to_string())?;
        let (copy, hash) = copy_and_hash(&mut original, scratch_dir)
            .map_err(|error| format!("it cannot be copied to {}: {error}", scratch_dir.display()))?;
        let bytes = ReadCache::new(copy.as_file());
        let plugin = plugin_name(&entry_symbol(&bytes)?[ENTRY_PREFIX.len()..]).to_owned();
        let held_open = Mutex::new(File::open(copy.path()).map_err(|error| error.to_string())?);
        Ok(Self {
            plugin,
            hash,
            held_open,
            copy: copy.into_temp_path().keep().map_err(|error| error.to_string())?,
        })
    }

    /// The path of the private copy, which is made again if it has been deleted. Blocks.
    pub fn copy(&self) -> Result<&Path, String> {
        let mut original = self.held_open.lock();
        let mut restore = || {
            original.rewind()?;
            let (again, _) = copy_and_hash(&mut original, self.copy.parent().unwrap_or(&self.copy))?;
            Ok::<_, io::Error>(again.persist(&self.copy).map(drop)?)
        };
        if !self.copy.exists() {
            restore()
                .map_err(|error| format!("its copy has been deleted, and cannot be made again: {error}"))?;
        }
        Ok(&self.copy)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let copy = std::mem::take(&mut self.copy);
        let remove = move || drop(std::fs::remove_file(copy));
        // The last holder is often the router, on the host's thread.
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn(off_thread(remove))),
            Err(_) => remove(),
        }
    }
}

/// A piece at a time: the allocator would keep a buffer the size of the library.
fn copy_and_hash(original: &mut File, scratch_dir: &Path) -> io::Result<(NamedTempFile, [u8; 32])> {
    create_private_dir(scratch_dir)?;
    let mut copy =
        tempfile::Builder::new().prefix("plugin-").suffix(".so").rand_bytes(12).tempfile_in(scratch_dir)?;
    lock_file::copy_and_hash(original, &mut copy).map(|hash| (copy, hash))
}

/// The plugin that the library at `path` holds, or is probably meant to.
pub fn plugin_in(path: &Path) -> String {
    let symbol = path
        .is_file()
        .then(|| File::open(path).ok())
        .flatten()
        .and_then(|file| entry_symbol(&ReadCache::new(&file)).ok());
    symbol.map_or_else(
        || guess_plugin_name(path),
        |symbol| plugin_name(&symbol[ENTRY_PREFIX.len()..]).to_owned(),
    )
}

/// The plugin that a file is probably meant to be, when it cannot say so itself.
pub fn guess_plugin_name(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    plugin_name(stem.strip_prefix("lib").unwrap_or(&stem)).to_owned()
}

/// The one entry symbol of a whole shared library for this machine.
fn entry_symbol(bytes: &ReadCache<&File>) -> Result<String, String> {
    const INCOMPLETE: &str = "it is truncated or damaged";
    let length = bytes.len().unwrap_or(0);
    let file = object::File::parse(bytes).map_err(|error| match object::FileKind::parse(bytes) {
        Err(_) if length == 0 => "it is empty".to_owned(),
        Err(_) if bytes.read_bytes_at(0, 4) != Ok(b"\x7fELF") => "it is not a shared library".to_owned(),
        _ => format!("{INCOMPLETE} ({error})"),
    })?;
    if file
        .segments()
        .map(|segment| segment.file_range())
        .any(|(start, size)| start.saturating_add(size) > length)
    {
        return Err(INCOMPLETE.to_owned());
    }
    let own_architecture = match std::env::consts::ARCH {
        "x86_64" => Architecture::X86_64,
        "aarch64" => Architecture::Aarch64,
        _ => file.architecture(),
    };
    let own_format =
        if cfg!(target_vendor = "apple") { object::BinaryFormat::MachO } else { object::BinaryFormat::Elf };
    if (file.architecture(), file.format()) != (own_architecture, own_format) {
        return Err(format!(
            "it was built for {:?} ({:?}), and this host is {own_architecture:?} ({own_format:?})",
            file.architecture(),
            file.format()
        ));
    }
    if file.kind() != ObjectKind::Dynamic {
        return Err(r#"it is not a shared library; build it with crate-type = ["cdylib"]"#.to_owned());
    }
    let exported =
        if own_format == object::BinaryFormat::Elf { file.dynamic_symbols() } else { file.symbols() };
    let names = exported
        .filter(|symbol| symbol.is_definition() && symbol.is_global())
        .filter_map(|symbol| symbol.name().ok());
    let mut entries: Vec<&str> =
        names.map(|name| name.trim_start_matches('_')).filter(|name| is_entry(name)).collect();
    entries.sort_unstable();
    match entries[..] {
        [entry] => Ok(entry.to_owned()),
        [] => Err(format!(
            "it is not a Hotplate plugin: it has no {ENTRY_PREFIX}* symbol, which `hotplate_sdk::export!` adds"
        )),
        _ => Err(format!(
            "it holds several plugins ({}); a plugin must not depend on another's crate",
            entries.join(", ")
        )),
    }
}

fn is_entry(symbol: &str) -> bool {
    symbol
        .strip_prefix(ENTRY_PREFIX)
        .is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}
