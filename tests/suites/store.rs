//! A plugin's keys, on disk and in memory, and the store's file.

use std::fs;

use crate::support::*;

fn keys(page: &Value) -> Vec<String> {
    page["entries"].as_array().unwrap().iter().map(|entry| text(&entry["key"])).collect()
}

#[test]
fn disk_and_memory_scan_and_commit_alike() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    for memory in [false, true] {
        let mut peer = host.subscribe(&["probed"]);
        let with_space = |mut request: Value| {
            request["memory"] = json!(memory);
            request
        };
        let mut run = |request| peer.ok("Keys", with_space(request));
        let all = run(json!({ "put": [["b/2", 2], ["a", 0], ["b/é", 3], ["b/1", 1], ["b0", 4]] }));
        assert_eq!(keys(&all), ["a", "b/1", "b/2", "b/é", "b0"]);
        let page = run(json!({ "prefix": "b/", "limit": 2 }));
        assert_eq!((keys(&page), &page["more"]), (vec!["b/1".into(), "b/2".into()], &json!(true)));
        let page = run(json!({ "prefix": "b/", "after": "b/2", "limit": 1 }));
        assert_eq!((keys(&page), &page["more"]), (vec!["b/é".into()], &json!(false)));
        assert_eq!(keys(&run(json!({ "prefix": "b/", "after": "b/é", "reverse": true }))), ["b/2", "b/1"]);
        assert_eq!(keys(&run(json!({ "prefix": "b/", "after": "z" }))), [""; 0]);
        assert_eq!(keys(&run(json!({ "prefix": "b/", "after": "a", "reverse": true }))), [""; 0]);

        let revision = &all["entries"][0]["revision"];
        let swap = json!({ "expect": [["a", revision], ["new", null]], "put": [["a", "changed"]], "delete_prefix": "b/" });
        assert_eq!(keys(&run(swap.clone())), ["a", "b0"]);
        assert_eq!(peer.events_so_far().len(), 6);
        peer.fails("Keys", with_space(swap), "conflict");
        assert_eq!(peer.events_so_far(), [], "a batch that fails publishes nothing");
    }
}

#[test]
fn plugins_do_not_see_each_others_keys() {
    let (_sandbox, _host, mut peer) = Sandbox::new(&[PROBE, TASKS, PROCESS]).served();
    peer.shell("true");
    assert_eq!([false, true].map(|memory| keys(&peer.ok("Keys", json!({ "memory": memory }))).len()), [0, 0]);
}

#[test]
fn a_store_that_is_newer_foreign_or_corrupt_is_refused_untouched() {
    let sandbox = Sandbox::new(&[]);
    sandbox.serve().stop_with(Signal::TERM);
    let path = sandbox.data_dir().join("store.sqlite");
    let refuses = |cause| {
        let before = fs::read(&path).unwrap();
        sandbox.run(&["serve"]).failed_with(&["store.sqlite", cause]);
        assert!(fs::read(&path).unwrap() == before && !sandbox.socket().exists());
    };
    sandbox.alter_store("PRAGMA user_version = 1000");
    refuses("a newer Hotplate wrote it, in format 1000");
    sandbox.alter_store("PRAGMA user_version = 0; PRAGMA application_id = 0");
    refuses("another program's database");
    fs::write(&path, "not a database ".repeat(100)).unwrap();
    refuses("not a database");
}

#[test]
fn a_large_value_gets_a_page_of_its_own() {
    let (_sandbox, _host, mut peer) = Sandbox::with_probe().served();
    let first = peer.ok("Keys", json!({ "put": [["a", 1], ["b", "x".repeat(5 << 20)], ["c", 3]] }));
    assert_eq!([keys(&first), keys(&peer.ok("Keys", json!({ "after": "a" })))], [["a"], ["b"]]);
}
