//! `plugin new`, `add`, `rollback` and `remove`, as far as they go without cargo.

use std::fs;

use crate::support::*;

fn add(sandbox: &Sandbox, library: &str) -> Finished {
    sandbox.run(&["plugin", "add", artifact(library).to_str().unwrap()])
}

#[test]
fn an_added_plugin_serves_at_once_replaces_its_earlier_file_and_can_be_removed() {
    let sandbox = Sandbox::new(&[]);
    sandbox.install(PROBE, "by-hand.so");
    let host = sandbox.serve();
    let mut peer = host.connect();
    add(&sandbox, PROBE_NEXT).succeeded();
    assert_eq!(peer.ok("Build", json!(null)), "second");
    assert_eq!(sandbox.listing("plugins"), [".previous-probe", "libprobe.so"]);

    sandbox.run(&["plugin", "remove", "prob"]).failed_with(&["did you mean `probe`?"]);
    sandbox.run(&["plugin", "remove", "tasks"]).failed_with(&["plugins.tasks.enabled = false"]);
    sandbox.run(&["plugin", "remove", "probe"]).succeeded();
    peer.fails("Build", json!(null), "unknown_command");
    assert!(sandbox.listing("plugins").is_empty());
}

#[test]
fn what_would_not_load_is_not_added() {
    let sandbox = Sandbox::with_probe();
    let _host = sandbox.configure("plugins.probe.second_build = 'claims Echo'").serve();
    let before = fs::read(sandbox.path("plugins").join(PROBE)).unwrap();
    add(&sandbox, PROBE_NEXT).failed_with(&["`Echo` belongs to the plugin `echo`", "nothing was added"]);
    sandbox.write("work/cut.so", &before[..before.len() / 2]);
    sandbox.write("work/open.so", &before);
    fs::set_permissions(sandbox.path("work/open.so"), std::os::unix::fs::PermissionsExt::from_mode(0o666))
        .unwrap();
    sandbox.directory("work/policy");
    let refusals: [(&[&str], &str); 7] = [
        (&["open.so"], "other users can write"),
        (&["cut.so"], "cannot load cut.so: it is truncated"),
        (&["absent.so"], "no script, library or crate at absent.so"),
        (&["polcy"], "did you mean `policy`?"),
        (&["."], "has no Cargo.toml"),
        (&["cut.so", "--rev", "main"], "--rev is for a git URL"),
        (&["policy"], "needs cargo"),
    ];
    for (args, problem) in refusals {
        let mut add = sandbox.command(&[&["plugin", "add"], args].concat());
        Finished::of(add.env("PATH", sandbox.path("nowhere"))).failed_with(&[problem]);
    }
    assert_eq!(sandbox.listing("plugins"), [ECHO, PROBE]);
    assert!(fs::read(sandbox.path("plugins").join(PROBE)).unwrap() == before);
}

#[test]
fn an_add_whose_on_start_fails_changes_nothing_with_or_without_a_host() {
    let sandbox = Sandbox::new(&[ECHO]);
    add(&sandbox, PROBE).succeeded();
    let refused = |cause: &str| {
        add(&sandbox, PROBE_NEXT).failed_with(&["cannot load the new build: ", cause, "nothing was added"]);
        assert_eq!(sandbox.listing("plugins"), [ECHO, "libprobe.so"]);
    };
    for (fault, cause) in
        [("fails", "the migration went wrong"), ("aborts", "SIGABRT"), ("hangs", "on_start did nothing")]
    {
        sandbox.configure(&format!(
            "limits.plugin_start = '3s'\nplugins.probe.second_build = '{fault} in on_start'"
        ));
        refused(cause);
        let host = sandbox.serve();
        let mut peer = host.connect();
        refused(cause);
        assert_eq!(peer.ok("Build", json!(null)), "first");
        let probe = peer.plugin("probe");
        assert_eq!(json!([probe["state"], probe["generation"], probe["error"]]), json!(["active", 1, null]));
    }
}

#[test]
fn a_first_add_whose_on_start_fails_or_hangs_leaves_no_plugin() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.configure("limits.plugin_start = '3s'").serve();
    let mut peer = host.connect();
    for (fault, cause) in
        [("fails", "the migration went wrong"), ("hangs", "its on_start has not ended in time")]
    {
        sandbox.configure(&format!(
            "limits.plugin_start = '3s'\nplugins.probe.second_build = '{fault} in on_start'"
        ));
        add(&sandbox, PROBE_NEXT).failed_with(&[cause]);
        assert!(sandbox.listing("plugins").is_empty() && peer.plugin("probe").is_null());
    }
}

