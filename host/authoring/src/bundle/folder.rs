//! A bundle's files, and their archive.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use hotplate_core::lock_file::{copy_and_hash, hex};
use hotplate_core::{Sums, Tree};

pub const EXECUTABLE: &str = "bin/hotplate";
pub const PROGRAM: u32 = 0o755;
pub const DATA: u32 = 0o644;

pub struct Member {
    /// Its path in the bundle.
    pub name: String,
    pub path: PathBuf,
    pub mode: u32,
    pub length: u64,
}

/// Modes are set whatever the umask: a host refuses libraries that others can write.
pub struct Folder(pub PathBuf);

impl Folder {
    /// Returns the file's SHA-256.
    pub fn write(&self, name: &str, mode: u32, content: impl Read) -> Result<String> {
        let path = self.0.join(name);
        let write = || -> io::Result<String> {
            fs::create_dir_all(path.parent().unwrap_or(&self.0))?;
            for directory in path.ancestors().skip(1).take_while(|directory| directory.starts_with(&self.0)) {
                fs::set_permissions(directory, Permissions::from_mode(PROGRAM))?;
            }
            let file = File::create(&path)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            Ok(hex(&copy_and_hash(content, file)?))
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Copies a library, a script or a script's folder.
    pub fn copy(&self, name: &Path, build: &Path) -> Result<Sums> {
        let tree =
            Tree::read(build).map_err(|problem| anyhow!("cannot read {}: {problem}", build.display()))?;
        tree.copy(&self.0.join(name)).with_context(|| format!("cannot write in {}", self.0.display()))
    }

    /// In order, for a package, which can hold nothing but plain files.
    pub fn files(&self) -> Result<Vec<Member>> {
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(&self.0).sort_by_file_name() {
            let (metadata, path) = entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())))?;
            let name = path.strip_prefix(&self.0)?;
            ensure!(
                !metadata.is_symlink(),
                "{} is a symlink, which only --format archive can hold; install that plugin's packages with `npm ci --omit=dev --no-bin-links`",
                name.display()
            );
            if metadata.is_file() {
                let name = name
                    .to_str()
                    .with_context(|| format!("the name {} is not UTF-8", name.display()))?
                    .to_owned();
                files.push(Member {
                    name,
                    mode: metadata.permissions().mode() & PROGRAM,
                    length: metadata.len(),
                    path,
                });
            }
        }
        Ok(files)
    }

    /// The same files give the same archive: it has no times or owners, and a fixed order.
    pub fn archive(&self, top: &Path, to: &Path) -> io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(File::create(to)?, Compression::default()));
        archive.mode(tar::HeaderMode::Deterministic);
        archive.sparse(false);
        archive.follow_symlinks(false);
        for entry in walkdir::WalkDir::new(&self.0).sort_by_file_name() {
            let path = entry?.into_path();
            let below = path.strip_prefix(&self.0).unwrap_or(&path);
            archive.append_path_with_name(&path, top.iter().chain(below).collect::<PathBuf>())?;
        }
        archive.into_inner()?.finish()?.sync_all()
    }
}
