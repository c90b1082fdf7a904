//! What lets a session outlast `hotplate restart`: its client's `initialize`, which rmcp replays on the new host.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hotplate_protocol::Access;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::{SessionState, SessionStore, SessionStoreError};
use serde::{Deserialize, Serialize};

/// As long as rmcp keeps an idle session.
const UNCLAIMED: Duration = Duration::from_secs(300);

/// A session of a host that is being replaced.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeptSession {
    access: Access,
    id: String,
    pub(crate) opening: SessionState,
    expires: SystemTime,
}

impl KeptSession {
    pub(crate) fn is_live(&self) -> bool {
        SystemTime::now() < self.expires
    }

    pub(crate) fn is(&self, access: &Access, id: &str) -> bool {
        self.id == id && self.access == *access && self.is_live()
    }
}

/// How one token's sessions were opened.
#[derive(Default)]
pub struct Openings(Mutex<HashMap<String, SessionState>>);

impl Openings {
    pub fn retain(&self, is_open: impl Fn(&str) -> bool) {
        self.0.lock().retain(|id, _| is_open(id));
    }

    pub fn kept_for(&self, access: &Access) -> Vec<KeptSession> {
        let expires = SystemTime::now() + UNCLAIMED;
        let openings = self.0.lock().clone().into_iter();
        openings.map(|(id, opening)| KeptSession { access: access.clone(), id, opening, expires }).collect()
    }
}

/// For one request. It restores only an inherited session, so one that has ended here stays ended.
pub struct Store {
    pub openings: Arc<Openings>,
    pub inherited: Option<SessionState>,
}

#[async_trait::async_trait]
impl SessionStore for Store {
    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        self.openings.0.lock().extend(self.inherited.clone().map(|opening| (id.to_owned(), opening)));
        Ok(self.inherited.clone())
    }

    async fn store(&self, id: &str, opening: &SessionState) -> Result<(), SessionStoreError> {
        self.openings.0.lock().insert(id.to_owned(), opening.clone());
        Ok(())
    }

    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        self.openings.0.lock().remove(id);
        Ok(())
    }
}
