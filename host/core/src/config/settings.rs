//! Merging the sources of configuration, and remembering which one set each key.

use std::path::{Path, PathBuf};

use figment::Figment;
use figment::providers::{Format, Toml};
use figment::value::{Dict, Value};
use hotplate_protocol::access::TOKEN_VARIABLE;
use hotplate_protocol::host::SettingDigests;
use hotplate_protocol::{Error, json, link};
use hotplate_router::HostSettings;
use hotplate_sandbox::real_path;

use super::digests::is_compared;
use super::layer::{ConfigError, Contribution, DEFAULTS, Layer, Provenance, error};
use super::paths;
use super::schema::Config;
use super::secrets;
use crate::lock_file::LockFile;

const PREFIX: &str = "HOTPLATE_";
/// In rising order of precedence, and all below `HOTPLATE_SOCKET`.
const SOCKET_VARIABLES: [&str; 2] = ["KILO_IPC_SOCKET_PATH", "ROO_CODE_IPC_SOCKET_PATH"];

/// What the command line says.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub socket: Option<PathBuf>,
    pub data_dir: Option<PathBuf>,
    pub workspace: Option<PathBuf>,
    pub plugin_dirs: Vec<PathBuf>,
    pub tcp: Vec<String>,
    pub http: Vec<String>,
}

/// The configuration, and where each part of it came from.
#[derive(Clone, Debug)]
pub struct Settings {
    pub config: Config,
    /// The files that were read, lowest first.
    pub files: Vec<PathBuf>,
    /// `HOTPLATE_*` variables that resemble no setting. They may be another program's, so they are no error.
    pub ignored_variables: Vec<String>,
    /// The prefix of the distribution that this executable is part of.
    distribution: Option<PathBuf>,
    /// What its files held, which outlasts an upgrade of them.
    distribution_layers: Vec<(PathBuf, Layer)>,
    layers: Figment,
    contributions: Vec<Contribution>,
    flags: Flags,
}

impl Settings {
    /// Reads the defaults, the distribution's file, the user's file, `--config`, the environment and
    /// the flags, each over the one before.
    pub fn load(flags: &Flags) -> Result<Self, ConfigError> {
        Self::load_within(paths::distribution(), None, flags)
    }

    /// For finding a host while a file is broken.
    pub fn without_files(flags: &Flags) -> Result<Self, ConfigError> {
        let mut layers = vec![Layer::defaults()?];
        add_environment(&mut layers, &["socket".to_owned(), "client".to_owned()]);
        Self::merge(layers, flags)
    }

    /// Whether any variable sets something that a running host could lack. It works while a file is broken.
    pub fn are_given_by_variables() -> Result<bool, ConfigError> {
        let mut keys: Vec<String> = Layer::defaults()?.table.into_keys().collect();
        keys.retain(|key| is_compared(key) || key == "data_dir");
        let mut layers = Vec::new();
        add_environment(&mut layers, &keys);
        Ok(layers.iter().any(|layer| layer.origin.starts_with(PREFIX)))
    }

    /// The same sources, as they are now.
    pub(crate) fn read_again(&self) -> Result<Self, ConfigError> {
        let kept = paths::is_superseded().then(|| self.distribution_layers.clone());
        Self::load_within(self.distribution.clone(), kept, &self.flags)
    }

    fn load_within(
        distribution: Option<PathBuf>,
        kept: Option<Vec<(PathBuf, Layer)>>,
        flags: &Flags,
    ) -> Result<Self, ConfigError> {
        let defaults = Layer::defaults()?;
        let known_keys: Vec<String> = defaults.table.keys().cloned().collect();
        let read = |path: Option<PathBuf>, provenance| {
            path.map_or(Ok(Vec::new()), |path| Layer::from_files(&path, provenance))
        };
        let distribution_file = distribution.as_ref().map(|prefix| prefix.join(paths::DISTRIBUTION_FILE));
        let distribution_layers =
            kept.map_or_else(|| read(distribution_file, Provenance::Distribution), Ok)?;
        let usual = read(paths::user_file(), Provenance::Usual)?;
        let all = distribution_layers
            .iter()
            .cloned()
            .chain(usual)
            .chain(read(flags.config.clone(), Provenance::Given)?);
        let (files, mut layers): (Vec<_>, Vec<_>) = all.unzip();
        layers.insert(0, defaults);
        let ignored_variables = add_environment(&mut layers, &known_keys);
        Ok(Self {
            files,
            ignored_variables,
            distribution,
            distribution_layers,
            ..Self::merge(layers, flags)?
        })
    }

    /// Only the defaults, `toml` and the flags, with nothing of this user's. Errors call the text `origin`.
    pub fn from_text(origin: &str, toml: &str, flags: &Flags) -> Result<Self, ConfigError> {
        Self::merge(vec![Layer::defaults()?, Layer::of(origin, Toml::string(toml))?], flags)
    }

