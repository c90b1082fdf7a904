//! Hosts on a real nats-server.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use crate::support::*;

struct Member {
    peer: Peer,
    host: Host,
    sandbox: Sandbox,
}

/// With the built-in plugins. `table` may go on to other tables.
fn configured(url: &str, table: &str) -> Sandbox {
    let sandbox = Sandbox::unconfigured();
    sandbox.write("home/.config/hotplate/config.toml", format!("[plugins.nats]\nurl = '{url}'\n{table}"));
    sandbox
}

impl Member {
    fn join(nats: &Nats, name: &str, table: &str) -> Self {
        Self::serve(configured(&nats.url(), &format!("name = '{name}'\n{table}")), name)
    }

    /// Servers take a moment to find each other.
    fn join_once_ready(nats: &Nats) -> Self {
        let probe = configured(&nats.url(), "");
        wait_until("JetStream is ready", || probe.run(&["fleet", "status"]).code == Some(0));
        Self::join(nats, "a", WORKER)
    }

    fn serve(sandbox: Sandbox, name: &str) -> Self {
        for library in [ECHO, PROBE, "libhotplate_policy.so"] {
            sandbox.write(
                &format!("home/.local/share/hotplate/plugins/{library}"),
                fs::read(artifact(library)).unwrap(),
            );
        }
        let host = sandbox.serve();
        let mut peer = host.connect();
        wait_until("it is listed", || {
            peer.ok("GetFleet", json!({}))["hosts"].to_string().contains(&format!("\"{name}"))
        });
        Self { peer, host, sandbox }
    }

    fn submit(&mut self, id: &str, script: &str) {
        assert_eq!(self.peer.ok("SubmitToFleet", json!({ "task": shell_task(id, script) }))["queued"], true);
    }

    fn outcome(&mut self, id: &str) -> Value {
        let call = self.peer.send("WaitForFleet", json!({ "ids": [id] }));
        std::iter::repeat_with(|| self.peer.progress(call)["outcome"].take()).find(Value::is_object).unwrap()
    }

    fn tasks(&mut self) -> Vec<Value> {
        self.peer.ok("ListTasks", json!({ "limit": 500 }))["tasks"].as_array().unwrap().clone()
    }

    fn edit_settings(&self, from: &str, to: &str) {
        let file = "home/.config/hotplate/config.toml";
        self.sandbox.save(file, fs::read_to_string(self.sandbox.path(file)).unwrap().replace(from, to));
    }

    fn until_running(&mut self, count: usize) {
        wait_until("it runs them", || {
            self.tasks().iter().filter(|task| task["status"] == "running").count() >= count
        });
    }
}

const WORKER: &str = "capacity = 4\ngrants = ['shell']\n";

fn shell_task(id: &str, script: &str) -> Value {
    json!({ "id": id, "text": script, "configuration": { "runner": "shell" } })
}

