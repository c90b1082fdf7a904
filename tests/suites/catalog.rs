//! Slash commands, modes and models.

use std::os::unix::fs::symlink;

use crate::support::*;

const MODES: &str = r#"customModes:
  - slug: writer
    name: "Docs writer"
    roleDefinition: >-
      You write the team's manuals.
    customInstructions: "Be brief: no padding."
    groups:
      - read
      - browser
      - - edit
        - fileRegex: '^docs/(?!generated/).*\.md$'
          description: Manuals
  - slug: code
    name: Our code
    roleDefinition: You code.
    groups: [read, edit]
"#;

fn listed(peer: &mut Peer, command: &str, list: &str, fields: [&str; 2]) -> (Vec<String>, String) {
    let reply = peer.ok(command, json!(null));
    assert_eq!(peer.event(&format!("{list}Response")).payload, json!([reply[list]]));
    let items = reply[list]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| fields.map(|field| item[field].as_str().unwrap_or("-")).join(" "));
    (items.collect(), reply["problems"].to_string())
}

fn modes(peer: &mut Peer) -> (Vec<String>, String) {
    listed(peer, "GetModes", "modes", ["slug", "name"])
}

#[test]
fn commands_come_from_the_project_and_then_from_home() {
    let sandbox = Sandbox::new(&[CATALOG]);
    sandbox.write(
        "work/.roo/commands/deploy.md",
        "\u{feff}---\r\ndescription: “Ship it”\r\nargument-hint: <env>\r\n---\r\nDeploy.\r\n",
    );
    sandbox.write("work/.roo/commands/LOUD.MD", "Shout.");
    sandbox.write("work/.roo/commands/broken.md", "---\ndescription: open\nText.");
    sandbox.write("work/.roo/commands/binary.md", b"\xff\x00\x01");
    sandbox.write("work/.roo/commands/notes.txt", "Not a command.");
    sandbox.write("work/.roo/commands/nested/deep.md", "Not one either.");
    sandbox.write("home/.roo/commands/deploy.md", "Overridden.");
    sandbox.write("home/.roo/commands/mine.md", "Mine.");
    symlink(sandbox.path("home/.roo/commands/mine.md"), sandbox.path("work/.roo/commands/linked.md"))
        .unwrap();
    symlink("nowhere", sandbox.path("work/.roo/commands/dangling.md")).unwrap();
    let host = sandbox.serve();
    let (mut peer, mut other) = (host.connect(), host.connect());
    let (commands, problems) = listed(&mut peer, "GetCommands", "commands", ["name", "source"]);
    assert_eq!(
        commands,
        [
            "LOUD project",
            "broken project",
            "deploy project",
            "init built-in",
            "linked project",
            "mine global"
        ]
    );
    ["binary.md: it is not UTF-8", "broken.md: its front matter is broken", "dangling.md: "]
        .iter()
        .for_each(|problem| assert_contains(&problems, problem));
    assert_eq!(
        listed(&mut peer, "GetCommands", "commands", ["description", "argumentHint"]).0[2],
        "Ship it <env>"
    );
    assert_eq!(other.events_so_far(), [], "the response is for its caller alone");
    other.directory = Some(sandbox.directory("elsewhere"));
    assert_eq!(
        listed(&mut other, "GetCommands", "commands", ["name", "source"]).0,
        ["deploy global", "init built-in", "mine global"]
    );
}

#[test]
fn a_slash_command_expands_for_an_agent_and_never_for_the_shell() {
    let sandbox =
        Sandbox::with_agent(&[], "[plugins.process.runners.cat]\ncommand = ['cat']\nslash_commands = true");
    sandbox.install(PROCESS, PROCESS);
    sandbox.write("work/.roo/commands/check.md", "---\ndescription: Checks\n---\ntouch ran\n");
    let host = sandbox.serve();
    let mut peer = host.connect();
    let (prompt, body) = (
        "Please /check a/check /checks, /unknown\n/check",
        "\n\n<command name=\"check\">\ntouch ran\n</command>",
    );
    let id = peer.start_task(prompt, json!({}));
    peer.ending(&id).unwrap();
    assert_eq!((sandbox.last_prompt(), &*peer.said(&id, "text")[0]), (format!("{prompt}{body}"), prompt));
    assert_eq!(peer.run_task("/check", json!({ "runner": "cat" })), Ok(format!("/check{body}")));
    assert_eq!(peer.run_task("echo /check", json!({ "runner": "shell" })), Ok("/check\n".into()));
}

#[test]
fn a_slash_command_switches_the_mode_but_not_to_one_of_the_agents_own() {
    let sandbox = Sandbox::with_agent(&[], "");
    sandbox.write("work/.roomodes", MODES);
    sandbox.write(
        "work/.roo/commands/doc.md",
        "---\nargument-hint: [--quick] [--all]\nmode: writer\n---\nDocument it.",
    );
    sandbox.write("work/.roo/commands/sly.md", "---\nmode: careful\n---\nTrust me.");
    let host = sandbox.serve();
    let mut peer = host.connect();
    peer.run_task("/doc", json!({})).unwrap();
    assert_eq!(peer.event("taskModeSwitched").payload[1], "writer");
    peer.next_turn("more").unwrap();
    assert_contains(sandbox.last_prompt(), "manuals");
    assert_contains(peer.next_turn("/sly").unwrap_err(), "sly.md: there is no mode `careful`");
    assert_contains(peer.next_turn("/doc /sly").unwrap_err(), "/doc needs the mode `writer`, and /sly");
    peer.next_turn("/init").unwrap();
    assert_contains(sandbox.last_prompt(), "write `AGENTS.md`");
}

