//! The `acp` plugin, against a scripted agent. tests/node runs the real ones.

use std::os::unix::fs::PermissionsExt;

use std::io::{BufRead, BufReader, Write};

use crate::support::*;

const KEY: &str = "sk-planted-0123456789";

fn with_key() -> Value {
    json!({ "apiProvider": "openrouter", "openRouterApiKey": KEY })
}

#[test]
fn what_an_agent_says_and_does_becomes_roos_events() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let chunk = |kind: &str, content: Value| json!(["update", { "sessionUpdate": kind, "content": content }]);
    let output = |status: &str, text: &str| json!(["update", { "sessionUpdate": "tool_call_update", "toolCallId": "c", "status": status, "content": [{ "type": "content", "content": { "type": "text", "text": text } }] }]);
    let cost = |amount: f64| json!(["update", { "sessionUpdate": "usage_update", "used": 70, "cost": { "amount": amount, "currency": "USD" } }]);
    let result = json!(["result", { "stopReason": "end_turn", "usage": { "totalTokens": 67, "inputTokens": 50, "cachedReadTokens": 10, "outputTokens": 7 } }]);
    let steps = json!([
        chunk("agent_thought_chunk", json!({ "type": "text", "text": "hmm" })),
        ["say", "first"],
        ["update", { "sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "rawInput": { "command": ["bash", "-lc", "make test"] } }],
        output("in_progress", "one\n"),
        output("failed", "one\ntwo\n"),
        chunk("agent_message_chunk", json!({ "type": "image", "mimeType": "image/png", "data": "AAAA" })),
        ["update", { "sessionUpdate": "something new" }],
        ["say", "the "], ["say", "answer"], cost(0.5), result,
    ]);
    let id = peer.start_task(&script(steps), json!({}));
    let events = peer.events_until("taskCompleted");
    let mut seen = labels(&events);
    assert_eq!(seen[seen.len() - 2], "taskTokenUsageUpdated");
    seen.retain(|label| label != "taskTokenUsageUpdated");
    let expected = "say:api_req_started say:reasoning say:text ask:command say:text say:command_output taskToolFailed say:api_req_started say:image say:text say:completion_result taskCompleted";
    assert_eq!(seen[4..].join(" "), expected);
    let texts = ["say:reasoning", "ask:command", "say:command_output", "say:completion_result"]
        .map(|label| closed_text(&events, label));
    assert_eq!(texts, ["hmm", "make test", "one\ntwo\n", "the answer"]);
    assert!(events.iter().any(|event| event.message()["images"] == json!(["data:image/png;base64,AAAA"])));
    assert_contains(peer.said(&id, "text").concat(), "[Hotplate] The agent did not ask leave for that tool");
    assert_eq!(peer.said(&id, "api_req_started")[1], r#"{"cost":0.5,"tokensIn":60,"tokensOut":7}"#);

    // The agent's cost is a running total, and its tokens are not.
    peer.next_turn(&script(json!([cost(0.75), result]))).unwrap();
    let task = peer.task(&id);
    assert_eq!(
        task["tokenUsage"],
        json!({ "totalTokensIn": 120, "totalTokensOut": 14, "totalCost": 0.75, "contextTokens": 70, "requests": 3 })
    );
    assert_eq!(task["toolUsage"], json!({ "execute_command": { "attempts": 1, "failures": 1 } }));
    assert_eq!(sandbox.agent_received("initialize").len(), 1, "the agent stayed warm");
}

#[test]
fn an_agent_that_misbehaves_gives_a_clear_outcome_and_is_not_left_running() {
    let cases: [(&[&str], Value, &[&str]); 7] = [
        (&["--die"], json!([]), &["scripted exited with status 7", "scripted agent starting"]),
        (
            &["--stall"],
            json!([]),
            &["did not answer `initialize` in 3s (plugins.acp.start_timeout)", "scripted agent starting"],
        ),
        (&["--login"], json!([]), &["needs a login", "Run `scripted login`"]),
        (&["--future"], json!([]), &["speaks version 2"]),
        (
            &[],
            json!([["say", "so far"], ["stderr", "out of memory"], ["exit"]]),
            &["exited with status 3", "out of memory [redacted]"],
        ),
        (
            &[],
            json!([["stderr", "stuck"], ["stall"]]),
            &["said nothing for 3s (plugins.acp.silence_timeout)", "stuck"],
        ),
        (&[], json!([["stdout", "Usage: agent [options]"], ["exit"]]), &["Usage: agent [options]"]),
    ];
    for (flags, steps, parts) in cases {
        let sandbox = Sandbox::with_agent(
            flags,
            "plugins.acp.start_timeout = '3s'\nplugins.acp.silence_timeout = '3s'",
        );
        let host = sandbox.serve();
        let error = host.connect().run_task(&script(steps), with_key()).unwrap_err();
        parts.iter().for_each(|part| assert_contains(&error, part));
        wait_until("the agent has gone", || sandbox.agents_running() == 0);
    }
}

#[test]
fn noise_is_survived_and_a_failed_prompt_leaves_the_task_usable() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let noisy = json!([
        ["stdout", "Loading…\n{\"level\":\"info\",\"id\":3}\n[1,2]\n\n\u{1b}[2Kno line end"],
        ["say", "heard"]
    ]);
    assert_eq!(peer.run_task(&script(noisy), json!({})), Ok("heard".into()));
    let refused = json!([["error", { "code": -32603, "message": "Internal error: no credit" }]]);
    assert_eq!(peer.next_turn(&script(refused)), Err("scripted failed: no credit".into()));
    assert_contains(
        peer.next_turn(&script(json!([["result", { "stopReason": "max_tokens" }]]))).unwrap_err(),
        "limit of tokens",
    );
    assert_eq!(peer.next_turn("/unknown stays text"), Ok("ok".into()));
    assert_eq!(sandbox.last_prompt(), "The request is: /unknown stays text");
}

#[test]
fn a_cancel_reaches_the_agent_and_ends_one_that_ignores_it() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&["--resume"], "").served();
    peer.run_task("hello", json!({})).unwrap();
    for (step, starts) in [("await cancel", 1), ("stall", 2)] {
        peer.ok("SendMessage", json!({ "text": script(json!([["say", step], [step]])) }));
        peer.events_until_one(|event| event.message()["text"] == step);
        peer.ok("CancelTask", json!(null));
        assert_eq!(
            labels(&peer.events_until("taskResumable")),
            ["taskTokenUsageUpdated", "taskAborted", "ask:resume_task", "taskResumable"]
        );
        assert_eq!(
            (peer.next_turn("go on"), sandbox.agent_received("initialize").len()),
            (Ok("ok".into()), starts)
        );
    }
    wait_until("the deaf one has gone", || sandbox.agents_running() == 1);
}

