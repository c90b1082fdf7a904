//! The command line.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use crate::support::*;

fn run_shell(script: &str) -> [&str; 4] {
    ["run", "--runner", "shell", script]
}

fn read_line(pipe: &mut Option<impl Read>) -> String {
    let mut line = String::new();
    // One byte at a time, so that what follows the line stays in the pipe.
    BufReader::with_capacity(1, pipe.as_mut().unwrap()).read_line(&mut line).unwrap();
    line
}

fn start_and_await_output(command: &mut std::process::Command) -> Child {
    let mut run = start(command);
    assert_eq!(read_line(&mut run.stdout), "started\n");
    run
}

fn latest_task(sandbox: &Sandbox) -> Value {
    sandbox.run(&["task", "list", "--json"]).json()[0].clone()
}

#[track_caller]
fn assert_cleaned_up(sandbox: &Sandbox) {
    assert_eq!((sandbox.processes(), sandbox.runtime_files()), (vec![], 0));
}

#[test]
fn run_streams_a_task_exits_with_its_outcome_and_cleans_up() {
    let sandbox = Sandbox::with_tasks();
    let run = start_and_await_output(
        &mut sandbox.command(&run_shell(&format!("echo started; {}; pwd", until_exists("go")))),
    );
    sandbox.write("work/go", "");
    assert_eq!(Finished::wait(run).succeeded(), format!("{}\n", sandbox.directory("work")));
    sandbox.run(&run_shell("exit 3")).failed_with(&["exited with status 3"]);
    sandbox.run(&["run", "--workspace", "absent", "ls"]).failed_with(&["absent", "No such file"]);
    assert_cleaned_up(&sandbox);
}

#[test]
fn a_prompt_comes_from_a_file_or_standard_input_and_the_output_has_three_formats() {
    let sandbox = Sandbox::with_tasks();
    sandbox
        .configure("plugins.tasks.default_runner = 'shell'")
        .write("work/prompt", "\u{feff}echo one\r\necho two\r\n");
    assert_eq!(sandbox.run(&["run", "--prompt-file", "prompt"]).succeeded(), "one\ntwo\n");

    let mut piped = start(sandbox.command(&["run", "--output-format", "json"]).stdin(Stdio::piped()));
    piped.stdin.take().unwrap().write_all(b"echo piped").unwrap();
    let outcome = Finished::wait(piped).json();
    assert_eq!(
        (&outcome["status"], &outcome["result"], &outcome["taskId"]),
        (&json!("completed"), &json!("piped\n"), &latest_task(&sandbox)["taskId"])
    );

    let failed = sandbox.run(&["run", "--output-format", "stream-json", "exit 3"]);
    let lines: Vec<Value> = failed.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (first, last) = (&lines[0], lines.last().unwrap());
    assert_eq!(
        (failed.code, &first["eventName"], &last["type"], &last["status"]),
        (Some(1), &json!("taskCreated"), &json!("result"), &json!("failed"))
    );
}

#[test]
fn an_interrupt_cancels_the_task_and_the_printed_command_resumes_it() {
    for (how, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = Sandbox::with_tasks();
        let mut command = sandbox.command(&run_shell("echo started; sleep 600"));
        let run = start_and_await_output(command.args(["--data-dir", "my data"]).process_group(0));
        // To the whole group, as a terminal does it.
        rustix::process::kill_process_group(rustix::process::Pid::from_child(&run), how).unwrap();
        let finished = Finished::wait(run);
        assert_eq!(finished.code, Some(code), "{finished:?}");
        assert_contains(&finished.stderr, "was cancelled");
        assert_cleaned_up(&sandbox);

        let hint =
            finished.stderr.split("to continue it: hotplate").nth(1).unwrap().replace("TEXT", "'echo again'");
        let mut pasted = sandbox.command_of(
            "sh".as_ref(),
            &["-c", &format!("\"$0\" {hint}"), artifact("hotplate").to_str().unwrap()],
        );
        assert_eq!(Finished::of(pasted.current_dir(sandbox.path("home"))).succeeded(), "again\n");
    }
}

#[test]
fn a_private_host_goes_when_run_is_killed() {
    let sandbox = Sandbox::with_tasks();
    let mut run = start_and_await_output(&mut sandbox.command(&run_shell("echo started; sleep 600")));
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("nothing is left", || sandbox.processes().is_empty());
    let task = latest_task(&sandbox);
    assert_eq!(task["status"], "interrupted");
    sandbox.run(&["resume", &text(&task["taskId"])]).failed_with(&["no TEXT was given", "was interrupted"]);
}

#[test]
fn two_runs_in_two_directories_do_not_disturb_each_other() {
    // On sockets of their own, and then both told to use the same one.
    for socket in ["", "../shared.sock"] {
        let sandbox = Sandbox::with_tasks();
        let [first, second] = ["first", "second"].map(|name| {
            let mut command =
                sandbox.command(&run_shell(&format!("echo started; {}; pwd", until_exists("go"))));
            start(command.current_dir(sandbox.directory(name)).env("ROO_CODE_IPC_SOCKET_PATH", socket))
        });
        let mut runs = [("first", first), ("second", second)];
        runs.iter_mut().for_each(|(_, run)| assert_eq!(read_line(&mut run.stdout), "started\n"));
        for (name, run) in runs {
            sandbox.write(&format!("{name}/go"), "");
            assert_eq!(Finished::wait(run).succeeded(), format!("{}\n", sandbox.directory(name)));
        }
        assert_cleaned_up(&sandbox);
    }
}

