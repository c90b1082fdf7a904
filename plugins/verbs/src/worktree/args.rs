//! `worktree`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Args)]
pub struct Worktrees {
    /// A directory of the repository [default: the current directory]
    #[arg(long, short, global = true, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    #[command(subcommand)]
    pub verb: WorktreeVerb,
}

#[derive(Subcommand)]
pub enum WorktreeVerb {
    /// Make a worktree on a branch of its own, and print its path
    Create {
        name: Option<String>,
        /// The commit, branch or tag to start from [default: HEAD]
        #[arg(long, value_name = "REV")]
        base: Option<String>,
    },
    /// List this repository's worktrees
    List {
        /// List those of every repository
        #[arg(long)]
        all: bool,
    },
    /// Print a worktree's work as a patch: what is committed, staged, unstaged or new
    Diff { name: String },
    /// Merge a worktree's work into the repository's own files, without committing. A conflict changes nothing
    Apply {
        name: String,
        /// Only say what would change
        #[arg(long)]
        check: bool,
    },
    /// Delete a worktree and its branch
    Remove {
        name: String,
        /// Even if a task is running in it, or it has work that the repository lacks
        #[arg(long)]
        force: bool,
    },
}