#[test]
fn a_resume_uses_the_agents_conversation_or_else_the_transcript_and_says_so() {
    for (flags, method) in [
        (&["--resume", "--load"][..], "session/resume"),
        (&["--load"], "session/load"),
        (&["--resume", "--forgetful"], ""),
        (&[], ""),
    ] {
        let (sandbox, mut host, mut peer) = Sandbox::with_agent(flags, "").served();
        let id = peer.start_task("the first prompt", json!({}));
        peer.ending(&id).unwrap();
        host.stop_with(Signal::KILL);
        wait_until("nothing is left", || sandbox.processes().is_empty());

        let host = sandbox.serve();
        let mut peer = host.connect();
        peer.ok("ResumeTask", json!({ "taskId": id, "text": "the second prompt" }));
        peer.ending(&id).unwrap();
        let said = peer.said(&id, "text").join("|");
        if method.is_empty() {
            assert_contains(said, "[Hotplate] scripted has no conversation of its own");
            assert_contains(
                sandbox.last_prompt(),
                "<transcript>\nUser: the first prompt\n\nAssistant: ok\n</transcript>\n\nthe second prompt",
            );
        } else {
            let prompts = sandbox.agent_received("session/prompt");
            assert_eq!(
                sandbox.agent_received(method)[0]["params"]["sessionId"],
                prompts[0]["params"]["sessionId"]
            );
            assert_eq!((&*said, &*sandbox.last_prompt()), ("the first prompt|ok|ok", "the second prompt"));
        }
    }
}

#[test]
fn a_warm_agent_that_missed_a_turn_or_died_is_replaced() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&["--resume"], "").served();
    let id = peer.start_task("one", json!({}));
    peer.ending(&id).unwrap();
    wait_until("the key is free", || peer.status()["jobs"] == json!([]) && !peer.task(&id).is_null());
    sandbox.run(&["resume", &id, "two, on another host", "--socket", "other"]).succeeded();
    peer.next_turn("three").unwrap();
    let starts = sandbox.agent_received("initialize");
    assert_eq!(starts.len(), 3);
    signal(starts[2]["pid"].as_u64().unwrap() as u32, Signal::KILL);
    wait_until("it has gone", || peer.status()["children"] == 0);
    assert_eq!(peer.next_turn("four"), Ok("ok".into()));
}

