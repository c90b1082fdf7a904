//! What a checkpoint knows beyond its tree. It is a commit, and these are its message.

use std::collections::{BTreeMap, BTreeSet};

use hotplate_git::{Git, shown};
use hotplate_sdk::prelude::*;
use hotplate_standard::checkpoint::Omission;

/// Beside a store's index, with the modes of the files in that.
pub const MODES_FILE: &str = "modes.json";
/// Likewise, with the files that had only just changed. Git counts whole seconds, so it could miss a further change of their modes.
pub const RECENT_FILE: &str = "recent";

/// A path as text that keeps every byte: each is the character with that number.
pub fn spelt(path: &[u8]) -> String {
    path.iter().copied().map(char::from).collect()
}

pub fn unspelt(path: &str) -> Vec<u8> {
    path.chars().filter_map(|letter| u8::try_from(letter).ok()).collect()
}

/// The permissions of each file that has other ones than git would give it.
pub type Modes = BTreeMap<String, u32>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// A directory's path ends with a slash.
    pub left_out: BTreeMap<String, Omission>,
    pub modes: Modes,
    /// The files that an ignore rule matches, but that the user's repository tracks. They are recorded.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub tracked: BTreeSet<String>,
}

impl Notes {
    pub fn leaves_out(&self, path: &[u8]) -> bool {
        let path = spelt(path);
        let mut above = path.match_indices('/').map(|(at, _)| &path[..=at]);
        self.left_out.contains_key(&path)
            || (!self.tracked.contains(&path) && above.any(|way| self.left_out.contains_key(way)))
    }
}

#[derive(Clone)]
pub struct Checkpoint {
    pub commit: String,
    pub tree: String,
    pub notes: Notes,
}

impl Checkpoint {
    pub async fn store(git: &Git, tree: &str, notes: Notes) -> Result<Self> {
        let commit = git.feed(&["commit-tree", tree], &serde_json::to_vec(&notes)?).await?;
        Ok(Self { commit: String::from_utf8(commit)?.trim_end().to_owned(), tree: tree.to_owned(), notes })
    }

    pub async fn load(git: &Git, commit: &str) -> Result<Self> {
        let text = shown(&git.bytes(&["cat-file", "commit", commit]).await?);
        let tree = text.lines().next().and_then(|line| line.strip_prefix("tree "));
        let (tree, (_, message)) = tree
            .zip(text.split_once("\n\n"))
            .ok_or_else(|| Error::failed(format_args!("the checkpoint {commit} is damaged")))?;
        Ok(Self { commit: commit.to_owned(), tree: tree.to_owned(), notes: serde_json::from_str(message)? })
    }
}
