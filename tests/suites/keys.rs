//! Which of the API keys in the environment of `run` and `resume` go to a running host.

use crate::support::*;

const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"];
/// Agents that fail with the names of the keys that they got.
const AGENTS: &str = "
plugins.acp.agents.any.command = ['/bin/sh', '-c', 'echo got: $(env | grep _API_KEY | cut -d= -f1 | sort). >&2; exit 1']
plugins.acp.agents.claude.command = ['/bin/sh', '-c', 'echo got: $(env | grep _API_KEY | cut -d= -f1 | sort). >&2; exit 1']
";

fn run(sandbox: &Sandbox, keys: &[&str], arguments: &[&str]) -> String {
    let mut command = sandbox.command(arguments);
    command.envs(keys.iter().map(|name| (name, "planted-key"))).env("HOTPLATE_TOKEN", "secret");
    Finished::of(&mut command).stderr
}

#[test]
fn a_host_is_sent_only_the_one_key_that_its_turn_needs() {
    let sandbox = Sandbox::with_agent(&[], AGENTS);
    let host = sandbox.serve();
    let any = |keys, more: &[&str]| run(&sandbox, keys, &[&["run", "--runner", "any", "hi"], more].concat());
    assert_contains(any(&KEYS[1..2], &[]), "got: GEMINI_API_KEY.");
    assert_contains(any(&KEYS, &["--model", "openrouter/a/b"]), "got: OPENROUTER_API_KEY.");
    assert_contains(run(&sandbox, &KEYS, &["run", "--runner", "claude", "hi"]), "got: ANTHROPIC_API_KEY.");
    let undecided = any(&KEYS, &[]);
    assert_contains(&undecided, "got: .");
    assert_contains(
        &undecided,
        "none of ANTHROPIC_API_KEY, OPENROUTER_API_KEY, GEMINI_API_KEY; to send one, pass --provider",
    );

    let mut peer = host.connect();
    let id = peer.start_task("hi", json!({ "runner": "any", "apiProvider": "gemini" }));
    peer.ending(&id).unwrap_err();
    assert_contains(run(&sandbox, &KEYS, &["resume", &id, "again"]), "got: GEMINI_API_KEY.");
}

#[test]
fn no_key_is_asked_for_that_the_host_has_or_that_the_runner_cannot_use() {
    let defaults = "plugins.tasks.defaults = { apiProvider = 'gemini', openRouterApiKey = 'the-hosts-key' }";
    let (_sandbox, _host, mut peer) = Sandbox::with_agent(&[], defaults).served();
    let mut wanted = |configuration| peer.ok("ListKeyVariables", json!({ "configuration": configuration }));
    assert_eq!(wanted(json!({})), json!(["GEMINI_API_KEY"]));
    assert_eq!(wanted(json!({ "apiProvider": "openrouter" })), json!([]));
    let elsewhere = json!({ "apiProvider": "openrouter", "openRouterBaseUrl": "http://127.0.0.1:1" });
    assert_eq!(wanted(elsewhere), json!(["OPENROUTER_API_KEY"]));
    assert_eq!(wanted(json!({ "runner": "codex" })), json!([]));
}

#[test]
fn another_machine_is_sent_a_key_only_with_provider() {
    let sandbox = Sandbox::with_agent(&[], &format!("listeners.tcp.address = 0\n{AGENTS}"));
    let host = sandbox.serve_with(sandbox.command(&["serve"]).env("HOTPLATE_TOKEN", "secret"));
    let remote = ["run", "--connect", host.url("tcp"), "--runner", "claude", "hi"];
    assert_contains(run(&sandbox, &KEYS, &remote), "got: .");
    assert_contains(
        run(&sandbox, &KEYS, &[&remote[..], &["--provider", "anthropic"]].concat()),
        "got: ANTHROPIC_API_KEY.",
    );
}