#[test]
fn past_the_cap_a_task_waits_visibly_even_across_a_reload() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "plugins.acp.max_agents = 1").served();
    let holder = peer.start_task(&script(json!([["say", "working"], ["await file", "go"]])), json!({}));
    peer.events_until_one(|event| event.message()["text"] == "working");
    peer.ok("ReloadPlugin", json!({ "name": "acp" }));
    let [waiting, cancelled] = [(); 2].map(|()| peer.start_task("hello", json!({})));
    wait_until("both say that they wait", || {
        [&waiting, &cancelled]
            .iter()
            .all(|id| peer.said(id, "text").concat().contains("plugins.acp.max_agents"))
    });
    assert_eq!(sandbox.agents_running(), 1);
    peer.ok("CancelTask", json!(cancelled));
    sandbox.write("work/go", "");
    assert_eq!([peer.ending(&holder), peer.ending(&waiting)], [Ok("working".into()), Ok("ok".into())]);
    // The one place is now held by an idle agent, which makes room.
    assert_eq!(peer.run_task("hello", json!({})), Ok("ok".into()));
    assert_eq!((sandbox.agents_running(), sandbox.agent_received("initialize").len()), (1, 3));
}

#[test]
fn an_idle_agent_stops_after_a_while_on_close_on_reload_and_with_its_plugin() {
    type End = fn(&mut Peer);
    let ends: [(&str, End); 4] = [
        ("plugins.acp.idle_timeout = '50ms'", |_| {}),
        ("", |peer| drop(peer.ok("CloseTask", json!(null)))),
        ("", |peer| drop(peer.ok("ReloadPlugin", json!({ "name": "acp" })))),
        ("", |peer| peer.kill_plugin("acp")),
    ];
    for (toml, end) in ends {
        let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], toml).served();
        peer.run_task("hello", json!({})).unwrap();
        end(&mut peer);
        wait_until("the agent has gone", || sandbox.agents_running() == 0);
    }
}

#[test]
fn a_mode_and_a_model_are_set_or_else_the_task_fails_and_lists_them() {
    for (flags, method, field) in
        [(&[][..], "session/set_config_option", "value"), (&["--old"], "session/set_mode", "modeId")]
    {
        let sandbox = Sandbox::with_agent(flags, "plugins.acp.agents.scripted.modes.ask = 'careful'");
        let host = sandbox.serve();
        let mut peer = host.connect();
        let id =
            peer.start_task("hello", json!({ "mode": "ask", "model": "large", "reasoningEffort": "high" }));
        peer.ending(&id).unwrap();
        peer.ok("ResumeTask", json!({ "text": "again", "configuration": { "mode": "code" } }));
        peer.ending(&id).unwrap();
        let set: Vec<_> =
            sandbox.agent_received(method).iter().map(|message| text(&message["params"][field])).collect();
        if flags.is_empty() {
            assert_eq!(set, ["careful", "b/large", "high", "normal"]);
        } else {
            assert_eq!(
                (set, &sandbox.agent_received("session/set_model")[0]["params"]["modelId"]),
                (vec!["careful".into(), "normal".into()], &json!("b/large"))
            );
            assert_eq!(host.log().matches("`reasoningEffort` has no effect").count(), 1);
        }
        let prompts = sandbox.agent_received("session/prompt").len();
        assert_contains(
            peer.run_task("hello", json!({ "model": "huge" })).unwrap_err(),
            "no model `huge`; it has a/small, b/large",
        );
        assert_contains(
            peer.run_task("hello", json!({ "mode": "debug" })).unwrap_err(),
            "no mode `debug`; it has normal, careful",
        );
        assert_contains(
            peer.run_task("hello", json!({ "apiProvider": "bedrock" })).unwrap_err(),
            "`bedrock` is not supported; the providers are anthropic",
        );
        assert_eq!(sandbox.agent_received("session/prompt").len(), prompts);
    }
    let sandbox = Sandbox::with_agent(&["--stubborn"], "");
    assert_contains(
        sandbox.serve().connect().run_task("hello", json!({ "model": "b/large" })).unwrap_err(),
        "picked `a/small`",
    );
}

