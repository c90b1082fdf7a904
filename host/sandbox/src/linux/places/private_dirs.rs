//! A child's temporary directory, and the caches that package tools get in place of the user's, where a child could
//! plant code for other programs to run.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use hotplate_protocol::link::Spawn;

use super::layout::{Places, Root, Zone};
use super::removal::remove_all;
use crate::fence::Fence;
use crate::real_path::real_path;

const KEPT_UNUSED: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const EXPIRED: &str = "expired";

/// A variable, the cache's usual place below the home directory, and its name in the private directory.
const CACHES: [(&str, &str, &str); 9] = [
    ("UV_CACHE_DIR", ".cache/uv", "uv"),
    ("PIP_CACHE_DIR", ".cache/pip", "pip"),
    ("npm_config_cache", ".npm", "npm"),
    ("YARN_CACHE_FOLDER", ".cache/yarn", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache", "bun"),
    ("CARGO_HOME", ".cargo", "cargo"),
    ("GOCACHE", ".cache/go-build", "go-build"),
    ("GOPATH", "go", "go"),
    ("GOMODCACHE", "go/pkg/mod", "go/pkg/mod"),
];
/// A cache's name, the file of a project that uses it, and where in it are the downloads that need not be repeated.
const DOWNLOADS: [(&str, &str, &str); 3] = [
    ("cargo", "Cargo.toml", "registry/index"),
    ("cargo", "Cargo.toml", "registry/cache"),
    ("go", "go.mod", "pkg/mod/cache/download"),
];

pub struct PrivateDirs {
    temporary: PathBuf,
    /// It holds those of all sandboxes.
    all_caches: Option<PathBuf>,
}

impl PrivateDirs {
    /// Adds them to `places`, and names them in the variables of `command`.
    pub fn create(
        spawn: &Spawn,
        fence: &Fence,
        places: &mut Places,
        command: &mut Command,
    ) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("hotplate-sandbox-").permissions(PermissionsExt::from_mode(0o700));
        let dirs = Self {
            temporary: builder.tempdir_in(fence.temp_dir.canonicalize()?)?.keep(),
            all_caches: fence.cache_dir.as_ref().map(|cache| real_path(cache).join("sandboxes")),
        };
        // zsh writes its here-documents there.
        command.env("TMPDIR", &dirs.temporary).env("TMPPREFIX", dirs.temporary.join("zsh"));
        let cache = dirs.cache_for(spawn).unwrap_or_else(|| dirs.temporary.clone());
        redirect_caches(spawn, &cache, places, command);
        places.roots.extend([cache, dirs.temporary.clone()].map(|path| Root::new(path, Zone::Free)));
        Ok(dirs)
    }

    /// One for each directory and mode, so that a child can leave code only for one that it could reach anyway.
    fn cache_for(&self, spawn: &Spawn) -> Option<PathBuf> {
        let name = blake3::hash(format!("{} {}", spawn.sandbox, spawn.directory).as_bytes()).to_hex();
        let cache = self.all_caches.as_ref()?.join(&name[..32]);
        DirBuilder::new().recursive(true).mode(0o700).create(&cache).ok()?;
        File::open(&cache).and_then(|cache| cache.set_modified(SystemTime::now())).ok()?;
        Some(cache)
    }

    /// By the clock that files get their times from.
    pub fn created_at(&self) -> Option<SystemTime> {
        self.temporary.metadata().and_then(|found| found.created()).ok()
    }

    /// In the background. What is left when the keeper exits is for the next one.
    pub fn remove_expired_caches(&self) {
        let is_unused = |cache: &Path| {
            let used = cache.symlink_metadata().and_then(|found| found.modified());
            used.is_ok_and(|used| used.elapsed().is_ok_and(|unused| unused > KEPT_UNUSED))
        };
        let remove = move |all: PathBuf| {
            for cache in all.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
                // Renamed first, so that no child gets half a cache.
                let expired = cache.with_extension(EXPIRED);
                if cache == expired || (is_unused(&cache) && fs::rename(&cache, &expired).is_ok()) {
                    remove_all(&expired);
                }
            }
        };
        let all = self.all_caches.clone();
        let _ = std::thread::Builder::new().spawn(move || all.map(remove));
    }
}

impl Drop for PrivateDirs {
    fn drop(&mut self) {
        remove_all(&self.temporary);
    }
}

fn redirect_caches(spawn: &Spawn, cache: &Path, places: &mut Places, command: &mut Command) {
    let directory = Path::new(&spawn.directory);
    let home = Path::new(spawn.env.get("HOME").map_or("/", String::as_str));
    places.quiet.push(home.join(".config/go/telemetry"));
    for (variable, below_home, name) in CACHES {
        let usual = real_path(&spawn.env.get(variable).map_or_else(|| home.join(below_home), PathBuf::from));
        // The user shares it, or a part of it such as cargo's `registry`.
        let is_shared = |root: &Root| {
            usual.starts_with(&root.path) || (root.zone == Zone::Free && root.path.starts_with(&usual))
        };
        if places.roots.iter().any(is_shared) {
            continue;
        }
        command.env(variable, cache.join(name));
        let is_used = |manifest: &str| directory.ancestors().any(|above| above.join(manifest).exists());
        for (.., downloads) in DOWNLOADS.iter().filter(|(of, manifest, _)| *of == name && is_used(manifest)) {
            if let Some(private) = make_directories(cache, &Path::new(name).join(downloads)) {
                link_files(&usual.join(downloads), &private);
                places.quiet.push(usual.join(downloads));
            }
        }
        // Cargo also finds its settings above its directory, and would then have each twice.
        if name == "cargo" && !directory.ancestors().any(|above| above.join(".cargo") == usual) {
            let settings = Some(usual.join("config.toml")).filter(|settings| settings.exists());
            let _ = settings
                .and_then(|it| symlink(it, make_directories(cache, name.as_ref())?.join("config.toml")).ok());
        }
    }
}

/// `None` if an earlier child has left a symlink on the way.
fn make_directories(top: &Path, below: &Path) -> Option<PathBuf> {
    below.iter().try_fold(top.to_owned(), |above, name| {
        let path = above.join(name);
        (fs::create_dir(&path).is_ok() || path.symlink_metadata().ok()?.is_dir()).then_some(path)
    })
}

/// Gives `private` a symlink to each file of `usual`, but for those that Go writes even when it downloads nothing.
fn link_files(usual: &Path, private: &Path) {
    for entry in usual.read_dir().into_iter().flatten().flatten() {
        let name = PathBuf::from(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_directories(private, &name).inspect(|below| link_files(&entry.path(), below));
        } else if name != Path::new("list") && name.extension().is_none_or(|extension| extension != "lock") {
            let _ = symlink(entry.path(), private.join(name));
        }
    }
}
