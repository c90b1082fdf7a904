//! Checking out one revision of a repository, with the user's own git and its credentials.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

/// `None` if git failed, in which case it has said why.
async fn git(directory: &Path, args: &[&str]) -> Result<Option<String>> {
    let mut git = Command::new("git");
    git.args(args).current_dir(directory).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    git.env_remove(hotplate_client::access::TOKEN_VARIABLE);
    // In a git hook these lead to the user's own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.spawn().context("cannot run git; is it installed?")?.wait_with_output().await?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned()))
}

/// Fills the empty `directory`, and returns the commit.
pub async fn check_out(url: &str, revision: Option<&str>, directory: &Path) -> Result<String> {
    let shown = without_credentials(url);
    git(directory, &["clone", "--quiet", "--no-checkout", "--", url, "."])
        .await?
        .with_context(|| format!("cannot clone {shown}"))?;
    let revision = revision.unwrap_or("HEAD");
    // A clone has a branch only under the remote's name.
    for name in [format!("{revision}^{{commit}}"), format!("origin/{revision}^{{commit}}")] {
        if let Some(commit) =
            git(directory, &["rev-parse", "--quiet", "--verify", "--end-of-options", &name]).await?
        {
            for step in [
                &["checkout", "--quiet", "--force", "--detach", &commit][..],
                &["submodule", "--quiet", "update", "--init", "--recursive"],
            ] {
                git(directory, step)
                    .await?
                    .with_context(|| format!("cannot check out {commit} of {shown}"))?;
            }
            return Ok(commit);
        }
    }
    bail!("{shown} has no revision `{revision}`")
}

pub fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// A URL that can be stored. Over SSH the user's name is needed, and no secret; over HTTP it may be a token.
pub fn without_password(url: &str) -> String {
    if url.starts_with("ssh://") { url.to_owned() } else { without_credentials(url) }
}

#[test]
fn credentials_are_left_out_of_a_url() {
    assert_eq!(without_credentials("https://me:p@ss@example.org/a@b.git"), "https://example.org/a@b.git");
    assert_eq!(without_credentials("git@example.org:team/a.git"), "git@example.org:team/a.git");
}