    fn merge(mut layers: Vec<Layer>, flags: &Flags) -> Result<Self, ConfigError> {
        add_flags(&mut layers, flags)?;
        let above_defaults = layers.iter().skip(1);
        let contributions = above_defaults.map(Layer::contribution).collect();
        for index in 1..layers.len() {
            let (lower, upper) = layers.split_at_mut(index);
            lower.iter_mut().for_each(|layer| drop_replaced_references(&mut layer.table, &upper[0].table));
        }
        // Settings travel as JSON, in which TOML's `inf` and `nan` would be null.
        for layer in &layers {
            json::to_raw(&layer.table).map_err(|problem| error(&layer.origin, problem))?;
        }
        let mut settings = Self {
            config: Config::default(),
            files: Vec::new(),
            ignored_variables: Vec::new(),
            distribution: None,
            distribution_layers: Vec::new(),
            layers: layers.into_iter().fold(Figment::new(), Figment::merge),
            contributions,
            flags: flags.clone(),
        };
        let merged: serde_json::Value =
            settings.layers.extract().map_err(|problem| error("configuration", problem))?;
        settings.config = hotplate_protocol::decode(merged.to_string().as_bytes())
            .map_err(|problem| settings.blame("", &problem))?;
        settings.check()?;
        Ok(settings)
    }

    pub(crate) fn distribution_libraries(&self) -> Option<PathBuf> {
        Some(self.distribution.as_ref()?.join(paths::DISTRIBUTION_LIBRARIES))
    }

    /// The distribution's own libraries, which no layer can replace, and then `plugin_dirs`.
    pub fn library_dirs(&self) -> Vec<PathBuf> {
        let own = self.distribution_libraries().filter(|directory| directory.is_dir());
        own.into_iter().chain(self.config.plugin_dirs.iter().cloned()).collect()
    }

    /// That of the distribution, if `hotplate bundle` has made it.
    pub(crate) fn bundle_name(&self) -> Option<String> {
        Some(LockFile::read(&self.distribution.as_ref()?.join(paths::DISTRIBUTION_LOCK_FILE)).ok()?.name)
    }

    /// Where this host keeps its data and configuration, and where its user's other hosts do by default.
    pub(crate) fn private_paths(&self) -> Vec<PathBuf> {
        let usual = [paths::data_dir(), paths::user_file().and_then(|file| Some(file.parent()?.to_owned()))];
        let keys = self.config.listeners.values().filter_map(|listener| listener.tls_key.clone());
        let all = self.files.iter().cloned().chain([self.config.data_dir.clone()]).chain(keys);
        all.chain(usual.into_iter().flatten()).filter_map(|path| std::path::absolute(path).ok()).collect()
    }

    /// The files whose changes matter: those that were read, and the user's or the first missing directory on the way to it.
    pub(crate) fn files_to_watch(&self) -> impl Iterator<Item = PathBuf> {
        let first_missing = |file: PathBuf| {
            file.ancestors().find(|path| path.parent().is_some_and(Path::is_dir)).map(Path::to_owned)
        };
        let creatable = paths::user_file().and_then(first_missing);
        self.files.clone().into_iter().chain(creatable).filter_map(|file| std::path::absolute(file).ok())
    }

