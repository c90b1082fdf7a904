//! The `process` plugin: `shell`, and configured command lines.

use crate::support::*;

/// A finished turn's status, output, and answer or error.
fn turn(peer: &mut Peer, runner: &str, prompt: &str) -> (String, String, String) {
    let id = peer.start_with(runner, prompt);
    let status = text(&peer.task_at_rest(&id)["status"]);
    let ending = peer.said(&id, if status == "completed" { "completion_result" } else { "error" });
    (status, peer.said(&id, "command_output").concat(), ending.concat())
}

#[test]
fn binary_output_and_a_split_character_are_survived() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let id = peer
        .shell(&format!(r"printf 'a\342\202'; {}; printf '\254 \377\000\014 \360\237'", until_exists("go")));
    assert_eq!(peer.event("say:command_output").message()["text"], "a");
    sandbox.write("work/go", "");
    assert_eq!(peer.task_at_rest(&id)["status"], "completed");
    assert_eq!(peer.said(&id, "command_output"), ["a€ \u{fffd}\0\x0c \u{fffd}"]);
}

#[test]
fn long_output_arrives_whole_in_bounded_messages() {
    let (_sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let id = peer.shell("seq 400000");
    let events = peer.events_until("taskCompleted");
    let expected: String = (1..=400_000).map(|line| format!("{line}\n")).collect();
    assert!(closed_text(&events, "say:command_output") == expected);
    let stored = peer.said(&id, "command_output");
    assert!(stored.concat() == expected && stored.iter().all(|message| message.len() <= 64 * 1024));
    assert!(closed_text(&events, "say:completion_result").ends_with("399999\n400000\n"));
}

#[test]
fn a_configured_command_line_gets_the_prompt_as_text() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox
        .configure(
            r#"
            [plugins.process.runners]
            argument.command = ["sh", "-c", 'printf "%s|%s" $# "$1"', "sh", "{prompt}"]
            input.command = ["cat"]
            deaf.command = ["true"]
            noisy.command = ["sh", "-c", "echo noise >&2; echo answer"]
            absent.command = ["no-such-program"]
            "#,
        )
        .serve();
    let mut peer = host.connect();
    let hostile = "a 'b' \"c\" $(touch ran) `touch ran`; touch ran\n{prompt} *";
    assert_eq!(turn(&mut peer, "argument", hostile).2, format!("1|{hostile}"));
    assert_contains(turn(&mut peer, "argument", "--help").2, "could be read as an option");
    // Larger than both pipes, so that it is written while the output is read.
    let large = hostile.repeat(20_000);
    assert!(turn(&mut peer, "input", &large).1 == large);
    assert_eq!(turn(&mut peer, "deaf", &large).0, "completed");
    assert!(!sandbox.path("work/ran").exists());
    let (_, output, answer) = turn(&mut peer, "noisy", "hi");
    assert_eq!((output.contains("noise"), &*answer), (true, "answer\n"));
    assert_contains(turn(&mut peer, "absent", "hi").2, "cannot start `no-such-program`: No such file");
}

#[test]
fn a_child_gets_only_the_environment_and_descriptors_meant_for_it() {
    let sandbox = Sandbox::with_tasks();
    sandbox.configure("[plugins.process]\npass_env = ['BUILD_*']\nenv.FIXED = 'yes'");
    let host = sandbox
        .serve_with(sandbox.command(&["serve"]).env("BUILD_NUMBER", "7").env("OPENROUTER_API_KEY", "secret"));
    let mut peer = host.connect();
    let names = turn(
        &mut peer,
        "shell",
        "env | cut -d= -f1 | grep -v -x -e PWD -e OLDPWD -e SHLVL -e _ | sort | xargs",
    )
    .1;
    assert_eq!(names, "BUILD_NUMBER FIXED HOME PATH XDG_RUNTIME_DIR\n");
    // The fourth is the listing's own.
    assert_eq!(turn(&mut peer, "shell", "ls /proc/self/fd").1, "0\n1\n2\n3\n");
}

#[test]
fn a_cancelled_turn_has_ended_before_the_next_starts() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let id = peer.shell("trap '' TERM; echo started; while :; do echo old >> log; sleep 0.01; done");
    peer.event("say:command_output");
    peer.ok("CancelTask", json!(null));
    peer.ok("SendMessage", json!({ "text": "echo new >> log" }));
    peer.task_at_rest(&id);
    wait_until("no child is left", || peer.status()["children"] == 0);
    assert!(std::fs::read_to_string(sandbox.path("work/log")).unwrap().ends_with("new\n"));
}

#[test]
fn a_variable_that_is_not_utf_8_reaches_a_command_and_an_agent() {
    let sandbox = Sandbox::with_agent(&[], "");
    sandbox.install(PROCESS, PROCESS);
    let host = sandbox.serve_after(r"export JAVA_HOME=$(printf '/caf\351')");
    let check = r#"[ "$JAVA_HOME" = "$(printf '/caf\351')" ]"#;
    host.connect().run_task(check, json!({ "runner": "shell" })).unwrap();
    assert_eq!(host.connect().run_task(&script(json!([["shell", check]])), json!({})), Ok("[true]".into()));
}

#[test]
fn an_agent_reaches_loopback_without_the_proxy_and_keeps_the_users_exceptions() {
    let all = ".corp,127.0.0.1,::1,[::1],a,localhost";
    let cases = [
        ("ALL_PROXY=p no_proxy='a, .corp'", all),
        ("http_proxy=p NO_PROXY=a no_proxy=.corp", all),
        ("HTTP_PROXY=p no_proxy='*'", "*"),
        ("A=b", ""),
    ];
    for (variables, expected) in cases {
        let sandbox = Sandbox::with_agent(&[], "");
        let host = sandbox.serve_after(&format!("export {variables}"));
        host.connect()
            .run_task(&script(json!([["shell", r#"printf %s "$no_proxy $NO_PROXY" > seen"#]])), json!({}))
            .unwrap();
        assert_eq!(
            std::fs::read_to_string(sandbox.path("work/seen")).unwrap(),
            format!("{expected} {expected}")
        );
    }
}

#[test]
fn a_keeper_serves_one_child_after_another_and_passes_nothing_on() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let mut look = |directory: &str| {
        let configuration = json!({ "runner": "shell", "workingDirectory": sandbox.directory(directory) });
        let said = peer.run_task("echo $PPID; basename $PWD; ls /dev/fd | wc -l", configuration).unwrap();
        Vec::from_iter(said.lines().map(str::to_owned))
    };
    let both = || Some([look("one"), look("two")]).filter(|[first, second]| first[0] == second[0]);
    let [first, second] = wait_for("a keeper is used twice", both);
    assert_eq!([&first[1], &second[1]], ["one", "two"]);
    assert_eq!(first[2], second[2]);
    // It may be resting still.
    let _ = rustix::process::kill_process(
        rustix::process::Pid::from_raw(first[0].parse().unwrap()).unwrap(),
        Signal::KILL,
    );
    wait_until("it has gone", || sandbox.count_named("hp-keeper") == 0);
    assert_ne!(look("one")[0], first[0]);
}
