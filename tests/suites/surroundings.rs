//! What other programs can do to a running host: stop reading its log, lock its store, delete its files, use up its
//! descriptors.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Resource;

use crate::support::*;

#[test]
fn a_log_that_nobody_reads_loses_counted_lines_and_stops_nothing() {
    let sandbox = Sandbox::with_probe();
    let mut host = start(&mut sandbox.configure("log.ipc = 'info'").command(&["serve"]));
    BufReader::new(host.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let mut peer = Peer::connect(&sandbox.socket());
    let flood = |peer: &mut Peer| {
        let before = peer.status()["logLinesDropped"].take();
        wait_until("lines have been dropped", || {
            (0..500).for_each(|_| drop(Peer::connect(&sandbox.socket())));
            peer.status()["logLinesDropped"] != before
        });
    };
    flood(&mut peer);
    assert_eq!(peer.ok("Build", json!(null)), "first");
    assert_contains(sandbox.run(&["status"]).succeeded(), "lines were dropped");

    let mut log = BufReader::new(host.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("lines of this log were dropped")));
    flood(&mut peer);
    signal(host.id(), Signal::TERM);
    assert!(wait_for("the host exits", || host.try_wait().unwrap()).success());
}

#[test]
fn while_the_store_is_locked_reads_go_on_writes_fail_together_and_a_stop_does_not_wait() {
    let sandbox = Sandbox::with_tasks();
    let mut host = sandbox.configure("limits.shutdown = '1ms'").serve();
    let mut reader = host.connect();
    let earlier = reader.shell_to_rest("echo kept");
    let start_many = || {
        let task = json!({ "text": "true", "configuration": { "runner": "shell" } });
        // One after another, with 3 s each, these would outlast the test's patience.
        Vec::from_iter(
            (0..30).map(|_| host.connect()).map(|mut peer| (peer.send("StartNewTask", task.clone()), peer)),
        )
    };

    let lock = sandbox.lock_store();
    let writes = start_many();
    assert_eq!(reader.ok("ListTasks", json!({}))["tasks"][0]["taskId"], earlier);
    for (id, mut peer) in writes {
        assert_contains(peer.failure(id, "unavailable"), "another process is holding its write lock");
    }
    assert!(host.log().matches("write lock").count() < 10, "{}", host.log());
    drop(lock);
    let later = reader.shell("true");
    assert_eq!(reader.task_at_rest(&later)["status"], "completed");

    let _lock = sandbox.lock_store();
    let _writes = start_many();
    wait_until("they wait for the store", || reader.status()["jobs"].as_array().unwrap().len() >= 30);
    assert!(host.stop_with(Signal::TERM).success());
    assert!(!host.log().contains("gave up waiting"), "{}", host.log());
}

#[test]
fn a_shared_jobs_key_is_released_once_the_store_can_be_written_again() {
    let (sandbox, host, mut peer) = Sandbox::with_tasks().served();
    peer.shell("echo started; sleep 600");
    peer.event("say:command_output");
    let store = sandbox.lock_store();
    let owners =
        || store.query_row("SELECT count(*) FROM job_owners", [], |row| row.get::<_, u32>(0)).unwrap();
    // With its library gone, no later job of the task can release the key in its stead.
    fs::remove_file(sandbox.path("plugins").join(TASKS)).unwrap();
    let draining = wait_for("it is unloaded", || peer.status()["draining"][0]["pid"].as_u64());
    signal(draining as u32, Signal::KILL);
    wait_until("the release has failed", || host.log().contains("write lock"));
    assert_eq!(owners(), 1);
    store.execute_batch("COMMIT").unwrap();
    wait_until("the key is free", || owners() == 0);
}

