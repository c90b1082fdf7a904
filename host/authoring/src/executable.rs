//! What the executable carries, so that it can scaffold, bundle and build the console with no checkout.

use std::path::Path;

use anyhow::{Context, Result};
use hotplate_core::Builtin;
use toml::{Table, Value};

const SCRIPT: &str = ".plugin.py";

/// Each file's path in the checkout, and its text.
type Sources = &'static [(&'static str, &'static str)];

/// The executable itself fills this in, so that an edit to a plugin does not rebuild this crate.
pub struct Executable {
    pub builtins: &'static [Builtin],
    /// Such as `x86_64-unknown-linux-gnu`.
    pub target: &'static str,
    /// The SDK, the standard plugins, and the host that their tests embed.
    pub crates: Sources,
    pub console: Sources,
}

impl Executable {
    pub(crate) fn file(&self, path: &str) -> &'static str {
        self.crates.iter().find(|(known, _)| *known == path).map_or("", |(_, text)| text)
    }

    /// Examples included.
    pub(crate) fn standard_plugins(&self) -> impl Iterator<Item = &'static str> + use<> {
        let paths = self.crates.iter().filter_map(|(path, _)| path.strip_prefix("plugins/"));
        paths.filter_map(|path| path.strip_suffix("/Cargo.toml").or(path.strip_suffix(SCRIPT)))
    }

    /// The name and the text of a standard plugin's file, if it is a script.
    pub(crate) fn script(&self, plugin: &str) -> Option<(String, &'static str)> {
        let name = format!("{plugin}{SCRIPT}");
        Some(self.file(&format!("plugins/{name}"))).filter(|text| !text.is_empty()).map(|text| (name, text))
    }

    /// Whether a standard plugin may have a command of this name.
    pub(crate) fn mentions_command(&self, name: &str) -> bool {
        let quoted = format!("\"{name}\"");
        self.standard_plugins()
            .any(|plugin| self.file(&format!("plugins/{plugin}/src/lib.rs")).contains(&quoted))
    }

    /// Writes a cargo workspace of what a plugin builds and tests against, the standard plugins included.
    pub(crate) fn write_sdk(&self, directory: &Path) -> Result<()> {
        let files = self.crates.iter().filter(|(path, _)| *path != "Cargo.lock" && !path.ends_with(SCRIPT));
        let members = files.clone().filter_map(|(path, _)| path.strip_suffix("/Cargo.toml"));
        let mut manifest: Table = self.file("Cargo.toml").parse()?;
        if let Some(Value::Table(workspace)) = manifest.get_mut("workspace") {
            workspace.remove("default-members");
            workspace.insert("members".into(), Vec::from_iter(members).into());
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
}

pub(crate) fn write_file(path: &Path, text: &str) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