#[test]
fn run_uses_a_running_host_and_says_so() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.serve();
    let (mut watcher, elsewhere) = (host.connect(), sandbox.directory("elsewhere"));
    let run = Finished::of(sandbox.command(&run_shell("pwd")).current_dir(&elsewhere));
    assert_contains(&run.stderr, &format!("using the running host at {}", host.socket.display()));
    assert_eq!(
        (run.succeeded(), watcher.event("taskCompleted").envelope["directory"].take()),
        (format!("{elsewhere}\n"), json!(elsewhere))
    );

    let apart = sandbox.run(&[&run_shell("true")[..], &["--data-dir", "apart"]].concat());
    assert_contains(apart.stderr, "another data directory");
    assert_eq!(watcher.ok("ListTasks", json!(null))["tasks"].as_array().unwrap().len(), 1);
}

#[test]
fn wait_for_client_holds_the_task_until_a_watcher_has_connected() {
    let sandbox = Sandbox::with_tasks();
    let socket = sandbox.path("given.sock");
    let mut run = start(
        sandbox
            .command(&run_shell("echo hi"))
            .arg("--wait-for-client")
            .env("ROO_CODE_IPC_SOCKET_PATH", &socket),
    );
    assert_contains(read_line(&mut run.stderr), "waiting for a client");
    assert_eq!(latest_task(&sandbox), Value::Null);
    let seen = labels(&Peer::connect(&socket).events_until("taskIdle"));
    assert_eq!(
        (&*seen[0], Finished::wait(run).succeeded(), socket.exists()),
        ("taskCreated", "hi\n".to_owned(), false)
    );
}

#[test]
fn output_is_whole_for_a_reader_too_slow_for_the_events() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("limits.client_output = '256 KiB'\nlimits.event_ring = '256 KiB'").serve();
    let run = start_and_await_output(
        &mut sandbox.command(&run_shell(&format!("echo started; {}; seq 500000", until_exists("go")))),
    );
    let mut peer = host.subscribe(&[]);
    sandbox.write("work/go", "");
    wait_until("the task has ended with its output unread", || {
        peer.ok("GetTask", json!(null))["status"] == "completed"
    });
    assert!(peer.status()["disconnects"]["slow_reader"].as_u64() >= Some(1), "its events were cut off");
    assert!(
        Finished::wait(run).succeeded() == (1..=500_000).map(|line| format!("{line}\n")).collect::<String>()
    );
}

#[test]
fn a_closed_pipe_cancels_the_task() {
    let sandbox = Sandbox::with_tasks();
    let mut run =
        start_and_await_output(&mut sandbox.command(&run_shell("while echo started; do sleep 0.01; done")));
    run.stdout = None;
    assert_eq!(
        (Finished::wait(run).code, latest_task(&sandbox)["status"].take()),
        (Some(141), json!("cancelled"))
    );
}

#[test]
fn task_verbs_need_no_running_host_and_reach_another_runs_task() {
    let sandbox = Sandbox::with_tasks();
    let run = start_and_await_output(&mut sandbox.command(&run_shell("echo started\nsleep 600 # \x1b[2J")));
    let id = text(&latest_task(&sandbox)["taskId"]);
    let listed = sandbox.run(&["task", "list"]).succeeded();
    assert!(
        listed.lines().count() == 2 && listed.contains("running") && !listed.contains('\x1b'),
        "{listed}"
    );
    sandbox.run(&["task", "delete", &id]).failed_with(&["conflict"]);
    assert_contains(sandbox.run(&["task", "cancel", &id]).succeeded(), "is now cancelled");
    Finished::wait(run).failed_with(&["was cancelled"]);

    assert_contains(sandbox.run(&["task", "show", &id]).succeeded(), "[say:command_output]\nstarted\n");
    assert_eq!(sandbox.run(&["task", "show", &id, "--json"]).json()["messages"][1]["text"], "started\n");
    assert_eq!(sandbox.run(&["task", "list", "--json", "--workspace", "../home"]).json(), json!([]));
    sandbox.run(&["task", "delete", &id]).succeeded();
    sandbox.run(&["resume", &id, "true"]).failed_with(&["there is no task"]);
    assert_cleaned_up(&sandbox);
}

