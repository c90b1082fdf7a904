//! Tasks that an agent starts.

use crate::support::*;

fn delegating(prompt: &str) -> String {
    using("RunSubtask", json!({ "text": prompt }))
}

fn child_of(peer: &mut Peer, parent: &str) -> String {
    wait_for("it has a sub-task", || peer.task(parent)["runningSubtasks"][0].as_str().map(String::from))
}

#[test]
fn a_subtask_has_its_own_approvals_and_events_and_its_result_goes_back() {
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], "plugins.acp.max_agents = 1").served();
    let parent =
        peer.start_task(&delegating(&asking(command_call("ls"))), json!({ "tools": ["RunSubtask"] }));
    assert_eq!(body_of(&peer.pending_ask(&parent))["tool"], "newTask");
    peer.decide(&parent, true);
    let child = child_of(&mut peer, &parent);
    assert_eq!(peer.pending_ask(&child)["text"], "ls");
    assert_eq!(peer.task(&child)["parentTaskId"], parent);
    // As Roo Code's clients answer, with no task named.
    peer.ok("PressPrimaryButton", json!(null));
    let answer: Value = serde_json::from_str(&peer.ending(&parent).unwrap()).unwrap();
    assert_eq!(answer[0], json!({ "taskId": child, "result": "[allow_once]" }));
    assert_eq!(peer.said(&parent, "subtask_result"), ["[allow_once]"]);

    let events = peer.events_so_far();
    let payloads = |name: &str| {
        Value::from_iter(events.iter().filter(|event| event.name == name).map(|event| event.payload.clone()))
    };
    for name in ["taskSpawned", "taskDelegated", "taskDelegationResumed"] {
        assert_eq!(payloads(name), json!([[parent, child]]), "{name}");
    }
    for name in ["taskFocused", "taskPaused", "taskUnpaused"] {
        assert_eq!(payloads(name), json!([[parent]]), "{name}");
    }
    assert_eq!(payloads("taskDelegationCompleted"), json!([[parent, child, "[allow_once]"]]));
    let completed = payloads("taskCompleted");
    let ends = [0, 1].map(|at| json!([completed[at][0], completed[at][3]["isSubtask"]]));
    assert_eq!(ends, [json!([child, true]), json!([parent, false])]);
    assert_eq!(peer.ok("GetTask", json!(null))["taskId"], parent);
}

#[test]
fn a_cancel_goes_down_and_a_failure_goes_up() {
    let sandbox = Sandbox::with_agent(&[], "");
    let host = sandbox.serve();
    let (mut peer, endless) = (host.connect(), script(json!([["await cancel"]])));
    let parent = peer.start_task(&delegating(&delegating(&endless)), trusted_with(&["RunSubtask"]));
    let child = child_of(&mut peer, &parent);
    let grandchild = child_of(&mut peer, &child);
    peer.ok("CancelTask", json!(parent));
    for id in [parent, child, grandchild] {
        assert_eq!(peer.task_at_rest(&id)["status"], "cancelled");
    }
    let parent = peer.start_task(&delegating(&endless), trusted_with(&["RunSubtask"]));
    let child = child_of(&mut peer, &parent);
    peer.ok("CancelTask", json!(child));
    assert_eq!(peer.ending(&parent).unwrap(), format!("[failed: the sub-task {child} was cancelled]"));
    let failing = delegating(&script(json!([["exit"]])));
    assert_contains(peer.run_task(&failing, trusted_with(&["RunSubtask"])).unwrap(), "status 3");
}

#[test]
fn a_crash_leaves_no_subtask_running() {
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    for plugin in ["acp", "tasks"] {
        let parent =
            peer.start_task(&delegating(&script(json!([["await cancel"]]))), trusted_with(&["RunSubtask"]));
        let child = child_of(&mut peer, &parent);
        let generation = peer.plugin(plugin)["generation"].take();
        peer.kill_plugin(plugin);
        wait_until("it has restarted", || {
            Some(peer.plugin(plugin))
                .is_some_and(|now| now["generation"] != generation && now["state"] == "active")
        });
        for id in [parent, child] {
            assert_ne!(peer.task_at_rest(&id)["status"], "completed");
        }
    }
}

#[test]
fn depth_number_and_mode_are_limited() {
    let sandbox =
        Sandbox::with_agent(&[], "plugins.tasks.max_subtask_depth = 1\nplugins.tasks.max_subtasks = 2");
    let host = sandbox.serve();
    let mut peer = host.connect();
    let mut outcome = |prompt: String| peer.run_task(&prompt, trusted_with(&["RunSubtask"])).unwrap();
    assert_contains(outcome(delegating(&delegating("hello"))), "plugins.tasks.max_subtask_depth");
    let step = json!(["tool", "RunSubtask", { "text": "hello" }]);
    assert_contains(outcome(script(json!([step, step, step]))), "a turn may start 2 sub-tasks");
    assert_contains(
        outcome(using("RunSubtask", json!({ "text": "hello", "mode": "careful" }))),
        "no mode `careful`",
    );
    assert_eq!(peer.ok("ListTasks", json!({}))["tasks"].as_array().unwrap().len(), 2 + 3 + 1);
}

#[test]
fn run_answers_for_the_subtask_and_ends_with_its_own_task() {
    let (sandbox, prompt) = (Sandbox::with_agent(&[], ""), delegating(&asking(command_call("ls"))));
    let answer = sandbox.run(&["run", "--yes", "--sandbox=off", "--tool", "RunSubtask", &prompt]).json();
    assert_eq!(answer[0]["result"], "[allow_once]");
    let (mut terminal, mut run) = Terminal::run(&sandbox, &["--tool", "RunSubtask", &prompt]);
    for (asked, typed) in [("sub-task", "y"), ("The agent of a sub-task wants to run: ls", "n")] {
        assert_contains(terminal.until("Allow it?"), asked);
        terminal.types(typed);
    }
    terminal.until("[reject_once]");
    assert!(run.wait().unwrap().success());
}
