//! What a private host starts, and finding the running host so that none is needed.

use std::fs;
use std::process::{Command, Stdio};

use crate::support::*;

fn with_probe(toml: &str) -> Sandbox {
    let sandbox = Sandbox::new(&[TASKS, PROCESS, PROBE]);
    sandbox.configure(&format!("plugins.probe.start_log = {:?}\n{toml}", sandbox.path("starts")));
    sandbox
}

fn starts(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.path("starts")).unwrap_or_default()
}

/// It stops when its input closes.
fn serve_privately(sandbox: &Sandbox) -> Host {
    sandbox.serve_with(sandbox.command(&["serve", "--role", "private"]).stdin(Stdio::piped()))
}

#[test]
fn a_verb_starts_no_plugin_that_it_does_not_use() {
    let sandbox = with_probe("plugins.probe.events = ['client*', 'plugin*']");
    for verb in [&["task", "list"][..], &["token", "list"], &["run", "--runner", "shell", "true"]] {
        sandbox.run(verb).succeeded();
    }
    // It ends at once, for lack of a client.
    sandbox.run(&["mcp"]);
    assert_eq!(starts(&sandbox), "");
    let _host = sandbox.serve();
    wait_until("the real host has started it", || starts(&sandbox) == "shared\n");
}

#[test]
fn a_hook_or_an_event_starts_its_plugin_which_can_tell_where_it_is() {
    let run = ["run", "--runner", "shell", "true"];
    for toml in [
        "hooks = [{ plugin = 'probe', commands = ['StartNewTask'] }]",
        "plugins.probe.events = ['taskCompleted']",
    ] {
        let sandbox = with_probe(toml);
        sandbox.run(&["task", "list"]).succeeded();
        assert_eq!(starts(&sandbox), "");
        sandbox.run(&run).succeeded();
        assert_eq!(starts(&sandbox), "private\n", "{toml}");
    }
}

#[test]
fn an_edit_starts_the_new_build_only_if_the_old_one_was_in_use() {
    let sandbox = with_probe("");
    let host = serve_privately(&sandbox);
    let mut peer = host.subscribe(&["pluginLoaded"]);
    sandbox.install(PROBE_NEXT, PROBE);
    peer.next_event();
    assert_eq!((peer.ok("Build", json!(null)), &*starts(&sandbox)), (json!("second"), "private\n"));
    sandbox.install(PROBE, PROBE);
    peer.next_event();
    assert_eq!(starts(&sandbox), "private\nprivate\n");
}

#[test]
fn a_start_that_fails_is_the_answer_of_the_call_that_needed_it() {
    let sandbox = with_probe("plugins.probe.second_build = 'fails in on_start'");
    sandbox.install(PROBE_NEXT, PROBE);
    let host = serve_privately(&sandbox);
    assert_contains(host.connect().fails("Build", json!(null), "unavailable"), "the migration went wrong");
}

/// As an MCP client starts it. The fallback socket is still in the sandbox.
fn stripped(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.command(args);
    command.env_remove("XDG_RUNTIME_DIR").env("TMPDIR", sandbox.directory("tmp"));
    command
}

#[test]
fn every_verb_finds_the_usual_host_without_xdg_runtime_dir() {
    let sandbox = with_probe("");
    let mut host = sandbox.serve();
    let run = |args: &[&str]| Finished::of(&mut stripped(&sandbox, args));
    let using = format!("using the running host at {}", host.socket.display());
    assert_contains(run(&["mcp"]).stderr, &using);
    assert_contains(run(&["run", "--runner", "shell", "true"]).stderr, &using);
    assert_eq!(run(&["call", "Build"]).json(), "first");
    assert_eq!(run(&["status", "--all", "--json"]).json()[0]["pid"], host.pid());
    run(&["serve", "--detach"]).failed_with(&["already running", host.socket.to_str().unwrap()]);
    assert_contains(
        run(&["plugin", "add", artifact(ECHO).to_str().unwrap()]).stderr,
        "running host has loaded it",
    );
    run(&["stop"]).succeeded();
    assert!(host.wait().success());
}

#[test]
fn the_search_finds_no_host_of_another_home_or_runtime_directory_or_on_a_socket_of_its_own() {
    let (sandbox, stranger) = (Sandbox::new(&[]), Sandbox::new(&[]));
    let _apart = sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "hotplate.sock"]));
    Finished::of(&mut stripped(&sandbox, &["status"])).failed_with(&["no host"]);
    let _usual = sandbox.serve();
    Finished::of(&mut stripped(&stranger, &["status"])).failed_with(&["no host"]);
    Finished::of(sandbox.command(&["status"]).env("XDG_RUNTIME_DIR", sandbox.directory("other")))
        .failed_with(&["no host"]);
}
