//! The rules for an agent in Roo Code's files, as text for its prompt.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::text;

/// They go with every prompt.
const MOST_BYTES: usize = 256 * 1024;
const MOST_ENTRIES: usize = 1000;
/// What editors and tools leave in a directory.
const LITTER: &str = "bak cache crdownload db dmp ds_store dump eslintcache lock log old part partial pyc pyo stackdump swo swp temp tmp";

fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.rsplit_once('.').is_some_and(|(_, end)| LITTER.split(' ').any(|litter| litter == end))
}

/// In order of name, wherever they lie below `directory`.
fn files_in(directory: &Path) -> Result<Vec<PathBuf>, String> {
    let entries: Vec<_> =
        WalkDir::new(directory).follow_links(true).into_iter().take(MOST_ENTRIES + 1).collect();
    if entries.len() > MOST_ENTRIES {
        return Err(format!("{} holds more than {MOST_ENTRIES} files", directory.display()));
    }
    let files =
        entries.into_iter().flatten().filter(|entry| entry.depth() > 0 && entry.file_type().is_file());
    let mut files: Vec<_> = files.map(walkdir::DirEntry::into_path).filter(|path| !is_litter(path)).collect();
    files.sort_by_cached_key(|path| (path.file_name().map(|name| name.to_ascii_lowercase()), path.clone()));
    Ok(files)
}

/// Those of `mode`, and then those of every mode. Also returns what is wrong with each file that is left out.
pub fn load(workspace: &Path, mode: &str) -> (String, Vec<String>) {
    let (mut rules, mut problems) = (String::new(), Vec::new());
    let home = std::env::home_dir().filter(|home| home != workspace);
    for suffix in [format!("-{}", mode.replace('/', "")), String::new()] {
        let mut in_folder = |root: &Path| {
            let files = files_in(&root.join(format!(".roo/rules{suffix}")));
            files
                .map_err(|problem| problems.push(format!("Rules are left out: {problem}.")))
                .unwrap_or_default()
        };
        let (users, mut projects) =
            (home.as_deref().map_or(Vec::new(), &mut in_folder), in_folder(workspace));
        if users.is_empty() && projects.is_empty() {
            let older = [".roorules", ".clinerules"].map(|name| workspace.join(format!("{name}{suffix}")));
            projects.extend(older.into_iter().find(|path| path.is_file()));
        }
        // A repository's link must not send one of the user's files to a model.
        let projects = projects.iter().map(|path| (path, text::read_within(workspace, path)));
        for (path, read) in users.iter().map(|path| (path, text::read(path))).chain(projects) {
            let name = path.strip_prefix(workspace).unwrap_or(path).display();
            match read.map(Option::unwrap_or_default) {
                Ok(text) if text.trim().is_empty() => {}
                Ok(text) if rules.len() + text.len() > MOST_BYTES => problems.push(format!(
                    "The rules in {name} are left out: with them, the rules would be longer than {} KiB.",
                    MOST_BYTES / 1024
                )),
                Ok(text) => rules += &format!("<rules file=\"{name}\">\n{}\n</rules>\n", text.trim()),
                Err(problem) => problems.push(format!("The rules in {name} are left out: {problem}.")),
            }
        }
    }
    (rules, problems)
}
