//! Running git.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Exit, Output, Process};

/// A repository's hooks are code from the workspace, which nobody has asked to run.
const ALWAYS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    // Since git 2.54 the configuration can define hooks too.
    "hook.post-checkout.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.pre-auto-gc.enabled=false",
    "hook.reference-transaction.enabled=false",
];
/// A partial clone, and a filter such as LFS, fetch what a checkout lacks.
const INHERITED: &str = "GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM GIT_CONFIG_COUNT GIT_CONFIG_KEY_* GIT_CONFIG_VALUE_* \
    SSH_AUTH_SOCK GIT_SSH* GIT_SSL_* GIT_ASKPASS GIT_PROXY_* *_PROXY *_proxy";
const ENVIRONMENT: [(&str, &str); 6] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // For the throwaway commits that a merge needs.
    ("GIT_AUTHOR_NAME", "Hotplate"),
    ("GIT_AUTHOR_EMAIL", ""),
    ("GIT_COMMITTER_NAME", "Hotplate"),
    ("GIT_COMMITTER_EMAIL", ""),
];
/// Git's own merge, as a driver. Its refusal of a binary file is a conflict too.
const TEXT_MERGE: &str = "git merge-file --quiet %A %O %B || exit 1";
const MOST_OUTPUT: usize = 64 * 1024 * 1024;
const MOST_COMPLAINT: usize = 4096;

/// Git, as it is run on one checkout.
#[derive(Clone)]
pub struct Git {
    context: Context,
    process: Process,
}

pub struct Ran {
    pub output: Vec<u8>,
    /// `None` if it was stopped for printing too much.
    pub exit: Option<Exit>,
    complaint: Vec<u8>,
}

impl Ran {
    pub fn failure(&self, args: &[&str]) -> Error {
        let (verb, complaint) = (args.first().unwrap_or(&""), String::from_utf8_lossy(&self.complaint));
        match self.exit {
            Some(exit) => Error::failed(format_args!("`git {verb}` {exit}: {}", complaint.trim())),
            None => Error::new(ErrorCode::TooLarge, format_args!("`git {verb}` printed more than 64 MiB")),
        }
    }
}

impl Git {
    /// In the context's directory.
    pub fn new(context: &Context) -> Self {
        let process = Process::new("git").args(ALWAYS.into_iter().flat_map(|setting| ["-c", setting]));
        let process = process.inherit_basic_envs().inherit_envs(INHERITED.split_whitespace());
        Self { context: context.clone(), process: process.envs(ENVIRONMENT) }
    }

