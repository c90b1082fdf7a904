//! One source of configuration: the defaults, a file, a variable or a flag.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use figment::providers::{Format, Serialized, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Metadata, Profile, Provider};
use hotplate_sandbox::real_path;

use super::digests::keys_of;
use super::schema::Config;

pub const DEFAULTS: &str = "default";
const PATH_KEYS: [&str; 5] = ["socket", "data_dir", "workspace", "plugin_dirs", "lock_file"];
/// That one file may bring in, with those that they include.
const MOST_FILES: usize = 64;

/// A source of configuration that cannot be read, or a setting in it that is wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ConfigError {
    origin: String,
    problem: String,
}

impl ConfigError {
    /// The file at fault, if it is a file.
    pub(crate) fn file(&self) -> Option<PathBuf> {
        Some(PathBuf::from(&self.origin)).filter(|path| path.is_absolute())
    }
}

pub fn error(origin: impl ToString, problem: impl ToString) -> ConfigError {
    ConfigError { origin: origin.to_string(), problem: problem.to_string() }
}

/// Whose a source of configuration is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provenance {
    /// The defaults and the user's file, which all this user's hosts read.
    Usual,
    Distribution,
    /// `--config`, a variable or a flag.
    Given,
}

/// What one source sets.
#[derive(Clone, Debug)]
pub struct Contribution {
    pub origin: String,
    pub provenance: Provenance,
    pub keys: BTreeSet<String>,
}

/// One named source.
#[derive(Clone, Debug)]
pub struct Layer {
    pub origin: String,
    provenance: Provenance,
    pub table: Dict,
}

/// TOML's parser gives a date as a table with a key of its own.
fn dates_to_text(value: &mut Value) {
    match value {
        Value::Dict(_, table) => match table.remove("$__toml_private_datetime") {
            Some(text) => *value = text,
            None => table.values_mut().for_each(dates_to_text),
        },
        Value::Array(_, items) => items.iter_mut().for_each(dates_to_text),
        _ => {}
    }
}

impl Layer {
    pub fn defaults() -> Result<Self, ConfigError> {
        let layer = Self::of(DEFAULTS, Serialized::defaults(Config::default()))?;
        Ok(Self { provenance: Provenance::Usual, ..layer })
    }

    pub fn contribution(&self) -> Contribution {
        Contribution { origin: self.origin.clone(), provenance: self.provenance, keys: keys_of(&self.table) }
    }

    pub fn of(origin: &str, provider: impl Provider) -> Result<Self, ConfigError> {
        let mut profiles = provider.data().map_err(|problem| {
            // The parser quotes the line, which may hold a secret.
            let report = problem.kind.to_string();
            let is_quotation = |line: &&str| {
                line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
            };
            error(origin, report.lines().filter(|line| !is_quotation(line)).collect::<Vec<_>>().join(": "))
        })?;
        let mut table = profiles.remove(&Profile::Default).unwrap_or_default();
        table.values_mut().for_each(dates_to_text);
        Ok(Self { origin: origin.to_owned(), provenance: Provenance::Given, table })
    }

    pub fn single(origin: &str, key: &str, value: Value) -> Self {
        let table = figment::util::nest(key, value).into_dict().unwrap_or_default();
        Self { origin: origin.to_owned(), provenance: Provenance::Given, table }
            .with_paths_from(Path::new(""))
    }

    /// A file and all that it includes, lowest first. Only the user's usual file may be missing.
    pub fn from_files(path: &Path, provenance: Provenance) -> Result<Vec<(PathBuf, Self)>, ConfigError> {
        let mut files = Vec::new();
        if let Some(layer) = Self::from_file(path, provenance != Provenance::Usual)? {
            layer.add_with_includes(path, &mut Vec::new(), &mut files)?;
        }
        // They are parts of one file, and someone's own hook must not take the place of their team's.
        let mut hooks = Vec::new();
        for (_, layer) in &mut files {
            layer.provenance = provenance;
            if let Some(Value::Array(_, own)) = layer.table.get_mut("hooks") {
                hooks.append(own);
                own.clone_from(&hooks);
            }
        }
        Ok(files)
    }

    /// `including` has the real paths of the files that have led to this one.
    fn add_with_includes(
        mut self,
        path: &Path,
        including: &mut Vec<PathBuf>,
        files: &mut Vec<(PathBuf, Self)>,
    ) -> Result<(), ConfigError> {
        let refusal =
            |problem: &dyn std::fmt::Display| error(path.display(), format_args!("include: {problem}"));
        let names = match self.table.remove("include") {
            Some(Value::Array(_, names)) => names,
            name => Vec::from_iter(name),
        };
        including.push(real_path(path));
        for name in names {
            let other =
                Path::new(name.as_str().ok_or_else(|| refusal(&"expected a file, or a list of files"))?);
            let real = real_path(other);
            if including.contains(&real) {
                return Err(refusal(&format_args!("{} leads back to this file", other.display())));
            } else if including.len() + files.len() >= MOST_FILES {
                return Err(refusal(&format_args!("there may be {MOST_FILES} files in all")));
            } else if files.iter().any(|(known, _)| real_path(known) == real) {
                continue;
            }
            let included = Self::from_file(other, true).map_err(|ConfigError { origin, problem }| {
                error(origin, format_args!("{problem} (included by {})", path.display()))
            })?;
            included.map_or(Ok(()), |layer| layer.add_with_includes(other, including, files))?;
        }
        including.pop();
        files.push((path.to_owned(), self));
        Ok(())
    }

    fn from_file(path: &Path, required: bool) -> Result<Option<Self>, ConfigError> {
        let origin = path.display().to_string();
        let text = match std::fs::read_to_string(path) {
            Ok(text) => text,
            Err(problem) if problem.kind() == ErrorKind::NotFound && !required => return Ok(None),
            Err(problem) if problem.kind() == ErrorKind::InvalidData => {
                return Err(error(origin, "the file is not UTF-8 text; save it as UTF-8"));
            }
            Err(problem) => {
                return Err(error(origin, format_args!("cannot read the configuration: {problem}")));
            }
        };
        Ok(Some(Self::of(&origin, Toml::string(&text))?.with_paths_from(path.parent().unwrap_or(path))))
    }

    fn with_paths_from(mut self, base: &Path) -> Self {
        fn anchor(value: &mut Value, base: &Path) {
            match value {
                Value::Array(_, items) => items.iter_mut().for_each(|item| anchor(item, base)),
                Value::String(_, text) => {
                    let path = base.join(hotplate_protocol::from_home(text.as_ref()));
                    *text = std::path::absolute(&path).unwrap_or(path).to_string_lossy().into_owned();
                }
                _ => {}
            }
        }
        fn anchor_tls_files(value: &mut Value, base: &Path) {
            if let Value::Dict(_, table) = value {
                for (key, value) in table {
                    if key.starts_with("tls_") { anchor(value, base) } else { anchor_tls_files(value, base) }
                }
            }
        }
        for (key, value) in &mut self.table {
            match key.as_str() {
                "listeners" | "client" => anchor_tls_files(value, base),
                "sandbox" if let Value::Dict(_, table) = value => {
                    let of_paths = table
                        .iter_mut()
                        .filter(|(key, _)| ["writable", "unreadable", "readable"].contains(&key.as_str()));
                    of_paths.for_each(|(_, paths)| anchor(paths, base));
                }
                key if key == "include" || PATH_KEYS.contains(&key) => anchor(value, base),
                _ => {}
            }
        }
        self
    }
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.origin.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.table.clone()))
    }
}
