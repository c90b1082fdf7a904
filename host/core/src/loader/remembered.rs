//! What each script declared when it last ran, so that a host can list its commands without starting an interpreter.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use hotplate_protocol::link::Manifest;
use hotplate_router::{check_manifest, to_json};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::tree::Tree;
use crate::config::{Settings, create_private_dir};
use crate::executable::own_executable;
use crate::lock_file::hex;

/// In the data directory. Its files are named after their plugins.
pub const MANIFESTS: &str = "manifests";
const FORMAT: u32 = 1;
const MANY_FILES: usize = 50;

/// Another build of Hotplate has other SDKs, which may declare a script differently.
static EXECUTABLE: LazyLock<(&str, Option<u64>)> = LazyLock::new(|| {
    (env!("CARGO_PKG_VERSION"), own_executable().and_then(fs::metadata).map(|file| file.len()).ok())
});

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    key: String,
    /// `None` once this same build has declared two different things. It is then started with every host.
    manifest: Option<Manifest>,
}

#[derive(Serialize, Deserialize)]
struct Sum {
    format: u32,
    stamp: u64,
    hash: [u8; 32],
}

fn save(path: &Path, content: &impl Serialize) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    let staged = tempfile::NamedTempFile::new_in(directory)?;
    fs::write(&staged, to_json(content))?;
    Ok(staged.persist(path).map(drop)?)
}

/// The hash of a script. A folder with packages is read only if its files' times, sizes or the like have changed. A copy is
/// still checked against this before it runs. Blocks.
pub fn sum_of_script(data_dir: &Path, plugin: &str, tree: &Tree) -> io::Result<[u8; 32]> {
    if tree.file_count() < MANY_FILES {
        return Ok(tree.sums()?.total());
    }
    let (path, (_, stamp)) = (data_dir.join(MANIFESTS).join(format!("{plugin}.sum")), tree.stamp());
    let known = fs::read(&path).ok().and_then(|known| serde_json::from_slice::<Sum>(&known).ok());
    if let Some(known) = known.filter(|known| (known.format, known.stamp) == (FORMAT, stamp)) {
        return Ok(known.hash);
    }
    let hash = tree.sums()?.total();
    let _ = save(&path, &Sum { format: FORMAT, stamp, hash });
    Ok(hash)
}

/// Where one build's manifest is kept. Its methods block.
pub struct Memo {
    path: PathBuf,
    key: String,
}

impl Memo {
    /// `fingerprint` is of the code and its settings.
    pub fn of(plugin: &str, fingerprint: [u8; 32], settings: &Settings) -> Self {
        // A secret that has gone missing must still be reported as the host starts.
        let mut missing = settings.config.secret_variables(|name| name == plugin);
        missing.retain(|name| std::env::var_os(name).is_none_or(|value| value.is_empty()));
        Self {
            path: settings.config.data_dir.join(MANIFESTS).join(format!("{plugin}.json")),
            key: hex(&Sha256::digest(to_json(&(fingerprint, missing, *EXECUTABLE)))),
        }
    }

    fn record(&self) -> Option<Record> {
        let record: Record = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        (record.format == FORMAT && record.key == self.key).then_some(record)
    }

    pub fn recall(&self) -> Option<Manifest> {
        self.record()?.manifest.filter(|manifest| check_manifest(manifest).is_ok())
    }

    pub fn note(&self, declared: Manifest) -> io::Result<()> {
        let manifest = match self.record().map(|record| record.manifest) {
            None => Some(declared),
            Some(Some(earlier)) if to_json(&earlier) != to_json(&declared) => None,
            Some(_) => return Ok(()),
        };
        save(&self.path, &Record { format: FORMAT, key: self.key.clone(), manifest })
    }

    /// For a build that has failed, which the next host should then report as it starts.
    pub fn forget(&self) -> io::Result<()> {
        if self.recall().is_some() { fs::remove_file(&self.path) } else { Ok(()) }
    }
}
