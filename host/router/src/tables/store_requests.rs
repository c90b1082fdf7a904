//! The work that the store has been given, and what each result is for.

use std::sync::Arc;

use hotplate_protocol::link::Manifest;
use rustc_hash::FxHashMap;

use crate::base::{CallId, Charge, Ids, Occasion, PluginRequest, StoreId};
use crate::boundary::JobName;

pub enum StorePurpose {
    /// It has its own hold on the manifest: a stored batch has its events published even if its generation has died.
    Keys {
        asker: PluginRequest,
        manifest: Arc<Manifest>,
    },
    FindOwner(CallId),
    /// To pass on a call that follows or cancels the job.
    Reach(CallId, JobName),
    /// To tell the sender of mail why it cannot be delivered.
    Refuse(CallId, JobName),
    Claim(JobName),
    Release(JobName),
    /// Whether this host is to make a run of a schedule.
    Turn(JobName, Occasion),
    ListSchedules(CallId),
    Nothing,
}

#[derive(Default)]
pub struct StoreRequests {
    ids: Ids,
    pending: FxHashMap<StoreId, (StorePurpose, Option<Charge>)>,
}

impl StoreRequests {
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn has_turns(&self) -> bool {
        self.pending.values().any(|(purpose, _)| matches!(purpose, StorePurpose::Turn(..)))
    }

    pub fn begin(&mut self, purpose: StorePurpose, charge: Option<Charge>) -> StoreId {
        let id = self.ids.next();
        self.pending.insert(id, (purpose, charge));
        id
    }

    pub fn end(&mut self, id: StoreId) -> Option<StorePurpose> {
        Some(self.pending.remove(&id)?.0)
    }
}

#[test]
fn a_request_is_charged_until_its_one_result() {
    let (mut requests, budget) = (StoreRequests::default(), crate::base::Budget::default());
    let purpose = StorePurpose::FindOwner(1.into());
    let id = requests.begin(purpose, Some(budget.charge(5)));
    assert_eq!(budget.used(), 5);
    assert!(requests.end(id).is_some() && requests.end(id).is_none());
    assert_eq!(budget.used(), 0);
}