    fn check(&self) -> Result<(), ConfigError> {
        let longest_frame = link::LONGEST_MESSAGE / 4;
        let problem = if self.config.limits.frame > longest_frame {
            Error::invalid("limits.frame", format_args!("may be at most {} MiB", longest_frame >> 20))
        } else if self.config.poll_interval.is_some_and(|interval| interval.as_millis() < 100) {
            Error::invalid(
                "poll_interval",
                "it must be 100ms or more; leave it out to rely on the system's events",
            )
        } else if self.config.audit.max_size.as_u64() < 64 << 10 {
            Error::invalid("audit.max_size", r#"it must be 64 KiB or more; `except = ["*"]` records no call"#)
        } else if self.config.data_dir.as_os_str().is_empty() {
            Error::invalid(
                "data_dir",
                "there is no home directory to keep data in; set HOME or pass --data-dir",
            )
        } else if let Some(problem) =
            self.config.listeners.iter().find_map(|(name, table)| table.check(name).err())
        {
            problem
        } else {
            return Ok(());
        };
        Err(self.blame("", &problem))
    }

    /// The file, variable or flag that set the dotted `key`, or the nearest table around it.
    pub fn origin(&self, key: &str) -> &str {
        let key = key.split('[').next().unwrap_or(key);
        let mut enclosing = std::iter::successors(Some(key), |key| Some(key.rsplit_once('.')?.0));
        enclosing.find_map(|key| self.layers.find_metadata(key)).map_or(DEFAULTS, |metadata| &metadata.name)
    }

    pub fn is_default(&self, key: &str) -> bool {
        self.origin(key) == DEFAULTS
    }

    /// Whether such a source sets the dotted `key`, even if a later one overrides it.
    pub fn is_set_by(&self, provenance: Provenance, key: &str) -> bool {
        self.contributions.iter().any(|source| source.provenance == provenance && source.keys.contains(key))
    }

    /// Of the settings that decide how work is done, those whose keys are `wanted`.
    pub fn digests(&self, wanted: impl Fn(&str) -> bool) -> SettingDigests {
        self.config.digests().into_iter().filter(|(key, _)| wanted(key)).collect()
    }

    /// What a host works with that has these, and started with `initial`.
    pub(crate) fn in_use_since(&self, initial: &Self) -> HostSettings {
        let Config { plugins, hooks, audit, .. } = self.config.clone();
        let config = Config { plugins, hooks, audit, ..initial.config.clone() };
        let digests = config.digests();
        let files = self.files.iter().map(|file| {
            let keys = self.keys_in(file).filter(|key| digests.contains_key(*key));
            (real_path(file).display().to_string(), keys.cloned().collect())
        });
        let mut secret_files = config.secret_files();
        secret_files.extend(self.files.iter().filter(|file| !initial.files.contains(file)).cloned());
        HostSettings {
            files: files.collect(),
            digests,
            secret_files,
            hooks: config.hooks,
            audit: config.audit,
        }
    }

    /// The dotted keys that one of `files` sets.
    pub(crate) fn keys_in(&self, file: &Path) -> impl Iterator<Item = &String> {
        let origin = file.display().to_string();
        self.contributions
            .iter()
            .filter(move |source| source.origin == origin)
            .flat_map(|source| &source.keys)
    }

    /// Says where the setting that `problem` is about came from. Its path is below `prefix`.
    pub(crate) fn blame(&self, prefix: &str, problem: &Error) -> ConfigError {
        let origin = self
            .origin(format!("{prefix}{}", problem.path.as_deref().unwrap_or_default()).trim_end_matches('.'));
        match (&problem.path, prefix.strip_suffix('.')) {
            (None, Some(table)) => error(origin, format_args!("{table}: {problem}")),
            _ => error(origin, format_args!("{prefix}{problem}")),
        }
    }
}

/// Tables are merged, but two references to a secret would merge into neither.
fn drop_replaced_references(lower: &mut Dict, upper: &Dict) {
    let is_reference =
        |value: &Value| serde_json::to_value(value).is_ok_and(|value| secrets::is_reference(&value));
    lower.retain(|key, value| match (upper.get(key), value) {
        (Some(above), value) if is_reference(above) && is_reference(value) => false,
        (Some(Value::Dict(_, above)), Value::Dict(_, table)) => {
            drop_replaced_references(table, above);
            true
        }
        _ => true,
    });
}

/// Whether `text` is digits that an integer would not keep, as those of `007` or of a long id.
fn is_padded_or_wide(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
        && !text.parse::<u64>().is_ok_and(|number| number.to_string() == text)
}

fn add_environment(layers: &mut Vec<Layer>, known_keys: &[String]) -> Vec<String> {
    let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    for name in SOCKET_VARIABLES {
        layers.extend(set(name).map(|path| Layer::single(name, "socket", path.into())));
    }
    let mut names: Vec<String> =
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    names.retain(|name| name != TOKEN_VARIABLE);
    names.sort();
    let mut ignored = Vec::new();
    for name in names {
        let (Some(key), Some(text)) = (name.strip_prefix(PREFIX), set(&name)) else { continue };
        let key = key.to_lowercase().replace("__", ".");
        let top = key.split('.').next().unwrap_or_default();
        if !known_keys.iter().any(|known| strsim::damerau_levenshtein(known, top) <= 2) {
            ignored.push(name);
            continue;
        }
        let value = match &*key {
            "plugin_dirs" if !text.starts_with('[') => text.split(':').collect::<Vec<_>>().into(),
            "socket" | "data_dir" | "workspace" | "lock_file" => text.into(),
            _ if is_padded_or_wide(&text) => text.into(),
            _ => text.parse().unwrap_or_else(|_| text.into()),
        };
        layers.push(Layer::single(&name, &key, value));
    }
    ignored
}

fn add_flags(layers: &mut Vec<Layer>, flags: &Flags) -> Result<(), ConfigError> {
    let value = |flag: &str, path: &PathBuf| {
        path.to_str().map(Value::from).ok_or_else(|| error(flag, "the path is not UTF-8"))
    };
    let paths = [
        ("--socket", "socket", &flags.socket),
        ("--data-dir", "data_dir", &flags.data_dir),
        ("--workspace", "workspace", &flags.workspace),
    ];
    for (flag, key, path) in paths {
        if let Some(path) = path {
            layers.push(Layer::single(flag, key, value(flag, path)?));
        }
    }
    for (name, addresses) in
        [("tcp", &flags.tcp), ("http", &flags.http)].into_iter().filter(|(_, given)| !given.is_empty())
    {
        layers.push(Layer::single(
            &format!("--{name}"),
            &format!("listeners.{name}.address"),
            addresses.clone().into(),
        ));
    }
    if !flags.plugin_dirs.is_empty() {
        let paths: Result<Vec<Value>, _> =
            flags.plugin_dirs.iter().map(|path| value("--plugin-dir", path)).collect();
        layers.push(Layer::single("--plugin-dir", "plugin_dirs", paths?.into()));
    }
    Ok(())
}
