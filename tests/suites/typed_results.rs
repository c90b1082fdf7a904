//! `outputSchema`.

use crate::support::*;

fn schema() -> Value {
    json!({ "type": "object", "properties": { "count": { "type": "integer", "minimum": 1 } }, "required": ["count"] })
}

fn submitting(counts: &[Value]) -> String {
    script(counts.iter().map(|count| json!(["tool", "SubmitResult", { "count": count }])).collect())
}

fn outcome(peer: &mut Peer, prompt: &str, schema: Value) -> Value {
    let id = peer.start_task(prompt, json!({ "outputSchema": schema }));
    peer.ok("WaitTask", json!({ "taskId": id }))
}

#[test]
fn an_agent_is_told_what_is_wrong_and_has_three_tries() {
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let third = outcome(&mut peer, &submitting(&[json!("two"), json!(0), json!(2)]), schema());
    assert_eq!(third["output"], json!({ "count": 2 }), "{third}");
    assert_contains(peer.said(&text(&third["taskId"]), "text").concat(), "/count");

    let fourth = outcome(&mut peer, &submitting(&[json!(0), json!(0), json!(0), json!(2)]), schema());
    assert_contains(text(&fourth["error"]), "after 3 tries");
    assert_eq!(fourth["output"], Value::Null);
}

#[test]
fn an_agent_that_submits_nothing_is_reminded_unless_its_answer_is_the_result() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let silent = outcome(&mut peer, &script(json!([["say", "Two."]])), schema());
    assert_contains(text(&silent["error"]), "no result was submitted");
    assert_eq!(sandbox.agent_received("session/prompt").len(), 3);
    assert_eq!(
        outcome(&mut peer, &script(json!([["say", "{\"count\": 2}"]])), schema())["output"]["count"],
        2
    );
    let list = using("SubmitResult", json!({ "data": [1, 2] }));
    assert_eq!(outcome(&mut peer, &list, json!({ "type": "array" }))["output"], json!([1, 2]));
}

#[test]
fn run_prints_only_the_result_and_refuses_a_schema_that_cannot_be_used() {
    let sandbox = Sandbox::with_tasks();
    let run = |line| sandbox.run(&["run", "--runner", "shell", "--output-schema", "schema.json", line]);
    sandbox.write("work/schema.json", format!("\u{feff}{:#}\n", schema()).replace('\n', "\r\n"));
    assert_eq!(run("echo '{\"count\": 2}'").json(), json!({ "count": 2 }));
    run("echo '{\"count\": 0}'").failed_with(&["/count", "outputSchema"]);
    let elsewhere = json!({ "$ref": format!("file://{}", sandbox.path("work/other.json").display()) });
    sandbox.write("work/other.json", "{}");
    for (bad, why) in [
        ("{".into(), "schema.json"),
        (json!({ "type": "thing" }).to_string(), "JSON Schema"),
        (elsewhere.to_string(), "JSON Schema"),
    ] {
        sandbox.write("work/schema.json", bad);
        run("touch ran").failed_with(&[why]);
    }
    assert!(!sandbox.path("work/ran").exists());
}
