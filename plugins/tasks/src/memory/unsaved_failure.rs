//! A task's failure that the store has refused. It waits in the host's memory, where every generation finds it.

use hotplate_protocol::restart::is_same_line;
use hotplate_sdk::prelude::*;

use crate::memory::keys::{self, failure_key};
use crate::store::record::Record;

#[derive(Serialize, Deserialize)]
pub struct UnsavedFailure {
    /// The `turns` of the stored record that this corrects.
    pub turns: u64,
    pub cause: String,
    pub crashed: bool,
}

impl UnsavedFailure {
    pub async fn load(context: &Context, id: &str) -> Result<Option<Self>> {
        context.memory().get(&failure_key(id)).await
    }

    pub async fn keep(&self, context: &Context, id: &str) -> Result<()> {
        keys::put(context, &[failure_key(id)], self).await
    }

    pub async fn forget(context: &Context, id: &str) -> Result<()> {
        context.memory().delete(&failure_key(id)).await
    }

    /// False once the failure, or anything later, has been stored.
    pub fn corrects(&self, stored: &Record, this_host: &str) -> bool {
        stored.status.is_active() && stored.turns == self.turns && is_same_line(&stored.host, this_host)
    }
}
