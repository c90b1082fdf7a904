//! Everything that removing a worktree would stop or destroy.

use std::collections::HashSet;
use std::path::Path;

use hotplate_git::{fields, listed, shown};
use hotplate_sdk::prelude::*;
use hotplate_standard::task::Task;
use hotplate_standard::worktree::{Loss, Losses};

use crate::plan::unfinished_operation;
use crate::record::Record;
use crate::repository::Repository;
use crate::work::Work;
use crate::{occupants, unapplied};

/// Of one kind, so that an answer fits in a frame.
const MOST_NAMED: usize = 1000;

#[derive(Clone, Copy, PartialEq, Serialize)]
enum Kind {
    /// Only force cancels one.
    Task,
    /// Only force destroys it.
    Work,
    /// Only force overrides it.
    Obstacle,
    /// Any removal takes it along.
    Incidental,
}

#[derive(Serialize)]
struct Finding {
    kind: Kind,
    /// Follows the worktree's name.
    what: String,
    items: Vec<String>,
}

#[derive(Default)]
pub struct Survey {
    pub tasks: Vec<Task>,
    findings: Vec<Finding>,
    /// The trees of its files and of its index.
    trees: Vec<String>,
    /// Why git cannot tell what work it has.
    failure: Option<Error>,
    /// Its commits' sum is its work, so they have been applied with that.
    are_commits_applied: bool,
}

impl Survey {
    pub async fn of(repository: &Repository, record: &Record) -> Result<Self> {
        let (context, path) = (&repository.context, Path::new(&record.worktree.path));
        let mut survey = Self { tasks: occupants::tasks(context, path).await?, ..Self::default() };
        let tasks =
            survey.tasks.iter().map(|task| format!("{:.80} ({})", task.title, task.task_id)).collect();
        survey.list(Kind::Task, "has tasks running in it", tasks);
        let terminals = occupants::terminals(context, path).await;
        if repository.is_locked(record) {
            survey.note(Kind::Obstacle, "is locked, until `git worktree unlock`");
        }
        if path.join(".git").is_dir() {
            survey.note(Kind::Obstacle, "has been made a repository of its own");
        }
        if let Err(error) = survey.look_at_files(repository, record).await {
            let entries = path.read_dir().into_iter().flatten().flatten();
            let mut items: Vec<_> = entries.map(|entry| entry.file_name().display().to_string()).collect();
            items.sort();
            let what = format!("cannot be compared with the repository ({error}), and may have work");
            survey.findings.push(Finding { kind: Kind::Work, what, items });
            survey.failure = Some(error);
        }
        if survey.discards_commits() {
            let commits = own_commits(repository, record).await?;
            survey.list(Kind::Incidental, "has commits that no other branch or tag has", commits);
        }
        match terminals {
            Ok(terminals) => survey.list(Kind::Incidental, "is the directory of open terminals", terminals),
            Err(error) => survey.note(Kind::Incidental, &format!("may have terminals open in it ({error})")),
        }
        Ok(survey)
    }

    async fn look_at_files(&mut self, repository: &Repository, record: &Record) -> Result<()> {
        let work = Work::of(repository, record).await?;
        self.trees = [&work.tree].into_iter().chain(&work.staged).cloned().collect();
        // It may be holding changes that it has put aside.
        if let Some(operation) = unfinished_operation(&work.scratch).await {
            self.note(Kind::Obstacle, &format!("is in the middle of a {operation}"));
        }
        for (what, paths) in unapplied::all(repository, record, &work).await? {
            self.list(Kind::Work, what, paths);
        }
        let asking = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let mut ignored: Vec<_> = fields(&work.scratch.git.bytes(&asking).await?).map(shown).collect();
        // Git names both a directory that has nothing but ignored files, and those, which say more.
        ignored.dedup_by(|path, above| {
            let is_inside = above.ends_with('/') && path.starts_with(&**above);
            if is_inside {
                std::mem::swap(path, above);
            }
            is_inside
        });
        self.list(Kind::Incidental, "has ignored files, which are deleted with it", ignored);

        let (git, branch) = (&repository.git, format!("refs/heads/{}", record.worktree.branch));
        // If the repository has them checked out, they are its own.
        self.are_commits_applied = record.applied.is_some()
            && git.find(&branch, "tree").await == Some(work.tree)
            && !git.is_ancestor(&branch, "HEAD").await
            && work.scratch.git.is_ancestor("HEAD", &branch).await;
        Ok(())
    }

