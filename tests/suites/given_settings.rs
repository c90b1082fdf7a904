//! A running host that lacks the settings which a command line was given.

use std::fs;

use crate::support::*;

fn says(word: &str) -> String {
    format!("plugins.process.runners.say.command = ['echo', '{word}']\n")
}

const SAY: [&str; 4] = ["run", "--runner", "say", "hi"];

fn with_team_file(sandbox: &Sandbox, args: &[&str]) -> Finished {
    sandbox.run(&[&["--config", "team.toml"], args].concat())
}

#[test]
fn a_run_gets_the_settings_of_its_file_or_variables_in_a_private_host() {
    let sandbox = Sandbox::with_tasks();
    let _host = sandbox.configure(&says("host")).serve();
    sandbox.write("work/team.toml", says("team"));
    let run = with_team_file(&sandbox, &SAY);
    assert_contains(&run.stderr, "does not have plugins.process.runners.say.command as team.toml sets it");
    assert_eq!(run.succeeded(), "team\n");
    let variable = "HOTPLATE_PLUGINS__PROCESS__RUNNERS__SAY__COMMAND";
    assert_eq!(
        Finished::of(sandbox.command(&SAY).env(variable, "[echo, variable]")).succeeded(),
        "variable\n"
    );

    // A table that has only `command` looks like a reference to a secret, until it is merged with another layer's.
    let mut merged = sandbox.command(&[&SAY[..], &["--config", "team.toml"]].concat());
    merged.env("HOTPLATE_PLUGINS__PROCESS__RUNNERS__SAY__MERGE_OUTPUT", "true");
    assert_contains(
        Finished::of(&mut merged).stderr,
        "say.command as team.toml sets it, and differs in 1 more",
    );

    sandbox.write("work/team.toml", "hooks = [{ plugin = 'absent', commands = ['StartNewTask'] }]");
    with_team_file(&sandbox, &SAY).failed_with(&["the hook `absent`"]);
}

#[test]
fn a_verb_that_needs_the_running_host_is_refused_unless_it_only_looks_or_stops() {
    let sandbox = Sandbox::new(&[ECHO]);
    let mut host = sandbox.serve();
    let (echo, socket) = (["call", "Echo", "--text", "hi"], host.socket.to_str().unwrap().to_owned());
    sandbox.write("work/team.toml", "limits.call_depth = 3");
    sandbox.write("work/a.plugin.py", "");
    for verb in [&echo[..], &["dev", "a.plugin.py"]] {
        with_team_file(&sandbox, verb).failed_with(&["limits.call_depth as team.toml sets it", "restart it"]);
    }
    sandbox.run(&[&echo[..], &["--data-dir", "apart"]].concat()).failed_with(&["another data directory"]);

    // What a broken file or variable asks for is not known.
    sandbox.write("work/team.toml", "limits.call_dept = 3");
    for verb in [&echo[..], &SAY] {
        with_team_file(&sandbox, &[verb, &["--socket", &socket]].concat()).failed_with(&["error: team.toml"]);
        Finished::of(sandbox.command(verb).env("HOTPLATE_LIMITS__CALL_DEPT", "3"))
            .failed_with(&["error: HOTPLATE_"]);
    }
    sandbox.write("work/team.toml", "limits.call_depth = 3");
    for verb in [&["status"][..], &["plugin", "list"], &["stop"]] {
        with_team_file(&sandbox, verb).succeeded();
    }
    assert!(host.wait().success());
}

#[test]
fn the_hosts_own_file_is_accepted_by_any_path_and_after_an_edit_that_it_has_applied() {
    let sandbox = Sandbox::with_tasks();
    let file = |more: &str| {
        format!("plugin_dirs = ['../plugins']\nsandbox.writable = ['cache']\nlimits.frame = '16MiB'\n{more}")
    };
    sandbox.write("work/team.toml", file(&says("one")));
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--config", "team.toml"]));
    let mut elsewhere = sandbox.command(&[&SAY[..], &["--config", "../work/team.toml"]].concat());
    elsewhere.current_dir(sandbox.path("home")).env("HOTPLATE_LOG__LEVEL", "debug");
    let run = Finished::of(elsewhere.env("HOTPLATE_LIMITS__FRAME", "16 MiB"));
    assert_contains(&run.stderr, "using the running host");
    assert_eq!(run.succeeded(), "one\n");

    let mut peer = host.subscribe(&["plugin*"]);
    sandbox.write("work/team.toml", file(&says("two")));
    peer.event("pluginLoaded");
    with_team_file(&sandbox, &["call", "ListTasks"]).succeeded();

    // The plugin refuses this table, and goes on with the one before.
    sandbox.write("work/team.toml", file(&format!("{}plugins.process.misspelt = 1", says("three"))));
    peer.event("pluginFailed");
    with_team_file(&sandbox, &["call", "ListTasks"]).failed_with(&["does not have plugins.process."]);

    // This one needs a restart.
    sandbox.write("work/team.toml", file(&says("two")).replace("16MiB", "8MiB"));
    wait_until("the host has read it", || peer.status()["configProblem"].is_string());
    with_team_file(&sandbox, &["call", "ListTasks"]).failed_with(&["does not have limits.frame"]);
}

#[test]
fn a_task_that_runs_on_a_host_without_them_is_not_continued() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let id = host.connect().shell("sleep 600");
    sandbox.write("work/team.toml", says("team"));
    with_team_file(&sandbox, &["resume", &id, "true"]).failed_with(&["running on another host", "team.toml"]);
    with_team_file(&sandbox, &["task", "cancel", &id]).succeeded();
}

#[test]
fn over_the_network_only_an_admin_learns_of_less_than_a_whole_file() {
    let sandbox = Sandbox::new(&[ECHO]);
    let (plain, admin) = (sandbox.token(&["plain"]), sandbox.token(&["admin", "--grant", "admin"]));
    let whole = "listeners.tcp.address = '127.0.0.1:0'\nlimits.call_depth = 3\nlimits.nesting = 64\n";
    sandbox.write("work/team.toml", whole);
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--config", "team.toml"]));
    let call = |token: &str, toml: &str| {
        fs::write(sandbox.path("work/copy.toml"), toml).unwrap();
        let args = ["--connect", &host.listeners[0], "--config", "copy.toml", "call", "Echo", "--text", "hi"];
        Finished::of(sandbox.command(&args).env("HOTPLATE_TOKEN", token))
    };
    call(&plain, whole).succeeded();
    call(&plain, "log.level = 'debug'").succeeded();
    call(&admin, "limits.call_depth = 3").succeeded();
    call(&admin, "limits.call_depth = 4").failed_with(&["does not have limits.call_depth"]);
    let [right, wrong] = [3, 4].map(|depth| call(&plain, &format!("limits.call_depth = {depth}")));
    assert_eq!(right.stderr, wrong.stderr);
    wrong.failed_with(&["may not have the settings of copy.toml"]);
}
