//! A plugin's children run under a keeper, which is the host's executable started again. Here that is the
//! test's executable, whose `main` belongs to the test harness.

#![allow(unsafe_code)]

use std::process::ExitCode;

// SAFETY: in a test run this only reads the arguments. In a keeper nothing else is running, or will.
#[ctor::ctor(unsafe)]
fn become_keeper_if_asked() {
    if let Some(code) = hotplate_core::run_if_helper(&hotplate_core::Helpers::default()) {
        std::process::exit((code != ExitCode::SUCCESS).into());
    }
}
