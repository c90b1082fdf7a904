//! Taking back what turns changed, or what an undo did.

use hotplate_git::{differences, listed, names, overwritten_by};
use hotplate_protocol::Command as _;
use hotplate_sdk::prelude::*;
use hotplate_sdk::{LostJob, Mail};
use hotplate_standard::checkpoint::{Caveats, News, TELL, Undone};
use hotplate_standard::task::{GetTask, Task};

use crate::history::{History, Operation, State, listed_turns};
use crate::reverting::revert;
use crate::snapshot::{self, Ignored};
use crate::steps::{Step, Work};
use crate::vault::Vault;
use crate::writing::{self, Change};
use crate::{caveats, moved_in, neighbours};

pub const JOB: &str = "undo";

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Undo { turn: Option<u64>, force: bool },
    Redo { turn: Option<u64> },
}

impl Request {
    pub fn nothing_done(self) -> &'static str {
        match self {
            Self::Undo { .. } => "nothing was undone",
            Self::Redo { .. } => "nothing was brought back",
        }
    }
}

pub fn new_key(directory: &str) -> String {
    format!("{} {directory}", uuid::Uuid::new_v4())
}

/// Takes back at once what a crash of this plugin has left half done.
pub async fn recover(context: Context, lost: LostJob) -> Result<()> {
    match lost.key.split_once(' ') {
        Some((_, directory)) if lost.kind == JOB => {
            writing::open_settled(&context, directory).await.map(drop)
        }
        _ => Ok(()),
    }
}

pub async fn carry_out(context: Context, mut mailbox: Mailbox<(String, Request)>) -> Result<()> {
    let Some(Mail { message: (task_id, request), answer, .. }) = mailbox.recv().await else { return Ok(()) };
    let outcome = undo(&context, &task_id, request).await;
    if let Some(undone) = outcome.as_ref().ok().filter(|undone| !undone.files.is_empty()) {
        let (turns, files) = (listed_turns(&undone.turns), listed(&undone.files));
        let what = if undone.restored { "brought back" } else { "undone" };
        let text = format!("The user has {what} the changes of turn {turns}, in {files}.");
        if let Err(error) = context.call::<()>(TELL, &News { task_id: task_id.clone(), text }).await {
            warn!(task = task_id, "its agent will not be told of the undo: {error}");
        }
    }
    answer.send(outcome);
    Ok(())
}

/// What is to be taken back.
struct Plan {
    /// Newest first.
    steps: Vec<Step>,
    turns: Vec<u64>,
    is_redo: bool,
    reverses: Option<usize>,
    needs_force: bool,
    caveats: Caveats,
}

impl Plan {
    async fn of(
        context: &Context,
        vault: &Vault,
        task: &Task,
        history: &History,
        request: Request,
    ) -> Result<Self> {
        let latest = history.log.iter().enumerate().next_back();
        let first = match (request, latest) {
            (Request::Redo { turn }, _) => {
                return Self::reversing(vault, standing_undo(history, turn)?).await;
            }
            (Request::Undo { turn: None, .. }, Some(latest)) if latest.1.after_turn == task.turns => {
                return Self::reversing(vault, latest).await;
            }
            (Request::Undo { turn, .. }, _) => turn.unwrap_or(task.turns),
        };
        history.check_turn(first)?;
        let undone = history.undone_turns();
        let meant = Vec::from_iter((first..=task.turns).filter(|turn| !undone.contains(turn)));
        let (turns, recorded): (Vec<u64>, Vec<_>) =
            meant.iter().filter_map(|turn| Some((*turn, history.turns.get(turn)?))).unzip();
        let mut work = Work::of(&vault.git, &recorded).await?;
        let mut caveats = caveats::of(context, vault, &task.task_id, history, &meant, &work).await?;
        let spared = moved_in::spare(vault, &mut work.steps).await?;
        if !spared.is_empty() {
            let files = listed(&spared);
            caveats.warnings.push(format!(
                "these stay, since they are older than the turn and were not recorded before it: {files}"
            ));
        }
        let needs_force = recorded.iter().any(|turn| turn.state == State::EndedLate);
        Ok(Self { steps: work.steps, turns, is_redo: false, reverses: None, needs_force, caveats })
    }

