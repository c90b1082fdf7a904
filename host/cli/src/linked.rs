//! What is linked into this executable. No other part of the host names a plugin.

use std::process::ExitCode;
use std::sync::LazyLock;

use hotplate_authoring::Executable;
use hotplate_core::{Builtin, Helpers};

pub const BUILTINS: &[Builtin] = &[
    #[cfg(feature = "acp")]
    hotplate_acp::PLUGIN,
    #[cfg(feature = "catalog")]
    hotplate_catalog::PLUGIN,
    #[cfg(feature = "checkpoints")]
    hotplate_checkpoints::PLUGIN,
    #[cfg(feature = "nats")]
    hotplate_nats::PLUGIN,
    #[cfg(feature = "process")]
    hotplate_process::PLUGIN,
    #[cfg(feature = "tasks")]
    hotplate_tasks::PLUGIN,
    #[cfg(feature = "terminal")]
    hotplate_terminal::PLUGIN,
    #[cfg(feature = "workflows")]
    hotplate_workflows::PLUGIN,
    #[cfg(feature = "worktrees")]
    hotplate_worktrees::PLUGIN,
];

/// What the host of a script's test has.
pub static WITH_STAND_INS: LazyLock<Vec<Builtin>> =
    LazyLock::new(|| [BUILTINS, &[hotplate_scripts::STAND_INS]].concat());

pub static EXECUTABLE: Executable = Executable {
    builtins: BUILTINS,
    target: env!("HOTPLATE_BUILD_TARGET"),
    crates: include!(concat!(env!("OUT_DIR"), "/crates.rs")),
    console: include!(concat!(env!("OUT_DIR"), "/console.rs")),
};

/// `None` unless this process was started as a worker, a keeper or a stand-in for an agent's program.
pub fn run_if_helper() -> Option<ExitCode> {
    let helpers = Helpers {
        builtins: &WITH_STAND_INS,
        open_script: Some(|entry, sink| {
            hotplate_scripts::open(entry, hotplate_core::config::cache_dir(), sink)
        }),
    };
    let code = hotplate_core::run_if_helper(&helpers);
    #[cfg(feature = "verbs")]
    let code = code.or_else(hotplate_verbs::run_if_stand_in);
    code
}

#[test]
fn the_full_profile_and_our_own_have_every_built_in_plugin() {
    for text in [
        include_str!("../../../config/profiles/full.toml"),
        include_str!("../../../config/profiles/hotplate.toml"),
    ] {
        let profile: toml::Table = text.parse().unwrap();
        for builtin in BUILTINS {
            assert!(
                profile["plugins"].as_array().unwrap().contains(&builtin.name.into()),
                "{}",
                builtin.name
            );
        }
    }
}
