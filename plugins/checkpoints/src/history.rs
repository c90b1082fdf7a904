//! How a task's checkpoints are stored: under its id.

use std::collections::BTreeMap;
use std::time::SystemTime;

use hotplate_sdk::prelude::*;

/// Raised when it changes in a way that an older plugin would misread.
const FORMAT: u32 = 1;

/// A checkpoint's commit, and when it was made, in milliseconds since 1970.
#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub commit: String,
    pub at: u64,
}

impl Point {
    pub fn now(commit: &str) -> Self {
        let at = SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(u64::MAX));
        Self { commit: commit.to_owned(), at }
    }
}

/// A turn, or an undo.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub before: Point,
    pub after: Option<Point>,
    /// Its end was not recorded in time, so `after` is from the next chance.
    pub is_late: bool,
    pub is_undone: bool,
}

impl Step {
    pub fn from(before: Point) -> Self {
        Self { before, after: None, is_late: false, is_undone: false }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    format: u32,
    pub directory: String,
    pub turns: BTreeMap<u64, Step>,
    /// An undo that no turn has followed, and the turns that it took back or brought back.
    pub last_undo: Option<(Step, Vec<u64>)>,
}

impl History {
    pub fn new(directory: &str) -> Self {
        Self { format: FORMAT, directory: directory.to_owned(), turns: BTreeMap::new(), last_undo: None }
    }

    pub async fn load(context: &Context, task: &str) -> Result<Option<Self>> {
        let Some(stored) = context.store().get::<Value>(task).await? else { return Ok(None) };
        if stored["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(Error::new(
                ErrorCode::Unavailable,
                "a newer Hotplate stored these checkpoints; upgrade to use them",
            ));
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
        self.turns.values().any(|step| step.after.is_none())
    }

    /// Ends each turn that is still open at `commit`. That is late for any but `in_time`.
    pub fn close(&mut self, commit: &str, in_time: Option<u64>) {
        for (turn, step) in self.turns.iter_mut().filter(|(_, step)| step.after.is_none()) {
            (step.after, step.is_late) = (Some(Point::now(commit)), in_time != Some(*turn));
        }
    }

    /// Fails unless `turn` has been recorded.
    pub fn check_turn(&self, turn: u64) -> Result<()> {
        if self.turns.contains_key(&turn) {
            return Ok(());
        }
        let recorded: Vec<_> = self.turns.keys().map(u64::to_string).collect();
        Err(Error::new(
            ErrorCode::NotFound,
            format_args!(
                "turn {turn} has no checkpoint; the turns that have are {}",
                hotplate_git::listed(&recorded)
            ),
        ))
    }
}
