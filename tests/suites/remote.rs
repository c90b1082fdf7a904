//! A host that an editor owns, and the command line against one that is elsewhere.

use std::path::Path;

use crate::support::*;

#[test]
fn every_verb_that_uses_a_host_works_over_the_network() {
    for flag in ["--tcp", "--http"] {
        let (server, laptop) = (Sandbox::with_tasks(), Sandbox::new(&[]));
        let mut host =
            server.serve_with(server.command(&["serve", flag, "0"]).env("HOTPLATE_TOKEN", "secret"));
        let url = host.listeners[0].clone();
        let run = |args: &[&str]| laptop.run_remote(&url, "secret", args);
        let below = server.directory("work/below");

        assert_contains(run(&["status"]).succeeded(), &url);
        let task = run(&["run", "--json", "--runner", "shell", "--workspace", "below", "pwd"]).json();
        assert_eq!(task["result"], format!("{below}\n"));
        let id = text(&task["taskId"]);
        assert_eq!(run(&["resume", &id, "echo again"]).succeeded(), "again\n");
        assert_contains(run(&["task", "list", "--workspace", "below"]).succeeded(), &id);
        assert_contains(run(&["task", "show", &id]).succeeded(), "again");
        run(&["task", "cancel", &id]).succeeded();
        run(&["task", "delete", &id]).succeeded();

        let library = artifact(PROBE).display().to_string();
        assert_contains(run(&["plugin", "inspect", &library]).succeeded(), "Where");
        run(&["call", "Where"]).failed_with(&["unknown_command"]);
        laptop.write("work/notes.so", "no library");
        run(&["plugin", "add", "notes.so"]).failed_with(&["not a shared library", "nothing was added"]);
        run(&["plugin", "add", &library]).succeeded();
        assert!(server.path("plugins/libprobe.so").exists() && !laptop.path("plugins/libprobe.so").exists());
        assert_eq!(run(&["call", "-C", "below", "Where"]).json()["directory"], below);
        assert_eq!(run(&["plugin", "reload", "probe", "--json"]).json()["generation"], 2);
        run(&["plugin", "remove", "probe"]).succeeded();
        assert!(!run(&["plugin", "list"]).succeeded().contains("probe"));

        let mut events = start(
            laptop
                .command(&["events", "taskDeleted", "--since", "0", "--connect", &url])
                .env("HOTPLATE_TOKEN", "secret"),
        );
        let mut line = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(events.stdout.as_mut().unwrap()), &mut line)
            .unwrap();
        assert_contains(line, &id);
        events.kill().and_then(|()| events.wait()).unwrap();

        let limited =
            run(&["token", "create", "ci", "--grant", "shell", "--directory", "below", "--event", "message"])
                .succeeded();
        assert_eq!(
            laptop.run_remote(&url, &limited, &["run", "--runner", "shell", "pwd"]).succeeded(),
            format!("{below}\n")
        );
        laptop.run_remote(&url, &limited, &["stop"]).failed_with(&["needs the grant `admin`"]);
        let narrow = run(&["token", "create", "reader", "--command", "GetTask"]).succeeded();
        laptop
            .run_remote(&url, &narrow, &["call", "ListTasks", "--limit", "1"])
            .failed_with(&["no command `ListTasks`", "this token may not call it"]);
        run(&["token", "revoke", "ci"]).succeeded();
        laptop.run_remote(&url, &limited, &["status"]).failed_with(&[&url, "is not valid"]);
        run(&["config", "show"]).failed_with(&["takes no --connect"]);
        run(&["stop"]).succeeded();
        assert!(host.wait().success());
        run(&["run", "true"]).failed_with(&["the connection was refused"]);
        assert!(!laptop.data_dir().join("store.sqlite").exists());
    }
}

#[test]
fn status_says_why_it_cannot_connect() {
    let sandbox = Sandbox::new(&[]);
    sandbox.run(&["status"]).failed_with(&["there is no socket"]);
    let mut host = sandbox.serve_with(&mut sandbox.command(&["serve", "--tcp", "0", "--http", "0"]));
    let (tcp, http) = (host.address("tcp"), host.address("http"));
    for (url, problem) in [
        (format!("tcp://{tcp}"), "needs a token in HOTPLATE_TOKEN"),
        (format!("http://{http}"), "needs a token in HOTPLATE_TOKEN"),
        (format!("http://{tcp}"), "check the URL's scheme"),
        (format!("tcp://{http}"), "check the URL's scheme"),
        (format!("tls://{tcp}"), "check the URL's scheme"),
        (tcp.to_owned(), "the URL must start with"),
        ("tcp://127.0.0.1".to_owned(), "it has no port"),
        (format!("http://{http}/?token=secret"), &*format!("to http://{http}/: a token does not belong")),
        (format!("http://me:secret@{http}"), "does not belong in the URL"),
    ] {
        sandbox.run_remote(&url, "", &["status"]).failed_with(&[problem]);
    }
    host.stop_with(Signal::KILL);
    sandbox.run(&["status"]).failed_with(&["left over from one that has died"]);
}

#[test]
fn editors_each_start_a_host_that_is_listed_and_ends_with_them() {
    let sandbox = Sandbox::with_tasks();
    let editor = || {
        let script = format!("{:?} serve --http 127.0.0.1:0 --exit-with-parent & wait", artifact("hotplate"));
        sandbox
            .serve_with(sandbox.command_of(Path::new("sh"), &["-c", &script]).env("HOTPLATE_TOKEN", "secret"))
    };
    let mut editors = [editor(), editor()];
    let _apart =
        sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "apart.sock", "--data-dir", "apart"]));
    let all = sandbox.run(&["status", "--all"]).succeeded();
    assert_eq!(all.lines().count(), 4);
    for editor in &mut editors {
        assert_contains(&all, editor.url("http"));
        editor
            .http("secret")
            .call("StartNewTask", json!({ "text": "sleep 600", "configuration": { "runner": "shell" } }))
            .json();
        editor.stop_with(Signal::KILL);
        wait_until("its host has gone", || !editor.socket.exists());
    }
    assert_eq!(sandbox.count_named("sleep"), 0);
    assert_eq!(sandbox.run(&["status", "--all", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn a_host_whose_parent_has_already_gone_does_not_stay() {
    let sandbox = Sandbox::new(&[]);
    let script = format!(
        "({}; exec {:?} serve --exit-with-parent 2> ../log) &",
        until_exists("go"),
        artifact("hotplate")
    );
    let mut editor = sandbox.command_of(Path::new("setsid"), &["--wait", "sh", "-c", &script]);
    assert!(editor.status().unwrap().success());
    sandbox.write("work/go", "");
    wait_until("it has gone", || sandbox.processes().is_empty());
    assert_contains(std::fs::read_to_string(sandbox.path("log")).unwrap(), "has already ended");
}
