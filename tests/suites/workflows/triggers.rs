//! Webhooks and schedules.

use super::*;

/// GitHub's own example, with [`KEY`].
const BODY: &str = "Hello, World!";
const SIGNED: &str =
    "x-hub-signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

fn github(host: &Host, delivery: &str) -> Http {
    let headers = [SIGNED.into(), "X-GitHub-Event: ping".into(), format!("x-github-delivery: {delivery}")];
    Http { address: host.address("http").to_owned(), headers: headers.into() }
}

#[track_caller]
fn accepted(sender: &Http) -> Value {
    let response = sender.request("POST /webhooks/push", BODY);
    let (status, body) = (response.status, response.text());
    assert_eq!(status, 202, "{body}");
    serde_json::from_str(&body).unwrap()
}

pub fn a_delivery_is_stored_and_handled_once(mut stage: Stage) {
    let sender = github(&stage.host, "7");
    sender.request("POST /webhooks/push", "Hello, World?").failed(401, "unauthenticated");
    sender.with("x-hub-signature-256").request("POST /webhooks/push", BODY).failed(401, "unauthenticated");
    assert_eq!(stage.peer.runs(json!({})), [""; 0]);
    let run = std::thread::scope(|scope| {
        let [first, others @ ..] =
            [(); 4].map(|()| scope.spawn(|| accepted(&sender))).map(|it| it.join().unwrap());
        assert!(others.iter().all(|other| *other == first));
        first
    });
    stage.until_marked("gate", 1);
    stage.restart(Signal::KILL);
    stage.sandbox.write("work/gate", "");
    assert_eq!(stage.peer.result_of(&run), json!(["7", "ping", BODY]));
    assert_eq!(accepted(&github(&stage.host, "7")), run);
    assert_eq!(stage.peer.runs(json!({ "workflow": "Nap" })).len(), 1);
    assert_ne!(accepted(&github(&stage.host, "8")), run);
}

pub fn a_schedule_is_listed_and_run(mut stage: Stage) {
    let listed = |stage: &Stage| stage.sandbox.run(&["schedule", "list", "--json"]).json()[0].take();
    let leap = listed(&stage);
    assert_eq!(
        [&leap["name"], &leap["catchUp"], &leap["shared"], &leap["last"]],
        [&json!("leap"), &json!(true), &json!(true), &Value::Null]
    );
    // 02:30 in Tokyo.
    assert_eq!((leap["nextAt"].as_u64().unwrap() + 30_000) / 60_000 % 1440, 17 * 60 + 30);
    stage.sandbox.run(&["schedule", "run", "leap"]).succeeded();
    assert_eq!(listed(&stage)["last"]["outcome"], "completed");
    stage.sandbox.run(&["schedule", "run", "leap"]).failed_with(&["once is enough"]);
    stage.sandbox.run(&["schedule", "run", "lep"]).failed_with(&["no schedule `lep`", "leap"]);
    assert_eq!(listed(&stage)["last"]["error"], "once is enough");
    stage.restart(Signal::TERM);
    let table = stage.sandbox.run(&["schedule", "list"]).succeeded();
    assert_contains(&table, "30 2 29 2 * Asia/Tokyo, catches up, shared");
    assert!(table.ends_with(" failed\n"), "{table}");
    assert_eq!(stage.marks(), "leap, leap");
}

#[test]
fn deliveries_are_limited_in_size_and_rate_and_a_stranger_gets_nothing_else() {
    let mut stage = Stage::serve(sandbox_with(RUST, "limits.webhook_rate = 6"));
    let sender = github(&stage.host, "1").with("cookie: session=private");
    let run = accepted(&sender);
    let headers = stage.peer.ok("GetWorkflowRun", run)["input"]["headers"].take();
    assert_eq!((&headers["x-github-delivery"], &headers["cookie"]), (&json!("1"), &Value::Null));
    assert_contains(
        Response::from(sender.send("POST /webhooks/push", 2 << 20, "")).failed(413, "too_large"),
        "webhook_body",
    );
    for name in ["pull", "../commands/Nap", "%2e%2e%2fNap"] {
        assert_eq!(sender.request(&format!("POST /webhooks/{name}"), BODY).status, 404, "{name}");
    }
    sender.request("POST /commands/Nap", "{}").failed(401, "unauthenticated");
    stage.peer.fails("webhook/push", json!({ "headers": {}, "body": "" }), "forbidden");
    let mut statuses = std::iter::repeat_with(|| sender.request("POST /webhooks/push", BODY).status).take(20);
    assert_eq!(statuses.find(|&status| status != 202), Some(429));
}

#[test]
fn a_webhook_without_a_secret_does_not_load() {
    let sandbox = sandbox_with(RUST, "");
    let host = sandbox.configure("plugins.flows.key = ' '").serve();
    assert_contains(text(&host.connect().plugin("flows")["error"]), "the webhook `push` has an empty secret");
}

#[test]
#[ignore = "run by `tests/run workflows`"]
fn hosts_on_one_data_directory_take_each_turn_of_a_shared_schedule_once() {
    let sandbox = Sandbox::for_scripts(&[]);
    let ticking = "import time
from hotplate import cron
def tick(name):
    print(int(time.time()), file=open(name, 'a'), flush=True)
@cron('* * * * * *', shared=True)
def shared():
    tick('shared')
@cron('* * * * * *')
def own():
    tick('own')";
    sandbox.save("plugins/ticking.plugin.py", ticking);
    let other = sandbox.path("run/other.sock");
    let mut hosts = [
        sandbox.serve(),
        sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", other.to_str().unwrap()])),
    ];
    let ticks = |name: &str| {
        Vec::from_iter(
            sandbox
                .sh(&format!("touch {name}; cat {name}"))
                .lines()
                .map(|line| line.parse::<usize>().unwrap()),
        )
    };
    wait_until("both have ticked", || ticks("own").len() >= 10);
    hosts[0].stop_with(Signal::KILL);
    let before = ticks("shared").len();
    wait_until("the other goes on", || ticks("shared").len() > before + 1);
    let (shared, own) = (ticks("shared"), ticks("own"));
    // On a busy machine a run may be late, and so in the same second as the next.
    assert!(shared.len() <= shared.last().unwrap() - own[0].min(shared[0]) + 2, "{shared:?}");
}
