//! A program's turn that fails, is cancelled or reaches a cap.

use crate::support::*;

#[test]
fn its_output_is_its_result_and_is_found() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    // The word is in no prompt.
    let failed =
        sandbox.run(&["run", "--runner", "shell", "--json", "seq 30000; printf 'mar%s' zipan; exit 3"]);
    let outcome: Value = serde_json::from_str(&failed.stdout).unwrap();
    assert_eq!((failed.code, &outcome["status"]), (Some(1), &json!("failed")));
    assert!(text(&outcome["result"]).ends_with("30000\nmarzipan"));
    let id = text(&outcome["taskId"]);
    assert_eq!(peer.ok("WaitTask", json!({ "taskId": id }))["result"], outcome["result"]);
    assert_eq!(peer.ok("ListTasks", json!({ "query": "marzipan" }))["tasks"][0]["taskId"], id);
    assert!(peer.said(&id, "completion_result").is_empty());

    peer.ok("SendMessage", json!({ "taskId": id, "text": "echo \0" }));
    assert_eq!(peer.ok("WaitTask", json!({ "taskId": id }))["result"], json!(null));
    peer.ok("DeleteTask", json!({ "taskId": id }));
    let holding = "SELECT count(*) FROM entries WHERE value LIKE '%marzipan%'";
    assert_eq!(sandbox.store().query_row(holding, [], |row| row.get::<_, u32>(0)).unwrap(), 0);
}

#[test]
fn its_end_is_told_only_once_its_processes_have_gone() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    for (stop, status) in [("CancelTask", "cancelled"), ("CloseTask", "cancelled"), ("", "failed")] {
        let configuration =
            json!({ "runner": "shell", "commandExecutionTimeout": u8::from(stop.is_empty()) });
        let id = peer.start_task("trap '' TERM; echo begun; sleep 600", configuration);
        wait_until("it has begun", || !peer.said(&id, "command_output").is_empty());
        if !stop.is_empty() {
            peer.send(stop, json!({ "taskId": id }));
        }
        let outcome = peer.ok("WaitTask", json!({ "taskId": id }));
        assert_eq!(sandbox.count_named("sleep"), 0, "{stop}");
        assert_eq!((&outcome["status"], &outcome["result"]), (&json!(status), &json!("begun\n")));
    }
}
