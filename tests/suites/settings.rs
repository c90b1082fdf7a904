//! A plugin's own settings: editing them while it runs, and secrets among them.

use std::fs;
use std::io::Write;

use crate::support::*;

fn runner(word: &str) -> String {
    format!("plugins.process.runners.say.command = ['echo', '{word}']")
}

fn says(peer: &mut Peer) -> String {
    peer.run_task("hi", json!({ "runner": "say" })).unwrap()
}

#[test]
fn editing_a_plugins_table_reloads_that_plugin_alone() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure(&runner("one")).serve();
    let mut peer = host.subscribe(&["plugin*"]);
    sandbox.configure(&runner("two"));
    assert_eq!(
        (peer.next_event().payload["name"].take(), says(&mut peer)),
        (json!("process"), "two\n".into())
    );

    // In place this time, rather than by replacing the file.
    let mut file =
        fs::OpenOptions::new().append(true).open(sandbox.path("home/.config/hotplate/config.toml")).unwrap();
    file.write_all(b"\nplugins.process.runners.say.merge_output = true").unwrap();
    peer.event("pluginLoaded");
    assert_eq!((says(&mut peer), peer.plugin("tasks")["generation"].take()), ("two\n".into(), json!(1)));

    sandbox.configure("plugins.process.enabled = false");
    peer.event("pluginUnloaded");
    sandbox.configure(&runner("four"));
    peer.event("pluginLoaded");
    assert_eq!(says(&mut peer), "four\n");
}

#[test]
fn a_bad_edit_is_reported_and_changes_nothing() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure(&runner("good")).serve();
    let mut peer = host.subscribe(&["plugin*"]);
    sandbox.configure(&runner("bad").replace("command", "comand"));
    assert_contains(
        text(&peer.event("pluginFailed").payload["error"]),
        "config.toml: plugins.process.runners.say.comand",
    );
    assert_eq!(says(&mut peer), "good\n");
    peer.kill_plugin("process");
    peer.event("pluginLoaded");
    assert_eq!(says(&mut peer), "good\n", "a restart uses the last good settings");

    sandbox.configure("this is not TOML");
    let problem = wait_for("it is reported", || peer.status()["configProblem"].as_str().map(String::from));
    assert!(problem.contains("config.toml") && problem.contains("line 3"), "{problem}");
    assert_eq!(says(&mut peer), "good\n");

    sandbox.configure(&format!("limits.nesting = 7\n{}", runner("good")));
    wait_until("only the restart is left to do", || {
        peer.status()["configProblem"].to_string().contains("limits changed")
    });
    wait_until("the plugin's error is cleared", || peer.plugin("process").get("error").is_none());
    assert_eq!(peer.plugin("process")["generation"], 2);
    assert_contains(host.log(), "restart the host");
}

#[test]
fn a_secret_comes_from_a_variable_a_file_or_a_command_and_does_not_print() {
    let sandbox = Sandbox::new(&[PROBE]);
    sandbox.write("home/token", "from-a-file\r\n");
    let cases = [
        ("{ env = 'PROBE_TOKEN' }", "from-a-variable"),
        ("{ file = '~/token' }", "from-a-file"),
        ("{ command = ['sh', '-c', 'echo from-a-$0', 'command'] }", "from-a-command"),
        ("'from-the-text'", "from-the-text"),
    ];
    for (reference, expected) in cases {
        sandbox.configure(&format!("plugins.probe.token = {reference}"));
        let host = sandbox.serve_with(sandbox.command(&["serve"]).env("PROBE_TOKEN", "from-a-variable"));
        assert_eq!(host.connect().ok("Token", json!(null)), json!([expected, "Some([redacted])"]));
        let shown = Finished::of(sandbox.command(&["config", "show"]).env("PROBE_TOKEN", "from-a-variable"))
            .succeeded();
        assert!(shown.contains("plugins.probe.token") && !(shown + &host.log()).contains(expected));
    }
}

#[test]
fn a_secret_that_cannot_be_had_names_its_key_and_the_cause() {
    let sandbox = Sandbox::new(&[PROBE]);
    let cases = [
        ("{ env = 'UNSET' }", "the variable UNSET is not set"),
        ("{ file = '/no/such' }", "cannot read /no/such"),
        ("{ file = 'token' }", "must be absolute"),
        ("{ file = '/dev/null' }", "is empty"),
        ("{ command = ['sh', '-c', 'echo locked >&2; exit 1'] }", "locked"),
        ("{ vault = 'x' }", "expected text, {env"),
    ];
    for (reference, cause) in cases {
        sandbox
            .configure(&format!("plugins.probe.token = {reference}"))
            .run(&["serve"])
            .failed_with(&["config.toml: plugins.probe.token: ", cause]);
    }
}

#[test]
fn a_secret_variable_is_inherited_by_no_other_plugin_and_no_child() {
    for isolation in ["worker", "in-process"] {
        let sandbox = Sandbox::new(&[PROBE, TASKS, PROCESS]);
        sandbox.configure(&format!(
            "plugins.probe.token = {{ env = 'PROBE_TOKEN' }}\n[plugins.process]\nisolation = '{isolation}'\npass_env = ['*']\n\
             runners.trusted = {{ command = ['printenv', 'GIVEN'], env.GIVEN = {{ env = 'DEPLOY_TOKEN' }} }}"
        ));
        let variables =
            [("PROBE_TOKEN", "secret-one"), ("DEPLOY_TOKEN", "secret-two"), ("ORDINARY", "visible")];
        let host = sandbox.serve_with(sandbox.command(&["serve"]).envs(variables));
        let mut peer = host.connect();
        let inherited = peer.run_task("env", json!({ "runner": "shell" })).unwrap();
        assert!(inherited.contains("visible") && !inherited.contains("secret-"), "{inherited}");
        assert_eq!(peer.run_task("hi", json!({ "runner": "trusted" })), Ok("secret-two\n".into()));
        let mut environment =
            |name| fs::read_to_string(format!("/proc/{}/environ", peer.plugin(name)["pid"])).unwrap();
        assert_eq!(["tasks", "probe"].map(|name| environment(name).matches("secret-").count()), [0, 1]);
    }
}

