//! Keeping the store small, copying it, and living with damage to it.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn set_last_run(sandbox: &Sandbox, id: &str, time: i64) {
    sandbox.alter_store(&format!("UPDATE entries SET value = json_set(value, '$.updatedAt', {time}) WHERE key = CAST('task/{id}' AS BLOB)"));
}

#[test]
fn pruning_spares_tasks_that_run_or_have_run_since() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let [old, resumed] = ["exit 1", "true"].map(|script| peer.shell_to_rest(script));
    let running = peer.shell("sleep 600");
    assert_eq!(sandbox.run(&["task", "prune", "--older-than", "30d", "--json"]).json(), json!([]));
    set_last_run(&sandbox, &resumed, i64::MAX);
    for flags in [&["--dry-run"][..], &[]] {
        let pruned = sandbox.run(&[&["task", "prune", "--older-than", "0s", "--json"], flags].concat());
        assert_eq!(column(&pruned.json(), "taskId"), [&*old]);
    }
    assert_eq!(column(&peer.ok("ListTasks", json!(null))["tasks"], "taskId"), [running, resumed]);
    sandbox.run(&["task", "prune", "--older-than", "30"]).failed_with(&["`30d`"]);
    peer.fails("PruneTasks", json!({ "olderThan": "0s", "dry_run": true }), "invalid_data");
}

#[test]
fn keep_for_deletes_by_itself() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("plugins.tasks.keep_for = '1s'").serve();
    let mut peer = host.connect();
    let running = peer.shell("sleep 600");
    peer.shell("true");
    wait_until("the one at rest has gone", || {
        column(&peer.ok("ListTasks", json!(null))["tasks"], "taskId") == [&*running]
    });
    drop(host);
    sandbox.configure("plugins.tasks.keep_for = '0s'").run(&["serve"]).failed_with(&["keep_for"]);
}

#[test]
fn deleting_a_task_gives_its_space_back_and_leaves_nothing_of_it() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let id = peer.shell_to_rest("seq 1000000; exit 1");
    assert!(sandbox.store_bytes() > 6 << 20);
    peer.ok("DeleteTask", json!({ "taskId": id }));
    wait_until("the store has shrunk", || sandbox.store_bytes() < 1 << 20);
    assert_eq!(traces_of(&sandbox, &id), 0);
}

fn traces_of(sandbox: &Sandbox, id: &str) -> i64 {
    let query = "SELECT (SELECT count(*) FROM entries WHERE instr(key, CAST(?1 AS BLOB))) + count(*) FROM worded_1 WHERE instr(key, CAST(?1 AS BLOB))";
    sandbox.store().query_row(query, [id], |row| row.get(0)).unwrap()
}

#[test]
fn a_backup_made_under_writes_has_all_that_was_finished_before_it() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("listeners.tcp.address = 0").serve();
    let (token, is_done) = (sandbox.token(&["ci"]), AtomicBool::new(false));
    let (mut peer, mut writer) = (host.connect(), host.connect());
    let finished = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                writer.shell_to_rest("seq 20000");
            }
        });
        let copies = ["../a", "../b", "../c"]
            .map(|copy| (copy, peer.shell_to_rest("echo kept"), sandbox.run(&["backup", copy])));
        is_done.store(true, Ordering::Relaxed);
        copies
    });
    drop(host);
    for (copy, id, outcome) in finished {
        outcome.succeeded();
        let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--data-dir", copy]));
        let mut peer = host.connect_with(&token);
        assert_eq!(peer.ending(&id), Ok("kept\n".into()));
        assert_eq!(peer.ok("ListTasks", json!({ "query": "kept" }))["tasks"][0]["taskId"], id);
        for other in
            column(&peer.ok("ListTasks", json!({ "query": "seq", "status": "completed" }))["tasks"], "taskId")
        {
            assert_eq!(peer.said(&other, "command_output").concat().lines().count(), 20000);
        }
    }
    sandbox.run(&["backup", "../a"]).failed_with(&["something is there already"]);
    sandbox.run(&["backup", sandbox.data_dir().join("copy").to_str().unwrap()]).failed_with(&["inside"]);
}