#[test]
fn a_detached_host_is_driven_by_the_other_verbs() {
    let sandbox = Sandbox::with_probe();
    sandbox.run(&["status"]).failed_with(&["no host is listening", "hotplate serve"]);
    assert_eq!(
        sandbox.run(&["serve", "--detach"]).succeeded(),
        format!("listening on unix://{}\n", sandbox.socket().display())
    );
    sandbox.run(&["serve", "--detach"]).failed_with(&["already running"]);

    let mut events = start(&mut sandbox.command(&["events", "ann*"]));
    assert_contains(read_line(&mut events.stderr), "subscribed");
    sandbox.run(&["call", "Announce", r#"{"text":"hi"}"#]).succeeded();
    assert_eq!(
        serde_json::from_str::<Value>(&read_line(&mut events.stdout)).unwrap()["payload"],
        json!({ "text": "hi" })
    );
    events.kill().unwrap();
    events.wait().unwrap();

    let elsewhere = sandbox.directory("elsewhere");
    assert_eq!(
        Finished::of(sandbox.command(&["call", "Where"]).current_dir(&elsewhere)).json()["directory"],
        elsewhere
    );
    assert_contains(sandbox.run(&["call", "Stream", "[2, 1]"]).stderr, r#"[1,"x"]"#);
    sandbox.run(&["call", "Echo", "{text: hi}"]).failed_with(&["not JSON"]);
    sandbox.run(&["call", "Ech"]).failed_with(&["did you mean `Echo`?", "unknown_command"]);
    assert_eq!(sandbox.run(&["plugin", "reload", "echo", "--json"]).json()["generation"], 2);
    assert_contains(sandbox.run(&["plugin", "list"]).succeeded(), "2           active  worker");
    assert_contains(sandbox.run(&["status"]).succeeded(), "libhotplate_probe.so");
    let completing = ["--", "hotplate", "run", "--wait"];
    let completed = Finished::of(sandbox.command(&completing).env("_HOTPLATE_COMPLETE", "fish"));
    assert_contains(completed.succeeded(), "--wait-for-client");

    sandbox.run(&["stop"]).succeeded();
    assert!(!sandbox.socket().exists());
    wait_until("the host has gone", || sandbox.processes().is_empty());
}

#[test]
fn run_reports_the_true_outcome_when_its_host_stops() {
    let sandbox = Sandbox::with_tasks();
    let mut host = sandbox.serve();
    let mut watcher = host.connect();
    // This one ends while its output is still waiting to be read.
    let unread = start(&mut sandbox.command(&run_shell("seq 100000")));
    watcher.event("taskIdle");
    let running = start(sandbox.command(&run_shell("sleep 600")).arg("--json"));
    watcher.event("taskStarted");
    host.stop_with(Signal::TERM);
    let interrupted = Finished::wait(running);
    assert_contains(&interrupted.stdout, r#""status":"interrupted""#);
    interrupted.failed_with(&["to continue it"]);
    assert_eq!(Finished::wait(unread).succeeded().lines().count(), 100_000);
    sandbox
        .run(&["resume", &text(&latest_task(&sandbox)["taskId"]), " "])
        .failed_with(&["the prompt is empty"]);
}

#[test]
fn call_takes_flags_from_the_commands_schema() {
    let sandbox = Sandbox::new(&[ECHO, TASKS]);
    let _host = sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "here"]));
    let call = |args: &[&str]| sandbox.run(&[&["call"], args, &["--socket", "here"]].concat());
    assert_eq!(call(&["Echo", "--text", "007"]).json(), json!({ "text": "007" }));
    assert_eq!(
        call(&["Echo", r#"{"text":"replaced"}"#, "--text=--json"]).json(),
        json!({ "text": "--json" })
    );
    assert_eq!(call(&["ListTasks", "--limit", "1"]).json(), json!({ "tasks": [] }));
    assert_contains(
        call(&["CancelTask", "--task-id", "nobody", "--json"]).stdout,
        "there is no task `nobody`",
    );
    let help = call(&["StartNewTask", "--help"]).succeeded();
    ["Starts a task", "--text <TEXT>", "The prompt. [required]", "--new-tab"]
        .iter()
        .for_each(|part| assert_contains(&help, part));
    let misspelt = call(&["Echo", "--txet", "hi"]);
    assert_eq!((misspelt.code, misspelt.stderr.contains("'--text'")), (Some(2), true), "{misspelt:?}");
    call(&["Ecoh", "--text", "hi"]).failed_with(&["did you mean `Echo`?"]);
    assert_contains(sandbox.run(&["call", "--help"]).succeeded(), "COMMAND --help");
}

#[test]
fn inspect_prints_a_manifest_and_whether_the_library_can_be_loaded() {
    let sandbox = Sandbox::new(&[ECHO]);
    let inspect = |library: &str, flags: &[&str]| {
        sandbox.write("work/lib.so", fs::read(artifact(library)).unwrap());
        sandbox.run(&[&["plugin", "inspect", "lib.so"], flags].concat())
    };
    assert_contains(inspect(ECHO, &[]).succeeded(), "command  Echo       Returns its text.");
    let probe = inspect(PROBE, &["--json"]).json();
    assert_eq!(
        (&probe["loadable"], &probe["manifest"]["name"], &probe["manifest"]["hook"]),
        (&json!(true), &json!("probe"), &json!(true))
    );
    inspect("libfixture_incompatible.so", &[]).failed_with(&["its ABI is not this host's"]);
    let _host = sandbox.configure("plugins.probe.second_build = 'claims Echo'").serve();
    inspect(PROBE_NEXT, &[]).failed_with(&["`Echo` belongs to the plugin `echo`"]);
}
