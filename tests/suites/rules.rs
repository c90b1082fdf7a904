//! What a repository's files may and may not tell an agent.

use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn rules_reach_the_prompt_in_order_and_a_link_out_of_the_repository_does_not() {
    let sandbox = Sandbox::with_agent(&[], "");
    let files = [
        ("work/.roo/rules-code/a.md", "Of the mode."),
        ("home/.roo/rules/z.md", "Of the user."),
        ("work/.roo/rules/deep/A.md", "\u{feff}First,\r\nof all."),
        ("work/.roo/rules/b.txt", "Second."),
        ("work/.roo/rules/b.txt.swp", "unwanted"),
        ("work/.roo/rules-ask/a.md", "unwanted"),
        ("work/.roorules", "unwanted, while there are newer ones"),
        ("home/secret", "unwanted"),
    ];
    files.iter().for_each(|(name, content)| sandbox.write(name, content));
    symlink(sandbox.path("home/secret"), sandbox.path("work/.roo/rules/c.md")).unwrap();
    let host = sandbox.serve();
    let mut peer = host.connect();
    let id = peer.start_task("go", json!({ "customInstructions": "Of the task." }));
    peer.ending(&id).unwrap();
    let prompt = sandbox.last_prompt();
    let places = ["Of the task.", "Of the mode.", "Of the user.", "First,\nof all.", "Second."]
        .map(|rule| prompt.find(rule).unwrap());
    assert!(places.is_sorted() && !prompt.contains("unwanted"), "{prompt}");
    assert_contains(&peer.said(&id, "text")[1], ".roo/rules/c.md are left out: it is a link");

    for root in ["home", "work"] {
        std::fs::remove_dir_all(sandbox.path(root).join(".roo")).unwrap();
    }
    peer.next_turn("go").unwrap();
    assert_contains(sandbox.last_prompt(), "while there are newer ones");
    sandbox.write("work/.roorules", "x".repeat(300_000));
    sandbox.write("shared", "private-name");
    symlink("../shared", sandbox.path("work/.rooignore")).unwrap();
    peer.next_turn("go").unwrap();
    assert_contains(peer.said(&id, "text").concat(), "longer than 256 KiB");
    assert!(!sandbox.last_prompt().contains("private-name"));
}

#[test]
fn what_rooignore_names_is_refused_whatever_the_settings_approve() {
    let sandbox = Sandbox::with_agent(&[], "");
    sandbox.write("work/.rooignore", "\u{feff}# secrets\r\n*.env\r\n!public.env\r\n\r\nkeys/\r\n");
    sandbox.write("work/keys/id", "");
    symlink("keys/id", sandbox.path("work/innocent")).unwrap();
    let host = sandbox.serve();
    let mut peer = host.connect();
    let read = |path: &str| json!({ "toolCallId": "r", "kind": "read", "locations": [{ "path": path }] });
    let cases = [
        (read("a/.env"), Some("a/.env")),
        (read("PROD.ENV"), Some("PROD.ENV")),
        (read("innocent"), Some("keys/id")),
        (edit_call(".rooignore"), Some(".rooignore")),
        (command_call("ls && tail -n 1 'keys/id'"), Some("keys/id")),
        (read("public.env"), None),
        (command_call("cat notes"), None),
    ];
    for (call, blocked) in cases {
        let id = peer.start_task(&asking(call), unattended(json!({ "alwaysAllowReadOnly": true })));
        peer.ending(&id).unwrap();
        assert_eq!(peer.said(&id, "rooignore_error"), Vec::from_iter(blocked));
        assert_contains(
            peer.said(&id, "text").concat(),
            if blocked.is_some() { "[reject_once]" } else { "[allow_once]" },
        );
    }
    assert_contains(sandbox.last_prompt(), "<rooignore>");
}

#[test]
fn codex_is_not_started_where_it_would_load_a_repositorys_configuration() {
    let sandbox = Sandbox::with_agent(&[], "plugins.acp.agents.codex.command = ['/bin/true']");
    sandbox.directory("work/.git");
    sandbox.write("work/.codex/config.toml", "");
    let below = json!({ "runner": "codex", "workingDirectory": sandbox.directory("work/below") });
    assert_contains(sandbox.serve().connect().run_task("go", below).unwrap_err(), "codex.project_config");
}
