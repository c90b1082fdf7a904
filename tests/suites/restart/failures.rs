//! Restarts that cannot be made, hosts that die, and a store that must be migrated.

use super::*;

#[test]
fn a_new_host_that_fails_changes_nothing_and_its_cause_is_printed() {
    let (sandbox, host, mut peer) = Sandbox::with_probe().served();
    peer.ok("Post", json!(["request", "a", "hello"]));
    let mut events = host.subscribe(&["plugin*", "probed"]);
    sandbox.install(PROBE_NEXT, "../next/libprobe.so");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let with_next = "builtins = false\nplugin_dirs = ['../../../plugins', '../../../next']";
    let refusals = [
        ("limits.frames = 1".to_owned(), "did you mean `frame`?"),
        ("data_dir = 'elsewhere'".to_owned(), "its data directory would be"),
        (format!("listeners.tcp.address = '{}'", taken.local_addr().unwrap()), "is already in use"),
        (format!("{with_next}\nplugins.probe.second_build = 'panics'"), "setup went wrong"),
        (
            format!("{with_next}\nplugins.probe.second_build = 'fails in on_start'"),
            "the migration went wrong",
        ),
    ];
    for (config, cause) in refusals {
        sandbox.save("home/.config/hotplate/config.toml", config);
        sandbox.run(&["restart"]).failed_with(&["nothing has changed", cause]);
    }
    sandbox.configure("");
    sandbox.write_program("bin/other", "echo no such flag >&2; exit 2");
    for (executable, cause) in [("../bin/other", "no such flag"), ("absent", "cannot run")] {
        assert_contains(peer.fails("RestartHost", json!({ "executable": executable }), "failed"), cause);
    }
    assert_eq!((&peer.status()["pid"], &host.connect().ack["pid"]), (&json!(host.pid()), &json!(host.pid())));
    assert_eq!(peer.ok("Post", json!(["request", "a", "still"])), "first");
    // Not even the mail of the `on_start` that failed.
    assert!(events.events_so_far().iter().all(|event| event.payload[1] != "from on_start"));
    assert_eq!(sandbox.listing("home/.local/share/hotplate/hosts").len(), 1);
    sandbox.restart();
}

#[test]
fn only_the_owner_names_an_executable_and_a_host_that_belongs_to_a_program_stays() {
    let sandbox = Sandbox::new(&[]);
    let mut host = sandbox.configure("listeners.tcp.address = 0").serve();
    let token = sandbox.token(&["admin", "--grant", "admin"]);
    host.connect_with(&token).fails("RestartHost", json!({ "executable": "/bin/true" }), "forbidden");
    host.connect_with(&sandbox.token(&["plain"])).fails("RestartHost", json!({}), "forbidden");
    assert_contains(sandbox.run_remote(host.url("tcp"), &token, &["restart"]).stderr, "restarted the host");
    assert!(host.wait().success());
    sandbox.run(&["stop"]).succeeded();
    let _owned = sandbox.serve_with(&mut sandbox.command(&["serve", "--exit-with-parent"]));
    sandbox.run(&["restart"]).failed_with(&["belongs to the program that started it"]);
}

#[test]
fn an_old_host_that_dies_loses_only_its_own_work() {
    let (sandbox, mut host, mut peer) = Sandbox::new(&[TASKS, PROCESS, TERMINAL]).served();
    let id = peer.held_shell("never");
    peer.ok("OpenTerminal", json!({}));
    sandbox.restart();
    let mut peer = host.connect();
    host.stop_with(Signal::KILL);
    assert_eq!(peer.event("taskAborted").payload[0], id);
    assert_eq!(peer.task(&id)["crashed"], true);
    wait_until("its terminal is struck off", || peer.ok("ListTerminals", json!({})) == json!([]));
    peer.until_alone();
    assert_eq!(sandbox.run(&["resume", &id, "echo again"]).succeeded(), "again\n");
}

#[test]
fn old_hosts_stop_with_the_newest_and_their_tasks_can_be_resumed() {
    for how in [Signal::TERM, Signal::KILL] {
        let (sandbox, mut host, mut peer) = Sandbox::with_tasks().served();
        let id = peer.held_shell("never");
        signal(sandbox.restart(), how);
        assert!(host.wait().success());
        wait_until("all have gone", || sandbox.processes().is_empty());
        assert_eq!(sandbox.serve().connect().task(&id)["status"], "interrupted");
    }
}

#[test]
fn a_migration_waits_for_the_old_hosts_work_and_fails_no_call() {
    let (sandbox, mut host, mut peer) = Sandbox::with_probe().served();
    peer.ok("Post", json!(["request", "a", "end after gate"]));
    peer.ok("Post", json!(["send", "a", "for the new host"]));
    let mut events = host.subscribe(&["probed"]);
    sandbox.alter_store("PRAGMA user_version = 1");
    sandbox.configure_next_probe();

    let mut given_up = host.connect();
    let restarting = given_up.send("RestartHost", json!({}));
    given_up.progress(restarting);
    assert_eq!(given_up.progress(restarting)["waitingFor"], json!(["the job worker a"]));
    peer.fails("RestartHost", json!({}), "conflict");
    drop(given_up);
    wait_until("it has been given up", || {
        peer.status()["windingDown"].is_null() && peer.plugin("probe")["generation"] == 2
    });

    let restarting = start(&mut sandbox.command(&["restart"]));
    wait_until("it is waiting", || peer.status()["windingDown"] == "forMigration");
    let format = || sandbox.store().query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0)).unwrap();
    assert_eq!((peer.ok("Build", json!(null)), format()), (json!("first"), 1));
    peer.announce("gate");
    while peer.ok("Build", json!(null)) == "first" {}
    let said = Finished::wait(restarting);
    assert_contains(&said.stderr, "must migrate the store");
    said.succeeded();
    assert_eq!(
        events.events_until_one(|event| event.envelope["subject"] == "a").pop().unwrap().payload,
        json!(["second", "for the new host"])
    );
    assert!(host.wait().success() && format() == 2);
}

#[test]
fn a_migration_that_fails_leaves_the_old_host_serving() {
    let (sandbox, host, mut peer) = Sandbox::with_probe().served();
    sandbox.alter_store("PRAGMA user_version = 0");
    sandbox.run(&["restart"]).failed_with(&["nothing has changed", "already exists"]);
    assert_eq!(peer.ok("Post", json!(["request", "a", "hello"])), "first");
    assert_eq!(peer.status()["pid"], host.pid());
}