    async fn reversing(vault: &Vault, (place, operation): (usize, &Operation)) -> Result<Self> {
        Ok(Self {
            steps: vec![Step::load(&vault.git, &operation.change).await?],
            turns: operation.turns.clone(),
            is_redo: !operation.is_redo,
            reverses: Some(place),
            needs_force: false,
            caveats: Caveats::default(),
        })
    }
}

/// The one that took `turn`, or the latest.
fn standing_undo(history: &History, turn: Option<u64>) -> Result<(usize, &Operation)> {
    let mut undos = history.standing_undos().into_iter();
    undos.rfind(|(_, undo)| turn.is_none_or(|turn| undo.turns.contains(&turn))).ok_or_else(|| {
        let undone = history.undone_turns();
        let problem = match turn.filter(|_| !undone.is_empty()) {
            Some(turn) => format!("turn {turn} is not undone; the turns that are: {}", listed_turns(&undone)),
            None => "none of the task's turns is undone".to_owned(),
        };
        Error::new(ErrorCode::NotFound, problem)
    })
}

async fn undo(context: &Context, id: &str, request: Request) -> Result<Undone> {
    let refuse = |problem: String| {
        Err(Error::new(ErrorCode::Conflict, format_args!("{}, because {problem}", request.nothing_done())))
    };
    // From here on, a turn that is to be recorded waits.
    let directory = context.caller().directory_str();
    let vault = writing::open_settled(context, directory).await?;
    if let Some(other) = neighbours::running(context, directory).await? {
        let may_know = context.caller().may_enter(other.directory.as_ref());
        let name = if may_know { &other.task_id } else { "of someone else" };
        return refuse(format!("the task {name} is running there; wait for it, or cancel it"));
    }
    let task: Task = context.call(GetTask::NAME, &GetTask { task_id: Some(id.to_owned()) }).await?;
    let mut history = History::of(context, id).await?;
    let now = snapshot::take(context, &vault, Ignored::Keep).await?;
    if history.has_open_turn() {
        vault.keep(id, &[&now.commit]).await?;
        history.close(&now.commit, None);
        history.save(context, id).await?;
    }

    let Plan { steps, turns, is_redo, reverses, needs_force, mut caveats } =
        Plan::of(context, &vault, &task, &history, request).await?;
    if turns.is_empty() && reverses.is_none() {
        caveats.warnings.extend(vault.recovery_note.clone());
        return Ok(Undone { files: Vec::new(), turns, restored: false, caveats });
    }
    let wanted = revert(&vault.git, &now, &steps).await?;
    if !wanted.conflicts.is_empty() {
        return refuse(format!("the same lines have been changed since, in {}", listed(&wanted.conflicts)));
    }
    let changes = differences(&vault.git, &now.tree, &wanted.tree).await?;
    if needs_force && !changes.is_empty() && !matches!(request, Request::Undo { force: true, .. }) {
        return refuse(format!(
            "a turn's end was recorded late, so later work would go too if there is any in {}; look at the diff, and use force",
            listed(&names(&changes))
        )).map_err(|error: Error| error.with_reason(hotplate_standard::checkpoint::NEEDS_FORCE));
    }
    let in_the_way = overwritten_by(&changes, &vault.directory);
    if !in_the_way.is_empty() {
        return refuse(format!("it would overwrite files that are not recorded, at {}", listed(&in_the_way)));
    }

    let change = Change { now: &now, wanted: &wanted, changes: &changes };
    let entry =
        |change| Operation { change, turns: turns.clone(), is_redo, reverses, after_turn: task.turns };
    match writing::write(context, &vault, id, history, change, entry).await? {
        Ok(files) => {
            caveats.warnings.extend(vault.recovery_note.clone());
            Ok(Undone { files, turns, restored: is_redo, caveats })
        }
        Err(error) => Err(Error::new(error.code(), format_args!("{}: {error}", request.nothing_done()))),
    }
}