#[test]
fn the_hosts_provider_key_can_be_a_reference() {
    let sandbox = Sandbox::with_agent(
        &[],
        "[plugins.tasks.defaults]\napiProvider = 'openrouter'\nopenRouterApiKey = { file = '~/key' }",
    );
    sandbox.write("home/key", "from-the-file\n");
    // Only the key is masked.
    let repeat = script(json!([["say", "from-the-file, from-elsewhere"]]));
    assert_eq!(
        sandbox.serve().connect().run_task(&repeat, json!({})),
        Ok("[redacted], from-elsewhere".into())
    );
    let from_a_client = json!({ "text": "hi", "configuration": { "openRouterApiKey": { "file": "~/key" } } });
    sandbox.serve().connect().fails("StartNewTask", from_a_client, "invalid_data");
}

#[test]
fn a_misspelt_table_does_not_take_a_plugins_settings_away_and_the_command_line_outlasts_a_bad_edit() {
    let sandbox = Sandbox::new(&[PROBE]);
    let mut host = sandbox.configure("plugins.probe.token = 'kept'").serve();
    let mut peer = host.connect();
    let mut problem_after = |edit: &str, words: &str| {
        sandbox.configure(edit);
        wait_until(words, || {
            peer.status()["configProblem"].as_str().is_some_and(|problem| problem.contains(words))
        });
        assert_eq!(peer.ok("Token", json!(null))[0], "kept");
    };
    problem_after("plugins.prob.token = 'kept'", "did you mean `probe`?");
    problem_after("plugins.probe.token = 'planted-secret", "line 3");
    assert_contains(sandbox.run(&["status"]).succeeded(), "the edit is not applied");
    assert!(!(host.log() + &sandbox.run(&["stop"]).stderr).contains("planted-secret"));
    assert!(host.wait().success());
}

#[test]
fn a_first_configuration_file_is_noticed_and_its_secret_leaves_the_plugins_that_are_running() {
    let sandbox = Sandbox::unconfigured();
    std::fs::remove_dir_all(sandbox.path("home/.config")).unwrap();
    let mut serve = sandbox.command(&["serve"]);
    let host = sandbox.serve_with(
        serve.env("TEAM_KEY", "planted-secret").env("HOTPLATE_PLUGINS__PROCESS__PASS_ENV", "[*]"),
    );
    let mut peer = host.connect();
    let mut echoed = || peer.run_task("echo $TEAM_KEY", json!({ "runner": "shell" })).unwrap();
    assert_eq!(echoed(), "planted-secret\n");
    sandbox.write("home/.config/hotplate/config.toml", "plugins.tasks.defaults.apiKey.env = 'TEAM_KEY'");
    wait_until("no child inherits it", || echoed() == "\n");
}

#[test]
fn a_later_layer_replaces_a_reference_and_secrets_in_lists_are_not_shown() {
    let sandbox = Sandbox::new(&[PROBE]);
    sandbox.configure("plugins.probe.token.env = 'UNSET'\nplugins.other = { servers = [{ api_key = 'planted' }], token = ['planted'] }");
    sandbox.write("secret", "from a file");
    sandbox.write("work/own.toml", format!("plugins.probe.token.file = {:?}", sandbox.path("secret")));
    let host = sandbox.serve_with(&mut sandbox.command(&["serve", "--config", "own.toml"]));
    assert_eq!(host.connect().ok("Token", json!(null))[0], "from a file");
    assert!(!sandbox.run(&["config", "show"]).succeeded().contains("planted"));
}

/// An edit through a hard link in another directory makes no event in the one that is watched, as on NFS.
fn edit_unseen(sandbox: &Sandbox, from: &str, to: &str) {
    let link = sandbox.path("link");
    std::fs::hard_link(sandbox.path("home/.config/hotplate/config.toml"), &link).unwrap();
    std::fs::write(&link, std::fs::read_to_string(&link).unwrap().replace(from, to)).unwrap();
}

#[test]
fn with_polling_an_edit_that_makes_no_event_is_noticed() {
    let sandbox = Sandbox::with_tasks();
    let host = sandbox.configure(&format!("poll_interval = '100ms'\n{}", runner("old words"))).serve();
    let mut peer = host.connect();
    edit_unseen(&sandbox, "old words", "new");
    wait_until("it is applied", || says(&mut peer) == "new\n");
}

#[test]
fn status_and_stop_work_with_a_broken_file_that_the_host_knows_nothing_of() {
    let sandbox = Sandbox::new(&[]);
    let mut usual = sandbox.configure("# sound").serve();
    let mut other = sandbox.serve_with(&mut sandbox.command(&["serve", "--socket", "../other.sock"]));
    edit_unseen(&sandbox, "# sound", "broken");
    sandbox.run(&["stop"]).failed_with(&["config.toml", "--socket", "other.sock"]);
    sandbox.run(&["stop", "--socket", "../other.sock"]).succeeded();
    assert!(other.wait().success());
    assert_contains(sandbox.run(&["status"]).succeeded(), &format!("pid {}", usual.pid()));
    sandbox.run(&["stop"]).succeeded();
    assert!(usual.wait().success());
    sandbox.run(&["status"]).failed_with(&["config.toml", "no host is running"]);
}