#[test]
fn a_host_whose_socket_is_deleted_listens_again() {
    let sandbox = Sandbox::new(&[]);
    let mut host = sandbox.serve();
    let mut early = host.connect();
    fs::remove_file(sandbox.socket()).unwrap();
    assert_eq!(sandbox.run(&["status", "--json"]).json()["pid"], host.pid());

    // The host may be making its files again while they are being removed.
    fs::rename(sandbox.path("run/hotplate"), sandbox.path("run/swept")).unwrap();
    wait_until("it is back, and listed", || sandbox.run(&["status", "--all"]).succeeded().contains("shared"));
    wait_until("it has its socket", || sandbox.socket().exists());
    sandbox
        .run(&["serve"])
        .failed_with(&[&format!("(pid {}) is already running", host.pid()), "hotplate stop"]);
    assert_eq!(early.status().get("problems"), None);
    sandbox.run(&["stop"]).succeeded();
    assert!(host.wait().success());
    assert_eq!(sandbox.runtime_files(), 0);
}

#[test]
fn a_host_that_has_lost_its_socket_to_another_says_so_and_leaves_that_one_alone() {
    let sandbox = Sandbox::new(&[]);
    let mut first = sandbox.serve();
    let mut peer = first.connect();
    signal(first.pid(), Signal::STOP);
    fs::rename(sandbox.path("run/hotplate"), sandbox.path("run/swept")).unwrap();
    let second = sandbox.serve();
    signal(first.pid(), Signal::CONT);
    let problem = wait_for("it has noticed", || peer.status()["problems"][0].as_str().map(String::from));
    assert_contains(problem, &format!("(pid {})", second.pid()));
    first.stop_with(Signal::TERM);
    assert_eq!(second.connect().status()["pid"], second.pid());
}

#[test]
fn a_store_that_has_been_deleted_acknowledges_nothing_and_the_host_says_so() {
    for lost in ["", "store.sqlite", "store.sqlite-wal"] {
        let sandbox = Sandbox::with_tasks();
        let token = sandbox.token(&["me", "--admin"]);
        let mut serve = sandbox.command(&["serve", "--http", "0"]);
        let host = sandbox.serve_with(serve.env("HOTPLATE_TOKEN", &token[3..]));
        let (mut peer, http) = (host.connect(), host.http(&token[3..]));
        let earlier = peer.shell_to_rest("echo kept");
        let path = sandbox.data_dir().join(lost).components().collect::<std::path::PathBuf>();
        fs::rename(&path, sandbox.path("elsewhere")).unwrap();

        let task = json!({ "text": "true", "configuration": { "runner": "shell" } });
        assert_contains(peer.fails("StartNewTask", task, "unavailable"), "has been deleted or moved");
        assert_eq!(peer.said(&earlier, "command_output"), ["kept\n"]);
        wait_until("status shows it", || {
            sandbox.run(&["status"]).succeeded().contains("nothing can be stored")
        });
        assert_contains(http.get("/global/health").failed(503, "unavailable"), "has been deleted or moved");

        fs::rename(sandbox.path("elsewhere"), &path).unwrap();
        let later = peer.shell("true");
        assert_eq!(peer.task_at_rest(&later)["status"], "completed");
        wait_until("the problem has gone", || peer.status().get("problems").is_none());
    }
}

#[test]
fn a_host_whose_record_is_deleted_keeps_its_tasks_and_can_restart_its_plugins() {
    let sandbox = Sandbox::with_tasks();
    let first = sandbox.serve();
    let second = sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "second"]));
    let (mut owner, mut other) = (first.connect(), second.connect());
    let id = owner.shell("echo started; sleep 600");
    owner.event("say:command_output");

    // Stopped, it cannot make the record again, and is still not taken for dead.
    signal(first.pid(), Signal::STOP);
    fs::rename(sandbox.data_dir().join("hosts"), sandbox.path("swept")).unwrap();
    assert_contains(other.fails("GetTask", json!({ "taskId": id }), "unavailable"), "is alive");
    signal(first.pid(), Signal::CONT);
    let own_address = format!("unix://{}", first.socket.display());
    wait_until("it is found again", || {
        let seen = other.call("GetTask", json!({ "taskId": id }))["result"].take();
        assert_ne!(seen["status"], "interrupted");
        seen["host"] == own_address
    });

    owner.kill_plugin("process");
    owner.task_at_rest(&id);
    let later = owner.shell("true");
    assert_eq!(owner.task_at_rest(&later)["status"], "completed");
}