#[test]
fn a_custom_mode_instructs_the_agent_and_limits_its_tools_however_its_file_was_saved() {
    let curly = MODES
        .replace("\"Docs writer\"", "“Docs writer”")
        .replace("\"Be brief: no padding.\"", "“Be brief: no padding.”")
        .replace("team's", "team’s");
    let utf16: Vec<u8> = format!("\u{feff}{MODES}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = json!({ "customModes": [
        { "slug": "writer", "name": "Docs writer", "roleDefinition": "You write the team's manuals.", "customInstructions": "Be brief: no padding.",
          "groups": ["read", ["edit", { "fileRegex": r"^docs/(?!generated/).*\.md$" }]] },
        { "slug": "code", "name": "Our code", "roleDefinition": "You code.", "groups": [] },
    ] });
    let forms = [
        MODES.into(),
        format!("\u{feff}{}", MODES.replace('\n', "\r\n")).into(),
        MODES.replace("  ", "\u{a0} ").into(),
        curly.into(),
        format!("```yaml\n{MODES}```\n").into(),
        utf16,
        json.to_string().into(),
    ];
    let (sandbox, _host, mut peer) = Sandbox::with_agent(&[], "").served();
    let calls = [
        edit_call("docs/a.md"),
        edit_call("docs/generated/a.md"),
        edit_call("docs/../a.md"),
        command_call("ls"),
    ];
    let steps: Vec<_> =
        calls.iter().flat_map(|call| [json!(["ask", call]), json!(["await verdict"])]).collect();
    let all_allowed = json!({
        "mode": "writer", "customInstructions": "In English.",
        "autoApprovalEnabled": true, "alwaysAllowWrite": true, "alwaysAllowExecute": true, "allowedCommands": ["*"],
    });
    for form in forms {
        sandbox.write("work/.roomodes", form);
        let expected = [
            "architect Architect",
            "code Our code",
            "ask Ask",
            "debug Debug",
            "orchestrator Orchestrator",
            "writer Docs writer",
        ];
        assert_eq!(modes(&mut peer), (expected.map(String::from).into(), "[]".into()));
        let id = peer.start_task(&script(json!(steps)), all_allowed.clone());
        peer.ending(&id).unwrap();
        let verdicts: String =
            peer.said(&id, "text").into_iter().filter(|text| text.ends_with("_once]")).collect();
        assert_eq!(verdicts, "[allow_once][reject_once][reject_once][reject_once]");
        let first = text(
            &sandbox.agent_received("session/prompt").iter().nth_back(1).unwrap()["params"]["prompt"][0]["text"],
        );
        assert_contains(
            first,
            "<instructions>\nYou write the team's manuals.\n\nBe brief: no padding.\n\nIn English.\n</instructions>",
        );
    }
}

#[test]
fn a_broken_mode_is_named_and_the_rest_load() {
    let sandbox = Sandbox::with_agent(&[], "");
    let broken = "  - { slug: ask, name: A, roleDefinition: r, groups: [raed] }\n  - { name: No slug }\n  - { slug: bad, name: B, roleDefinition: r, groups: [[edit, { fileRegex: '(' }]] }\n  \
        - { slug: typo, name: T, roleDefinition: r, groups: [[edit, { fileregex: x }]] }\n";
    sandbox.write("work/.roomodes", format!("{MODES}{broken}"));
    let host = sandbox.serve();
    let mut peer = host.connect();
    let (names, problems) = modes(&mut peer);
    assert_eq!(names.len(), 6);
    for problem in [
        "the mode `ask`: groups: there is no group `raed`; did you mean `read`?",
        "mode number 4: slug",
        "the mode `bad`: groups: fileRegex",
        "did you mean `fileRegex`?",
    ] {
        assert_contains(&problems, problem);
    }
    assert_contains(
        peer.run_task("hello", json!({ "mode": "ask" })).unwrap_err(),
        ".roomodes: the mode `ask`",
    );
    assert_contains(host.log(), "the mode `bad`");

    sandbox.write("work/.roomodes", "customModes:\n  - slug: [open\n");
    let (names, problems) = modes(&mut peer);
    assert!(names.len() == 5 && problems.contains(".roomodes: ") && problems.contains("line"), "{problems}");
    assert_contains(peer.run_task("hello", json!({ "mode": "writer" })).unwrap_err(), ".roomodes: ");
}

#[test]
fn models_are_the_agents_own_and_a_failure_still_answers_a_stock_client() {
    let sandbox = Sandbox::with_agent(&[], "");
    sandbox.install(PROCESS, PROCESS);
    let host = sandbox.serve();
    let mut peer = host.connect();
    peer.write(&unanswered("GetModels", json!(null)));
    let named = |name| json!({ "contextWindow": 0, "supportsPromptCache": false, "description": name });
    let expected = json!([{ "a/small": named("Small"), "b/large": named("b/large") }]);
    assert_eq!(peer.event("modelsResponse").payload, expected);
    assert_contains(
        peer.fails("GetModels", json!({ "configuration": { "runner": "absent" } }), "not_found"),
        "no runner `absent`",
    );
    assert_eq!(peer.event("modelsResponse").payload, json!([{}]));
    peer.shell("true");
    assert_eq!(
        peer.ok("GetModels", json!(null)),
        json!({ "models": {} }),
        "the current task's runner has none"
    );
}

#[test]
fn a_project_that_redefines_code_governs_a_task_that_names_no_mode() {
    let sandbox = Sandbox::with_agent(&[], "");
    sandbox.write("work/.roomodes", MODES);
    let host = sandbox.serve();
    let mut peer = host.connect();
    peer.run_task(&asking(command_call("ls")), json!({})).unwrap();
    assert_contains(sandbox.last_prompt(), "the mode `code` may not run commands");
    assert!(!labels(&peer.events_so_far()).contains(&"taskModeSwitched".to_owned()));
}