    fn note(&mut self, kind: Kind, what: &str) {
        self.findings.push(Finding { kind, what: what.to_owned(), items: Vec::new() });
    }

    fn list(&mut self, kind: Kind, what: &str, items: Vec<String>) {
        if !items.is_empty() {
            self.findings.push(Finding { kind, what: what.to_owned(), items });
        }
    }

    fn objections(&self) -> usize {
        self.findings.iter().filter(|finding| finding.kind != Kind::Incidental).count()
    }

    pub fn needs_force(&self) -> bool {
        self.objections() > 0
    }

    pub fn discards_commits(&self) -> bool {
        self.needs_force() || self.are_commits_applied
    }

    /// Whether it names anything that `earlier` did not.
    pub fn exceeds(&self, earlier: &Self) -> bool {
        self.findings.iter().any(|Finding { what, items, .. }| {
            let known = earlier.findings.iter().find(|known| known.what == *what);
            let known = known.map(|known| HashSet::<_>::from_iter(&known.items));
            known.is_none_or(|known| !items.iter().all(|item| known.contains(item)))
        })
    }

    /// Changes with what is named. While a task runs, not with the files' content, or it might never hold still.
    pub async fn mark(&self, repository: &Repository) -> Result<String> {
        let state = serde_json::to_vec(&(&self.findings, self.tasks.is_empty().then_some(&self.trees)))?;
        Ok(shown(repository.git.feed(&["hash-object", "--stdin"], &state).await?.trim_ascii()))
    }

    pub async fn into_losses(self, repository: &Repository) -> Result<Losses> {
        let (needs_force, mark) = (self.needs_force(), self.mark(repository).await?);
        let loss = |Finding { what, mut items, .. }| {
            let omitted = items.drain(items.len().min(MOST_NAMED)..).count();
            Loss { what, items, omitted }
        };
        Ok(Losses { losses: self.findings.into_iter().map(loss).collect(), needs_force, mark })
    }

    /// It names all that force would destroy, and not only what stands in the way.
    pub fn refusal(&self, name: &str) -> Error {
        if let Some(failure) = self.failure.as_ref().filter(|_| self.objections() == 1) {
            return failure.clone();
        }
        let clause = |Finding { kind, what, items }: &Finding| match kind {
            _ if items.is_empty() => what.clone(),
            Kind::Work => format!("{what}, in {}", listed(items)),
            _ => format!("{what}: {}", listed(items)),
        };
        let clauses = Vec::from_iter(self.findings.iter().map(clause)).join("; it ");
        let problem = format!("the worktree `{name}` {clauses}; keep what you need of that, or use force");
        Error::new(ErrorCode::Conflict, problem)
    }
}

/// Those of its branch and of its `HEAD`, newest first.
async fn own_commits(repository: &Repository, record: &Record) -> Result<Vec<String>> {
    let (git, branch) = (&repository.git, &record.worktree.branch);
    let (own, others) = (format!("refs/heads/{branch}"), format!("--exclude={branch}"));
    let head = repository.head_of(record).unwrap_or_else(|| own.clone());
    let asking = [
        "rev-list",
        "--oneline",
        "--topo-order",
        "--ignore-missing",
        &own,
        &head,
        "--not",
        &others,
        "--branches",
        "--tags",
        "--remotes",
        "--",
    ];
    Ok(shown(&git.bytes(&asking).await?).lines().map(|line| format!("{line:.120}")).collect())
}
