//! Claiming, guarding and releasing the Unix socket.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;

use crate::support::*;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_socket_and_the_store_are_private_whatever_the_umask() {
    let sandbox = Sandbox::new(&[]);
    let mut host = sandbox.serve_after("umask 0");
    let paths = [
        sandbox.socket(),
        sandbox.path("run/hotplate"),
        sandbox.data_dir(),
        sandbox.data_dir().join("store.sqlite"),
    ];
    assert_eq!(paths.map(|path| mode(&path)), [0o600, 0o700, 0o700, 0o600]);
    assert!(host.stop_with(Signal::TERM).success());
    assert_eq!(sandbox.runtime_files(), 0);
    assert_eq!(fs::read_dir(sandbox.data_dir().join("hosts")).unwrap().count(), 0);
}

#[test]
fn a_default_directory_that_others_can_enter_is_refused() {
    let sandbox = Sandbox::new(&[]);
    fs::set_permissions(sandbox.directory("run/hotplate"), Permissions::from_mode(0o777)).unwrap();
    sandbox.run(&["serve"]).failed_with(&["run/hotplate", "mode 0700"]);
}

#[test]
fn of_hosts_that_race_for_a_dead_socket_one_wins() {
    let sandbox = Sandbox::new(&[]);
    sandbox.serve().stop_with(Signal::KILL);
    assert!(sandbox.socket().exists());
    let mut racers: Vec<_> = (0..6).map(|_| start(&mut sandbox.command(&["serve"]))).collect();
    wait_until("five have given up", || {
        racers.retain_mut(|racer| racer.try_wait().unwrap().is_none());
        racers.len() == 1
    });
    wait_until("the last one listens", || sandbox.run(&["status"]).code == Some(0));
    assert_eq!(Peer::connect(&sandbox.socket()).ack["pid"], racers[0].id());
    sandbox.run(&["stop"]).succeeded();
    assert!(racers[0].wait().unwrap().success());
}

#[test]
fn another_programs_socket_or_file_is_left_alone() {
    let sandbox = Sandbox::new(&[]);
    let _listener = UnixListener::bind(sandbox.path("work/live")).unwrap();
    sandbox.write("work/notes", "precious");
    sandbox.run(&["serve", "--socket", "live"]).failed_with(&["another program is listening"]);
    sandbox.run(&["serve", "--socket", "notes"]).failed_with(&["not a socket"]);
    assert_eq!(fs::read_to_string(sandbox.path("work/notes")).unwrap(), "precious");
    assert_eq!(fs::read_dir(sandbox.path("work")).unwrap().count(), 2);
}

#[test]
fn a_path_that_is_too_long_is_explained() {
    let sandbox = Sandbox::new(&[]);
    let long = "s".repeat(120);
    sandbox.run(&["serve", "--socket", &long]).failed_with(&["bytes long", "107", "shorter"]);
    sandbox.run(&["status", "--socket", &long]).failed_with(&["longer than a socket's may be"]);
}

#[test]
fn another_user_is_refused_even_if_the_file_lets_them_in() {
    const NOBODY: u32 = 65534;
    if !rustix::process::geteuid().is_root() {
        return eprintln!(
            "skipped: another_user_is_refused_even_if_the_file_lets_them_in needs root, to be two users"
        );
    }
    // Here the host is the other user: root passes any file mode, so only the peer check can refuse it.
    let sandbox = Sandbox::new(&[]);
    let copy = sandbox.path("hotplate");
    sandbox.sh(&format!("cp {:?} {copy:?}; chown -R {NOBODY} ..", artifact("hotplate")));
    let host = sandbox.serve_with(sandbox.command_of(&copy, &["serve"]).uid(NOBODY));
    let mut peer = Peer::before_ack(&host.socket);
    peer.send("Shutdown", json!(null));
    let frames = peer.frames_until_closed();
    assert_eq!((frames.len(), &frames[0]["data"]["error"]["code"]), (1, &json!("forbidden")));
    sandbox.run(&["status"]).failed_with(&["another user is listening"]);
    Finished::of(sandbox.command_of(&copy, &["status"]).uid(NOBODY)).succeeded();
}
