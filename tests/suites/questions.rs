//! An agent's questions and its plan, and waiting for a task.

use crate::support::*;

fn question() -> Value {
    json!({ "question": "Which port?", "suggestions": ["80", "443"] })
}

#[test]
fn a_question_waits_until_a_message_answers_it_and_is_never_approved_automatically() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "plugins.acp.silence_timeout = '1s'").served();
    let id = peer.start_task(&using("AskQuestion", question()), trusted_with(&["AskQuestion"]));
    let task = peer.ok("WaitTask", json!({ "taskId": id, "orAsk": true }));
    assert_eq!([&task["status"], &task["pendingAsk"]["ask"]], ["waiting", "followup"]);
    let asked = json!({ "question": "Which port?", "suggest": [{ "answer": "80" }, { "answer": "443" }] });
    assert_eq!(body_of(&task["pendingAsk"]), asked);
    // An agent that waits is not silent.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    let waiting = peer.send("WaitTask", json!(id));
    peer.ok("SendMessage", json!({ "text": "8080" }));
    let task = peer.result(waiting);
    assert_eq!([&task["status"], &task["result"]], ["completed", "[8080]"]);
    assert_eq!(peer.said(&id, "user_feedback"), ["8080"]);
    assert_contains(sandbox.run(&["task", "export", &id]).succeeded(), "**Question, answered:** Which port?");
    assert_contains(peer.fails("AskQuestion", question(), "forbidden"), "only a task's agent");
}

#[test]
fn a_question_outlasts_the_agents_own_time_out() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let steps = json!([
        ["begin tool", "AskQuestion", question()],
        ["await file", "late"],
        ["cancel tool"],
        ["tool", "describe_commands", {}],
        ["write", "gave up", ""]
    ]);
    let id = peer.start_task(&script(steps), json!({ "tools": ["AskQuestion"] }));
    peer.pending_ask(&id);
    sandbox.write("work/late", "");
    wait_until("it has given up", || sandbox.path("work/gave up").exists());
    assert_eq!(peer.task(&id)["status"], "waiting");
    peer.ok("SendMessage", json!({ "text": "8080" }));
    peer.ending(&id).unwrap();
    assert_eq!(sandbox.last_prompt(), "Your call of AskQuestion has ended after all. 8080");
}

#[test]
fn run_asks_at_a_terminal_and_without_one_says_that_it_cannot() {
    let (sandbox, prompt) = (Sandbox::with_agent(&[], ""), using("AskQuestion", question()));
    let (mut terminal, mut run) = Terminal::run(&sandbox, &["--tool", "AskQuestion", &prompt]);
    assert_contains(terminal.until("Your answer"), "Which port?\r\n  1. 80\r\n  2. 443");
    terminal.types("2");
    terminal.until("[443]");
    assert!(run.wait().unwrap().success());
    let unattended = sandbox.run(&["run", "--yes", "--sandbox=off", "--tool", "AskQuestion", &prompt]);
    assert_contains(&unattended.stderr, "not answered, because there is no terminal");
    assert_contains(unattended.succeeded(), "gave no answer");
}

#[test]
fn the_plan_is_kept_with_the_task_and_shown() {
    let sandbox = Sandbox::with_agent(&[], "");
    let plan = |status| json!(["update", { "sessionUpdate": "plan", "entries": [{ "content": "Read it", "status": status, "priority": "high" }] }]);
    let run = sandbox.run(&["run", &script(json!([plan("pending"), plan("pending"), plan("completed")]))]);
    assert_eq!(run.stderr.matches("Read it").count(), 2, "{run:?}");
    let host = sandbox.serve();
    let id = text(&host.connect().ok("ListTasks", json!({}))["tasks"][0]["taskId"]);
    assert_eq!(host.connect().task(&id)["plan"], json!([{ "content": "Read it", "status": "completed" }]));
    assert_contains(sandbox.run(&["task", "show", &id]).succeeded(), "[x] Read it");
}

#[test]
fn wait_task_answers_however_a_task_ends_and_also_over_http() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure("listeners.http.address = 0").serve();
    let (mut peer, http) = (host.connect(), host.http(&sandbox.token(&["ci"])));
    let id = peer.shell(&until_exists("go"));
    let waiting = peer.send("WaitTask", json!({ "taskId": id }));
    peer.ok("ReloadPlugin", json!({ "name": "tasks" }));
    assert!(!peer.has_heard_of(waiting));
    sandbox.write("work/go", "");
    let done = peer.result(waiting);
    assert_eq!(
        (&done["status"], done["result"].as_str()),
        (&json!("completed"), peer.said(&id, "completion_result").last().map(|text| &**text))
    );
    assert_eq!(http.call("WaitTask", json!({ "taskId": id })).json(), done);

    let id = peer.shell("exit 3");
    let failed = peer.ok("WaitTask", json!(id));
    assert!(failed["status"] == "failed" && failed["result"] == "" && text(&failed["error"]).contains('3'));
    let id = peer.shell("sleep 600");
    let waiting = peer.send("WaitTask", json!(id));
    peer.ok("CancelTask", json!(id));
    assert_eq!(peer.result(waiting)["status"], "cancelled");
    peer.fails("WaitTask", json!("absent"), "not_found");
}
