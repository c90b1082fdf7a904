//! The units in config/systemd, and a host that systemd's own activator starts.

use std::os::unix::net::UnixDatagram;
use std::path::Path;

use crate::support::*;

#[test]
#[ignore = "needs systemd's programs; run by `tests/run systemd`"]
fn the_units_are_valid() {
    let sandbox = Sandbox::new(&[]);
    std::os::unix::fs::symlink(artifact("hotplate"), sandbox.directory("home/.cargo/bin") + "/hotplate")
        .unwrap();
    let mut verify = sandbox.command_of(Path::new("systemd-analyze"), &["--user", "verify"]);
    let units =
        ["hotplate.socket", "hotplate.service"].map(|unit| checkout().join("config/systemd").join(unit));
    assert_contains(std::fs::read_to_string(&units[1]).unwrap(), "\nOOMPolicy=continue\n");
    let verdict = Finished::of(verify.args(units));
    assert!(verdict.code == Some(0) && !verdict.stderr.contains("hotplate."), "{verdict:?}");
}

#[test]
#[ignore = "needs systemd's programs; run by `tests/run systemd`"]
fn the_first_connection_starts_a_host_that_reports_readiness_and_leaves_the_socket_to_systemd() {
    let sandbox = Sandbox::with_tasks();
    let (socket, notices) = (sandbox.socket(), sandbox.path("notices"));
    sandbox.directory("run/hotplate");
    let manager = UnixDatagram::bind(&notices).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut activator =
        sandbox.command_of(Path::new("systemd-socket-activate"), &["-E", "XDG_RUNTIME_DIR", "--listen"]);
    activator
        .arg(&socket)
        .arg(format!("--setenv=NOTIFY_SOCKET={}", notices.display()))
        .arg(artifact("hotplate"))
        .arg("serve");
    let host = start(&mut activator);
    wait_until("systemd listens", || std::os::unix::net::UnixStream::connect(&socket).is_ok());

    let descriptors = sandbox.run(&["run", "--runner", "shell", "ls -l /proc/$$/fd"]);
    assert_contains(&descriptors.stderr, "using the running host");
    assert!(!descriptors.succeeded().contains("socket:"));
    let mut notice = [0; 64];
    let length = manager.recv(&mut notice).unwrap();
    assert_eq!(notice[..length].trim_ascii(), b"READY=1");
    // What `ExecReload` runs.
    let new = sandbox.run(&["restart", "--json"]).json()["pid"].take();
    let length = manager.recv(&mut notice).unwrap();
    assert_eq!(notice[..length].trim_ascii(), format!("MAINPID={new}").as_bytes());
    assert!(!sandbox.run(&["run", "--runner", "shell", "ls -l /proc/$$/fd"]).succeeded().contains("socket:"));
    sandbox.run(&["stop"]).succeeded();
    assert_contains(Finished::wait(host).succeeded(), &format!("listening on unix://{}", socket.display()));
    assert!(socket.exists());
}
