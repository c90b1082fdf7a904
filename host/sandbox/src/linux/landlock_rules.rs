//! A child's Landlock rules. They can only allow, so a path is hidden by allowing all that lies beside the way to it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use super::places::Places;

const NEEDED: ABI = ABI::V1;
const WANTED: ABI = ABI::V9;
/// The rest of `/dev` is hidden: it has the user's terminals, and root could read a disk there.
const DEVICES: [&str; 7] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx"];

/// Returns whether Landlock can also stop signals.
pub fn check_support() -> io::Result<bool> {
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict().handle_access(AccessFs::from_all(NEEDED)).map_err(|_| {
        io::Error::new(io::ErrorKind::Unsupported, "that needs Linux 5.15 or later, with Landlock enabled")
    })?;
    Ok(strict().scope(Scope::Signal).is_ok())
}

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

pub fn for_places(places: &Places) -> io::Result<RulesetCreated> {
    let handled = Ruleset::default().handle_access(AccessFs::from_all(WANTED));
    let scoped = handled.and_then(|rules| rules.scope(Scope::from_all(WANTED)));
    let mut rules = scoped.and_then(Ruleset::create).map_err(io::Error::other)?;
    let read = AccessFs::from_read(NEEDED);

    // Many programs list each directory above their own.
    rules = allow(rules, Path::new("/"), AccessFs::ReadDir.into())?;
    let hidden: BTreeSet<_> = places.hidden.iter().map(AsRef::as_ref).chain([Path::new("/dev")]).collect();
    let is_hidden = |path: &Path| path.ancestors().any(|above| hidden.contains(above));
    let ways: BTreeSet<_> =
        hidden.iter().flat_map(|path| path.ancestors()).filter(|way| !is_hidden(way)).collect();
    for entry in ways.iter().flat_map(|way| way.read_dir()).flatten().flatten().map(|entry| entry.path()) {
        if !hidden.contains(&*entry) && !ways.contains(&*entry) {
            rules = allow(rules, &entry, read)?;
        }
    }
    for path in &places.readable {
        rules = allow(rules, path, read)?;
    }
    for device in DEVICES {
        rules = allow(rules, &Path::new("/dev").join(device), AccessFs::from_file(WANTED))?;
    }
    // The supervisor makes every other change. It cannot bind a socket, which would then have another name.
    let in_own_places = read | AccessFs::MakeSock | AccessFs::ResolveUnix;
    places.own_directories().try_fold(rules, |rules, path| allow(rules, path, in_own_places))
}
