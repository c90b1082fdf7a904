//! The sources of the SDK, the standard plugins and the console that this executable was built from.

use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, Value};

/// By their paths in the checkout.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/crates.rs"));
pub const CONSOLE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

const SCRIPT: &str = ".plugin.py";

pub fn file(path: &str) -> &'static str {
    FILES.iter().find(|(known, _)| *known == path).map_or("", |(_, text)| text)
}

/// Examples included.
pub fn standard_plugins() -> impl Iterator<Item = &'static str> {
    let paths = FILES.iter().filter_map(|(path, _)| path.strip_prefix("plugins/"));
    paths.filter_map(|path| path.strip_suffix("/Cargo.toml").or(path.strip_suffix(SCRIPT)))
}

/// The name and the text of a standard plugin's file, if it is a script.
pub fn script(plugin: &str) -> Option<(String, &'static str)> {
    let name = format!("{plugin}{SCRIPT}");
    Some(file(&format!("plugins/{name}"))).filter(|text| !text.is_empty()).map(|text| (name, text))
}

/// Whether a standard plugin may have a command of this name.
pub fn mentions_command(name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    standard_plugins().any(|plugin| file(&format!("plugins/{plugin}/src/lib.rs")).contains(&quoted))
}

/// Writes a cargo workspace of what a plugin builds and tests against, the standard plugins included.
pub fn write_sdk(directory: &Path) -> Result<()> {
    write(directory, |path| {
        !path.starts_with("sdk/client/") && path != "Cargo.lock" && !path.ends_with(SCRIPT)
    })
}

pub fn write_everything(directory: &Path) -> Result<()> {
    write(directory, |_| true)
}

fn write(directory: &Path, wanted: impl Fn(&str) -> bool) -> Result<()> {
    let files: Vec<_> = FILES.iter().filter(|(path, _)| wanted(path)).collect();
    let members: Vec<&str> = files.iter().filter_map(|(path, _)| path.strip_suffix("/Cargo.toml")).collect();
    let mut manifest: Table = file("Cargo.toml").parse()?;
    if let Some(Value::Table(workspace)) = manifest.get_mut("workspace") {
        workspace.remove("default-members");
        workspace.insert("members".into(), members.into());
    }
    // They name packages that only the whole workspace has, of which cargo would warn. Without those exceptions, all is
    // optimised for speed.
    let profiles =
        manifest.get_mut("profile").and_then(Value::as_table_mut).into_iter().flat_map(Table::iter_mut);
    profiles
        .filter_map(|(_, profile)| profile.as_table_mut())
        .for_each(|profile| profile.retain(|key, _| key != "package" && key != "opt-level"));
    let manifest = manifest.to_string();
    files.into_iter().try_for_each(|&(name, text)| {
        write_file(&directory.join(name), if name == "Cargo.toml" { &manifest } else { text })
    })
}

pub fn write_file(path: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
