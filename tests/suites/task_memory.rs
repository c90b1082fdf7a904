//! What `tasks` keeps in the host's memory follows running work, not history.

use crate::support::*;

const SMALL_MEMORY: &str = "limits.plugin_memory = '8 KiB'";
/// Their keys would fill the small memory twice.
const MANY: usize = 40;

fn with_key(key: &str) -> Value {
    json!({ "apiProvider": "openrouter", "openRouterApiKey": key })
}

fn spell_key() -> String {
    script(json!([["spell variable", "OPENROUTER_API_KEY"]]))
}

fn serve(toml: &str) -> (Sandbox, Host) {
    let sandbox = Sandbox::with_agent(&[], toml);
    sandbox.install(PROCESS, PROCESS);
    let host = sandbox.serve();
    (sandbox, host)
}

/// Each has a directory and a secret of its own.
fn finish_tasks(sandbox: &Sandbox, peer: &mut Peer, count: usize) {
    for number in 0..count {
        peer.directory = Some(sandbox.directory(&format!("work/{number}")));
        let configuration = json!({ "runner": "shell", "openRouterApiKey": format!("key of task {number}") });
        assert_eq!(peer.run_task("true", configuration), Ok(String::new()));
    }
}

fn continue_task(peer: &mut Peer, id: &str) -> Result<String, String> {
    peer.ok("SendMessage", json!({ "taskId": id, "text": spell_key() }));
    peer.ending(id)
}

#[test]
fn a_full_memory_forgets_the_longest_resting_tasks_and_nothing_in_use() {
    let (sandbox, host) = serve(SMALL_MEMORY);
    let (mut idle, mut busy) = (host.connect(), host.connect());
    let old = idle.start_task(&spell_key(), with_key("key-of-the-old-task"));
    idle.task_at_rest(&old);
    let watched = idle.start_task(&spell_key(), with_key("key-of-the-watched-task"));
    idle.task_at_rest(&watched);
    let running =
        busy.start_task(&script(json!([["await file", "go"]])), with_key("key-of-the-running-task"));

    finish_tasks(&sandbox, &mut host.connect(), MANY);
    assert_eq!(idle.ok("GetTask", json!(null))["taskId"], watched, "an open connection keeps its task");
    assert_eq!(host.connect().ok("GetTask", json!(null))["taskId"], running);
    sandbox.write("work/go", "");
    busy.task_at_rest(&running);
    drop(busy);
    // It started before all the others, but has rested for the shortest time.
    finish_tasks(&sandbox, &mut host.connect(), 6);
    assert_eq!(host.connect().ok("GetTask", json!(null))["taskId"], running);
    assert_eq!(continue_task(&mut idle, &running), Ok("[redacted]".into()));
    assert_eq!(continue_task(&mut idle, &watched), Ok("[redacted]".into()));
    assert_contains(continue_task(&mut idle, &old).unwrap_err(), "`openRouterApiKey` is missing");
}

#[test]
fn connections_whose_end_was_missed_do_not_fill_the_memory() {
    let (sandbox, host) = serve(SMALL_MEMORY);
    let mut watcher = host.subscribe(&["pluginLoaded", "pluginUnloaded", "clientDisconnected"]);
    for _ in 0..3 {
        let mut peers: Vec<_> = (0..MANY / 2).map(|_| host.connect()).collect();
        peers.iter_mut().for_each(|peer| drop(peer.run_task("true", json!({ "runner": "shell" }))));
        std::fs::remove_file(sandbox.path("plugins").join(TASKS)).unwrap();
        watcher.event("pluginUnloaded");
        for peer in peers {
            drop(peer);
            watcher.event("clientDisconnected");
        }
        sandbox.install(TASKS, TASKS);
        watcher.event("pluginLoaded");
    }
}

#[test]
fn resting_tasks_are_forgotten_long_before_a_large_memory_is_full() {
    let (sandbox, host) = serve("");
    let mut peer = host.connect();
    finish_tasks(&sandbox, &mut peer, 300);
    let mut newcomer = host.connect();
    newcomer.directory = Some(sandbox.directory("work/0"));
    assert_contains(newcomer.fails("GetTask", json!(null), "not_found"), "no current task");
    newcomer.directory = Some(sandbox.directory("work/200"));
    newcomer.ok("GetTask", json!(null));
}

#[test]
fn a_secret_that_cannot_fit_is_refused_and_costs_other_tasks_nothing() {
    let (_sandbox, host) = serve(SMALL_MEMORY);
    let mut peer = host.connect();
    let earlier = peer.start_task(&spell_key(), with_key("key-of-the-earlier-task"));
    peer.task_at_rest(&earlier);
    let start = json!({ "text": "hello", "configuration": with_key(&"k".repeat(9000)) });
    assert_contains(peer.fails("StartNewTask", start, "too_large"), "limits.plugin_memory");
    assert_eq!(peer.ok("GetTask", json!(null))["taskId"], earlier);
    assert_eq!(continue_task(&mut peer, &earlier), Ok("[redacted]".into()));
}
