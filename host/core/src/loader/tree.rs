//! The files of one build, which is a library, a script or a script's folder: listing, summing and copying them.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::script::{is_hidden, is_script_name};
use super::trust;
use crate::lock_file::{copy_and_hash, hex};

const PACKAGES: &str = "node_modules";
const MOST_FILES: usize = 50_000;
const MOST_BYTES: u64 = 512 << 20;

/// What editors, interpreters and the script's own runs leave in a folder.
pub fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_cache = || ["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|mark| path.join(mark).exists());
    ["__pycache__", "nohup.out"].contains(&&*name)
        || name.ends_with('~')
        || name.ends_with(".log")
        || is_cache()
}

struct Leaf {
    path: PathBuf,
    metadata: Metadata,
    /// It is in `node_modules`, whose files are replaced and never edited.
    is_packaged: bool,
    /// Of a symlink that is kept as one.
    target: Option<PathBuf>,
}

impl Leaf {
    fn mode(&self) -> u32 {
        if self.metadata.mode() & 0o100 != 0
            && !self.path.extension().is_some_and(|e| e == "so" || e == "dylib")
        {
            0o755
        } else {
            0o644
        }
    }

    fn content(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.target {
            Some(target) => Box::new(target.as_os_str().as_encoded_bytes()),
            None => Box::new(File::open(&self.path)?),
        })
    }

    fn copy(&self, to: &Path, may_link: bool) -> io::Result<[u8; 32]> {
        if let Some(target) = &self.target {
            std::os::unix::fs::symlink(target, to)?;
        } else if !(may_link && self.is_packaged && fs::hard_link(&self.path, to).is_ok()) {
            let copy = File::create(to)?;
            copy.set_permissions(Permissions::from_mode(self.mode()))?;
            return copy_and_hash(self.content()?, copy);
        }
        copy_and_hash(self.content()?, io::sink())
    }
}

/// The SHA-256 of each file, by its path in the build. That of a build of one file is empty.
pub struct Sums(pub BTreeMap<PathBuf, [u8; 32]>);

impl Sums {
    /// A file's own, or that of the lines that `sha256sum` prints for a folder's files.
    pub fn total(&self) -> [u8; 32] {
        let lines = || self.0.iter().map(|(name, sum)| format!("{}  {}\n", hex(sum), name.display()));
        self.0
            .get(Path::new(""))
            .copied()
            .unwrap_or_else(|| lines().fold(Sha256::new(), Sha256::chain_update).finalize().into())
    }
}

#[derive(Default)]
pub struct Tree {
    leaves: BTreeMap<PathBuf, Leaf>,
    bytes: u64,
    skips_packages: bool,
    /// The directories that the walk is in.
    entered: Vec<PathBuf>,
    /// Where an edit would show, by their real paths.
    pub directories: Vec<PathBuf>,
    /// The symlinks that it follows.
    pub links: Vec<PathBuf>,
    /// Something of the user's that a copy does not have.
    pub hidden: Option<PathBuf>,
    /// All that a copy does not have.
    pub omitted: Vec<PathBuf>,
}

impl Tree {
    /// The error completes "cannot load <path>: …".
    pub fn read(build: &Path) -> Result<Self, String> {
        let mut tree = Self::default();
        match build.metadata().map_err(|error| error.to_string())? {
            metadata if metadata.is_dir() => tree.enter(build, Path::new(""), None)?,
            // Without it, other versions of its packages would run.
            _ if is_script_name(build) && build.with_added_extension("lock").exists() => {
                let remedy = "put both in a folder of their own, and use that";
                return Err(format!("a lone script is copied without the `.lock` beside it; {remedy}"));
            }
            metadata if metadata.is_file() => {
                tree.leaves.insert(
                    PathBuf::new(),
                    Leaf { path: build.to_owned(), metadata, is_packaged: false, target: None },
                );
            }
            _ => return Err("it is not a file".to_owned()),
        }
        Ok(tree)
    }

    /// Enough of a folder to watch it. A package manager always touches the top of `node_modules`.
    pub fn outline(folder: &Path) -> Self {
        let mut tree = Self { skips_packages: true, ..Self::default() };
        // What could be read is enough to notice the repair.
        let _ = tree.enter(folder, Path::new(""), None);
        tree
    }

    pub fn file_count(&self) -> usize {
        self.leaves.len()
    }

    /// `packages` is the real path of the `node_modules` that it is in.
    fn enter(&mut self, directory: &Path, name: &Path, packages: Option<&Path>) -> Result<(), String> {
        let real = directory.canonicalize().map_err(|error| format!("{}: {error}", directory.display()))?;
        if self.entered.contains(&real) {
            return Err(format!("the symlink {} leads in a circle", name.display()));
        }
        self.directories.push(real.clone());
        if packages.is_some() && self.skips_packages {
            return Ok(());
        }
        let listing = directory.read_dir().map_err(|error| format!("{}: {error}", directory.display()))?;
        self.entered.push(real);
        let outcome = listing
            .flatten()
            .try_for_each(|entry| self.add(entry.path(), name.join(entry.file_name()), packages));
        self.entered.pop();
        outcome
    }