#[test]
fn a_backup_shares_nothing_with_a_host_that_is_still_running() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let id = host.connect().start_task("sleep 600", json!({ "runner": "shell" }));
    sandbox.write("elsewhere/kept", "text");
    std::os::unix::fs::symlink(sandbox.path("elsewhere"), sandbox.data_dir().join("files")).unwrap();
    let copy = sandbox.directory("copy");
    sandbox.run(&["backup", &copy]).succeeded();
    fs::remove_dir_all(sandbox.path("elsewhere")).unwrap();
    assert_eq!(fs::read_to_string(sandbox.path("copy/files/kept")).unwrap(), "text");
    let shown = sandbox.run(&["--data-dir", &copy, "task", "list", "--json"]).json();
    assert_eq!((&shown[0]["taskId"], &shown[0]["status"]), (&json!(id), &json!("interrupted")));
}

#[test]
fn a_damaged_record_is_named_and_can_be_deleted_and_the_rest_are_listed() {
    let sandbox = Sandbox::with_tasks();
    let mut host = sandbox.serve();
    let [sound, misshapen, cut] = [(); 3].map(|()| host.connect().shell_to_rest("exit 1"));
    host.stop_with(Signal::TERM);
    for (id, value) in [(&misshapen, "{\"id\": 7}"), (&cut, "{\"id")] {
        sandbox.alter_store(&format!(
            "UPDATE entries SET value = '{value}' WHERE key = CAST('task/{id}' AS BLOB)"
        ));
    }
    for filter in [&[][..], &["--query", "exit"], &["--status", "failed"]] {
        let listed = sandbox.run(&[&["task", "list", "--json"], filter].concat());
        [&misshapen, &cut].iter().for_each(|id| assert_contains(&listed.stderr, &format!("{id} is damaged")));
        assert_eq!(column(&listed.json(), "taskId"), [&*sound]);
    }
    assert_eq!(
        column(&sandbox.run(&["task", "prune", "--older-than", "0s", "--json"]).json(), "taskId"),
        [&*sound]
    );
    for id in [misshapen, cut] {
        sandbox.run(&["task", "show", &id]).failed_with(&["is damaged", "hotplate task delete"]);
        sandbox.run(&["task", "delete", &id]).succeeded();
        assert_eq!(traces_of(&sandbox, &id), 0);
    }
}

#[test]
fn a_store_that_is_cut_short_or_has_a_bad_header_is_left_alone_and_can_be_restored() {
    let sandbox = Sandbox::with_tasks();
    sandbox.run(&["run", "--runner", "shell", "true"]).succeeded();
    sandbox.run(&["backup", "../copy"]).succeeded();
    let path = sandbox.data_dir().join("store.sqlite");
    let whole = fs::read(&path).unwrap();
    for damaged in [Vec::new(), whole[..1].to_vec(), [&[7; 100], &whole[100..]].concat()] {
        ["store.sqlite-wal", "store.sqlite-shm"]
            .iter()
            .for_each(|name| drop(fs::remove_file(path.with_file_name(name))));
        fs::write(&path, &damaged).unwrap();
        for verb in [&["serve"][..], &["task", "list"]] {
            sandbox.run(verb).failed_with(&["store.sqlite", "a copy from `hotplate backup`"]);
        }
        sandbox.run(&["backup", "../worse"]).failed_with(&["cannot copy"]);
        assert!(fs::read(&path).unwrap() == damaged && !sandbox.path("worse").exists());
    }
    fs::remove_dir_all(sandbox.data_dir()).unwrap();
    fs::rename(sandbox.path("copy"), sandbox.data_dir()).unwrap();
    assert_eq!(sandbox.run(&["task", "list", "--json"]).json()[0]["title"], "true");
}
