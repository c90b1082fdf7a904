use std::path::{Path, PathBuf};

/// The same for every way of naming a path, even one that does not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    let resolve = |above: &Path| {
        let below = path.strip_prefix(above).ok()?;
        Some(above.canonicalize().ok()?.components().chain(below.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}