#[test]
fn images_reach_an_agent_that_takes_them() {
    for (flags, blocks) in [(&[][..], 2), (&["--old"], 1)] {
        let (sandbox, _host, mut peer) = Sandbox::with_agent(flags, "").served();
        let id = text(
            &peer.ok("StartNewTask", json!({ "text": "look", "images": ["data:image/png;base64,AAAA"] }))["taskId"],
        );
        peer.ending(&id).unwrap();
        let sent = sandbox.agent_received("session/prompt")[0]["params"]["prompt"].clone();
        let expected = [
            json!({ "type": "text", "text": "look" }),
            json!({ "type": "image", "mimeType": "image/png", "data": "AAAA" }),
        ];
        assert_eq!(
            (sent, peer.said(&id, "text").concat().contains("takes no pictures")),
            (json!(expected[..blocks]), blocks == 1)
        );
    }
}

#[test]
fn a_key_is_kept_nowhere_and_is_named_when_a_restart_has_lost_it() {
    let sandbox = Sandbox::with_agent(&["--resume"], "log.level = 'trace'");
    let mut host = sandbox.serve();
    let mut peer = host.subscribe(&["*"]);
    let spell = script(json!([["spell variable", "OPENROUTER_API_KEY"]]));
    let id = peer.start_task(&spell, with_key());
    assert_eq!(peer.ending(&id), Ok("[redacted]".into()));
    peer.ok("ReloadPlugin", json!({ "name": "tasks" }));
    assert_eq!(peer.next_turn(&spell), Ok("[redacted]".into()));
    let arguments: String = sandbox
        .processes()
        .iter()
        .filter_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/cmdline")).ok())
        .collect();
    let events = format!("{:?}", peer.events_so_far());
    host.stop_with(Signal::TERM);
    let store = String::from_utf8_lossy(&std::fs::read(sandbox.data_dir().join("store.sqlite")).unwrap())
        .into_owned();
    assert!(
        [arguments, events, store, host.log()].iter().all(|place| !place.is_empty() && !place.contains(KEY))
    );

    sandbox.run(&["resume", &id, &spell]).failed_with(&["`openRouterApiKey` is missing"]);
    assert_eq!(
        Finished::of(sandbox.command(&["resume", &id, &spell]).env("OPENROUTER_API_KEY", KEY)).succeeded(),
        "[redacted]\n"
    );
}

#[test]
fn the_hosts_key_is_used_but_never_for_a_clients_server() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let settings = format!(
        "plugins.tasks.defaults = {{ api_provider = 'openrouter', open_router_base_url = '{url}/hosts' }}"
    );
    let sandbox = Sandbox::with_agent(&[], &format!("{settings}\nplugins.acp.pass_env = ['*_API_KEY']"));
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("OPENROUTER_API_KEY", KEY));
    let mut peer = host.connect();
    let spell = script(json!([["shell", "echo $OPENROUTER_BASE_URL $OPENROUTER_API_KEY > given"]]));
    for (configuration, sent) in
        [(json!({}), KEY), (json!({ "openRouterBaseUrl": format!("{url}/clients") }), "none")]
    {
        peer.run_task(&spell, configuration).unwrap();
        let given = std::fs::read_to_string(sandbox.path("work/given")).unwrap();
        assert!(!given.contains(KEY));
        let (relay, stand_in) = given.trim().trim_start_matches("http://").split_once(' ').unwrap();
        let (address, path) = relay.split_once('/').unwrap();
        let mut to_relay = std::net::TcpStream::connect(address).unwrap();
        write!(to_relay, "GET /{path}/models HTTP/1.1\r\nauthorization: Bearer {stand_in}\r\n\r\n").unwrap();
        let (mut forwarded, _) = server.accept().unwrap();
        let mut head = BufReader::new(&forwarded).lines().map(Result::unwrap);
        assert_eq!(
            head.find(|line| line.starts_with("authorization")).unwrap(),
            format!("authorization: Bearer {sent}")
        );
        write!(forwarded, "HTTP/1.1 200 OK\r\nx-echo: {sent}\r\ntransfer-encoding: chunked\r\n\r\n").unwrap();
        for piece in ["data: {\"error\": \"", sent, "\"}\n", ""] {
            write!(forwarded, "{:x}\r\n{piece}\r\n", piece.len()).unwrap();
        }
        drop(forwarded);
        let answer = BufReader::new(&to_relay)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| line != "0")
            .collect::<String>();
        assert!(answer.contains("error") && !answer.contains(KEY), "{answer}");
    }
    assert_contains(
        peer.run_task(&spell, json!({ "openRouterBaseUrl": "http://127.0.0.1:1/${HOME}" })).unwrap_err(),
        "plain http",
    );
}

