//! Where a host stands in its *line*: the hosts that restarts have led to, one from another.
//!
//! One of them is the *head*. It has the listeners and plugins' memory, numbers the events, takes new calls, and knows where
//! each job runs. The others pass all of that to it.

use std::collections::BTreeMap;

use hotplate_protocol::restart::{HostProcess, WindingDown};

use crate::base::{Budget, CallId, Charge, PeerId, Time};
use crate::boundary::Posting;

#[derive(Default)]
enum Role {
    /// Starting, beside the head that it is to replace.
    Joining(Joining),
    #[default]
    Head,
    Retired(Retirement),
}

pub struct Joining {
    head: PeerId,
    pub has_caught_up: bool,
    /// Mail that is sent only if this host takes over.
    pub postponed: Vec<(Posting, Vec<u8>, Charge)>,
}

pub struct Retirement {
    head: PeerId,
    /// The clients that have moved, and to which head.
    pub moved: BTreeMap<String, PeerId>,
    /// Listeners whose clients the head would not have let in.
    pub withdrawn: Vec<String>,
    pub may_have_newcomers: bool,
    /// It has asked the head which clients it must keep.
    pub is_asking: bool,
    /// When busy clients are next held back, so that they can leave.
    pub next_pause: Time,
    /// The numbers of clients and calls that the head was last told of, and whether any was work.
    pub reported: Option<(usize, usize, bool)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Migration {
    WaitingForWork,
    /// New calls are held, while the last ones end.
    WaitingForCalls,
    Begun,
}

/// A restart that this host has been asked for.
pub struct Restart {
    pub call: CallId,
    pub successor: Option<PeerId>,
    pub migration: Option<Migration>,
    /// The new host, and the listeners that it has withdrawn.
    pub ready: Option<(HostProcess, Vec<String>)>,
    pub is_abandoned: bool,
}

#[derive(Default)]
pub struct Succession {
    role: Role,
    pub restart: Option<Restart>,
    pub draining_since: Option<Time>,
    /// What those who wait for a drain or a migration were last told.
    pub told: Vec<String>,
    /// For postponed mail, and for calls that wait for a migration.
    pub held: Budget,
}

impl Succession {
    /// `None` if this host is the head.
    pub fn head(&self) -> Option<PeerId> {
        match self.role {
            Role::Joining(Joining { head, .. }) | Role::Retired(Retirement { head, .. }) => Some(head),
            Role::Head => None,
        }
    }

    pub fn is_head(&self) -> bool {
        matches!(self.role, Role::Head)
    }

    /// The head, if this host has been replaced.
    pub fn replaced_by(&self) -> Option<PeerId> {
        Some(self.retirement()?.head)
    }

    pub fn join(&mut self, head: PeerId) {
        self.role = Role::Joining(Joining { head, has_caught_up: false, postponed: Vec::new() });
    }

    pub fn joining(&self) -> Option<&Joining> {
        if let Role::Joining(joining) = &self.role { Some(joining) } else { None }
    }

    pub fn joining_mut(&mut self) -> Option<&mut Joining> {
        if let Role::Joining(joining) = &mut self.role { Some(joining) } else { None }
    }

    /// Returns the mail that was postponed.
    pub fn take_over(&mut self) -> Vec<(Posting, Vec<u8>, Charge)> {
        let Role::Joining(joining) = std::mem::take(&mut self.role) else { return Vec::new() };
        joining.postponed
    }

    pub fn retire(&mut self, head: PeerId, now: Time) {
        self.role = Role::Retired(Retirement {
            head,
            withdrawn: Vec::new(),
            moved: BTreeMap::new(),
            may_have_newcomers: true,
            is_asking: false,
            next_pause: now,
            reported: None,
        });
    }

    pub fn retirement(&self) -> Option<&Retirement> {
        if let Role::Retired(retirement) = &self.role { Some(retirement) } else { None }
    }

    pub fn retirement_mut(&mut self) -> Option<&mut Retirement> {
        if let Role::Retired(retirement) = &mut self.role { Some(retirement) } else { None }
    }

    /// Returns the last head.
    pub fn change_head(&mut self, head: PeerId) -> Option<PeerId> {
        let retirement = self.retirement_mut()?;
        retirement.reported = None;
        Some(std::mem::replace(&mut retirement.head, head))
    }

    pub fn migration(&self) -> Option<Migration> {
        self.restart.as_ref()?.migration
    }

    /// Whether the store is about to be migrated, so that nothing new may begin.
    pub fn is_frozen(&self) -> bool {
        matches!(self.migration(), Some(Migration::WaitingForCalls | Migration::Begun))
    }

    pub fn winding_down(&self) -> Option<WindingDown> {
        self.draining_since
            .map(|_| WindingDown::ForStop)
            .or(self.migration().map(|_| WindingDown::ForMigration))
    }

    pub fn needs_watching(&self) -> bool {
        self.retirement().is_some() || self.restart.is_some() || self.draining_since.is_some()
    }
}
