//! Putting a child into its sandbox, between the fork and its program.

use std::io;
use std::os::unix::fs::PermissionsExt;

use hotplate_protocol::link::Spawn;
use landlock::{RulesetCreated, RulesetStatus};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use tempfile::TempDir;

use super::fence::Fence;
use super::{files, mark};

pub struct Confinement {
    files: RulesetCreated,
    system_calls: BpfProgram,
}

impl Confinement {
    /// Whatever can fail with a cause does so here. Also returns the child's temporary directory.
    pub fn prepare(spawn: &Spawn, fence: &Fence) -> io::Result<(Self, TempDir)> {
        let mut writable = fence.writable_for(spawn)?;
        let temporary = tempfile::Builder::new()
            .prefix("hotplate-sandbox-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&fence.temp_dir)?;
        writable.push(temporary.path().canonicalize()?);
        let files = files::rules(fence.hidden(), &writable)?;
        let system_calls = keep_from_others_limits().map_err(io::Error::other)?;
        mark::announce_use(&fence.runtime_dir)?;
        Ok((Self { files, system_calls }, temporary))
    }

    pub fn enter(self) -> io::Result<()> {
        mark::set()?;
        // Root keeps only what it needs in order to work in another user's checkout, as it often does in CI.
        let for_files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
        let kept = rustix::thread::capabilities(None)?.effective & for_files;
        let capabilities =
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
        rustix::thread::set_capabilities(None, capabilities)?;
        // Both of these also stop it from gaining privileges.
        if self.files.restrict_self().map_err(io::Error::other)?.ruleset == RulesetStatus::NotEnforced {
            return Err(io::ErrorKind::Unsupported.into());
        }
        seccompiler::apply_filter(&self.system_calls).map_err(io::Error::other)
    }
}

/// Landlock lets a process lower another's limits, which would have the kernel kill the host.
fn keep_from_others_limits() -> Result<BpfProgram, seccompiler::BackendError> {
    let is_given = |argument, size| SeccompCondition::new(argument, size, SeccompCmpOp::Ne, 0);
    let (pid, new_limit) = (is_given(0, SeccompCmpArgLen::Dword)?, is_given(2, SeccompCmpArgLen::Qword)?);
    let refused = [(libc::SYS_prlimit64, vec![SeccompRule::new(vec![pid, new_limit])?])];
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    SeccompFilter::new(refused.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
