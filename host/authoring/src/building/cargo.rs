//! Asking cargo what a directory holds, and building it. Its own messages go to the user as they are.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use tokio::process::Command;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_default_members: Vec<String>,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Dependency {
    path: Option<PathBuf>,
    /// `None` for a normal one.
    kind: Option<String>,
}

/// One of cargo's `compiler-artifact` messages.
#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
    fresh: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(r#"{} is no plugin: its Cargo.toml needs `crate-type = ["cdylib"]` under [lib]"#, .0.display())]
pub struct NoPlugin(PathBuf);

/// Plugins of one cargo workspace.
pub struct Project {
    pub directory: PathBuf,
    pub workspace_root: PathBuf,
    packages: Vec<Package>,
    read_at: SystemTime,
}

pub struct Library {
    pub manifest: PathBuf,
    pub path: PathBuf,
    /// Cargo found nothing to do.
    pub fresh: bool,
}

pub struct Build {
    pub succeeded: bool,
    /// Those that did build, even if another did not.
    pub libraries: Vec<Library>,
    /// The directories of the crates on this machine that it used, or would have.
    pub sources: BTreeSet<PathBuf>,
}

async fn run(command: &mut Command) -> Result<Output> {
    // Every dependency's build script would get it.
    command.env_remove(hotplate_client::access::TOKEN_VARIABLE);
    // Not `output`, which would keep cargo's messages from the user.
    let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let cargo = started.map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!(
            "building a plugin needs cargo, which is not on PATH; install Rust from https://rustup.rs"
        ),
        _ => anyhow!("cannot run cargo: {error}"),
    })?;
    Ok(cargo.wait_with_output().await?)
}

impl Project {
    /// The `named` packages at `path`, or else the plugins among those that `cargo build` would build there.
    pub async fn open(path: &Path, named: &[String]) -> Result<Self> {
        let real = path.canonicalize().with_context(|| format!("cannot use {}", path.display()))?;
        let directory = real.parent().filter(|_| real.ends_with("Cargo.toml")).unwrap_or(&real).to_owned();
        if !directory.join("Cargo.toml").is_file() {
            bail!(
                "{} has no Cargo.toml, and is no script; name a plugin's crate or a NAME.plugin.py, .mjs or .ts, or make one with `hotplate plugin new`",
                directory.display()
            );
        }
        let read_at = SystemTime::now();
        let output = run(Command::new("cargo")
            .args(["metadata", "--format-version=1", "--no-deps"])
            .current_dir(&directory))
        .await?;
        let Metadata { mut packages, workspace_default_members, workspace_root } =
            serde_json::from_slice(&output.stdout)
                .map_err(|_| anyhow!("cargo cannot read {}", directory.join("Cargo.toml").display()))?;
        packages.retain(|package| {
            package.targets.iter().any(|target| target.kind.iter().any(|kind| kind == "cdylib"))
        });
        if let Some(absent) = named.iter().find(|&name| packages.iter().all(|package| package.name != *name))
        {
            let hint = hotplate_client::did_you_mean(absent, packages.iter().map(|package| &*package.name));
            bail!("there is no plugin package `{absent}`{hint}");
        }
        packages.retain(|package| match named {
            [] => workspace_default_members.contains(&package.id),
            named => named.contains(&package.name),
        });
        if packages.is_empty() {
            bail!(NoPlugin(directory));
        }
        Ok(Self { directory, workspace_root, packages, read_at })
    }

    /// Reads its manifests again if one has been edited.
    pub async fn follow_manifests(&mut self) -> Result<()> {
        let manifests = self.packages.iter().map(|package| package.manifest_path.clone());
        let is_edited = |path: PathBuf| {
            !path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time < self.read_at)
        };
        if manifests.chain([self.directory.join("Cargo.toml")]).any(is_edited) {
            *self = Self::open(&self.directory, &[]).await?;
        }
        Ok(())
    }

    pub fn names(&self) -> Vec<&str> {
        self.packages.iter().map(|package| &*package.name).collect()
    }

    /// The directories of its packages, and of the crates that they name by path.
    pub fn sources(&self) -> BTreeSet<PathBuf> {
        let own = self.packages.iter().filter_map(|package| Some(package.manifest_path.parent()?.to_owned()));
        let dependencies = self.packages.iter().flat_map(|package| &package.dependencies);
        let needed = dependencies.filter(|dependency| dependency.kind.as_deref() != Some("dev"));
        own.chain(needed.filter_map(|dependency| dependency.path.clone())).collect()
    }

    /// `adjust` adds to cargo's command line.
    pub async fn build(&self, adjust: impl FnOnce(&mut Command)) -> Result<Build> {
        let mut cargo = Command::new("cargo");
        // In its own directory, so that its toolchain file and cargo configuration apply.
        cargo.current_dir(&self.directory).args([
            "build",
            "--lib",
            "--keep-going",
            "--message-format=json-render-diagnostics",
        ]);
        // By path, because the name may also be a dependency's, and the version may be edited.
        for Package { id, name, .. } in &self.packages {
            cargo
                .arg(format!("--package={}#{name}", id.rsplit_once('#').map_or(&**id, |(source, _)| source)));
        }
        adjust(&mut cargo);
        let output = run(&mut cargo).await?;
        let mut build =
            Build { succeeded: output.status.success(), libraries: Vec::new(), sources: self.sources() };
        let messages = output.stdout.split(|&byte| byte == b'\n');
        for artifact in messages.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok()) {
            if artifact.package_id.starts_with("path+") {
                build.sources.extend(artifact.manifest_path.parent().map(Path::to_owned));
            }
            let package =
                self.packages.iter().find(|package| package.manifest_path == artifact.manifest_path);
            let is_shared = |path: &PathBuf| {
                path.extension().is_some_and(|extension| extension == std::env::consts::DLL_EXTENSION)
            };
            if let (Some(package), Some(path)) = (package, artifact.filenames.into_iter().find(is_shared)) {
                build.libraries.push(Library {
                    manifest: package.manifest_path.clone(),
                    path,
                    fresh: artifact.fresh,
                });
            }
        }
        Ok(build)
    }
}
