//! How a task's checkpoints are stored: under its id, as its turns and a log of its undos and redos.

use std::collections::{BTreeMap, BTreeSet};

use hotplate_sdk::prelude::*;

use crate::migration;

/// Raised when it changes in a way that an older plugin would misread.
const FORMAT: u64 = 2;

/// A checkpoint's commit, and when it was made, in milliseconds since 1970.
#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub commit: String,
    pub at: u64,
}

impl Point {
    pub fn now(commit: &str) -> Self {
        Self { commit: commit.to_owned(), at: hotplate_standard::now() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Span {
    pub before: Point,
    pub after: Point,
    /// The files, [spelt](crate::notes::spelt), of edits that were reported after they were made. The rest is the user's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// Open, and what changes is its work.
    Working,
    /// Open, with none of its tools known to be running. One that asks no leave is heard of only afterwards.
    Thinking,
    /// Open, and waiting for a client.
    Waiting,
    Ended,
    /// Its end was not recorded in time, so its last span runs on to the next chance.
    EndedLate,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    pub start: Point,
    /// Its latest checkpoint, which is its end once it has one.
    pub last: Point,
    pub state: State,
    /// Where its tools ran and something changed, in order. What changed outside these is the user's.
    pub spans: Vec<Span>,
}

impl Turn {
    pub fn starting_at(start: Point) -> Self {
        Self { last: start.clone(), start, state: State::Working, spans: Vec::new() }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Working | State::Thinking | State::Waiting)
    }

    /// Goes on to `point`. Of what has changed since its last checkpoint, its own is all, or `only` those files.
    pub fn advance(&mut self, point: Point, only: Option<BTreeSet<String>>) {
        let before = std::mem::replace(&mut self.last, point.clone());
        if before.commit != point.commit && only.as_ref().is_none_or(|files| !files.is_empty()) {
            self.add_span(Span { before, after: point, only });
        }
    }

    pub fn add_span(&mut self, span: Span) {
        match self.spans.last_mut() {
            Some(last) if last.after.commit == span.before.commit && last.only == span.only => {
                last.after = span.after
            }
            _ => self.spans.push(span),
        }
    }

    /// All of it in order: its `spans`, and those between them, in which no file is its own.
    pub fn parts(&self) -> Vec<Span> {
        let between = |before: &Point, after: &Point| Span {
            before: before.clone(),
            after: after.clone(),
            only: Some(BTreeSet::new()),
        };
        let (mut parts, mut reached) = (Vec::new(), &self.start);
        for span in &self.spans {
            parts.extend([between(reached, &span.before), span.clone()]);
            reached = &span.after;
        }
        parts.push(between(reached, &self.last));
        parts.retain(|span| span.before.commit != span.after.commit);
        parts
    }
}

/// An undo or a redo.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    #[serde(flatten)]
    pub change: Span,
    pub turns: Vec<u64>,
    pub is_redo: bool,
    /// The place in the log of the operation that it took back.
    pub reverses: Option<usize>,
    /// How many turns the task had had.
    pub after_turn: u64,
}

#[derive(Serialize, Deserialize)]
pub struct History {
    format: u64,
    pub directory: String,
    pub turns: BTreeMap<u64, Turn>,
    /// Oldest first. An entry is never changed or removed.
    pub log: Vec<Operation>,
}

impl History {
    pub fn new(directory: &str) -> Self {
        Self { format: FORMAT, directory: directory.to_owned(), turns: BTreeMap::new(), log: Vec::new() }
    }

    pub async fn load(context: &Context, task: &str) -> Result<Option<Self>> {
        let Some(mut stored) = context.store().get::<Value>(task).await? else { return Ok(None) };
        match stored["format"].as_u64() {
            Some(1) => stored = migration::from_format_1(stored)?,
            Some(format) if format > FORMAT => {
                let problem = "a newer Hotplate stored these checkpoints; upgrade to use them";
                return Err(Error::new(ErrorCode::Unavailable, problem));
            }
            _ => {}
        }
        Ok(Some(serde_json::from_value(stored)?))
    }

    pub async fn of(context: &Context, task: &str) -> Result<Self> {
        Self::load(context, task).await?.ok_or_else(|| {
            let problem = "has no checkpoints; an agent's task has them, and any other with `enableCheckpoints` or --checkpoints";
            Error::new(ErrorCode::NotFound, format_args!("the task {task} {problem}"))
        })
    }

    pub async fn save(&self, context: &Context, task: &str) -> Result<()> {
        context.store().put(task, self).await
    }

    pub fn has_open_turn(&self) -> bool {
        self.turns.values().any(Turn::is_open)
    }

    /// Ends each turn that is still open at `commit`. That is late for any but `running`.
    pub fn close(&mut self, commit: &str, running: Option<u64>) {
        for (&number, turn) in self.turns.iter_mut().filter(|(_, turn)| turn.is_open()) {
            let is_late = running != Some(number);
            let may_be_work = turn.state == State::Working || (is_late && turn.state == State::Thinking);
            let is_doubtful = is_late && may_be_work && turn.last.commit != commit;
            turn.advance(Point::now(commit), (!may_be_work).then(BTreeSet::new));
            turn.state = if is_doubtful { State::EndedLate } else { State::Ended };
        }
    }

    /// The undos that have not been taken back, oldest first, each with its place in the log.
    pub fn standing_undos(&self) -> Vec<(usize, &Operation)> {
        let reversed: BTreeSet<_> = self.log.iter().filter_map(|operation| operation.reverses).collect();
        let log = self.log.iter().enumerate();
        log.filter(|(place, operation)| !operation.is_redo && !reversed.contains(place)).collect()
    }

    pub fn undone_turns(&self) -> BTreeSet<u64> {
        self.standing_undos().into_iter().flat_map(|(_, undo)| undo.turns.clone()).collect()
    }

    /// Fails unless `turn` has been recorded.
    pub fn check_turn(&self, turn: u64) -> Result<()> {
        if self.turns.contains_key(&turn) {
            return Ok(());
        }
        let others = match self.turns.is_empty() {
            true => "nor has any other".to_owned(),
            false => format!("the turns that have are {}", listed_turns(self.turns.keys())),
        };
        Err(Error::new(ErrorCode::NotFound, format_args!("turn {turn} has no checkpoint; {others}")))
    }
}

pub fn listed_turns<'a>(turns: impl IntoIterator<Item = &'a u64>) -> String {
    hotplate_git::listed(&Vec::from_iter(turns.into_iter().map(u64::to_string)))
}
