//! Putting files into a vault's index and its objects.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hotplate_git::{Git, joined, path_of};
use hotplate_sdk::prelude::*;
use rustix::fs::OFlags;
use tokio_util::task::AbortOnDropHandle;

use crate::vault::Vault;

/// Files are added so many at a time, so that a checkpoint that runs out of time leaves less for the next.
const BATCH_FILES: usize = 8_000;
const BATCH_BYTES: u64 = 16 << 20;
/// From so many new files or bytes on, they go straight into packs, which is much faster than a file for each.
const MANY_NEW_FILES: usize = 100;
const MANY_NEW_BYTES: u64 = 64 << 20;
/// Git packs a larger file well by itself.
const LARGEST_IMPORTED: u64 = 4 << 20;
const MOST_IMPORTS_AT_ONCE: usize = 4;

pub struct Addition {
    pub path: Vec<u8>,
    pub bytes: u64,
}

pub async fn add(vault: &Vault, new: Vec<Addition>, mut changed: Vec<Addition>) -> Result<()> {
    let git = vault.index_writer();
    if new.len() >= MANY_NEW_FILES || new.iter().map(|file| file.bytes).sum::<u64>() >= MANY_NEW_BYTES {
        add_in_packs(vault, &new).await?;
    } else {
        changed.extend(new);
    }
    // Further versions of a file are left loose, by which packing knows that it has something to gain.
    for batch in batches(&changed) {
        update_index(&git, batch).await?;
    }
    Ok(())
}

/// An import stores small files ten times as fast as `update-index`, and several can run at once. That still reads each file,
/// and stores whatever the import has missed, so a checkpoint never depends on one.
async fn add_in_packs(vault: &Vault, files: &[Addition]) -> Result<()> {
    let threshold = format!("core.bigFileThreshold={LARGEST_IMPORTED}");
    // With syncs in batches, git loses the pack if a symlink or an empty file comes before it.
    let indexer = vault.index_writer().with(&[], &["-c", &threshold, "-c", "core.fsyncMethod=fsync"]);
    // Or glibc gives back zlib's buffers after each file, and asks for them again.
    let importer = vault.git.with(&[("MALLOC_TRIM_THRESHOLD_", "8388608")], &[]);
    let at_once = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_IMPORTS_AT_ONCE);
    let begin = |batch: &[Addition]| {
        let paths = batch.iter().filter(|file| file.bytes <= LARGEST_IMPORTED).map(|file| file.path.clone());
        AbortOnDropHandle::new(tokio::spawn(import(
            importer.clone(),
            vault.directory.clone(),
            paths.collect(),
        )))
    };
    let all = batches(files);
    let mut imports = VecDeque::from_iter(all.iter().take(at_once).map(|batch| begin(batch)));
    for (number, batch) in all.iter().enumerate() {
        if let Some(import) = imports.pop_front()
            && let Err(error) = import.await?
        {
            debug!("these files are stored one by one: {error}");
        }
        imports.extend(all.get(number + at_once).map(|batch| begin(batch)));
        update_index(&indexer, batch).await?;
    }
    Ok(())
}

fn batches(mut files: &[Addition]) -> Vec<&[Addition]> {
    let mut batches = Vec::new();
    while !files.is_empty() {
        let mut bytes = 0;
        let has_room = |file: &&Addition| {
            let had_room = bytes < BATCH_BYTES;
            bytes += file.bytes;
            had_room
        };
        let batch;
        (batch, files) = files.split_at(files.iter().take(BATCH_FILES).take_while(has_room).count());
        batches.push(batch);
    }
    batches
}

async fn update_index(git: &Git, files: &[Addition]) -> Result<()> {
    let paths = joined(files.iter().map(|file| &*file.path));
    git.feed(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &paths).await.map(drop)
}

async fn import(git: Git, top: PathBuf, paths: Vec<Vec<u8>>) -> Result<()> {
    let stream = tokio::task::spawn_blocking(move || commit_of(&top, &paths)).await??;
    git.feed(&["fast-import", "--quiet", "--depth=0"], &stream).await.map(drop)
}

/// For `git fast-import`. As a commit it also packs their directories' trees. Its branch is deleted before it is ever written.
fn commit_of(top: &Path, paths: &[Vec<u8>]) -> io::Result<Vec<u8>> {
    let mut stream = b"commit refs/import\ncommitter Hotplate <> 0 +0000\ndata 0\n".to_vec();
    let mut content = Vec::new();
    for path in paths {
        content.clear();
        let Ok(mode) = read_file(&top.join(path_of(path)), &mut content) else { continue };
        write!(stream, "M {mode} inline \"")?;
        for &byte in path {
            match byte {
                b'"' | b'\\' | b'\n' => write!(stream, "\\{byte:03o}")?,
                _ => stream.push(byte),
            }
        }
        write!(stream, "\"\ndata {}\n", content.len())?;
        stream.extend_from_slice(&content);
    }
    write!(stream, "\nreset refs/import\nfrom {:040}\n\n", 0)?;
    Ok(stream)
}

/// Returns git's mode for it. It may have become something else since it was listed, such as a pipe.
fn read_file(path: &Path, content: &mut Vec<u8>) -> io::Result<&'static str> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let file = match File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path) {
        Ok(file) => file,
        Err(_) => {
            content.extend_from_slice(fs::read_link(path)?.as_os_str().as_encoded_bytes());
            return Ok("120000");
        }
    };
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    file.take(found.len().min(LARGEST_IMPORTED)).read_to_end(content)?;
    Ok(if found.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" })
}
