//! Finding a task by its words and its status, and exporting it.

use crate::support::*;

fn found(peer: &mut Peer, filter: Value) -> Vec<String> {
    column(&peer.ok("ListTasks", filter)["tasks"], "taskId")
}

#[test]
fn words_of_prompts_and_results_are_found_in_any_case_and_script() {
    let (sandbox, mut host, mut peer) = Sandbox::with_tasks().served();
    let [first, second] = [
        "# Straße ΟΔΟΣ Привет İstanbul cafe\u{301} हिन्दी",
        "printf 'out%s' put # 修复登录错误 ログイン مرحبا fix_login",
    ]
    .map(|prompt| peer.shell_to_rest(prompt));
    peer.ok("SendMessage", json!({ "taskId": first, "text": "# later login" }));
    peer.task_at_rest(&first);
    host.stop_with(Signal::KILL);
    let host = sandbox.serve();
    let mut peer = host.connect();
    let cases: [(&[&str], &[&str]); 4] = [
        (
            &["STRASSE", "οδος", "привет", "istanbul", "CAFÉ", "हिन्दी", "later ПРИВ", "\"later\" (login*)"],
            &[&first],
        ),
        (&["OUTPUT", "登录", "错", "ﾛｸﾞｲﾝ", "مرحبا", "fix_login"], &[&second]),
        (&["login", " "], &[&second, &first]),
        (&["absent", "later output", "录登", "later OR output", "ogin"], &[]),
    ];
    for (queries, expected) in cases {
        for query in queries {
            assert_eq!(found(&mut peer, json!({ "query": query })), expected, "{query}");
        }
    }
    for query in ["?!".to_owned(), "word ".repeat(1000)] {
        assert_contains(peer.fails("ListTasks", json!({ "query": query }), "invalid_data"), "query");
    }
    peer.ok("DeleteTask", json!({ "taskId": first }));
    assert_eq!(found(&mut peer, json!({ "query": "login" })), [second]);
}

#[test]
fn filters_combine_and_page_and_follow_a_tasks_status() {
    let (sandbox, mut host, mut peer) = Sandbox::with_tasks().served();
    let [failed, completed, elsewhere] =
        [("exit 1", "work"), ("true", "work"), ("exit 1", "other")].map(|(script, directory)| {
            peer.directory = Some(sandbox.directory(directory));
            peer.shell_to_rest(&format!("{script} # apple"))
        });
    let running = peer.shell("echo begun; sleep 600");
    wait_until("it has begun", || !peer.said(&running, "command_output").is_empty());
    assert_eq!(found(&mut peer, json!({ "status": "running" })), [&*running]);
    assert_eq!(found(&mut peer, json!({ "status": ["running", "completed"] })), [&*running, &completed]);
    let narrow = json!({ "status": "failed", "query": "apple", "directory": sandbox.path("work") });
    assert_eq!(found(&mut peer, narrow), [&*failed]);
    for mut filter in [json!({ "status": "failed", "limit": 1 }), json!({ "query": "exit", "limit": 1 })] {
        let mut page = peer.ok("ListTasks", filter.clone());
        assert_eq!(page["tasks"][0]["taskId"], elsewhere);
        filter["cursor"] = page["next"].take();
        assert_eq!(found(&mut peer, filter), [&*failed]);
    }
    assert_contains(peer.fails("ListTasks", json!({ "status": "done" }), "invalid_data"), "completed");

    host.stop_with(Signal::KILL);
    sandbox.run(&["resume", &failed, "true"]).succeeded();
    let listed = sandbox.run(&["task", "list", "--json", "--status", "Interrupted,failed"]).json();
    assert_eq!(column(&listed, "taskId"), [running, elsewhere]);
    assert_eq!(sandbox.run(&["task", "list", "--query", "APPLE"]).succeeded().lines().count(), 4);
}

#[test]
fn tasks_are_listed_by_their_directorys_name_and_by_when_they_came_to_rest() {
    let (sandbox, _host, mut peer) = Sandbox::with_tasks().served();
    let [old, middle, new] = ["Shop", "shop/docs", "workshop"].map(|directory| {
        peer.directory = Some(sandbox.directory(directory));
        peer.shell_to_rest("sleep 0.01")
    });
    assert_eq!(found(&mut peer, json!({ "directoryName": "SHOP" })), [&*new, &old]);
    peer.shell("sleep 600");
    peer.ok("SendMessage", json!({ "taskId": old, "text": "sleep 0.01" }));
    peer.task_at_rest(&old);
    let first = peer.ok("ListTasks", json!({ "byUpdate": true, "limit": 1 }));
    assert_eq!(column(&first["tasks"], "taskId"), [&*old]);
    assert_eq!(found(&mut peer, json!({ "byUpdate": true, "cursor": first["next"] })), [&*new, &middle]);
    peer.ok("DeleteTask", json!({ "taskId": old }));
    let left = peer.ok("ListTasks", json!({ "byUpdate": true, "limit": 2 }));
    assert_eq!((column(&left["tasks"], "taskId"), &left["next"]), (vec![new, middle], &Value::Null));
    peer.fails("ListTasks", json!({ "byUpdate": true, "query": "sleep" }), "invalid_data");
}

#[test]
fn an_export_is_markdown_in_which_output_stays_text() {
    let sandbox = Sandbox::with_tasks();
    let prompt = r"printf '```\n\033[31m# red\n' # <b>";
    sandbox.run(&["run", "--runner", "shell", prompt]).succeeded();
    let id = text(&sandbox.run(&["task", "list", "--json"]).json()[0]["taskId"]);
    sandbox.run(&["resume", &id, "exit 3"]);
    let markdown = sandbox.run(&["task", "export", &id]).succeeded();
    assert!(markdown.lines().next().unwrap().ends_with(r"\# \<b\>"), "{markdown}");
    assert_contains(&markdown, "- **status:** failed\n");
    let first_turn = format!("## User\n\n````text\n{prompt}\n````\n\n````text\n```\n# red\n````\n\n");
    assert_contains(&markdown, &format!("{first_turn}## User\n\n```text\nexit 3\n```\n\n**Error:** "));
    let whole = sandbox.run(&["task", "export", &id, "--json"]).json();
    assert_eq!((&whole["turns"], &whole["messages"][0]["text"]), (&json!(2), &json!(prompt)));
}

#[test]
fn a_host_of_an_earlier_release_is_given_no_work_and_can_be_stopped() {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::{UnixListener, UnixStream};

    let sandbox = Sandbox::with_tasks();
    let mut host = sandbox.serve();
    let (socket, listener) = (host.socket.clone(), UnixListener::bind(sandbox.path("old.sock")).unwrap());
    // Such a host's Ack has no `revision`.
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut far = BufReader::new(UnixStream::connect(&socket).unwrap());
            let mut ack = Vec::new();
            far.read_until(b'\x0c', &mut ack).unwrap();
            client
                .write_all(String::from_utf8(ack).unwrap().replace("revision", "unknown").as_bytes())
                .unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), far.get_ref().try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::thread::spawn(move || {
                std::io::copy(&mut far, &mut client).map(|_| client.shutdown(std::net::Shutdown::Both))
            });
        }
    });
    let run = |line: &str| sandbox.run(&Vec::from_iter(format!("--socket ../old.sock {line}").split(' ')));
    for line in ["run --runner shell true", "call ListTasks", "task list", "mcp"] {
        run(line).failed_with(&["is of an earlier release; restart it"]);
    }
    assert_eq!(host.connect().ok("ListTasks", json!({}))["tasks"], json!([]));
    run("status").succeeded();
    run("stop").succeeded();
    host.wait();
}
