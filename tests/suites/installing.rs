//! `plugin new`, `plugin add` and `plugin remove`, as far as they go without cargo.

use std::fs;

use crate::support::*;

fn listing(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(directory)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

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
    assert_eq!(listing(&sandbox, "plugins"), ["libprobe.so"]);

    sandbox.run(&["plugin", "remove", "prob"]).failed_with(&["did you mean `probe`?"]);
    sandbox.run(&["plugin", "remove", "tasks"]).failed_with(&["plugins.tasks.enabled = false"]);
    sandbox.run(&["plugin", "remove", "probe"]).succeeded();
    peer.fails("Build", json!(null), "unknown_command");
    assert!(listing(&sandbox, "plugins").is_empty());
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
        (&["absent.so"], "no library or crate at absent.so"),
        (&["polcy"], "did you mean `policy`?"),
        (&["."], "has no Cargo.toml"),
        (&["cut.so", "--rev", "main"], "--rev is for a git URL"),
        (&["policy"], "needs cargo"),
    ];
    for (args, problem) in refusals {
        let mut add = sandbox.command(&[&["plugin", "add"], args].concat());
        Finished::of(add.env("PATH", sandbox.path("nowhere"))).failed_with(&[problem]);
    }
    assert_eq!(listing(&sandbox, "plugins"), [ECHO, PROBE]);
    assert!(fs::read(sandbox.path("plugins").join(PROBE)).unwrap() == before);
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
    assert_eq!((listing(&sandbox, "work"), read("src/lib.rs")), (vec!["team".into()], handler));

    sandbox.write("work/team/ship-it/.hotplate/sdk/plugin/src/stale.rs", "");
    sandbox.run(&["plugin", "sdk", "team/ship-it"]).succeeded();
    assert_eq!(
        listing(&sandbox, "work/team/ship-it"),
        [".gitignore", ".hotplate", "Cargo.lock", "Cargo.toml", "src"]
    );
    assert!(!listing(&sandbox, "work/team/ship-it/.hotplate/sdk/plugin/src").contains(&"stale.rs".into()));
}