fn lines(tasks: impl IntoIterator<Item = Value>) -> String {
    tasks.into_iter().map(|task| format!("{task}\n")).collect()
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn three_hundred_tasks_each_get_one_outcome_through_a_kill_a_reload_and_a_server_restart() {
    let mut nats = Nats::start("");
    let [mut killed, mut reloaded, _third] = ["a", "b", "c"].map(|name| Member::join(&nats, name, WORKER));
    let (laptop, gates) = (configured(&nats.url(), WORKER), nats.sandbox.directory("gates"));
    // Each hundred waits for its gate, so that every fault finds all three hosts at work.
    let script = |id: usize| format!("{}; echo {id}", until_exists(&format!("{gates}/{}", id / 100)));
    laptop.write("work/tasks.jsonl", lines((0..300).map(|id| shell_task(&format!("t{id}"), &script(id)))));
    assert_eq!(
        laptop.run(&["fleet", "submit", "tasks.jsonl"]).succeeded(),
        "300 submitted, 0 already known\n"
    );
    let waiting = start(&mut laptop.command(&["fleet", "wait", "tasks.jsonl", "--json"]));
    let open_gate = |nats: &Nats, gate: usize| nats.sandbox.write(&format!("gates/{gate}"), "");
    let until_outcomes = |nats: &Nats, count| {
        wait_until("they are recorded", || nats.messages("KV_hotplate_outcomes").len() >= count)
    };

    killed.until_running(4);
    killed.host.stop_with(Signal::KILL);
    open_gate(&nats, 0);
    until_outcomes(&nats, 80);
    reloaded.peer.ok("ReloadPlugin", json!({ "name": "nats" }));
    wait_until("the new generation has taken over", || reloaded.peer.status()["draining"] == json!([]));
    open_gate(&nats, 1);
    until_outcomes(&nats, 150);
    nats.stop(Signal::TERM);
    open_gate(&nats, 2);
    wait_until("its tasks end while the server is down", || {
        reloaded.tasks().iter().all(|task| task["status"] != "running")
    });
    nats.resume();

    let summary = Finished::within(3 * PATIENCE, waiting).json();
    assert_eq!((&summary["completed"], &summary["unfinished"]), (&json!(300), &json!(0)));
    wait_until("the queue is empty", || nats.messages("hotplate_tasks").is_empty());
    let recorded = nats.messages("KV_hotplate_outcomes");
    let results: BTreeMap<_, _> =
        recorded.iter().map(|(_, outcome)| (text(&outcome["id"]), text(&outcome["result"]))).collect();
    assert_eq!(results, (0..300).map(|id| (format!("t{id}"), format!("{id}\n"))).collect());
    // A second write to a key would have raised this.
    let bucket = nats.request("$JS.API.STREAM.INFO.KV_hotplate_outcomes", None, "").unwrap();
    assert_eq!(bucket["state"]["last_seq"], 300);
    assert!(recorded.iter().filter(|(_, outcome)| outcome["attempt"] != 1).count() >= 4);
    assert!(recorded.iter().all(|(_, outcome)| outcome["host"] == "b" || outcome["host"] == "c"));
    assert_eq!(
        laptop.run(&["fleet", "submit", "tasks.jsonl"]).succeeded(),
        "0 submitted, 300 already known\n"
    );
    assert_eq!(laptop.run(&["task", "list", "--json"]).json(), json!([]), "a private host takes no work");
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_host_keeps_to_its_capacity_and_keeps_its_tasks_through_a_reload_and_a_crash() {
    let nats = Nats::start("");
    let mut member = Member::join(&nats, "a", "capacity = 2\ngrants = ['shell']");
    (0..3).for_each(|id| member.submit(&id.to_string(), &until_exists("go")));
    member.until_running(2);
    member.peer.ok("ReloadPlugin", json!({ "name": "nats" }));
    wait_until("the old generation has gone", || member.peer.status()["draining"] == json!([]));
    member.peer.kill_plugin("nats");
    wait_until("it has restarted", || member.peer.plugin("nats")["generation"] == 3);
    let fleet = wait_for("it says so", || {
        Some(member.peer.ok("GetFleet", json!({}))).filter(|fleet| fleet["hosts"][0]["running"] == 2)
    });
    assert_eq!((&fleet["queued"], &fleet["taken"]), (&json!(1), &json!(2)));
    assert_contains(
        member.sandbox.run(&["fleet", "status"]).succeeded(),
        "HOST  RUNNING  CAPACITY\na     2        2\n",
    );
    assert_eq!(member.peer.ok("SubmitToFleet", json!({ "task": shell_task("0", "other") }))["queued"], false);
    member.sandbox.write("work/go", "");
    assert_eq!(member.sandbox.run(&["fleet", "wait"]).succeeded(), "3 completed\n");
    assert_eq!(member.tasks().len(), 3);
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_host_keeps_its_tasks_and_streams_each_event_once_through_a_restart_and_a_drain() {
    let nats = Nats::start("");
    let mut member = Member::join(&nats, "a", "capacity = 1\ngrants = ['shell']\nevents = ['ann*']");
    let script = |gate| format!("echo >> ran; {}", until_exists(gate));
    member.submit("restarted", &script("first"));
    member.until_running(1);
    member.peer.announce("before");
    member.sandbox.run(&["restart"]).succeeded();
    member.peer.announce("after");
    member.sandbox.write("work/first", "");
    let outcome = member.outcome("restarted");
    assert_eq!((&outcome["status"], &outcome["attempt"]), (&json!("completed"), &json!(1)));
    assert!(member.host.wait().success());

    member.submit("drained", &script("second"));
    member.until_running(1);
    member.submit("left", &script("never"));
    let draining = start(&mut member.sandbox.command(&["stop", "--drain"]));
    wait_until("it is draining", || member.peer.status()["windingDown"] == "forStop");
    member.sandbox.write("work/second", "");
    Finished::wait(draining).succeeded();
    let of = |stream, field| {
        Vec::from_iter(nats.messages(stream).iter().map(|(_, body)| body.pointer(field).cloned()))
    };
    assert_eq!(json!(of("KV_hotplate_outcomes", "/status")), json!(["completed", "completed"]));
    assert_eq!(json!(of("hotplate_events", "/payload/text")), json!(["before", "after"]));
    assert_eq!(fs::read_to_string(member.sandbox.path("work/ran")).unwrap(), "\n\n");
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_long_task_is_kept_alive_and_one_that_outlasts_its_hosts_becomes_a_dead_letter() {
    let nats = Nats::start("");
    nats.set_lease(Duration::from_secs(3));
    let table = format!("{WORKER}max_attempts = 2");
    let mut first = Member::join(&nats, "a", &table);
    first.submit("long", "sleep 7");
    first.submit("doomed", "sleep 600");
    first.until_running(2);
    let mut second = Member::join(&nats, "b", &table);
    let long = first.outcome("long");
    assert_eq!(
        (&long["status"], &long["attempt"], second.tasks().len()),
        (&json!("completed"), &json!(1), 0)
    );

    first.host.stop_with(Signal::TERM);
    second.until_running(1);
    second.host.stop_with(Signal::KILL);
    let mut third = Member::join(&nats, "c", &table);
    let doomed = third.outcome("doomed");
    assert_eq!((&doomed["status"], &doomed["attempt"]), (&json!("dead"), &json!(3)));
    nats.request("hotplate.task.odd", None, "not a task").unwrap();
    assert_contains(text(&third.outcome("odd")["error"]), "it is no task");
    let letters = [
        ("hotplate.dead.doomed".into(), shell_task("doomed", "sleep 600")),
        ("hotplate.dead.odd".into(), json!("not a task")),
    ];
    assert_eq!((nats.messages("hotplate_dead"), third.tasks().len()), (letters.into(), 0));
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn failures_refusals_and_time_limits_are_outcomes_and_are_summed_up() {
    let nats = Nats::start("max_payload: 32768");
    let agent = format!("[plugins.acp.agents.scripted]\ncommand = [{:?}]", artifact("scripted-agent"));
    let mut member = Member::join(&nats, "a", &format!("{WORKER}approval_timeout = '1ms'\n{agent}"));
    let asks =
        |configuration| json!({ "text": asking(command_call("make")), "configuration": configuration });
    let mut tasks = [
        shell_task("fails", "exit 3"),
        shell_task("loud.1 é", "seq 20000"),
        asks(json!({ "runner": "scripted" })),
        asks(json!({ "runner": "scripted", "autoApprovalEnabled": true })),
    ];
    (tasks[2]["id"], tasks[3]["id"]) = ("asks".into(), 7.into());
    member.sandbox.write("work/tasks.jsonl", lines(tasks.clone()));
    member.sandbox.run(&["fleet", "submit", "tasks.jsonl"]).succeeded();
    member.sandbox.write("work/more.jsonl", lines(tasks.into_iter().chain([shell_task("absent", "true")])));
    let summary = member.sandbox.run(&["fleet", "wait", "more.jsonl"]);
    assert_eq!(summary.code, Some(1));
    for part in [
        "exited with status 3",
        "(plugins.nats.approval_timeout)",
        "needs the grant `auto-approve`",
        "\n1 completed, 3 failed, 1 never submitted\n",
    ] {
        assert_contains(&summary.stdout, part);
    }
    let loud = member.outcome("loud.1 é");
    assert!(text(&loud["result"]).ends_with("\n20000\n") && loud["omitted"].as_u64() > Some(32_000));

    member.submit("endless", "sleep 600");
    let cut_short = member.sandbox.run(&["fleet", "wait", "--timeout", "100ms"]);
    assert_eq!(cut_short.code, Some(1));
    member.until_running(1);
    member.edit_settings("approval_timeout", "task_timeout");
    assert_contains(text(&member.outcome("endless")["error"]), "did not finish within 1ms");
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn bad_lines_are_named_and_no_key_enters_the_queue() {
    let nats = Nats::start("max_payload: 32768");
    let laptop = configured(&nats.url(), "");
    let with = |configuration| json!({ "id": "k", "text": "x", "configuration": configuration });
    let good = with(json!({ "mode": "ask", "mistralApiKey": "sk-private", "worktree": true }));
    let file = [
        good.to_string(),
        String::new(),
        "{\"id\": ".to_owned(),
        json!({ "id": "a" }).to_string(),
        json!({ "id": "b", "text": "x", "configuraton": {} }).to_string(),
        json!({ "id": "c", "text": "x", "configuration": { "openRouterApiKey": "sk-private" } }).to_string(),
        with(json!({})).to_string(),
        shell_task("d", &"x".repeat(40_000)).to_string(),
        shell_task("", "true").to_string(),
        shell_task("e", " ").to_string(),
    ];
    laptop.write("work/bad.jsonl", file.join("\n"));
    let refused = laptop.run(&["fleet", "submit", "bad.jsonl"]);
    assert!(!refused.stderr.contains("sk-private"));
    refused.failed_with(&[
        "line 3: it is not JSON",
        "line 4: text: this field is required",
        "did you mean `configuration`",
        "line 6: configuration.openRouterApiKey: it is a secret",
        "line 7: id: line 1 has another task",
        "line 8: the task takes 40",
        "line 9: id: ",
        "line 10: text: the prompt is empty",
        "8 lines are wrong, so nothing was submitted",
    ]);
    assert_eq!(nats.messages("hotplate_tasks"), []);

    laptop.write("work/good.jsonl", format!("\u{feff}{good}\r\n{good}\r\n"));
    let submitted = Finished::of(
        laptop.command(&["fleet", "submit", "good.jsonl"]).env("OPENROUTER_API_KEY", "sk-private"),
    );
    assert_contains(&submitted.stderr, "no host is taking tasks");
    assert_eq!(
        nats.messages("hotplate_tasks"),
        [("hotplate.task.k".into(), with(json!({ "mode": "ask", "worktree": true })))]
    );
    Sandbox::unconfigured().run(&["fleet", "status"]).failed_with(&["plugins.nats.url"]);
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn only_chosen_commands_can_be_called_and_they_pass_hooks_and_grants() {
    let nats = Nats::start("max_payload: 32768");
    let hook =
        "[[hooks]]\nplugin = 'policy'\ncommands = ['*']\n[[plugins.policy.deny]]\ncommands = ['Announce']";
    let chosen = "commands = ['Echo', 'Announce', 'Where', 'Large', 'Wait', 'Inner', 'StartNewTask', 'Shutdown', 'runner.*']";
    let (mut open, _closed) =
        (Member::join(&nats, "open", &format!("{chosen}\n{hook}")), Member::join(&nats, "closed", ""));
    let call = |subject: &str, body: Value| {
        nats.request(&format!("hotplate.call.{subject}"), None, &body.to_string()).unwrap()
    };
    let refusal = |subject, body, code: &str| {
        let error = call(subject, body)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        text(&error["message"])
    };
    assert_eq!(call("open.Echo", json!({ "text": "hi" })), json!({ "result": { "text": "hi" } }));
    assert_contains(refusal("closed.Echo", json!({ "text": "hi" }), "forbidden"), "plugins.nats.commands");
    assert_contains(refusal("open.ListTasks", json!({}), "forbidden"), "plugins.nats.commands");
    assert_contains(refusal("open.Announce", json!({ "text": "" }), "forbidden"), "the hook `policy`");
    assert_contains(refusal("open.Shutdown", json!({}), "forbidden"), "grant `admin`");
    assert_contains(refusal("open.StartNewTask", shell_task("x", "true"), "forbidden"), "grant `shell`");
    assert_contains(refusal("open.Inner", json!(null), "forbidden"), "internal");
    refusal("open.runner.shell", json!({ "taskId": "t", "prompt": "true" }), "forbidden");
    assert_contains(refusal("open.Echo", json!({}), "invalid_data"), "text: ");
    assert_contains(refusal("open.Large", json!(40_000), "too_large"), "max_payload");
    assert_eq!(nats.request("hotplate.call.open.Echo", None, "{").unwrap()["error"]["code"], "bad_frame");
    let elsewhere = open.sandbox.directory("elsewhere");
    assert_eq!(
        nats.request("hotplate.call.open.Where", Some(&elsewhere), "").unwrap()["result"]["directory"],
        elsewhere
    );
    assert_eq!(nats.request("hotplate.call.nobody.Echo", None, ""), None);
    open.peer.ok("ReloadPlugin", json!({ "name": "nats" }));
    wait_until("the old generation has gone", || open.peer.status()["draining"] == json!([]));
    wait_until("it answers again", || nats.request("hotplate.call.open.Where", None, "").is_some());
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn chosen_events_are_streamed_and_what_an_outage_costs_is_marked() {
    let mut nats = Nats::start("max_payload: 32768");
    let mut member = Member::join(&nats, "a", "events = ['ann*']\n[limits]\nevent_ring = '256 KiB'");
    let label = |(subject, event): &(String, Value)| match event["payload"]["text"].as_str() {
        _ if subject == "hotplate.event.a._gap" => "gap".to_owned(),
        Some(text) => format!("{text:.8}"),
        None => format!("omitted {}", event["omitted"].as_u64().unwrap() / 10_000),
    };
    let through = |nats: &Nats, last: &str| {
        let labels = || Vec::from_iter(nats.messages("hotplate_events").iter().map(label));
        wait_for("it has arrived", || {
            Some(labels()).filter(|labels| labels.last().is_some_and(|label| label == last))
        })
    };
    member.peer.announce("first");
    member.peer.announce(&"x".repeat(40_000));
    through(&nats, "omitted 4");
    // Enough to turn the ring over, and not chosen.
    member.peer.ok("Publish", json!({ "count": 100, "bytes": 10_000 }));
    member.peer.ok("ReloadPlugin", json!({ "name": "nats" }));
    wait_until("the new generation has taken over", || member.peer.status()["draining"] == json!([]));
    nats.stop(Signal::TERM);
    member.peer.announce("outage");
    assert_eq!(member.peer.run_task("echo local", json!({ "runner": "shell" })), Ok("local\n".into()));
    member.peer.fails("GetFleet", json!({}), "unavailable");
    member.peer.ok("ReloadPlugin", json!({ "name": "nats" }));
    member.peer.announce("reloaded");
    nats.resume();
    assert_eq!(through(&nats, "reloaded"), ["first", "omitted 4", "outage", "reloaded"]);
    let (subject, first) = nats.messages("hotplate_events").remove(0);
    assert_eq!(
        (&*subject, &first["host"], &first["hostId"]),
        ("hotplate.event.a.announced", &json!("a"), &member.peer.ack["hostId"])
    );

    // It answers each announcement, and late answers would push the last one out of the ring.
    fs::remove_file(member.sandbox.path("home/.local/share/hotplate/plugins").join(PROBE)).unwrap();
    wait_until("the probe is unloaded", || member.peer.plugin("probe").is_null());
    nats.stop(Signal::TERM);
    (0..400).for_each(|number| member.peer.announce(&format!("{number:<20000}")));
    member.peer.announce("last");
    nats.resume();
    let flood = through(&nats, "last").split_off(4);
    let numbers: Vec<Option<usize>> = flood.iter().map(|label| label.trim().parse().ok()).collect();
    assert!(flood.contains(&"gap".into()) && numbers[0] == Some(0));
    assert!(
        numbers.windows(2).all(|pair| pair[0].zip(pair[1]).is_none_or(|(one, next)| next == one + 1)),
        "{flood:?}"
    );

    member.host.stop_with(Signal::KILL);
    let mut member = Member::serve(member.sandbox, "a");
    member.peer.announce("again");
    assert!(through(&nats, "again").ends_with(&["last".into(), "gap".into(), "again".into()]));
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn of_two_hosts_on_one_data_directory_one_is_in_the_fleet_and_the_other_takes_over() {
    let nats = Nats::start("");
    let mut first = Member::serve(configured(&nats.url(), WORKER), "");
    let socket = first.sandbox.path("second.sock");
    let second = first.sandbox.serve_with(first.sandbox.command(&["serve", "--socket"]).arg(socket));
    let mut peer = second.connect();
    assert_eq!(
        peer.status()["jobs"].as_array().unwrap().iter().filter(|job| job["generation"] == 1).count(),
        0
    );
    first.host.stop_with(Signal::TERM);
    first.peer = peer;
    first.submit("after", "true");
    assert_eq!(first.outcome("after")["status"], "completed");
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn each_kind_of_credential_is_presented_and_a_refusal_is_explained() {
    let status = |nats: &Nats, table: &str| configured(&nats.url(), table).run(&["fleet", "status"]);
    let pair = nkeys::KeyPair::new_user();
    let servers = [
        operator_and_user(),
        ("authorization { token: hunter2 }".to_owned(), "token = 'hunter2'".to_owned()),
        (
            "authorization { user: me, password: hunter2 }".to_owned(),
            "user = 'me'\npassword = { command = ['echo', 'hunter2'] }".to_owned(),
        ),
        (
            format!("authorization {{ users: [{{ nkey: {} }}] }}", pair.public_key()),
            format!("nkey = '{}'", pair.seed().unwrap()),
        ),
    ];
    for (server, table) in servers {
        let nats = Nats::start(&server);
        status(&nats, &table).succeeded();
        let refused = status(&nats, "token = 'hunter3'");
        assert!(!refused.stderr.contains("hunter"));
        refused.failed_with(&["cannot use NATS at", "authorization violation"]);
    }

    let sandbox = Sandbox::new(&[]);
    sandbox.certify();
    let path = |name: &str| sandbox.path(name);
    let server = format!(
        "tls {{ cert_file: {:?}, key_file: {:?}, ca_file: {:?}, verify: true }}",
        path("server.pem"),
        path("server.key"),
        path("ca.pem")
    );
    let (authority, identity) = (
        format!("tls_ca = {:?}\n", path("ca.pem")),
        format!("tls_cert = {:?}\ntls_key = {:?}", path("client.pem"), path("client.key")),
    );
    let nats = Nats::start(&server);
    status(&nats, &format!("{authority}{identity}")).succeeded();
    status(&nats, &authority).failed_with(&["cannot use NATS at"]);
    status(&nats, &identity).failed_with(&["cannot use NATS at"]);
    status(&Nats::start(""), &authority).failed_with(&["cannot use NATS at"]);
    status(&nats, "credentials = 'hunter2'").failed_with(&["is not the text of a .creds file"]);
}

/// A server's settings for an operator with one account, and a user's `credentials` for that.
fn operator_and_user() -> (String, String) {
    use base64::Engine;
    use nkeys::KeyPair;

    let encode = |bytes: &[u8]| base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let jwt = |issuer: &KeyPair, subject: &KeyPair, mut nats: Value| {
        nats["version"] = 2.into();
        let claims =
            json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats });
        let signed = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims]
            .map(|part| encode(part.to_string().as_bytes()))
            .join(".");
        format!("{signed}.{}", encode(&issuer.sign(signed.as_bytes()).unwrap()))
    };
    let unlimited = |keys: &str| Value::from_iter(keys.split(' ').map(|key| (key, -1)));
    let (operator, system, account, user) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account(), KeyPair::new_user());
    let preloaded =
        [(&system, ""), (&account, " mem_storage disk_storage streams consumer")].map(|(key, more)| {
            let limits = unlimited(&format!("subs data payload conn{more}"));
            format!(
                "{}: {}",
                key.public_key(),
                jwt(&operator, key, json!({ "type": "account", "limits": limits }))
            )
        });
    let server = format!(
        "operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{\n{}\n}}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        system.public_key(),
        preloaded.join("\n")
    );
    let block =
        |title: &str, body: String| format!("-----BEGIN {title}-----\n{body}\n------END {title}------\n\n");
    let permit = jwt(&account, &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
    (
        server,
        format!(
            "credentials = {:?}",
            block("NATS USER JWT", permit) + &block("USER NKEY SEED", user.seed().unwrap())
        ),
    )
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_task_is_tried_again_when_its_hosts_plugins_crash_or_go_and_cancelled_when_it_changes_fleet() {
    let nats = Nats::start("");
    let mut member = Member::join(&nats, "a", WORKER);
    member.submit("x", &until_exists("go"));
    for (attempts, plugin) in [(1, "tasks"), (2, "process")] {
        wait_until("its program runs", || {
            member.tasks().len() == attempts && member.peer.status()["children"] == 1
        });
        member.peer.kill_plugin(plugin);
        wait_until("it has started again", || {
            member.peer.plugin(plugin)["generation"] == 2 && member.tasks().len() > attempts
        });
    }
    member.until_running(1);
    member.edit_settings("capacity", "fleet = 'other'\ncapacity");
    wait_until("it is cancelled", || member.tasks()[0]["status"] == "cancelled");

    member.submit("y", &until_exists("go"));
    member.until_running(1);
    member.edit_settings("[plugins.nats]", "plugins.tasks.enabled = false\n[plugins.nats]");
    let mut other = Member::join(&nats, "b", &format!("{WORKER}fleet = 'other'"));
    other.sandbox.write("work/go", "");
    assert_eq!(other.outcome("y")["host"], "b");
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_server_that_has_lost_its_store_fails_a_wait_and_has_no_task_kept_by_mistake() {
    let mut nats = Nats::start("");
    let mut first = Member::join(&nats, "a", "capacity = 1\ngrants = ['shell']");
    first.submit("old", &until_exists("go"));
    first.until_running(1);
    let waiting = first.peer.send("WaitForFleet", json!({}));
    first.peer.progress(waiting);
    nats.stop(Signal::KILL);
    fs::remove_dir_all(nats.sandbox.path("work/store")).unwrap();
    nats.resume();
    assert_contains(first.peer.failure(waiting, "not_found"), "lost what it had stored");

    // It gets the number that `old` had.
    first.submit("new", "true");
    first.sandbox.write("work/go", "");
    assert_eq!(["old", "new"].map(|id| first.outcome(id)["status"].take()), ["completed"; 2]);
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_streams_own_limit_is_kept_to_and_nothing_is_published_from_outside_the_fleet() {
    let nats = Nats::start("");
    let stream = json!({ "name": "hotplate_events", "subjects": ["hotplate.event.>"], "max_msg_size": 4096 });
    nats.request("$JS.API.STREAM.CREATE.hotplate_events", None, &stream.to_string()).unwrap();
    let mut member = Member::join(&nats, "a", "events = ['announced']");
    member.peer.announce(&"x".repeat(5000));
    wait_until("it is marked", || {
        nats.messages("hotplate_events").iter().any(|(_, event)| event["omitted"].is_u64())
    });
    let url = format!("url = '{}'", nats.url());
    for (inside, outside) in [(&*url, "#url"), ("[plugins.nats]", "[plugins.nats]\nenabled = false")] {
        member.edit_settings(inside, outside);
        wait_until("it has left", || member.peer.status()["jobs"] == json!([]));
        member.peer.announce("private");
        let before = nats.messages("hotplate_events").len();
        member.edit_settings(outside, inside);
        wait_until("it has said that it was away", || nats.messages("hotplate_events").len() > before);
    }
    member.peer.announce("public");
    let all = wait_for("it has arrived", || {
        Some(json!(nats.messages("hotplate_events")).to_string()).filter(|all| all.contains("public"))
    });
    assert!(!all.contains("private"));
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_leaf_node_will_do_and_a_server_that_reaches_no_jetstream_is_explained() {
    let port = Nats::free_port();
    let _hub = Nats::without_jetstream(&format!(
        "jetstream {{ store_dir: store, domain: hub }}\nleafnodes {{ listen: '127.0.0.1:{port}' }}"
    ));
    let leaf = Nats::without_jetstream(&format!(
        "default_js_domain {{ '$G': hub }}\nleafnodes {{ remotes: [{{ url: 'nats://127.0.0.1:{port}' }}] }}"
    ));
    let mut member = Member::join_once_ready(&leaf);
    member.submit("t", "echo done");
    assert_eq!(member.outcome("t")["status"], "completed");
    let lone = Nats::without_jetstream("");
    configured(&lone.url(), "").run(&["fleet", "status"]).failed_with(&["start it with -js"]);
}

#[test]
#[ignore = "needs nats-server; run by `tests/run fleet`"]
fn a_cluster_is_used_through_a_member_without_jetstream_and_outlasts_a_server() {
    let [mut lost, second, _third, plain] = Nats::cluster();
    let mut member = Member::join_once_ready(&plain);
    second.replicate(&[
        "hotplate_tasks",
        "KV_hotplate_outcomes",
        "KV_hotplate_hosts",
        "hotplate_events",
        "hotplate_dead",
    ]);
    let laptop = configured(&plain.url(), "");
    let script = until_exists(lost.sandbox.path("go").to_str().unwrap());
    laptop.write("work/tasks.jsonl", lines((0..8).map(|id| shell_task(&format!("t{id}"), &script))));
    for expected in ["8 submitted, 0 already known\n", "0 submitted, 8 already known\n"] {
        assert_eq!(laptop.run(&["fleet", "submit", "tasks.jsonl"]).succeeded(), expected);
    }
    member.until_running(4);
    lost.stop(Signal::KILL);
    lost.sandbox.write("go", "");
    wait_within(3 * PATIENCE, "all have an outcome", || {
        Finished::within(3 * PATIENCE, start(&mut laptop.command(&["fleet", "wait", "tasks.jsonl"])))
            .code
            .filter(|&code| code == 0)
    });
}
