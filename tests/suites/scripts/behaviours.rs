//! What every SDK does alike. The scripts are those of tests/releases, so each earlier SDK's plugins are held to it too.

use super::*;

const HELLO: &str = "plugins.behaviours.greeting = 'Hello'";
const LISTENING: &str = "plugins.behaviours.greeting = 'Hello'\nlisteners.tcp.address = '127.0.0.1:0'";

macro_rules! in_every_language {
    ($($behaviour:ident,)*) => {
        mod rust {
            $(#[test]
            fn $behaviour() {
                super::$behaviour(super::Sandbox::new(&[super::ECHO, "libbehaviours.so"]))
            })*
        }
        in_every_language!(python_1, "python-1/behaviours.plugin.py", $($behaviour)*);
        in_every_language!(javascript_1, "javascript-1/behaviours.plugin.mjs", $($behaviour)*);
    };
    ($module:ident, $script:literal, $($behaviour:ident)*) => {
        mod $module {
            $(#[test]
            #[ignore = "run by `tests/run scripts`"]
            fn $behaviour() {
                super::$behaviour(super::with_script($script))
            })*
        }
    };
}

in_every_language! {
    a_command_is_described_and_checks_its_data,
    a_failure_ends_only_its_call_and_what_is_printed_is_logged,
    settings_are_checked_and_a_secret_is_looked_up_and_never_shown,
    a_call_has_its_callers_directory_and_grants,
    a_slow_call_holds_up_no_other_and_ends_with_a_cancel_or_a_time_out,
    events_are_published_and_handled,
    the_store_outlasts_the_host_and_updates_lose_nothing,
    a_job_is_run_followed_cancelled_and_reported_when_it_fails,
    a_reload_leaves_calls_and_jobs_in_the_old_code,
    a_failed_start_changes_nothing,
    a_schedule_goes_on_in_the_newest_code,
    a_hook_allows_denies_and_rewrites,
    a_crash_or_a_spin_restarts_it,
    nothing_outlives_the_host,
}

fn with_script(script: &str) -> Sandbox {
    let (sandbox, source) = (Sandbox::for_scripts(&[ECHO]), checkout().join("tests/releases").join(script));
    sandbox.install_bytes(&std::fs::read(&source).unwrap(), script.rsplit('/').next().unwrap());
    sandbox
}

fn named(name: &str) -> Value {
    json!({ "name": name })
}

fn begin(peer: &mut Peer, command: &str, gate: &str) -> u64 {
    let call = peer.send(command, named(gate));
    peer.progress(call);
    call
}

fn a_command_is_described_and_checks_its_data(sandbox: Sandbox) {
    let host = sandbox.configure(HELLO).serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("Greet", named("Ådä \u{1f525}\n\"")), "Hello, Ådä \u{1f525}\n\"!");
    assert_eq!(text(&peer.ok("Greet", named(&"a".repeat(3 << 20)))).len(), (3 << 20) + 8);
    let error = peer.call("Greet", json!({ "name": 7 }))["error"].clone();
    assert_eq!((&error["code"], &error["path"]), (&json!("invalid_data"), &json!("name")));
    assert_contains(peer.fails("Greet", json!({}), "invalid_data"), "name");

    let description = peer.ok("Describe", json!(null));
    let find = |list: &str, name: &str| {
        description[list].as_array().unwrap().iter().find(|one| one["name"] == name).unwrap()
    };
    let greet = find("commands", "Greet");
    assert_eq!(
        (&greet["description"], &greet["input"]["required"]),
        (&json!("Greets someone."), &json!(["name"]))
    );
    assert_eq!(find("events", "announced")["payload"]["properties"]["name"]["type"], "string");
    assert_eq!(peer.plugin("behaviours")["version"], "0.1.0");
}

fn a_failure_ends_only_its_call_and_what_is_printed_is_logged(sandbox: Sandbox) {
    let host = sandbox.configure(HELLO).serve();
    let mut peer = host.connect();
    assert_eq!(peer.fails("Fail", named("coded"), "not_found"), "no such thing");
    assert_contains(peer.fails("Fail", named("plain"), "failed"), "went wrong");
    let relayed = json!({ "name": "Fail", "value": named("coded") });
    assert_eq!(peer.fails("Relay", relayed, "not_found"), "no such thing");
    assert_eq!(peer.ok("Print", named("a printed line")), json!(null));
    wait_until("it is logged", || host.log().contains("a printed line"));
    assert_eq!(peer.plugin("behaviours")["generation"], 1);
}

