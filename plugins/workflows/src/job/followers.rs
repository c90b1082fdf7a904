//! The followers of a run's tasks. Each is a task of the runtime, which tells the job its news and waits until that is stored.

use std::collections::{BTreeMap, BTreeSet};

use hotplate_sdk::prelude::*;
use hotplate_standard::task::{RELEASE_TASK, TaskRef};
use hotplate_standard::workflow::StepKind;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::assignment::{Assignment, Letter, News, Reporter};
use super::{fleet, task};

pub struct Followers {
    /// Dropping it ends them, and leaves their tasks running.
    all: JoinSet<()>,
    /// By the number of their step.
    handles: BTreeMap<usize, AbortHandle>,
    sender: mpsc::UnboundedSender<Letter>,
    letters: mpsc::UnboundedReceiver<Letter>,
    unacknowledged: Vec<oneshot::Sender<()>>,
    /// The steps that agents have worked on, and their tasks.
    agent_steps: BTreeSet<usize>,
    agent_tasks: BTreeSet<String>,
}

impl Followers {
    pub fn new() -> Self {
        let (sender, letters) = mpsc::unbounded_channel();
        let (agent_steps, agent_tasks) = Default::default();
        Self {
            all: JoinSet::new(),
            handles: BTreeMap::new(),
            sender,
            letters,
            unacknowledged: Vec::new(),
            agent_steps,
            agent_tasks,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.handles.is_empty()
    }

    pub fn add(&mut self, assignment: Assignment) {
        let (number, is_on_fleet) = (assignment.number, assignment.progress().is_on_fleet);
        self.agent_steps
            .extend((assignment.request.kind == StepKind::Agent && !is_on_fleet).then_some(number));
        let reporter = Reporter { number, letters: self.sender.clone() };
        let following = async move {
            let ending = match is_on_fleet {
                true => fleet::follow(&assignment, &reporter).await,
                false => task::follow(assignment, &reporter).await,
            };
            reporter.tell(News::Ended(ending)).await;
        };
        while self.all.try_join_next().is_some() {}
        self.handles.insert(number, self.all.spawn(following));
    }

    pub fn remove(&mut self, number: usize) {
        self.handles.remove(&number).inspect(|handle| handle.abort());
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> (usize, News) {
        loop {
            let Some(Letter { number, news, stored }) = self.letters.recv().await else {
                return std::future::pending().await;
            };
            // It has been removed since.
            if stored.is_closed() || !self.handles.contains_key(&number) {
                continue;
            }
            match &news {
                News::Ended(_) => _ = self.handles.remove(&number),
                News::Progress { task_id, .. } if self.agent_steps.contains(&number) => {
                    self.agent_tasks.extend(task_id.clone())
                }
                _ => {}
            }
            self.unacknowledged.push(stored);
            return (number, news);
        }
    }

    /// Their news so far is stored.
    pub fn acknowledge(&mut self) {
        self.unacknowledged.drain(..).for_each(|stored| _ = stored.send(()));
    }

    /// Ends the agents that were kept warm for further steps, since a run that waits holds no process.
    pub async fn release(&mut self, context: &Context) {
        self.all.abort_all();
        for task_id in std::mem::take(&mut self.agent_tasks) {
            context.call::<()>(RELEASE_TASK, &TaskRef { task_id }).await.ok();
        }
    }
}
