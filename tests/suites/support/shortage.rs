//! Lowering a limit of a running host.

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::Host;

/// Lasts until it is dropped.
pub struct Shortage(Option<Pid>, Resource);

impl Shortage {
    pub fn at(limit: u64, resource: Resource, host: &Host) -> Self {
        let pid = Pid::from_raw(host.pid() as i32);
        prlimit(pid, resource, Rlimit { current: Some(limit), ..getrlimit(resource) }).unwrap();
        Self(pid, resource)
    }
}

impl Drop for Shortage {
    fn drop(&mut self) {
        let _ = prlimit(self.0, self.1, getrlimit(self.1));
    }
}