#[test]
fn a_restart_waits_for_what_a_killed_host_still_holds() {
    let sandbox = Sandbox::new(&[]);
    sandbox.serve().stop_with(Signal::KILL);
    // As a child does that the host was just starting, for longer than a live host would be waited for.
    let inherited = File::open(sandbox.socket().with_added_extension("lock")).unwrap();
    inherited.lock().unwrap();
    let mut next = start(sandbox.command(&["serve"]).stdin(Stdio::null()));
    std::thread::sleep(Duration::from_millis(600));
    inherited.unlock().unwrap();
    let mut line = String::new();
    BufReader::new(next.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert_contains(line, "listening on");
    signal(next.id(), Signal::TERM);
    assert!(next.wait().unwrap().success());
}

#[test]
fn with_few_descriptors_every_client_hears_an_answer_and_tasks_still_run() {
    let sandbox = Sandbox::with_tasks();
    let token = sandbox.token(&["me"]);
    sandbox.configure("listeners.tcp = { address = 0, auth = 'none' }\nlisteners.http.address = 0");
    let host = sandbox.serve_after("ulimit -n 128");
    let mut early = host.connect();
    let mut crowd: Vec<_> = (0..300)
        .map(|index| if index % 2 == 0 { Peer::before_ack(&host.socket) } else { host.knock() })
        .collect();
    let greetings: Vec<_> =
        crowd.iter_mut().map(|peer| peer.next_frame().expect("it heard nothing")).collect();
    let count =
        |is_kind: fn(&Value) -> bool| greetings.iter().filter(|frame| is_kind(&frame["data"])).count();
    let (served, refused) =
        (count(|data| data["type"] == "Ack"), count(|data| data["error"]["code"] == "overloaded"));
    assert!(served > 30 && served + refused == 300, "{served} were served and {refused} refused");

    // Those that were refused have left gaps below the reserve.
    let is_refused = |peer: &mut Peer| peer.next_frame().unwrap()["data"]["type"] != "Ack";
    wait_until("there is no room", || is_refused(crowd.push_mut(Peer::before_ack(&host.socket))));
    sandbox.run(&["status"]).failed_with(&["file descriptors", "ulimit -n"]);
    assert_contains(host.http(&token).get("/global/health").failed(429, "overloaded"), "file descriptors");
    let task = early.shell("echo ran");
    assert_eq!(early.task_at_rest(&task)["status"], "completed");
    drop(crowd);
    wait_until("there is room again", || sandbox.run(&["status"]).code == Some(0));
}

#[test]
fn a_client_hears_why_even_when_every_descriptor_is_in_use() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.serve();
    let _connected = host.connect();
    let is_open = |number: &u64| fs::symlink_metadata(format!("/proc/{}/fd/{number}", host.pid())).is_ok();
    let _shortage = Shortage::at((0..).find(|number| !is_open(number)).unwrap(), Resource::Nofile, &host);
    for _ in 0..3 {
        assert_eq!(
            Peer::before_ack(&host.socket).next_frame().unwrap()["data"]["error"]["code"],
            "overloaded"
        );
    }
}

#[test]
fn the_runtime_directory_can_be_the_data_directory_too() {
    for mode in [0o700, 0o755] {
        let sandbox = Sandbox::new(&[]);
        let (directory, socket) = (sandbox.path("run/hotplate"), sandbox.path("own.sock"));
        fs::create_dir_all(&directory).unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(mode)).unwrap();
        let flags = ["--data-dir", directory.to_str().unwrap(), "--socket", socket.to_str().unwrap()];
        let host = sandbox.serve_with(sandbox.command(&["serve"]).args(flags));
        assert_eq!(host.connect().status()["pid"], host.pid());
    }
}
