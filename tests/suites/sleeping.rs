//! Plugins that run on demand, as the built-in ones do, have a worker only while they are in use.

use crate::support::*;

const SOON: &str = "limits.plugin_idle = '100ms'\n";

fn with_built_ins(toml: &str) -> Sandbox {
    let sandbox = Sandbox::unconfigured();
    sandbox.write("home/.config/hotplate/config.toml", toml);
    sandbox
}

fn awake(peer: &mut Peer) -> Vec<String> {
    let all = peer.ok("ListPlugins", json!({}));
    let awake = all.as_array().unwrap().iter().filter(|plugin| plugin["asleep"] != true);
    awake.map(|plugin| text(&plugin["name"])).collect()
}

fn shell(peer: &mut Peer, script: &str) -> String {
    peer.run_task(script, json!({ "runner": "shell" })).unwrap()
}

#[test]
fn they_are_described_at_once_and_start_at_their_first_call() {
    let (sandbox, _host, mut peer) = Sandbox::unconfigured().served();
    assert_contains(peer.ok("Describe", json!({})).to_string(), "StartNewTask");
    sandbox.run(&["status"]).succeeded();
    assert_eq!(awake(&mut peer), [""; 0]);
    assert_eq!(peer.plugin("tasks")["state"], "active");
    assert_contains(sandbox.run(&["plugin", "list"]).succeeded(), " asleep ");
    assert_eq!(shell(&mut peer, "echo hi"), "hi\n");
    assert_eq!(awake(&mut peer), ["process", "tasks"]);
}

#[test]
fn their_schemas_are_made_for_whoever_asks_first_and_are_those_of_a_worker() {
    let sandbox = with_built_ins("plugins.process.runners.mine.command = ['true']");
    let host = sandbox.serve();
    let describe = || host.connect().ok("Describe", json!({}));
    let (first, second) = std::thread::scope(|scope| {
        let other = scope.spawn(describe);
        (describe(), other.join().unwrap())
    });
    assert_eq!(first, second);
    let commands = first["commands"].as_array().unwrap();
    assert!(commands.iter().any(|command| command["name"] == "runner.mine"));
    assert!(commands.iter().all(|command| !command["input"].is_null() && !command["output"].is_null()));
    for name in ["process", "tasks"] {
        host.connect().ok("ReloadPlugin", json!({ "name": name }));
    }
    assert_eq!(describe(), first);
}

#[test]
fn an_idle_one_loses_its_worker_and_nothing_else() {
    let (sandbox, host, mut peer) = with_built_ins(SOON).served();
    // Silent for longer than the limit.
    assert_eq!(shell(&mut peer, "sleep 0.4; echo first"), "first\n");
    for turn in ["second", "third"] {
        wait_until("all are asleep", || awake(&mut peer).is_empty());
        assert_eq!(peer.next_turn(&format!("echo {turn}")), Ok(format!("{turn}\n")));
    }
    assert_eq!(peer.plugin("tasks")["generation"], 1);
    wait_until("no worker or keeper is left", || sandbox.processes() == [host.pid()]);
}

#[test]
fn one_that_is_asleep_can_be_reloaded_and_one_that_was_woken_recovers_from_a_crash() {
    let (_sandbox, _host, mut peer) = Sandbox::unconfigured().served();
    assert_eq!(peer.ok("ReloadPlugin", json!({ "name": "process" }))["generation"], 2);
    assert_eq!(peer.ok("GetStatus", json!({}))["draining"], json!([]));
    let id = peer.start_task("sleep 600", json!({ "runner": "shell" }));
    signal(peer.plugin("tasks")["pid"].as_u64().unwrap() as u32, Signal::KILL);
    wait_until("it is back", || peer.plugin("tasks")["generation"] == 2);
    assert_contains(peer.ending(&id).unwrap_err(), "stopped unexpectedly");
}

#[test]
fn a_library_sleeps_only_if_its_manifest_says_so() {
    let sandbox = Sandbox::new(&[ECHO, TASKS, PROCESS]);
    let host = sandbox.configure(SOON).serve();
    let mut peer = host.connect();
    for _ in 0..2 {
        assert_eq!(shell(&mut peer, "echo hi"), "hi\n");
        wait_until("only the service is awake", || awake(&mut peer) == ["echo"]);
    }
}

#[test]
fn a_bad_setting_of_one_that_is_not_started_still_stops_the_host() {
    with_built_ins("plugins.terminal.shel = ['sh']").run(&["serve"]).failed_with(&["plugins.terminal.shel"]);
}

#[test]
fn one_with_a_secret_from_a_program_stays_up_so_that_it_is_fetched_once() {
    let sandbox = Sandbox::unconfigured();
    let count = sandbox.path("asked");
    let secret = format!("{{ command = ['/bin/sh', '-c', 'echo s3cret | tee -a {}'] }}", count.display());
    sandbox.write("home/.config/hotplate/config.toml", format!("{SOON}plugins.process.env.KEY = {secret}"));
    let host = sandbox.serve();
    let mut peer = host.connect();
    for _ in 0..2 {
        assert_eq!(shell(&mut peer, "echo ${#KEY}"), "6\n");
        wait_until("the others are asleep", || awake(&mut peer) == ["process"]);
    }
    assert_eq!(std::fs::read_to_string(count).unwrap(), "s3cret\n");
}
