//! What the ledger says to a pass, and is told by a follower.

use hotplate_sdk::prelude::*;
use hotplate_workflow::wire::Verdict;

use crate::record::Failure;

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Tell(Verdict),
    /// Follow the task of the step with this number, and ask again later.
    Follow(usize),
    /// Ask again later.
    Wait,
}

/// How a follower has ended.
pub enum TaskEnding {
    Done(Value),
    Failed {
        error: Failure,
        is_final: bool,
    },
    /// It is unsafe to repeat, and was cut off.
    Interrupted,
}