fn settings_are_checked_and_a_secret_is_looked_up_and_never_shown(sandbox: Sandbox) {
    sandbox.configure("plugins.behaviours.greeting = 3");
    sandbox.run(&["serve"]).failed_with(&["config.toml", "plugins.behaviours.greeting"]);
    sandbox.configure(&format!("{HELLO}\nplugins.behaviours.key = {{ env = 'THE_KEY' }}"));
    sandbox.run(&["serve"]).failed_with(&["plugins.behaviours.key", "THE_KEY"]);
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("THE_KEY", "hunter2"));
    assert_eq!(host.connect().ok("Key", json!(null)), json!([7, "[redacted]"]));
}

fn a_call_has_its_callers_directory_and_grants(sandbox: Sandbox) {
    sandbox.configure(LISTENING);
    let (shop, source) = (sandbox.directory("work/shop"), sandbox.directory("work/shop/src"));
    let (plain, trusted) =
        (sandbox.token(&["plain", "--directory", &shop]), sandbox.token(&["trusted", "--grant", "deploy"]));
    let host = sandbox.serve();
    let (mut plain, mut trusted) = (host.connect_with(&plain), host.connect_with(&trusted));
    plain.directory = Some(shop);
    assert_eq!(plain.ok("Where", named("src")), source);
    plain.fails("Where", named(".."), "forbidden");
    plain.fails("Guarded", json!(null), "forbidden");
    plain.fails("Relay", json!({ "name": "Guarded", "value": null }), "forbidden");
    assert_contains(
        plain.fails("Careful", json!(null), "forbidden"),
        "being careful needs the grant `deploy`",
    );
    assert_eq!(trusted.ok("Guarded", json!(null)), "let in");
    trusted.ok("Careful", json!(null));
    assert!(trusted.call("Inner", json!(null))["error"].is_object());
    assert_eq!(trusted.ok("Relay", json!({ "name": "Inner", "value": null })), "inside");
}

fn a_slow_call_holds_up_no_other_and_ends_with_a_cancel_or_a_time_out(sandbox: Sandbox) {
    let host = sandbox.configure(HELLO).serve();
    let mut peer = host.connect();
    for command in ["Hold", "HoldPlainly"] {
        let (finished, cancelled) = (format!("{command}-a"), format!("{command}-b"));
        let calls = [&finished, &cancelled].map(|gate| begin(&mut peer, command, gate));
        assert_eq!(peer.greeting(), "Hello, Ada!");
        sandbox.write(&format!("work/{finished}"), "");
        assert_eq!(peer.result(calls[0]), "Hello");
        peer.ok("CancelRequest", json!({ "requestId": calls[1] }));
        peer.failure(calls[1], "cancelled");
        wait_until("it has ended", || sandbox.path(&format!("work/{cancelled}.cancelled")).exists());
    }
    peer.fails("Hurry", named("never"), "timeout");
    assert_eq!(peer.plugin("behaviours")["generation"], 1);
}

fn events_are_published_and_handled(sandbox: Sandbox) {
    let host = sandbox.configure(HELLO).serve();
    let mut peer = host.subscribe(&["announced"]);
    peer.ok("Publish", named("lunch"));
    let event = peer.next_event();
    assert_eq!((event.payload, &event.envelope["subject"]), (named("lunch"), &json!("news")));
    wait_until("it is handled", || peer.ok("Recall", named("heard")) == json!([named("lunch"), "news"]));
}

fn the_store_outlasts_the_host_and_updates_lose_nothing(sandbox: Sandbox) {
    let mut host = sandbox.configure(HELLO).serve();
    let (mut peer, value) = (host.connect(), json!({ "list": [1, 2.5, null, "é"], "no": false }));
    for name in ["a/2", "a/1", "b/1"] {
        peer.ok("Put", json!({ "name": name, "value": value }));
    }
    let counts: Vec<_> = (0..20).map(|_| peer.send("Count", named("calls"))).collect();
    let mut counts: Vec<_> = counts.into_iter().map(|call| peer.result(call).as_u64().unwrap()).collect();
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=20));
    host.stop_with(Signal::TERM);

    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("Keys", named("a/")), json!(["a/1", "a/2"]));
    peer.ok("Move", named("a/1"));
    assert_eq!((peer.ok("Get", named("moved")), peer.ok("Get", named("a/1"))), (value, json!(null)));
    assert_eq!(peer.ok("Recall", named("calls")), json!(null));
}

