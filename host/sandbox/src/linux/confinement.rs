//! Putting a child into its sandbox, between the fork and its program.

use std::io;
use std::os::unix::net::UnixStream;

use landlock::{RulesetCreated, RulesetStatus};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::filter::{self, Delivery, Needs};
use super::supervisor::{Tracer, send_descriptor};

pub struct Confinement {
    rules: RulesetCreated,
    needs: Needs,
    to_keeper: UnixStream,
}

impl Confinement {
    pub(super) fn new(rules: RulesetCreated, needs: Needs, to_keeper: UnixStream) -> Self {
        Self { rules, needs, to_keeper }
    }

    /// The child must lead a session, so that it can join no process group outside.
    pub fn enter(self) -> io::Result<()> {
        // Root keeps only what it needs in order to work in another user's checkout, as it often does in CI.
        let for_files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
        let kept = rustix::thread::capabilities(None)?.effective & for_files;
        let capabilities =
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
        rustix::thread::set_capabilities(None, capabilities)?;
        // This also stops it from gaining privileges.
        if self.rules.restrict_self().map_err(io::Error::other)?.ruleset == RulesetStatus::NotEnforced {
            return Err(Errno::NOTSUP.into());
        }
        match filter::install(self.needs, Delivery::Notification) {
            Ok(listener) => {
                listener.iter().try_for_each(|listener| send_descriptor(&self.to_keeper, listener))?
            }
            // A process has one listener at most, which in WSL is the system's. And before Linux 5.19 a signal can
            // interrupt a call that the supervisor has already made.
            Err(Errno::BUSY | Errno::INVAL) => {
                Tracer::ask_to_be_traced().map_err(|_| Errno::NOTSUP)?;
                filter::install(self.needs, Delivery::Trace)?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
