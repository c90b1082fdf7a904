//! Comparing, editing and merging git trees.

use std::collections::BTreeSet;

use hotplate_sdk::Exit;
use hotplate_sdk::prelude::*;

use crate::run::{Git, fields, shown};

pub struct Difference {
    pub path: Vec<u8>,
    /// Its mode and object on the first side, as `git update-index --index-info` takes them.
    before: String,
    /// Its object on the second side.
    pub after: String,
    pub is_added: bool,
    pub is_deleted: bool,
    /// On either side.
    pub is_submodule: bool,
}

pub fn names<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> Vec<String> {
    differences.into_iter().map(|difference| shown(&difference.path)).collect()
}

pub async fn differences(git: &Git, from: &str, to: &str) -> Result<Vec<Difference>> {
    let output =
        git.bytes(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to]).await?;
    let mut fields = fields(&output);
    let next = || {
        let (about, path) = (shown(fields.next()?.get(1..)?), fields.next()?.to_vec());
        let [old_mode, new_mode, old_object, new_object, status] = *Vec::from_iter(about.split(' ')) else {
            return None;
        };
        Some(Difference {
            path,
            before: format!("{old_mode} {old_object}"),
            after: new_object.to_owned(),
            is_added: status == "A",
            is_deleted: status == "D",
            is_submodule: [old_mode, new_mode].contains(&"160000"),
        })
    };
    Ok(std::iter::from_fn(next).collect())
}

/// `tree`, with these of its differences from an earlier tree taken back.
pub async fn without(git: &Git, tree: &str, undone: &[Difference]) -> Result<String> {
    if undone.is_empty() {
        return Ok(tree.to_owned());
    }
    let directory = tempfile::tempdir()?;
    let git = git.with_index(&directory.path().join("index"));
    let entries = undone
        .iter()
        .flat_map(|Difference { before, path, .. }| [before.as_bytes(), b"\t", path, b"\0"].concat());
    git.bytes(&["read-tree", tree]).await?;
    git.feed(&["update-index", "--replace", "-z", "--index-info"], &Vec::from_iter(entries)).await?;
    git.line(&["write-tree"]).await
}

/// Where a file meets a directory or a link, a merge gives it a further name, after the commit that it came from. This
/// gives each path once, by its own name.
pub fn own_names(paths: impl IntoIterator<Item = String>) -> Vec<String> {
    let is_commit =
        |text: &str| matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let own_name = |path: String| match path.rsplit_once('~') {
        Some((own, side)) if is_commit(side) => own.to_owned(),
        _ => path,
    };
    Vec::from_iter(BTreeSet::from_iter(paths.into_iter().map(own_name)))
}

/// The merged tree, and the paths in it that conflict.
pub async fn merge(git: &Git, base: &str, ours: &str, theirs: &str) -> Result<(String, Vec<String>)> {
    // Before git 2.40 a merge finds its base only through commits.
    let commit = async |tree: &str, parent: &[&str]| {
        git.line(
            &[&["commit-tree", "--no-gpg-sign", "-m", "scratch", &format!("{tree}^{{tree}}")], parent]
                .concat(),
        )
        .await
    };
    let base = commit(base, &[]).await?;
    let (ours, theirs) = (commit(ours, &["-p", &base]).await?, commit(theirs, &["-p", &base]).await?);
    let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
    let ran = git.ask(&args).await?;
    let mut fields = fields(&ran.output).map(shown);
    let tree = fields.next();
    let paths = own_names(fields);
    match (ran.exit, tree, paths) {
        (Some(Exit::Code(0)), Some(tree), _) => Ok((tree, Vec::new())),
        // Some conflicts, as of a directory that is renamed two ways, are no one file's.
        (Some(Exit::Code(1)), Some(tree), paths) if paths.is_empty() => {
            Ok((tree, vec!["a renamed directory".to_owned()]))
        }
        (Some(Exit::Code(1)), Some(tree), paths) => Ok((tree, paths)),
        (Some(Exit::Code(129)), ..) => Err(Error::failed("merging needs git 2.38 or later")),
        _ => Err(ran.failure(&args)),
    }
}
