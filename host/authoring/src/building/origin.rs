//! From wherever a plugin comes from to an optimised library, or a script.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::Engine;
use hotplate_client::did_you_mean;
use hotplate_core::{plugin_of, scripts_at};
use tempfile::TempDir;

use super::cargo::{NoPlugin, Project};
use super::console::lock;
use super::{collection, git, npm};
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
                let (clone, commit) = self.check_out(url, revision.as_deref()).await?;
                let shown = git::without_credentials(url);
                let library = self.build_in(&clone, package.as_ref()).await.with_context(|| shown.clone())?;
                Built { library, source: format!("git+{shown}#{commit}") }
            }
        })
    }

    /// Returns where it is, and its commit.
    pub async fn check_out(&mut self, url: &str, revision: Option<&str>) -> Result<(PathBuf, String)> {
        self.shared_target().await?;
        let clone = self.clones.push_mut(scratch()?).path();
        Ok((clone.to_owned(), git::check_out(url, revision, clone).await?))
    }

    /// The one plugin of a checkout, or else its `package`.
    pub async fn build_in(&mut self, clone: &Path, package: Option<&String>) -> Result<PathBuf> {
        match script_in(clone, package.map(String::as_str))? {
            Some(script) => with_its_packages(script).await,
            None => build_one(clone, package, Some(self.shared_target().await?)).await,
        }
    }

    /// Every plugin of a checkout, or of a directory of the user's.
    pub async fn build_all(&mut self, directory: &Path) -> Result<Vec<PathBuf>> {
        let is_checkout = self.clones.iter().any(|clone| clone.path() == directory);
        let mut builds = Vec::new();
        for script in collection::scripts_in(directory) {
            builds.push(if is_checkout { with_its_packages(script).await? } else { script });
        }
        for path in collection::crates_in(directory) {
            let target = if is_checkout { Some(self.shared_target().await?) } else { None };
            match Project::open(&path, &[]).await {
                Err(error) if error.is::<NoPlugin>() => {}
                project => builds.extend(build_libraries(&project?, target).await?),
            }
        }
        if builds.is_empty() {
            bail!("it has no plugin, at its top or in a folder `plugins`");
        }
        Ok(builds)
    }
}

/// For a host that cannot read this machine's files.
pub fn encoded(library: &Path) -> Result<String> {
    let bytes = hotplate_core::pack(library).with_context(|| format!("cannot read {}", library.display()))?;
    Ok(base64::prelude::BASE64_STANDARD.encode(bytes))
}

/// The script that `path` is or holds. A crate comes first, unless `package` names a script.
fn script_in(path: &Path, package: Option<&str>) -> Result<Option<PathBuf>> {
    let mut scripts = collection::scripts_in(path);
    if scripts_at(path).len() == 1 && path.exists() {
        scripts.retain(|script| package.is_some() && script.is_dir() && script != path);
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

async fn with_its_packages(script: PathBuf) -> Result<PathBuf> {
    if script.join("package-lock.json").exists() && !script.join("node_modules").exists() {
        npm::install(&script, "installing its packages").await?;
    }
    Ok(script)
}

async fn build_one(path: &Path, package: Option<&String>, target: Option<PathBuf>) -> Result<PathBuf> {
    let project = Project::open(path, package.map_or(&[], std::slice::from_ref)).await?;
    if project.names().len() > 1 {
        bail!("there are several plugins ({}); name one as the package", project.names().join(", "));
    }
    build_libraries(&project, target).await?.pop().context("cargo has built no library")
}

async fn build_libraries(project: &Project, target: Option<PathBuf>) -> Result<Vec<PathBuf>> {
    let build = project
        .build(|cargo| _ = cargo.arg("--release").envs(target.map(|path| ("CARGO_TARGET_DIR", path))))
        .await?;
    if !build.succeeded {
        bail!("`{}` did not build", project.names().join(", "));
    }
    Ok(build.libraries.into_iter().map(|library| library.path).collect())
}
