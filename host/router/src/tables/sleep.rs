//! Whether a generation that can do without its worker has one.

use crate::base::Time;
use crate::boundary::Build;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Awake {
        last_heard: Time,
    },
    Asleep,
    /// A worker is being launched for it.
    Waking,
}

pub struct Sleep {
    build: Build,
    state: State,
    /// Its last worker may not have handled all its events, and no other has been told so yet.
    owes_gap: bool,
}

impl Sleep {
    pub fn awake(build: Build, now: Time) -> Self {
        Self { build, state: State::Awake { last_heard: now }, owes_gap: false }
    }

    pub fn is_asleep(&self) -> bool {
        self.state == State::Asleep
    }

    pub fn is_waking(&self) -> bool {
        self.state == State::Waking
    }

    pub fn owes_gap(&self) -> bool {
        self.owes_gap
    }

    /// `None` if it has no worker.
    pub fn last_heard(&self) -> Option<Time> {
        if let State::Awake { last_heard } = self.state { Some(last_heard) } else { None }
    }

    pub fn hear(&mut self, now: Time) {
        (self.state, self.owes_gap) = (State::Awake { last_heard: now }, false);
    }

    pub fn fall_asleep(&mut self, owes_gap: bool) {
        (self.state, self.owes_gap) = (State::Asleep, owes_gap);
    }

    /// What to launch, if it is asleep.
    pub fn rouse(&mut self) -> Option<Build> {
        self.is_asleep().then(|| {
            self.state = State::Waking;
            self.build.clone()
        })
    }
}
