//! How any host knows a sandboxed process: its hard limit on file locks is zero. Linux does not enforce that limit, every
//! descendant inherits it, and none can raise it.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use procfs::process::{LimitValue, Limits, Process};
use rustix::process::{Resource, Rlimit};

use crate::config::{create_private_dir, runtime_dir};

/// In the runtime directory, once any host of this user has started a sandbox.
const USED: &str = "sandbox-used";

/// A host that a sandboxed task has started has no more rights than its peers.
static IS_OWN: LazyLock<bool> =
    LazyLock::new(|| rustix::process::getrlimit(Resource::Locks).maximum == Some(0));

/// On the keeper, which connects on its child's behalf, and so on that child too.
pub fn set(runtime_dir: &Path) -> io::Result<()> {
    rustix::process::setrlimit(Resource::Locks, Rlimit { current: Some(0), maximum: Some(0) })?;
    let file = runtime_dir.join(USED);
    let created = create_private_dir(runtime_dir)
        .and_then(|()| std::fs::File::options().append(true).create(true).open(&file));
    created.map(drop).map_err(|error| io::Error::other(format!("cannot write {}: {error}", file.display())))
}

/// A process that has gone cannot be checked, and may have left its connection to a child.
pub fn may_be_on(pid: i32) -> bool {
    let limits = Process::new(pid).and_then(|process| process.limits());
    let is_marked = |limits: Limits| matches!(limits.max_file_locks.hard_limit, LimitValue::Value(0));
    !*IS_OWN && limits.map_or_else(|_| runtime_dir().join(USED).exists(), is_marked)
}
