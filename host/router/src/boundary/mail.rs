//! Mail on its way to a job, which may be on another host.

use hotplate_protocol::Caller;
use hotplate_protocol::link::Delivery;
use serde::{Deserialize, Serialize};

use super::effect::JobName;

/// A run belongs to the sender of the letter that starts it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sender {
    pub caller: Caller,
    pub audience: Audience,
}

/// Who may see, follow and cancel a run, among those who may enter its directory.
#[derive(Clone, Serialize, Deserialize)]
pub enum Audience {
    /// Administrators, and whomever its plugin's own commands let.
    Private,
    /// Those who have this grant, if there is one, also when they ask through its plugin.
    Holders(Option<String>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Posting {
    pub job: JobName,
    pub is_shared: bool,
    pub delivery: Delivery,
    pub wants_answer: bool,
    /// The sender's call lasts as long as the run that it starts.
    pub follows: bool,
    /// A run on a replaced host has left it unread, so it is for the next run.
    pub is_left_over: bool,
    pub sender: Sender,
}

impl Posting {
    /// Mail that starts the job if need be, and for which nobody waits.
    pub fn new(job: JobName, is_shared: bool, sender: Sender) -> Self {
        let delivery = Delivery::DeliverOrStart;
        Self { job, is_shared, delivery, wants_answer: false, follows: false, is_left_over: false, sender }
    }
}