    /// Without the hooks and the merge drivers that the configuration defines, which can be turned off only by name.
    ///
    /// A driver may drop one side's changes and call that a clean merge, as the usual one for `merge=ours` does.
    pub async fn without_named_programs(mut self) -> Result<Self> {
        let asking =
            ["config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$|^merge\..*\.driver$"];
        let inherited =
            self.process.environment().get("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u32>().ok());
        let first = u64::from(inherited.unwrap_or(0));
        for (index, key) in (first..).zip(fields(&self.ask(&asking).await?.output).map(shown)) {
            let (key, value) = match key.strip_suffix(".event") {
                Some(hook) => (format!("{hook}.enabled"), "false"),
                None => (key, TEXT_MERGE),
            };
            // Not `-c`, which cannot take a name with `=` in it.
            self.process = self.process.envs([
                (format!("GIT_CONFIG_KEY_{index}"), key),
                (format!("GIT_CONFIG_VALUE_{index}"), value.to_owned()),
                ("GIT_CONFIG_COUNT".to_owned(), (index + 1).to_string()),
            ]);
        }
        Ok(self)
    }

    /// Each command waits until the one before it in `group` has gone. One that was cancelled takes a moment to.
    pub fn one_at_a_time(&self, group: &str) -> Self {
        Self { process: self.process.clone().at_most(1, group), context: self.context.clone() }
    }

    /// The worktree's own `.git` and `commondir` files are not consulted: whatever works there could point them at any
    /// configuration.
    pub fn in_worktree(&self, path: &str, git_dir: &Path, common_dir: &Path) -> Self {
        let variables =
            [("GIT_DIR", git_dir), ("GIT_COMMON_DIR", common_dir), ("GIT_WORK_TREE", Path::new(path))]
                .map(|(name, path)| (name, path.to_string_lossy()));
        Self {
            process: self.process.clone().args(["-C", path]).envs(variables),
            context: self.context.clone(),
        }
    }

    /// With these variables, and these arguments before each verb.
    pub fn with(&self, variables: &[(&str, &str)], args: &[&str]) -> Self {
        let process = self.process.clone().envs(variables.iter().copied()).args(args.iter().copied());
        Self { process, context: self.context.clone() }
    }

    pub fn frame_limit(&self) -> usize {
        self.context.frame_limit()
    }

    pub fn with_index(&self, index: &Path) -> Self {
        // These would have git overlook files, or refuse them.
        let settings = [
            "core.ignoreStat=false",
            "core.sparseCheckout=false",
            "core.safecrlf=false",
            "core.splitIndex=false",
        ];
        let process = self.process.clone().args(settings.into_iter().flat_map(|setting| ["-c", setting]));
        let process = process.envs([("GIT_INDEX_FILE", index.to_string_lossy())]);
        Self { process, context: self.context.clone() }
    }

    pub async fn attempt(&self, args: &[&str], input: &[u8], most: usize) -> Result<Ran> {
        let process = self.process.clone().args(args.iter().copied());
        let mut child =
            self.context.spawn(if input.is_empty() { process } else { process.piped_input() }).await;
        let stdin = child.input();
        let feed = async {
            if !input.is_empty() && stdin.write(input).await.is_ok() {
                let _ = stdin.close().await;
            }
        };
        let collect = async move {
            let mut ran = Ran { output: Vec::new(), exit: None, complaint: Vec::new() };
            while ran.exit.is_none() && ran.output.len() <= most {
                match child.next().await? {
                    Output::Stdout(bytes) => ran.output.extend(bytes),
                    Output::Stderr(bytes) => {
                        ran.complaint.extend(bytes);
                        ran.complaint.drain(..ran.complaint.len().saturating_sub(MOST_COMPLAINT));
                    }
                    Output::Exit(exit) => ran.exit = Some(exit),
                    _ => {}
                }
            }
            Ok(ran)
        };
        tokio::join!(collect, feed).0
    }

    pub async fn ask(&self, args: &[&str]) -> Result<Ran> {
        self.attempt(args, b"", MOST_OUTPUT).await
    }

    pub async fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let ran = self.attempt(args, input, MOST_OUTPUT).await?;
        if ran.exit.is_some_and(Exit::success) { Ok(ran.output) } else { Err(ran.failure(args)) }
    }

    pub async fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        self.feed(args, b"").await
    }

    pub async fn line(&self, args: &[&str]) -> Result<String> {
        let output = String::from_utf8(self.bytes(args).await?)?;
        Ok(output.strip_suffix('\n').unwrap_or(&output).to_owned())
    }

    /// The id that `name` has, if it is a `kind` of object or leads to one.
    pub async fn find(&self, name: &str, kind: &str) -> Option<String> {
        self.line(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{{kind}}}")]).await.ok()
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.bytes(&["merge-base", "--is-ancestor", older, newer]).await.is_ok()
    }
}

/// The fields of output that was asked for with `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}

/// Input for `-z --stdin`.
pub fn joined<'a>(paths: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.iter().chain(b"\0")).copied().collect()
}

pub fn path_of(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

pub fn shown(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

/// For an error's message.
pub fn listed(paths: &[String]) -> String {
    const MOST: usize = 50;
    let more = paths.len().checked_sub(MOST).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    paths[..paths.len().min(MOST)].join(", ") + &more.unwrap_or_default()
}
