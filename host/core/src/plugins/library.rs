//! Turning a file in a plugin directory into something that is safe to load.
//!
//! A path that has been loaded before yields the old code, a file that is rewritten while loaded
//! crashes its process, and a truncated one raises SIGBUS. So only a checked, private copy is loaded.

use std::io::Write;
use std::path::Path;

use hotplate_abi::ENTRY_PREFIX;
use object::{Architecture, Object, ObjectKind, ObjectSegment, ObjectSymbol};
use sha2::{Digest, Sha256};
use tempfile::TempPath;

pub struct Library {
    pub plugin: String,
    pub hash: [u8; 32],
    /// Removed on drop.
    pub copy: TempPath,
}

impl Library {
    /// The error completes "cannot load <path>: …".
    pub fn stage(path: &Path, scratch_dir: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        let plugin = plugin_name(&entry_symbol(&bytes)?[ENTRY_PREFIX.len()..]).to_owned();
        let copied = tempfile::Builder::new()
            .prefix(&format!("{plugin}-"))
            .suffix(".so")
            .rand_bytes(12)
            .tempfile_in(scratch_dir);
        let copy = copied.and_then(|mut copy| copy.write_all(&bytes).map(|()| copy.into_temp_path()));
        let copy =
            copy.map_err(|error| format!("it cannot be copied to {}: {error}", scratch_dir.display()))?;
        Ok(Self { plugin, hash: Sha256::digest(&bytes).into(), copy })
    }
}

fn plugin_name(crate_name: &str) -> &str {
    crate_name.strip_prefix("hotplate_").filter(|name| !name.is_empty()).unwrap_or(crate_name)
}

/// The plugin that a file is probably meant to be, when it cannot say so itself.
pub fn guess_plugin_name(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    plugin_name(stem.strip_prefix("lib").unwrap_or(&stem)).to_owned()
}

/// The one entry symbol of a whole shared library for this machine.
fn entry_symbol(bytes: &[u8]) -> Result<String, String> {
    const INCOMPLETE: &str = "it is truncated or damaged";
    let file = object::File::parse(bytes).map_err(|error| match object::FileKind::parse(bytes) {
        Err(_) if bytes.is_empty() => "it is empty".to_owned(),
        Err(_) if !bytes.starts_with(b"\x7fELF") => "it is not a shared library".to_owned(),
        _ => format!("{INCOMPLETE} ({error})"),
    })?;
    if file.segments().any(|segment| segment.data().is_err()) {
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
