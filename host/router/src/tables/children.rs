//! The processes that plugins have spawned: whose turn it is to start, and how much output each may send.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use hotplate_protocol::link::{Spawn, WINDOW};

use crate::base::{Charge, ExchangeId, GenerationId, PluginRequest};
use crate::boundary::ChildAction;

/// A plugin, and its name for the group. A group spans that plugin's generations.
type GroupName = (Arc<str>, String);

struct Group {
    most: usize,
    running: usize,
    waiting: VecDeque<PluginRequest>,
}

struct Child {
    group: Option<GroupName>,
    /// Until it has room in its group: its spawn and what has been asked of it since, and the cost of the spawn.
    postponed: Option<(Vec<ChildAction>, Charge)>,
    /// It keeps its room until it has gone.
    is_ending: bool,
    unacknowledged: usize,
    /// Writes and resizes that have no answer yet.
    inputs: BTreeMap<ExchangeId, Charge>,
}

/// What is left to do about a child that has gone.
pub struct Departure {
    pub unanswered: Vec<ExchangeId>,
    /// The child that gets its room.
    pub admitted: Option<PluginRequest>,
}

#[derive(Default)]
pub struct Children {
    by_request: BTreeMap<PluginRequest, Child>,
    groups: BTreeMap<GroupName, Group>,
    /// For the shell.
    actions: Vec<(PluginRequest, ChildAction)>,
}

impl Children {
    pub fn len(&self) -> usize {
        self.by_request.len()
    }

    pub fn contains(&self, id: PluginRequest) -> bool {
        self.by_request.contains_key(&id)
    }

    pub fn of(&self, generation: GenerationId) -> impl Iterator<Item = PluginRequest> {
        let request = |id: u64| PluginRequest { generation, id: id.into() };
        self.by_request.range(request(0)..=request(u64::MAX)).map(|(&id, _)| id)
    }

    pub fn take_actions(&mut self) -> impl Iterator<Item = (PluginRequest, ChildAction)> {
        self.actions.drain(..)
    }

    /// Returns whether it must wait for room in its group.
    pub fn add(&mut self, id: PluginRequest, plugin: &Arc<str>, spawn: Spawn, charge: Charge) -> bool {
        let group = spawn.group.as_ref().map(|(name, _)| (plugin.clone(), name.clone()));
        let most = spawn.group.as_ref().map_or(1, |(_, most)| usize::from(*most).max(1));
        let must_wait = group.clone().is_some_and(|name| {
            let group =
                self.groups.entry(name).or_insert(Group { most, running: 0, waiting: VecDeque::new() });
            let is_full = group.running >= group.most;
            if is_full {
                group.waiting.push_back(id)
            } else {
                group.running += 1
            }
            is_full
        });
        let postponed = must_wait.then(|| (Vec::new(), charge));
        let child = Child { group, postponed, is_ending: false, unacknowledged: 0, inputs: BTreeMap::new() };
        self.by_request.insert(id, child);
        self.act(id, ChildAction::Spawn(Box::new(spawn)));
        must_wait
    }

    fn act(&mut self, id: PluginRequest, action: ChildAction) {
        match self.by_request.get_mut(&id).and_then(|child| child.postponed.as_mut()) {
            Some((postponed, _)) => postponed.push(action),
            None => self.actions.push((id, action)),
        }
    }

    /// Passes on a write or a resize. Returns false if the child has gone, or is going.
    pub fn add_input(
        &mut self,
        id: PluginRequest,
        input: ExchangeId,
        action: ChildAction,
        charge: Charge,
    ) -> bool {
        let Some(child) = self.by_request.get_mut(&id).filter(|child| !child.is_ending) else { return false };
        child.inputs.insert(input, charge);
        self.act(id, action);
        true
    }

    /// Returns whether it was still unanswered.
    pub fn finish_input(&mut self, id: PluginRequest, input: ExchangeId) -> bool {
        self.by_request.get_mut(&id).is_some_and(|child| child.inputs.remove(&input).is_some())
    }

    pub fn wants_output_of(&self, id: PluginRequest) -> bool {
        self.by_request.get(&id).is_some_and(|child| !child.is_ending && child.unacknowledged < WINDOW)
    }

    pub fn count_output(&mut self, id: PluginRequest, bytes: usize) {
        self.by_request.entry(id).and_modify(|child| child.unacknowledged += bytes);
    }

    pub fn credit(&mut self, id: PluginRequest, bytes: usize) {
        let was_wanted = self.wants_output_of(id);
        self.by_request
            .entry(id)
            .and_modify(|child| child.unacknowledged = child.unacknowledged.saturating_sub(bytes));
        if !was_wanted && self.wants_output_of(id) {
            self.act(id, ChildAction::ResumeOutput);
        }
    }

    /// Has the shell end a child. Returns true if it never got as far as the shell, and so must be removed at once.
    pub fn end(&mut self, id: PluginRequest) -> bool {
        let Some(child) = self.by_request.get_mut(&id) else { return false };
        if child.postponed.is_none() && !std::mem::replace(&mut child.is_ending, true) {
            self.actions.push((id, ChildAction::End));
        }
        child.postponed.is_some()
    }

    pub fn remove(&mut self, id: PluginRequest) -> Option<Departure> {
        let child = self.by_request.remove(&id)?;
        let admitted = child.group.and_then(|name| self.leave_group(&name, id, child.postponed.is_none()));
        if let Some(next) = admitted
            && let Some((actions, _)) =
                self.by_request.get_mut(&next).and_then(|child| child.postponed.take())
        {
            self.actions.extend(actions.into_iter().map(|action| (next, action)));
        }
        Some(Departure { unanswered: child.inputs.into_keys().collect(), admitted })
    }

    fn leave_group(
        &mut self,
        name: &GroupName,
        id: PluginRequest,
        was_running: bool,
    ) -> Option<PluginRequest> {
        let group = self.groups.get_mut(name)?;
        if !was_running {
            group.waiting.retain(|&waiting| waiting != id);
            return None;
        }
        let next = group.waiting.pop_front();
        group.running -= usize::from(next.is_none());
        if group.running == 0 {
            self.groups.remove(name);
        }
        next
    }
}

#[test]
fn a_group_admits_in_order_across_generations_once_a_member_has_gone() {
    let (mut children, budget) = (Children::default(), crate::base::Budget::default());
    let [first, second, third] =
        [1, 2, 3].map(|number| PluginRequest { generation: number.into(), id: 1.into() });
    let spawn = Spawn { group: Some(("agents".into(), 1)), ..Spawn::default() };
    let waits =
        [first, second, third].map(|id| children.add(id, &"acp".into(), spawn.clone(), budget.charge(1)));
    assert_eq!(waits, [false, true, true]);
    assert!(children.add_input(third, 2.into(), ChildAction::Write(2.into(), Vec::new()), budget.charge(1)));
    assert!(!children.end(first) && children.end(second));
    assert_eq!(children.remove(second).unwrap().admitted, None);
    assert_eq!(children.remove(first).unwrap().admitted, Some(third));
    assert_eq!(children.take_actions().map(|(id, _)| id).collect::<Vec<_>>(), [first, first, third, third]);
    assert_eq!(children.remove(third).unwrap().unanswered, [2.into()]);
    assert_eq!((children.groups.len(), budget.used()), (0, 0));
}