#[test]
fn a_plugin_that_is_turned_off_is_added_untried() {
    let sandbox = Sandbox::new(&[]);
    let _host = sandbox.configure("plugins.probe.enabled = false").serve();
    let added = add(&sandbox, PROBE);
    assert_contains(&added.stderr, "so no host has run its on_start");
    added.succeeded();
}

#[test]
fn a_rollback_brings_back_the_build_before_and_a_second_undoes_it() {
    let sandbox = Sandbox::new(&[]);
    let roll_back = || sandbox.run(&["plugin", "rollback", "probe"]);
    let host = sandbox.serve();
    let mut peer = host.connect();
    roll_back().failed_with(&["there is no plugin `probe`"]);
    add(&sandbox, PROBE).succeeded();
    roll_back().failed_with(&["no earlier build of `probe` is kept"]);
    // Adding the same build again keeps the one before.
    (0..2).for_each(|_| drop(add(&sandbox, PROBE_NEXT).succeeded()));
    assert_eq!(peer.plugin("probe")["generation"], 3);
    roll_back().succeeded();
    assert_eq!(peer.ok("Build", json!(null)), "first");
    peer.ok("RollBackPlugin", json!({ "name": "probe" }));
    assert_eq!(peer.ok("Build", json!(null)), "second");

    drop(host);
    roll_back().succeeded();
    let host = sandbox.configure("plugins.probe.second_build = 'fails in on_start'").serve();
    roll_back().failed_with(&["the migration went wrong"]);
    assert_eq!(host.connect().ok("Build", json!(null)), "first");
    assert_eq!(sandbox.listing("plugins"), [".previous-probe", "libprobe.so"]);
}

#[test]
fn only_a_file_that_was_staged_in_the_hosts_directory_gets_past_the_hooks() {
    let sandbox = Sandbox::new(&[]);
    let host = sandbox.serve();
    sandbox.write("work/.adding-1", fs::read(artifact(PROBE)).unwrap());
    for path in ["work/.adding-1", "plugins/../work/.adding-1"]
        .map(|path| sandbox.path(path))
        .into_iter()
        .chain([artifact(PROBE)])
    {
        host.connect().fails("AddStagedPlugin", json!({ "paths": [path] }), "not_found");
    }
}

#[test]
fn a_missing_hook_can_be_added_back() {
    let sandbox = Sandbox::new(&[ECHO]);
    let host = sandbox.configure("hooks = [{ plugin = 'probe', commands = ['*'] }]").serve();
    let mut peer = host.connect();
    peer.fails("Echo", json!({ "text": "" }), "unavailable");
    add(&sandbox, PROBE).succeeded();
    peer.ok("Echo", json!({ "text": "" }));
}

#[test]
fn a_scaffold_is_small_names_no_path_of_this_machine_and_overwrites_nothing() {
    let sandbox = Sandbox::new(&[]);
    assert_contains(
        sandbox.run(&["plugin", "new", "team/ship-it"]).stderr,
        "hotplate call ShipIt --name Ada",
    );
    let read = |name: &str| fs::read_to_string(sandbox.path("work/team/ship-it").join(name)).unwrap();
    let handler = read("src/lib.rs");
    assert!(
        handler.split("#[test]").next().unwrap().lines().count() <= 15
            && handler.contains(r#"command("ShipIt""#)
    );
    for manifest in ["Cargo.toml", ".hotplate/Cargo.toml"] {
        assert!(!read(manifest).contains(r#"path = "/"#));
    }
    let refusals = [
        ("team/ship-it", "already exists"),
        ("9lives", "cannot name"),
        ("tasks", "is taken"),
        ("shutdown", "is taken"),
        ("list-tasks", "is taken"),
    ];
    for (name, problem) in refusals {
        sandbox.run(&["plugin", "new", name]).failed_with(&[problem]);
    }
    assert_eq!((sandbox.listing("work"), read("src/lib.rs")), (vec!["team".into()], handler));

    sandbox.write("work/team/ship-it/.hotplate/sdk/plugin/src/stale.rs", "");
    sandbox.run(&["plugin", "sdk", "team/ship-it"]).succeeded();
    assert_eq!(
        sandbox.listing("work/team/ship-it"),
        [".gitignore", ".hotplate", "Cargo.lock", "Cargo.toml", "src"]
    );
    assert!(!sandbox.listing("work/team/ship-it/.hotplate/sdk/plugin/src").contains(&"stale.rs".into()));
}