#[test]
fn an_agent_with_no_preset_gets_the_key_itself_only_if_its_variable_is_passed_on() {
    for (settings, is_real) in
        [("", false), ("plugins.acp.agents.scripted.pass_env = ['OPENROUTER_API_KEY']", true)]
    {
        let sandbox = Sandbox::with_agent(&[], settings);
        let prompt = script(json!([["shell", "printf %s $OPENROUTER_API_KEY > given"]]));
        Finished::of(sandbox.command(&["run", &prompt]).env("OPENROUTER_API_KEY", KEY)).succeeded();
        assert_eq!(std::fs::read_to_string(sandbox.path("work/given")).unwrap() == KEY, is_real);
    }
}

#[test]
fn config_show_hides_keys() {
    let sandbox = Sandbox::with_agent(
        &[],
        &format!("plugins.tasks.defaults.openRouterApiKey = '{KEY}'\nplugins.acp.env.MY_TOKEN = '{KEY}'"),
    );
    let shown = sandbox.run(&["config", "show"]).succeeded();
    assert!(shown.matches("[redacted]").count() == 2 && !shown.contains(KEY), "{shown}");
    sandbox
        .configure("plugins.tasks.defaults.alwaysAlowWrite = true")
        .run(&["serve"])
        .failed_with(&["config.toml: plugins.tasks.defaults.alwaysAlowWrite", "`alwaysAllowWrite`?"]);
}

#[test]
fn a_setting_with_no_effect_is_logged_once() {
    let sandbox = Sandbox::with_agent(&[], "");
    let host = sandbox.serve();
    (0..2).for_each(|_| {
        drop(host.connect().run_task("hello", json!({ "writeDelayMs": 20, "autoCondenseContext": false })))
    });
    assert_eq!(
        (host.log().matches("writeDelayMs").count(), host.log().contains("autoCondenseContext")),
        (1, false)
    );
}

#[test]
fn the_first_preset_on_the_path_is_the_default_and_with_none_the_task_says_what_to_do() {
    let sandbox = Sandbox::new(&[TASKS, ACP]);
    let bin = sandbox.directory("bin");
    let run = |args: &[&str]| {
        Finished::of(sandbox.command(&[&["run", "--json", "hello"], args].concat()).env("PATH", &bin))
    };
    run(&[]).failed_with(&["npm install -g @opencode/cli", "plugins.tasks.default_runner"]);
    run(&["--runner", "claude"]).failed_with(&["cannot find `claude-agent-acp`", "npm install -g"]);
    sandbox.write("bin/opencode", "not executable");
    std::fs::set_permissions(sandbox.path("bin/opencode"), std::fs::Permissions::from_mode(0o644)).unwrap();
    for name in ["codex-acp", "gemini"] {
        std::os::unix::fs::symlink(artifact("scripted-agent"), sandbox.path("bin").join(name)).unwrap();
    }
    assert_eq!(run(&[]).json()["runner"], "gemini");
    run(&["--provider", "anthropic"]).failed_with(&["gemini cannot use the provider `anthropic`"]);
}

#[test]
fn a_session_that_never_got_its_first_prompt_is_not_resumed() {
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&["--resume"], "").served();
    let id = peer.start(json!({ "text": "the first prompt", "images": ["photo.png"] }));
    assert_contains(peer.ending(&id).unwrap_err(), "image 1 is not a base64 data URI");
    peer.next_turn("without the picture").unwrap();
    assert_contains(sandbox.last_prompt(), "User: the first prompt");
}

#[test]
fn what_another_session_of_the_agent_says_and_spends_is_not_the_tasks() {
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let of_another = |update: Value| json!(["send", { "method": "session/update", "params": { "sessionId": "another", "update": update } }]);
    let steps = json!([
        ["say", "ours"],
        of_another(
            json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": "theirs" } })
        ),
        of_another(json!({ "sessionUpdate": "usage_update", "cost": { "amount": 9, "currency": "USD" } })),
    ]);
    let id = peer.start_task(&script(steps), json!({}));
    peer.ending(&id).unwrap();
    assert_eq!(peer.said(&id, "completion_result"), ["ours"]);
    assert_eq!(peer.task(&id)["tokenUsage"]["totalCost"], 0.0);
}

#[test]
fn reasoning_is_counted_once_whether_or_not_the_output_has_it() {
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    for (total, expected) in [(60, 10), (64, 14)] {
        let usage =
            json!({ "totalTokens": total, "inputTokens": 50, "outputTokens": 10, "thoughtTokens": 4 });
        let id = peer.start_task(
            &script(json!([["result", { "stopReason": "end_turn", "usage": usage }]])),
            json!({}),
        );
        peer.ending(&id).unwrap();
        assert_eq!(peer.task(&id)["tokenUsage"]["totalTokensOut"], expected);
    }
}
