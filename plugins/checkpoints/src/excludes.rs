//! What the user's git ignores in a directory, beyond what that directory's own `.gitignore` files say.

use std::path::{Path, PathBuf};

use hotplate_git::{Git, shown};
use hotplate_sdk::prelude::*;
use ignore::gitignore::GitignoreBuilder;

const LARGEST_FILE: u64 = 1024 * 1024;

fn read(path: &Path) -> String {
    let is_sound = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE);
    let bytes = is_sound.then(|| std::fs::read(path).ok()).flatten();
    shown(&bytes.unwrap_or_default()).trim_start_matches('\u{feff}').to_owned()
}

fn matches(pattern: &str, name: &Path) -> bool {
    let matcher =
        GitignoreBuilder::new("").add_line(None, &format!("/{pattern}")).and_then(|lines| lines.build());
    matcher.is_ok_and(|matcher| matcher.matched(name, true).is_ignore())
}

/// A line of a file in one directory, as it reads in the directory `below` that. `None` if it means nothing there.
fn moved_down(line: &str, below: &Path) -> Option<String> {
    let (sign, pattern) = line.strip_prefix('!').map_or(("", line), |pattern| ("!", pattern));
    let mut parts = pattern.trim_start_matches('/').split('/').peekable();
    if below == "" || !pattern.trim_end().trim_end_matches('/').contains('/') {
        return Some(line.to_owned());
    }
    for name in below {
        if parts.peek() == Some(&"**") {
            break;
        }
        parts.next().filter(|part| matches(part, name.as_ref()))?;
    }
    Some(Vec::from_iter(parts).join("/")).filter(|rest| !rest.is_empty()).map(|rest| format!("{sign}/{rest}"))
}

/// The text of an exclude file for the context's directory.
pub async fn of(context: &Context) -> Result<String> {
    let (git, directory) = (Git::new(context), context.caller().directory());
    let (places, users, is_ignored) = tokio::join!(
        git.line(&["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-path", "info/exclude"]),
        git.line(&["config", "--type=path", "core.excludesFile"]),
        git.bytes(&["check-ignore", "--quiet", "--no-index", "."]),
    );
    let usual = || {
        let settings = std::env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".config")));
        Some(settings?.join("git/ignore"))
    };
    let users = users.ok().map(PathBuf::from).or_else(usual);
    // Each file, and the directory that its patterns start from. The last that matches wins.
    let mut files = Vec::new();
    match places.as_ref().ok().and_then(|places| places.rsplit_once('\n')) {
        // A directory that its repository ignores as a whole is no part of that.
        Some((top, own)) if is_ignored.is_err() || directory == top => {
            files.extend(users.into_iter().chain([own.into()]).map(|file| (file, Path::new(top))));
            let above: Vec<_> =
                directory.ancestors().skip(1).take_while(|above| above.starts_with(top)).collect();
            files.extend(above.into_iter().rev().map(|above| (above.join(".gitignore"), above)));
        }
        _ => files.extend(users.map(|file| (file, directory))),
    }
    let mut lines = Vec::new();
    for (file, base) in files {
        let below = directory.strip_prefix(base).unwrap_or(Path::new(""));
        lines.extend(read(&file).lines().filter_map(|line| moved_down(line, below)));
    }
    // Or each checkpoint would record the ones before it.
    let data_dir =
        context.own_directory()?.ancestors().nth(2).and_then(|data_dir| data_dir.canonicalize().ok());
    if let Some(inside) = data_dir.as_ref().and_then(|data_dir| data_dir.strip_prefix(directory).ok()) {
        let literal: String = inside
            .to_string_lossy()
            .chars()
            .flat_map(|letter| (letter != '/').then_some('\\').into_iter().chain([letter]))
            .collect();
        lines.push(if inside == "" { "*".to_owned() } else { format!("/{literal}/") });
    }
    Ok(lines.join("\n") + "\n")
}

#[test]
fn a_pattern_means_the_same_from_a_directory_below() {
    let moved = |line| moved_down(line, Path::new("packages/app"));
    let lines = [
        "*.log",
        "dist/",
        "/packages/app/out",
        "!pack*/[a-c]p?/keep/",
        "**/tmp/x",
        "/other/out",
        "/packages/app",
    ];
    let expected =
        [Some("*.log"), Some("dist/"), Some("/out"), Some("!/keep/"), Some("/**/tmp/x"), None, None];
    assert_eq!(lines.map(moved), expected.map(|line| line.map(str::to_owned)));
}