fn a_job_is_run_followed_cancelled_and_reported_when_it_fails(sandbox: Sandbox) {
    let host = sandbox.configure(HELLO).serve();
    let mut peer = host.connect();
    let run = peer.send("Work", named("first"));
    assert_eq!(peer.progress(run), "first");
    peer.fails("Start", named("first"), "conflict");
    let follower = begin(&mut peer, "Follow", "first");
    sandbox.write("work/first", "");
    assert_eq!([peer.result(run), peer.result(follower)], ["Hello", "Hello"]);

    let run = begin(&mut peer, "Work", "second");
    assert_eq!(peer.ok("IsRunning", named("second")), true);
    peer.ok("Stop", named("second"));
    peer.failure(run, "cancelled");
    assert_eq!(
        (peer.ok("IsRunning", named("second")), peer.ok("Recall", named("second"))),
        (json!(false), json!("cancelled"))
    );

    assert_eq!(peer.fails("Work", named("fail"), "not_found"), "no such work");
    assert_eq!(peer.ok("Recall", named("fail")), "not_found");
    assert_eq!(peer.plugin("behaviours")["generation"], 1);
}

fn a_reload_leaves_calls_and_jobs_in_the_old_code(sandbox: Sandbox) {
    let host = sandbox.configure(HELLO).serve();
    let mut peer = host.connect();
    let old = peer.plugin("behaviours")["pid"].as_u64().unwrap() as u32;
    let calls = ["Hold", "HoldPlainly", "Work"].map(|command| begin(&mut peer, command, "gate"));
    sandbox.configure(&HELLO.replace("Hello", "Hi"));
    peer.await_greeting("Hi, Ada!");
    assert_eq!(peer.ok("Recall", named("starts")), 2);
    sandbox.write("work/gate", "");
    assert_eq!(calls.map(|call| peer.result(call)), ["Hello"; 3]);
    wait_until("the old code has gone", || !sandbox.processes().contains(&old));
}

fn a_failed_start_changes_nothing(sandbox: Sandbox) {
    let host = sandbox.configure(HELLO).serve();
    let mut peer = host.connect();
    assert_eq!(peer.greeting(), "Hello, Ada!");
    sandbox.configure(&HELLO.replace("Hello", "broken"));
    peer.await_error("behaviours", "no such table");
    assert_eq!(
        (peer.greeting(), &peer.plugin("behaviours")["generation"]),
        (json!("Hello, Ada!"), &json!(1))
    );
}

fn a_schedule_goes_on_in_the_newest_code(sandbox: Sandbox) {
    let ticking = format!("{HELLO}\nplugins.behaviours.ticks = true");
    let host = sandbox.configure(&ticking).serve();
    let mut peer = host.connect();
    let mut await_runs = |greeting, runs| {
        wait_for("it has run", || peer.ok("Recall", named(greeting)).as_u64().filter(|seen| *seen >= runs))
    };
    await_runs("Hello", 2);
    sandbox.configure(&ticking.replace("Hello", "Hi"));
    await_runs("Hi", 1);
    let old_runs = await_runs("Hello", 0);
    await_runs("Hi", 4);
    assert_eq!(await_runs("Hello", 0), old_runs);
}

fn a_hook_allows_denies_and_rewrites(sandbox: Sandbox) {
    let host = sandbox
        .configure(&format!("{HELLO}\nhooks = [{{ plugin = 'behaviours', commands = ['Echo'] }}]"))
        .serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("Echo", json!({ "text": "allow" })), json!({ "text": "allow" }));
    assert_contains(peer.fails("Echo", json!({ "text": "deny" }), "forbidden"), "not that");
    assert_eq!(peer.ok("Echo", json!({ "text": "rewrite" })), "Hello, hook!");
}

fn a_crash_or_a_spin_restarts_it(sandbox: Sandbox) {
    let host = sandbox.configure(&format!("{HELLO}\nlimits.plugin_unresponsive = '2s'")).serve();
    let mut peer = host.connect();
    let (job, processes) = (begin(&mut peer, "Work", "lost"), sandbox.processes().len());
    assert_contains(peer.fails("Crash", json!(null), "plugin_crashed"), "7");
    peer.failure(job, "plugin_crashed");
    wait_until("the plugin is told", || peer.ok("Recall", named("lost")) == "plugin_crashed");
    assert_contains(peer.fails("Spin", json!(null), "plugin_crashed"), "the command `Spin`");
    assert_eq!(peer.greeting(), "Hello, Ada!");
    wait_until("no process is left over", || sandbox.processes().len() == processes);
}

fn nothing_outlives_the_host(sandbox: Sandbox) {
    let mut host = sandbox.configure(HELLO).serve();
    let mut peer = host.connect();
    begin(&mut peer, "HoldPlainly", "never");
    peer.send("Spin", json!(null));
    wait_until("it spins", || host.log().contains("is blocking"));
    host.stop_with(Signal::KILL);
    wait_until("every process has gone", || sandbox.processes().is_empty());
}
