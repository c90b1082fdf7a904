//! From wherever a plugin comes from to an optimised library, or a script.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::Engine;
use hotplate_client::did_you_mean;
use hotplate_core::{builds_in, is_script, plugin_of, scripts_at};
use tempfile::TempDir;

use super::cargo::Project;
use super::console::lock;
use super::{git, npm};
use crate::executable::{Executable, write_file};

pub enum Origin {
    Standard(String),
    /// A script, a library or a crate. `package` picks one of those that a directory holds.
    Path {
        path: PathBuf,
        package: Option<String>,
    },
    Git {
        url: String,
        revision: Option<String>,
        package: Option<String>,
    },
}

impl Origin {
    pub fn standard(executable: &Executable, name: &str) -> Result<Self> {
        let known: Vec<&str> = executable.standard_plugins().collect();
        if !known.contains(&name) {
            bail!(
                "there is no standard plugin `{name}`; they are {}{}",
                known.join(", "),
                did_you_mean(name, known.clone())
            );
        }
        Ok(Self::Standard(name.to_owned()))
    }
}

pub struct Built {
    /// It may be overwritten by the next build.
    pub library: PathBuf,
    /// Where it came from, with nothing of this machine or user in it.
    pub source: String,
}

/// Holds the checkouts that it makes, until it is dropped.
pub struct Builder {
    executable: &'static Executable,
    standard: Option<TempDir>,
    clones: Vec<TempDir>,
    /// Where temporary checkouts are built, with a lock on it.
    target: Option<(PathBuf, File)>,
}

fn scratch() -> Result<TempDir> {
    tempfile::Builder::new().prefix("hotplate-build").tempdir().context("cannot make a temporary directory")
}

impl Builder {
    pub fn new(executable: &'static Executable) -> Self {
        Self { executable, standard: None, clones: Vec::new(), target: None }
    }

    /// A temporary checkout would take its compiled dependencies with it, so all share one directory. Cargo tells
    /// them apart only by their files' times, so each must be written after the one before it has been built.
    async fn shared_target(&mut self) -> Result<PathBuf> {
        if let Some((path, _)) = &self.target {
            return Ok(path.clone());
        }
        let chosen = std::env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
        let cache = || Some(hotplate_core::config::cache_dir()?.join("target"));
        let path = std::path::absolute(
            chosen.or_else(cache).context("there is no home directory to build in; set CARGO_TARGET_DIR")?,
        )?;
        let lock = lock(&path, ".hotplate-lock")
            .await
            .with_context(|| format!("cannot write in {}", path.display()))?;
        self.target = Some((path.clone(), lock));
        Ok(path)
    }

    pub async fn build(&mut self, origin: &Origin) -> Result<Built> {
        Ok(match origin {
            Origin::Standard(name) if let Some((file, text)) = self.executable.script(name) => {
                let script = self.clones.push_mut(scratch()?).path().join(file);
                write_file(&script, text)?;
                Built { library: script, source: "standard".to_owned() }
            }
            Origin::Standard(name) => {
                let target = self.shared_target().await?;
                let checkout = match &self.standard {
                    Some(checkout) => checkout,
                    None => {
                        let checkout = self.standard.insert(scratch()?);
                        self.executable.write_sdk(checkout.path())?;
                        write_file(&checkout.path().join("Cargo.lock"), self.executable.file("Cargo.lock"))?;
                        checkout
                    }
                };
                let library =
                    build_one(&checkout.path().join("plugins").join(name), None, Some(target)).await?;
                Built { library, source: "standard".to_owned() }
            }
            Origin::Path { path, package } if let Some(script) = script_in(path, package.as_deref())? => {
                Built { library: script, source: "script".to_owned() }
            }
            Origin::Path { path, package } if path.is_dir() || path.ends_with("Cargo.toml") => {
                Built { library: build_one(path, package.as_ref(), None).await?, source: "crate".to_owned() }
            }
            Origin::Path { path, package: Some(_) } => {
                bail!("{} is not a crate, so it has no packages", path.display())
            }
            Origin::Path { path, .. } if path.is_file() => {
                Built { library: path.clone(), source: "library".to_owned() }
            }
            Origin::Path { path, .. } => bail!("there is no script, library or crate at {}", path.display()),
            Origin::Git { url, revision, package } => {
                let target = self.shared_target().await?;
                let clone = self.clones.push_mut(scratch()?).path();
                let commit = git::check_out(url, revision.as_deref(), clone).await?;
                let shown = git::without_credentials(url);
                let library =
                    build_clone(clone, package.as_ref(), target).await.with_context(|| shown.clone())?;
                Built { library, source: format!("git+{shown}#{commit}") }
            }
        })
    }
}

/// For a host that cannot read this machine's files.
pub fn encoded(library: &Path) -> Result<String> {
    let bytes = hotplate_core::pack(library).with_context(|| format!("cannot read {}", library.display()))?;
    Ok(base64::prelude::BASE64_STANDARD.encode(bytes))
}

/// The script that `path` is or holds. A crate comes first, unless `package` names a script.
fn script_in(path: &Path, package: Option<&str>) -> Result<Option<PathBuf>> {
    let mut scripts: Vec<_> =
        builds_in(path).map(|(_, build)| build).filter(|build| is_script(build)).collect();
    if scripts_at(path).len() == 1 && path.exists() {
        scripts.retain(|script| package.is_some() && script.is_dir());
        scripts.push(path.to_owned());
    }
    let mut names: Vec<_> = scripts.iter().filter_map(|script| plugin_of(script)).collect();
    names.sort();
    let (was_empty, wanted) = (scripts.is_empty(), package.map(|name| name.replace('-', "_")));
    scripts.retain(|script| wanted.is_none() || plugin_of(script) == wanted);
    match (scripts.len(), package) {
        (1, Some(_)) => Ok(scripts.pop()),
        _ if was_empty || path.join("Cargo.toml").exists() => Ok(None),
        (1, None) => Ok(scripts.pop()),
        (0, Some(name)) => bail!("there is no script `{name}`, only {}", names.join(", ")),
        _ => bail!("there are several plugins ({}); name one as the package", names.join(", ")),
    }
}

async fn build_clone(clone: &Path, package: Option<&String>, target: PathBuf) -> Result<PathBuf> {
    let Some(script) = script_in(clone, package.map(String::as_str))? else {
        return build_one(clone, package, Some(target)).await;
    };
    if script.join("package-lock.json").exists() && !script.join("node_modules").exists() {
        npm::install(&script, "installing its packages").await?;
    }
    Ok(script)
}

async fn build_one(path: &Path, package: Option<&String>, target: Option<PathBuf>) -> Result<PathBuf> {
    let project = Project::open(path, package.map_or(&[], std::slice::from_ref)).await?;
    let names = project.names().join(", ");
    if project.names().len() > 1 {
        bail!("there are several plugins ({names}); name one as the package");
    }
    let build = project
        .build(|cargo| _ = cargo.arg("--release").envs(target.map(|path| ("CARGO_TARGET_DIR", path))))
        .await?;
    let library = build.libraries.into_iter().next().filter(|_| build.succeeded);
    Ok(library.with_context(|| format!("`{names}` did not build"))?.path)
}
