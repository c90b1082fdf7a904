//! What a shared library says of itself. None of its code runs.

use std::fs::File;

use hotplate_abi::{ENTRY_PREFIX, plugin_name};
use object::{Architecture, Object, ObjectKind, ObjectSegment, ObjectSymbol, ReadCache, ReadRef};

/// The error completes "cannot load <path>: …".
pub fn plugin_exported_by(file: &File) -> Result<String, String> {
    Ok(plugin_name(&entry_symbol(&ReadCache::new(file))?[ENTRY_PREFIX.len()..]).to_owned())
}

/// The one entry symbol of a whole shared library for this machine.
fn entry_symbol(bytes: &ReadCache<&File>) -> Result<String, String> {
    const INCOMPLETE: &str = "it is truncated or damaged";
    const NEITHER: &str = "it is not a shared library, nor called NAME.plugin.py, .mjs or .ts as a script is";
    let length = bytes.len().unwrap_or(0);
    let file = object::File::parse(bytes).map_err(|error| match object::FileKind::parse(bytes) {
        Err(_) if length == 0 => "it is empty".to_owned(),
        Err(_) if bytes.read_bytes_at(0, 4) != Ok(b"\x7fELF") => NEITHER.to_owned(),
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
