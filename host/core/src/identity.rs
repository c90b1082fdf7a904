//! What a new host tells its router about itself.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::Caller;
use hotplate_protocol::restart::successor_id;
use hotplate_router::Identity;

use crate::config::Config;
use crate::error::StartError;
use crate::files::resolve_directory;

/// Whom a host is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Serve,
    /// One command line. Other command lines start no work on it, and it opens no port.
    Private,
    /// A test, which has moved the clock this far ahead already.
    Test(Duration),
}

/// `listeners` are URLs, with the Unix socket's last. `predecessor` is the id of the host that this one is to replace.
pub fn identify(
    config: &Config,
    listeners: Vec<String>,
    purpose: Purpose,
    predecessor: Option<&str>,
) -> Result<Arc<Identity>, StartError> {
    let named = config.workspace.as_deref();
    let path = named.unwrap_or(Path::new("."));
    let workspace = resolve_directory(path).map_err(StartError::about("the workspace", path))?;
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let accidental =
        named.is_none() && (&*workspace == "/" || home.is_some_and(|home| home == Path::new(&*workspace)));
    let fresh = uuid::Uuid::new_v4().simple().to_string();
    Ok(Arc::new(Identity {
        id: predecessor.map(|predecessor| successor_id(&fresh, predecessor)).unwrap_or(fresh),
        version: env!("CARGO_PKG_VERSION"),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        private: purpose == Purpose::Private,
        is_test: matches!(purpose, Purpose::Test(_)),
        caller: Caller::new(None, workspace, accidental),
        data_dir: config.data_dir.display().to_string(),
        listeners,
        limits: config.limits.clone(),
    }))
}
