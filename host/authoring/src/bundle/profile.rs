//! A distribution's profile.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::building::Origin;
use crate::executable::Executable;

const STANDARD: [(&str, &str); 2] = [
    ("minimal", include_str!("../../../../config/profiles/minimal.toml")),
    ("full", include_str!("../../../../config/profiles/full.toml")),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    version: Option<String>,
    description: Option<String>,
    plugins: Vec<Value>,
    locked: Option<bool>,
    console: Option<bool>,
    #[serde(default)]
    npm: Npm,
    #[serde(default)]
    config: Table,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    path: Option<PathBuf>,
    git: Option<String>,
    rev: Option<String>,
    package: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Npm {
    pub scope: Option<String>,
    pub platforms: Option<Vec<String>>,
}

pub struct Profile {
    pub name: String,
    pub version: String,
    /// One line.
    pub description: String,
    pub plugins: Vec<Origin>,
    pub locked: bool,
    pub console: Option<bool>,
    pub npm: Npm,
    /// As it was written: references to secrets are never looked up.
    pub config: Table,
}

/// Through JSON, for errors that name the key and the nearest valid one.
fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    Ok(hotplate_protocol::decode(&serde_json::to_vec(value)?)?)
}

impl Profile {
    /// `path` may also be the name of a standard profile.
    pub fn load(executable: &Executable, path: &Path) -> Result<Self> {
        let standard = STANDARD.iter().find(|(name, _)| path == *name && !path.is_file());
        let text = standard.map_or_else(|| std::fs::read_to_string(path), |(_, text)| Ok((*text).to_owned()));
        let text = text.map_err(|error| {
            anyhow!(
                "cannot read the profile {}: {error}; give a TOML file, `minimal` or `full`",
                path.display()
            )
        })?;
        Self::parse(executable, &text, path.parent().unwrap_or(path))
            .with_context(|| path.display().to_string())
    }

    fn parse(executable: &Executable, text: &str, base: &Path) -> Result<Self> {
        let File { name, version, description, plugins, locked, console, npm, config } =
            decode(&Value::Table(text.parse()?))?;
        let version = version.unwrap_or_else(|| env!("CARGO_PKG_VERSION").to_owned());
        for (key, word) in [("name", &name), ("version", &version)] {
            if !word.starts_with(|c: char| c.is_ascii_alphanumeric())
                || !word.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
            {
                bail!(
                    "{key}: it names a directory, so start it with a letter or digit, and use only those and . _ + -"
                );
            }
        }
        if let Some(key) = ["builtins", "lock_file"].into_iter().find(|key| config.contains_key(*key)) {
            bail!("config.{key}: the bundle sets this itself");
        }
        let origin =
            |(index, entry)| origin_of(executable, entry, base).with_context(|| format!("plugins[{index}]"));
        let plugins = plugins.iter().enumerate().map(origin).collect::<Result<_>>()?;
        let description = description.as_deref().unwrap_or("A distribution of Hotplate").split_whitespace();
        let description = Vec::from_iter(description).join(" ");
        Ok(Self { name, version, description, plugins, locked: locked.unwrap_or(true), console, npm, config })
    }
}

fn origin_of(executable: &Executable, entry: &Value, base: &Path) -> Result<Origin> {
    if let Some(name) = entry.as_str() {
        return Origin::standard(executable, name).context("a path is written { path = \"…\" }");
    }
    match decode(entry)? {
        Entry { path: Some(path), git: None, rev: None, package } => {
            let path = base.join(hotplate_protocol::from_home(&path));
            path.metadata().with_context(|| format!("cannot use {}", path.display()))?;
            Ok(Origin::Path { path, package })
        }
        Entry { path: None, git: Some(url), rev: revision @ Some(_), package } => {
            Ok(Origin::Git { url, revision, package })
        }
        _ => bail!("expected a standard plugin's name, {{ path = … }} or {{ git = …, rev = … }}"),
    }
}
