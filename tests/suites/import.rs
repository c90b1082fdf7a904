//! Bringing in a Roo Code history.

use crate::support::*;

fn write_task(sandbox: &Sandbox, id: &str, messages: Value, summary: Value) {
    sandbox.write(&format!("storage/tasks/{id}/ui_messages.json"), format!("\u{feff}{messages:#}"));
    if !summary.is_null() {
        sandbox.write(&format!("storage/tasks/{id}/history_item.json"), summary.to_string());
    }
}

fn say(ts: u64, say: &str, text: &str) -> Value {
    json!({ "ts": ts, "type": "say", "say": say, "text": text })
}

fn ask(ts: u64, ask: &str) -> Value {
    json!({ "ts": ts, "type": "ask", "ask": ask })
}

#[test]
fn a_history_is_imported_once_and_its_tasks_can_be_listed_read_and_resumed() {
    let sandbox = Sandbox::with_agent(&[], "");
    let (project, work) = (sandbox.directory("project"), sandbox.directory("work"));
    let finished = json!([
        say(1000, "text", "Fix the build"),
        say(1000, "completion_result", "Fixed."),
        ask(1000, "completion_result"),
        ask(1500, "resume_completed_task")
    ]);
    write_task(
        &sandbox,
        "finished",
        finished,
        json!({ "task": "Fix the build", "workspace": project, "mode": "code", "tokensIn": 9, "tokensOut": 2, "totalCost": 0.25 }),
    );
    let open = json!({ "ts": 2002, "type": "say", "say": "text", "text": "I was saying", "partial": true });
    write_task(
        &sandbox,
        "old",
        json!([
            say(2000, "text", "Add tests"),
            say(2001, "api_req_started", r#"{"tokensIn":5,"cost":0.5}"#),
            7,
            open
        ]),
        json!(null),
    );
    write_task(
        &sandbox,
        "moved",
        json!([say(3000, "text", "Elsewhere")]),
        json!({ "workspace": "/no/such/place" }),
    );
    write_task(&sandbox, "empty", json!([]), json!(null));
    sandbox.write("storage/tasks/cut/ui_messages.json", r#"[{"ts":1,"#);
    sandbox.directory("storage/tasks/bare");

    let first = sandbox.run(&["task", "import", "../storage"]);
    assert_eq!(first.stdout, "3 imported, 0 already here, 3 unreadable\n");
    first.failed_with(&[
        "[1/6] skipped bare: cannot read ui_messages.json",
        "skipped cut: ui_messages.json is not valid JSON",
        "skipped empty: ",
        "imported finished\n",
        "imported moved: cannot use /no/such/place",
        "[6/6] imported old: 1 of its entries",
    ]);
    let tasks = sandbox.run(&["task", "list", "--json"]).json();
    let summary = |task: &Value| {
        json!([
            task["taskId"],
            task["status"],
            task["directory"],
            task["title"],
            task["tokenUsage"]["totalTokensIn"],
            task["tokenUsage"]["totalCost"]
        ])
    };
    let expected = json!([
        ["moved", "interrupted", work, "Elsewhere", 0, 0.0],
        ["old", "interrupted", work, "Add tests", 5, 0.5],
        ["finished", "completed", project, "Fix the build", 9, 0.25]
    ]);
    assert_eq!(tasks.as_array().unwrap().iter().map(summary).collect::<Value>(), expected);
    assert_eq!(
        sandbox.run(&["task", "show", "finished", "--json"]).json()["messages"].as_array().unwrap().len(),
        4,
        "messages with one time are all kept"
    );

    assert_eq!(sandbox.run(&["resume", "old", "Go on"]).succeeded(), "ok\n");
    assert_contains(
        sandbox.last_prompt(),
        "User: Add tests\n\nAssistant: I was saying\n</transcript>\n\nGo on",
    );
    let continued = sandbox.run(&["task", "show", "old"]).succeeded();
    let again = sandbox.run(&["task", "import", "../storage/tasks"]);
    assert_eq!(
        (&*again.stdout, sandbox.run(&["task", "show", "old"]).succeeded()),
        ("0 imported, 3 already here, 3 unreadable\n", continued)
    );
    assert_eq!(
        sandbox.run(&["task", "import", "../storage/tasks/old", "--json"]).json()["alreadyPresent"],
        1
    );
}

#[test]
fn a_directory_with_no_history_is_explained() {
    let sandbox = Sandbox::with_tasks();
    sandbox.run(&["task", "import", ".."]).failed_with(&["holds no Roo Code history"]);
    sandbox.run(&["task", "import", "absent"]).failed_with(&["absent", "No such file"]);
}
