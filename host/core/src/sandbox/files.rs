//! A child's Landlock rules. They can only allow, so a path is hidden by allowing all that lies beside the way to it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

/// The first that can stop signals.
const NEEDED: ABI = ABI::V6;
/// It also guards sockets that have a path.
const WANTED: ABI = ABI::V9;
/// The rest of `/dev` is hidden: root could read a disk there.
const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"];

/// A path that has become a symlink since it was resolved is left out, as is one that has gone.
fn allow(rules: RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> io::Result<RulesetCreated> {
    match rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    ) {
        Ok(file) => rules.add_rule(PathBeneath::new(file, access)).map_err(io::Error::other),
        Err(_) => Ok(rules),
    }
}

pub fn rules(mut hidden: Vec<PathBuf>, writable: &[PathBuf]) -> io::Result<RulesetCreated> {
    let needed = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(NEEDED))
        .and_then(|rules| rules.scope(Scope::from_all(NEEDED)))
        .map_err(|_| io::Error::other("that needs Linux 6.12 or later, with Landlock enabled"))?;
    let wanted = needed.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(WANTED));
    let mut rules = wanted.and_then(Ruleset::create).map_err(io::Error::other)?;

    // Many programs list each directory above their own.
    rules = allow(rules, Path::new("/"), AccessFs::ReadDir.into())?;
    hidden.push("/dev".into());
    let is_hidden = |path: &Path| hidden.iter().any(|hidden| path.starts_with(hidden));
    let ways: BTreeSet<_> =
        hidden.iter().flat_map(|path| path.ancestors()).filter(|way| !is_hidden(way)).collect();
    for entry in ways.iter().flat_map(|way| way.read_dir()).flatten().flatten().map(|entry| entry.path()) {
        if !is_hidden(&entry) && !ways.contains(&*entry) {
            rules = allow(rules, &entry, AccessFs::from_read(WANTED))?;
        }
    }
    for device in DEVICES {
        rules = allow(rules, &Path::new("/dev").join(device), AccessFs::from_file(WANTED))?;
    }
    let all = AccessFs::from_all(WANTED) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    writable.iter().try_fold(rules, |rules, path| allow(rules, path, all))
}