    fn add(&mut self, path: PathBuf, name: PathBuf, packages: Option<&Path>) -> Result<(), String> {
        // The host supplies the SDK. A folder's own copy is for its editor and its tests.
        let is_sdk = name == Path::new("hotplate") || name == Path::new("node_modules/hotplate");
        if packages.is_none() && is_hidden(&path) && !is_litter(&path) {
            self.hidden.get_or_insert_with(|| name.clone());
        }
        // pip and npm add and rename these as they install a bundle, whose checksums must still hold.
        let is_installers =
            ["__pycache__", ".gitignore", ".npmignore"].iter().any(|last| name.ends_with(last));
        if is_sdk || is_installers || (packages.is_none() && (is_hidden(&path) || is_litter(&path))) {
            self.omitted.push(name);
            return Ok(());
        }
        if packages.is_none() && path.is_symlink() {
            self.links.push(path.clone());
        }
        // One that has vanished is an editor's, and one that leads nowhere cannot be imported.
        let Ok(metadata) = path.metadata() else { return Ok(()) };
        let link = path.read_link().ok().map(|target| (target, path.canonicalize().unwrap_or_default()));
        // pnpm's packages find each other by where their links lead.
        let stays_inside = |(target, real): &&(PathBuf, PathBuf)| {
            target.is_relative() && packages.is_some_and(|packages| real.starts_with(packages))
        };
        let target = link.as_ref().filter(stays_inside).map(|(target, _)| target.clone());
        if metadata.is_dir() && target.is_none() {
            let own = path.canonicalize().ok().filter(|_| packages.is_none() && name.ends_with(PACKAGES));
            return self.enter(&path, &name, packages.or(own.as_deref()));
        }
        if metadata.is_file() || target.is_some() {
            self.directories.extend(
                link.filter(|_| packages.is_none()).and_then(|(_, real)| Some(real.parent()?.into())),
            );
            self.bytes += metadata.len();
            self.leaves.insert(name, Leaf { path, metadata, is_packaged: packages.is_some(), target });
        }
        if self.leaves.len() + self.directories.len() > MOST_FILES || self.bytes > MOST_BYTES {
            let limit = format!("{MOST_FILES} files or {} MiB", MOST_BYTES >> 20);
            return Err(format!("it has more than {limit}; keep a plugin in a folder of its own"));
        }
        Ok(())
    }

    /// When it was last written, and a number that changes whenever its content or its trust may have.
    pub fn stamp(&self) -> ((i64, i64), u64) {
        let mut mark = DefaultHasher::new();
        for (name, Leaf { metadata: file, is_packaged, .. }) in &self.leaves {
            // A hard link to it changes this time.
            let changed = (!is_packaged).then(|| (file.ctime(), file.ctime_nsec()));
            (name, file.mtime(), file.mtime_nsec(), changed, file.ino(), file.size(), file.mode())
                .hash(&mut mark);
        }
        self.open_to_others().hash(&mut mark);
        let times = self.leaves.values().map(|leaf| (leaf.metadata.mtime(), leaf.metadata.mtime_nsec()));
        (times.max().unwrap_or_default(), mark.finish())
    }

    /// Why another user could change it.
    pub fn open_to_others(&self) -> Option<String> {
        let directories =
            self.directories.iter().filter_map(|path| trust::not_private(path, &path.metadata().ok()?));
        let files = self.leaves.values().filter_map(|leaf| trust::not_private(&leaf.path, &leaf.metadata));
        directories.chain(files).next()
    }

    /// A file that anyone at all may have written.
    pub fn open_to_all(&self) -> Option<&Path> {
        self.leaves.values().find(|leaf| leaf.metadata.mode() & 0o002 != 0).map(|leaf| &*leaf.path)
    }

    pub fn sums(&self) -> io::Result<Sums> {
        let sum = |leaf: &Leaf| copy_and_hash(leaf.content()?, io::sink());
        self.leaves
            .iter()
            .map(|(name, leaf)| Ok((name.clone(), sum(leaf)?)))
            .collect::<Result<_, _>>()
            .map(Sums)
    }

    /// Makes the file or folder `to`. Modes are set whatever the umask: a host refuses what others can write.
    pub fn copy(&self, to: &Path) -> io::Result<Sums> {
        self.write(to, false)
    }

    /// A copy that shares its packages' files with the original where it can.
    pub fn snapshot(&self, to: &Path) -> io::Result<Sums> {
        self.write(to, true)
    }

    fn write(&self, to: &Path, may_link: bool) -> io::Result<Sums> {
        let mut sums = BTreeMap::new();
        for (name, leaf) in &self.leaves {
            let path = below(to, name);
            let missing: Vec<_> =
                path.ancestors().skip(1).take_while(|directory| !directory.exists()).collect();
            for directory in missing.into_iter().rev() {
                fs::create_dir(directory)?;
                fs::set_permissions(directory, Permissions::from_mode(0o755))?;
            }
            let named =
                |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", leaf.path.display()));
            sums.insert(name.clone(), leaf.copy(&path, may_link).map_err(named)?);
        }
        Ok(Sums(sums))
    }

    /// Packages are left to the system, being many and easily had again.
    pub fn sync(&self) -> io::Result<()> {
        self.leaves
            .values()
            .filter(|leaf| !leaf.is_packaged)
            .try_for_each(|leaf| File::open(&leaf.path)?.sync_all())
    }

    /// A tar archive of it, under the name `top`.
    pub fn archive(&self, top: &Path) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        archive.mode(tar::HeaderMode::Deterministic);
        archive.sparse(false);
        for (name, leaf) in &self.leaves {
            archive.follow_symlinks(leaf.target.is_none());
            archive.append_path_with_name(&leaf.path, below(top, name))?;
        }
        archive.into_inner()
    }
}

/// Unlike `join`, it adds no slash for an empty `name`.
fn below(top: &Path, name: &Path) -> PathBuf {
    top.components().chain(name.components()).collect()
}
