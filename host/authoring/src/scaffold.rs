//! `plugin new` and `plugin sdk`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use heck::ToUpperCamelCase;
use hotplate_scripts::Language;
use hotplate_subcommand::output;
use tempfile::TempDir;

use crate::building::seed::{self, Seed};
use crate::executable::{Executable, write_file};

/// A crate of one of these names would hide one that the scaffold uses.
const TAKEN: [&str; 6] = ["alloc", "core", "proc_macro", "serde", "std", "test"];

#[derive(clap::Args)]
pub struct New {
    /// The directory to make. Its name is the plugin's
    #[arg(value_name = "NAME")]
    path: PathBuf,
    /// In Python 3.10 or later
    #[arg(long)]
    python: bool,
    /// In TypeScript, for Node 22.18 or later
    #[arg(long, conflicts_with = "python")]
    typescript: bool,
}

/// A directory to fill, and then to rename to `path`.
pub fn staging_for(path: &Path) -> Result<TempDir> {
    let parent = std::path::absolute(path)?.parent().context("it has no parent directory")?.to_owned();
    let mut builder = tempfile::Builder::new();
    builder.prefix(".hotplate-").permissions(fs::Permissions::from_mode(0o755));
    fs::create_dir_all(&parent)
        .and_then(|()| builder.tempdir_in(&parent))
        .with_context(|| format!("cannot write in {}", parent.display()))
}

/// The name of its command.
fn check_name(executable: &Executable, name: &str) -> Result<String> {
    if !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
        || name.len() > 64
    {
        bail!(
            "`{name}` cannot name a plugin: start with a lower-case letter, and use up to 64 of a-z, 0-9, - and _"
        );
    }
    let plugin = name.replace('-', "_");
    let command = plugin.to_upper_camel_case();
    if TAKEN.contains(&&*plugin)
        || plugin.starts_with("hotplate")
        || executable
            .standard_plugins()
            .any(|standard| standard == plugin && executable.script(standard).is_none())
        || executable.mentions_command(&command)
        || hotplate_core::is_host_command(&command)
    {
        bail!("the name `{name}` is taken by Rust or by Hotplate; choose another");
    }
    Ok(command)
}

#[derive(Clone, Copy, PartialEq)]
enum Sdk {
    Rust,
    Script(Language),
}

impl Sdk {
    /// Where its copy goes, and a file by which a copy is known. Python's is where an import finds it.
    fn place(self) -> (&'static str, &'static str) {
        match self {
            Self::Rust => (".hotplate", "sdk/plugin/Cargo.toml"),
            Self::Script(Language::Python) => ("hotplate", "_serve.py"),
            Self::Script(Language::JavaScript) => (".hotplate", "start.cjs"),
        }
    }

    /// Returns the copy's path.
    fn write_in(self, executable: &Executable, directory: &Path) -> Result<PathBuf> {
        let (sdk, mark) = (directory.join(self.place().0), self.place().1);
        let existed = sdk.symlink_metadata().is_ok();
        if existed && !sdk.join(mark).is_file() {
            bail!("{} is not a copy of the SDK; move it away", sdk.display());
        }
        let staging = staging_for(&sdk)?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        match self {
            Self::Rust => executable.write_sdk(&new)?,
            Self::Script(language) => language.write_sdk(&new)?,
        }
        if existed { fs::rename(&sdk, old) } else { Ok(()) }
            .and_then(|()| fs::rename(new, &sdk))
            .with_context(|| format!("cannot replace {}", sdk.display()))?;
        // As `npm install` would make it.
        let package = directory.join("node_modules/hotplate");
        if self == Self::Script(Language::JavaScript) && package.symlink_metadata().is_err() {
            fs::create_dir_all(directory.join("node_modules"))?;
            std::os::unix::fs::symlink("../.hotplate", package)?;
        }
        Ok(sdk)
    }

    /// Of a plugin called `greet`. The first is the one to edit.
    fn templates(self, executable: &Executable) -> Vec<(&'static str, &'static str)> {
        macro_rules! template {
            ($name:literal) => {
                ($name, include_str!(concat!("../scaffold/", $name)))
            };
        }
        match self {
            Self::Rust => vec![
                ("src/lib.rs", template!("lib.rs").1),
                ("Cargo.toml", template!("manifest.toml").1),
                // Cargo keeps the versions that this release was tested with, and drops the rest.
                ("Cargo.lock", executable.file("Cargo.lock")),
                (".gitignore", "/target\n"),
            ],
            Self::Script(Language::Python) => {
                vec![
                    template!("greet.plugin.py"),
                    template!("test_greet.py"),
                    (".gitignore", "__pycache__\n"),
                ]
            }
            Self::Script(Language::JavaScript) => vec![
                template!("greet.plugin.ts"),
                template!("greet.test.ts"),
                template!("package.json"),
                template!("tsconfig.json"),
                (".gitignore", "/node_modules\n"),
            ],
        }
    }
}

pub fn new(executable: &Executable, New { path, python, typescript }: &New) -> Result<()> {
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let command = check_name(executable, &name)?;
    if path.symlink_metadata().is_ok() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        bail!("{} already exists; choose another name", path.display());
    }
    let (sdk, test) = match (python, typescript) {
        (true, _) => (Sdk::Script(Language::Python), "python3 -m unittest"),
        (_, true) => (Sdk::Script(Language::JavaScript), "node --test"),
        _ => (Sdk::Rust, "cargo test"),
    };
    let (staging, plugin) = (staging_for(path)?, name.replace('-', "_"));
    let seed = (sdk == Sdk::Rust).then(|| Seed::plant_in(staging.path())).flatten();
    sdk.write_in(executable, staging.path())?;
    seed.iter().for_each(|seed| seed.spare_rebuilding(staging.path(), sdk.place().0));
    let templates = sdk.templates(executable);
    for (file, text) in &templates {
        let text = (text.replace(r#""greet""#, &format!(r#""{name}""#)))
            .replace(r#""Greet""#, &format!(r#""{command}""#));
        write_file(&staging.path().join(file.replace("greet", &plugin)), &text)?;
    }
    fs::rename(&staging, path).with_context(|| format!("cannot write {}", path.display()))?;
    if sdk == Sdk::Rust {
        seed::remember(path);
    }
    let quoted = shlex::try_quote(&path.to_string_lossy())?.into_owned();
    output::note(format_args!(
        "created {}, whose test `{test}` runs there. Next:\n  hotplate dev {quoted}\n  hotplate call {command} --name Ada    # in another terminal",
        path.join(templates[0].0.replace("greet", &plugin)).display()
    ));
    Ok(())
}

pub fn renew_sdk(executable: &Executable, directory: &Path) -> Result<()> {
    let languages: Vec<_> =
        hotplate_core::scripts_at(directory).iter().map(|script| Language::of(script)).collect();
    let mut sdks = [Language::Python, Language::JavaScript].map(Sdk::Script).to_vec();
    sdks.retain(|sdk| directory.is_dir() && languages.iter().any(|language| *sdk == Sdk::Script(*language)));
    if directory.join("Cargo.toml").is_file() {
        sdks = vec![Sdk::Rust];
    }
    if sdks.is_empty() {
        bail!(
            "{} has no Cargo.toml and no script; name the top of a crate, a workspace or a script's folder",
            directory.display()
        );
    }
    for sdk in sdks {
        let copy = sdk.write_in(executable, directory)?;
        output::note(format_args!(
            "{} is now the SDK of Hotplate {}",
            copy.display(),
            env!("CARGO_PKG_VERSION")
        ));
    }
    Ok(())
}
