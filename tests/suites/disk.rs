//! A disk that is really full: a small tmpfs, in a mount namespace of the host's own.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::support::*;

#[test]
#[ignore = "needs a mount namespace; run by `tests/run disk`"]
fn a_full_disk_fails_new_work_clearly_and_destroys_nothing() {
    let sandbox = Sandbox::unconfigured();
    let data = sandbox.directory("home/.local/share/hotplate");
    let script = r#"mount -t tmpfs -o size=8m,mode=700 none "$1" && exec "$2" serve"#;
    let mut unshare = sandbox
        .command_of(Path::new("unshare"), &["--map-root-user", "--mount", "sh", "-c", script, "sh", &data]);
    let host = sandbox.serve_with(unshare.arg(artifact("hotplate")));
    let inside = Path::new(&format!("/proc/{}/root{data}", host.pid())).to_owned();
    let mut peer = host.connect();
    let earlier = peer.shell_to_rest("echo kept");
    peer.ok("CreateToken", json!({ "name": "earlier" }));
    let running = peer.shell(&format!("{}; seq 1000000", until_exists("go")));
    let sleeping = peer.shell("exec tail -f /dev/null");
    wait_until("it runs", || sandbox.count_named("tail") == 1);

    let filled = io::copy(&mut io::repeat(0), &mut File::create(inside.join("ballast")).unwrap());
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
    sandbox.write("work/go", "");
    let is_the_error = |event: &Event| event.label() == "say:error" && event.payload[0]["taskId"] == running;
    assert_contains(
        text(&peer.events_until_one(is_the_error).pop().unwrap().message()["text"]),
        "disk is full",
    );
    let start =
        json!({ "text": format!("true {}", "x".repeat(1 << 20)), "configuration": { "runner": "shell" } });
    assert_contains(peer.fails("StartNewTask", start, "unavailable"), "disk is full");
    assert_contains(peer.fails("CreateToken", json!({ "name": "later" }), "unavailable"), "No space left");
    assert_eq!(peer.ok("ListTokens", json!(null)).to_string().matches("\"name\"").count(), 1);
    assert_eq!(peer.said(&earlier, "command_output"), ["kept\n"]);
    let task = peer.task(&running);
    assert_contains(text(&task["error"]), "disk is full");
    assert_ne!(task["crashed"], true);
    // A small write may still fit in the store's log, so a few of them fill that too.
    wait_until("no write succeeds", || {
        peer.call("ResumeTask", json!(earlier))["error"]["code"] == "unavailable"
    });
    peer.ok("CancelTask", json!(sleeping));
    wait_until("its process has ended", || sandbox.count_named("tail") == 0);

    fs::remove_file(inside.join("ballast")).unwrap();
    peer.ok("ResumeTask", json!({ "taskId": running, "text": "echo again" }));
    assert_eq!(peer.ending(&running), Ok("again\n".into()));
    assert_contains(peer.said(&running, "error").concat(), "disk is full");
    peer.task_at_rest(&running);
    for name in ["store.sqlite", "store.sqlite-wal"] {
        fs::copy(inside.join(name), sandbox.path(name)).unwrap();
    }
    let store = rusqlite::Connection::open(sandbox.path("store.sqlite")).unwrap();
    assert_eq!(store.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

#[test]
#[ignore = "needs a mount namespace and /dev/fuse; run by `tests/run disk`"]
fn a_mount_that_hangs_holds_up_only_the_calls_that_need_it() {
    let sandbox = Sandbox::with_probe();
    let (hung, healthy) = (sandbox.directory("hung"), sandbox.directory("healthy"));
    std::os::unix::fs::symlink(&healthy, sandbox.path("work/link")).unwrap();
    // Nothing ever reads the device, so whatever looks into the mount waits.
    let script = r#"exec 9<>/dev/fuse && mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hung "$1" && exec "$2" serve"#;
    let mut unshare = sandbox
        .configure("limits.call_timeout = '2s'")
        .command_of(Path::new("unshare"), &["--map-root-user", "--mount", "sh", "-c", script, "sh", &hung]);
    let mut host = sandbox.serve_with(unshare.arg(artifact("hotplate")));
    let (mut stuck, mut other) = (host.connect(), host.connect());
    let library = format!("{hung}/libgreet.so");
    other.send("TryPlugin", json!({ "path": library }));
    other.send("CreateToken", json!({ "name": "stuck", "directories": [library] }));
    stuck.directory = Some(format!("{hung}/project"));
    let call = stuck.send("Where", json!(null));

    other.directory = Some("link".into());
    assert_eq!(other.ok("Where", json!(null))["directory"], healthy);
    assert_contains(stuck.failure(call, "timeout"), "the file system did not answer");
    stuck.directory = None;
    stuck.fails("Fault", json!("abort"), "plugin_crashed");
    assert_eq!(other.ok("Build", json!(null)), "first");
    assert!(host.stop_with(Signal::TERM).success());
}
