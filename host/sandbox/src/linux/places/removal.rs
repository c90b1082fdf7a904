use std::path::Path;

use rustix::fs::Mode;

/// Also what is in directories that are read-only, as those of Go's module cache are.
pub fn remove_all(path: &Path) {
    if std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path)).is_err() {
        let_be_emptied(path);
        let _ = std::fs::remove_dir_all(path);
    }
}

fn let_be_emptied(path: &Path) {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        let _ = rustix::fs::chmod(path, Mode::RWXU);
        path.read_dir().into_iter().flatten().flatten().for_each(|entry| let_be_emptied(&entry.path()));
    }
}
