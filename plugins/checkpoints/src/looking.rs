//! Finding out what is at many paths. For a first checkpoint that is every file, so it is done on all cores.

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::path::Path;
use std::thread;

use hotplate_git::{has_real_parents, path_of};

/// Fewer are not worth a thread.
const FEWEST_FOR_A_THREAD: usize = 2000;

pub enum Found {
    Symlink,
    File {
        metadata: Metadata,
        is_readable: bool,
    },
    /// Such as a socket, or a file in a directory that cannot be entered.
    Unreadable,
    /// Also a directory, or anything behind a symlink.
    Nothing,
}

/// `paths` are best in order, and their findings are in the same. Blocks.
pub fn look_at(top: &Path, paths: &[&[u8]]) -> Vec<Found> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(cores).max(FEWEST_FOR_A_THREAD));
        let begin = |(number, share)| {
            let helper = (number > 0)
                .then(|| thread::Builder::new().spawn_scoped(scope, move || look_in_turn(top, share)));
            (share, helper.and_then(Result::ok))
        };
        let begun = Vec::from_iter(shares.enumerate().map(begin));
        let finish = |(share, helper): (_, Option<thread::ScopedJoinHandle<'_, _>>)| {
            helper.and_then(|helper| helper.join().ok()).unwrap_or_else(|| look_in_turn(top, share))
        };
        begun.into_iter().flat_map(finish).collect()
    })
}

fn look_in_turn(top: &Path, paths: &[&[u8]]) -> Vec<Found> {
    // The last to which the way was found to have no symlink.
    let mut real_directory = None;
    let look = |path| {
        let (path, file) = (path_of(path), top.join(path_of(path)));
        let metadata = match file.symlink_metadata() {
            Ok(metadata) if !metadata.is_dir() => metadata,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Found::Unreadable,
            _ => return Found::Nothing,
        };
        if real_directory != path.parent() {
            real_directory = path.parent().filter(|_| has_real_parents(top, path));
        }
        match real_directory {
            None => Found::Nothing,
            Some(_) if metadata.is_symlink() => Found::Symlink,
            Some(_) if metadata.is_file() => Found::File { metadata, is_readable: File::open(&file).is_ok() },
            Some(_) => Found::Unreadable,
        }
    };
    paths.iter().copied().map(look).collect()
}
