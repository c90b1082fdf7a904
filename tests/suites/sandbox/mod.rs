//! The sandbox, on the real kernel.

mod files;
mod git;
mod host;
mod network;
mod old_kernel;
mod tools;

use std::fs;
use std::path::Path;

use old_kernel::on_each_kernel;

use crate::support::*;

fn confined(mode: &str) -> Value {
    json!({ "runner": "shell", "sandbox": mode })
}

/// Those of `scripts` that succeed, each in a task of its own.
fn that_work<'a>(peer: &mut Peer, mode: &str, scripts: &[&'a str]) -> Vec<&'a str> {
    scripts.iter().copied().filter(|script| peer.run_task(script, confined(mode)).is_ok()).collect()
}

/// What Hotplate itself has said in a task's transcript.
fn notices(peer: &mut Peer, id: &str) -> String {
    peer.task_at_rest(id);
    peer.said(id, "text")[1..].join("\n")
}

/// Runs `script`, which must succeed, and returns its output.
#[track_caller]
fn output_of(peer: &mut Peer, script: &str, configuration: Value) -> String {
    let id = peer.start_task(script, configuration);
    match peer.ending(&id) {
        Ok(output) => output,
        Err(error) => {
            panic!("{error}\n{}\n{}", peer.said(&id, "command_output").concat(), notices(peer, &id))
        }
    }
}

/// A command line for a Python program, which has some modules imported.
fn python(program: &str) -> String {
    format!("python3 - <<'END'\nimport ctypes, fcntl, os, socket, sys\nfrom socket import *\n{program}\nEND")
}
