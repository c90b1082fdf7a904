//! Which files and folders are scripts, and of which plugins.

use std::path::{Path, PathBuf};

const EXTENSIONS: [&str; 5] = ["py", "js", "mjs", "ts", "mts"];
const MARK: &str = ".plugin.";

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The `NAME` and the `EXT` of `NAME.plugin.EXT`, in lower case.
fn parts_of(path: &Path) -> Option<(String, String)> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let (stem, extension) = name.rsplit_once(MARK)?;
    (!is_hidden(path) && EXTENSIONS.contains(&extension)).then(|| (stem.to_owned(), extension.to_owned()))
}

pub fn is_script_name(path: &Path) -> bool {
    parts_of(path).is_some()
}

/// The scripts that `path` is or directly holds, in order.
pub fn scripts_at(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return Vec::from_iter(is_script_name(path).then(|| path.to_owned()));
    }
    let mut paths = Vec::from_iter(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
    paths.retain(|path| is_script_name(path) && !path.is_dir());
    paths.sort();
    paths
}

/// Whether `path` is a script's file or its folder.
pub fn is_script(path: &Path) -> bool {
    !scripts_at(path).is_empty()
}

/// The plugin that a script's file or folder is meant to be.
pub fn plugin_of(path: &Path) -> Option<String> {
    Some(parts_of(scripts_at(path).first()?)?.0.replace('-', "_"))
}

/// The file that a script starts from.
pub struct Entry {
    pub plugin: String,
    pub path: PathBuf,
    /// What its copy is called: an interpreter knows extensions only in lower case.
    pub usual_name: String,
}

impl Entry {
    /// The error completes "cannot load <path>: …".
    pub fn of(script: &Path) -> Result<Self, String> {
        let mut scripts = scripts_at(script);
        if scripts.len() > 1 {
            let names: Vec<_> =
                scripts.iter().filter_map(|path| Some(path.file_name()?.to_string_lossy())).collect();
            return Err(format!(
                "it holds several plugins ({}); give each a folder of its own",
                names.join(", ")
            ));
        }
        let named = scripts.pop().and_then(|path| Some((parts_of(&path)?, path)));
        let ((stem, extension), path) =
            named.ok_or_else(|| format!("it holds no file called NAME{MARK}{{{}}}", EXTENSIONS.join(",")))?;
        let plugin = stem.replace('-', "_");
        if !plugin.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || plugin.len() > 64 {
            return Err(format!("`{stem}` cannot name a plugin: use up to 64 of a-z, 0-9, - and _"));
        }
        Ok(Self { plugin, path, usual_name: format!("{stem}{MARK}{extension}") })
    }
}

#[test]
fn only_a_name_that_says_so_is_a_plugin() {
    for name in ["a.plugin.py", "A.Plugin.PY", "a.plugin.mjs", "a-b.plugin.ts"] {
        assert!(is_script_name(Path::new(name)), "{name}");
    }
    for name in
        ["a.py", "plugin.py", ".a.plugin.py", ".#a.plugin.py", "a.plugin.py~", "a.plugin.d.ts", "a.plugin.rb"]
    {
        assert!(!is_script_name(Path::new(name)), "{name}");
    }
}
