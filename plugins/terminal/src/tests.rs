use hotplate_testing::{Call, ErrorCode, Host, Result, Value, json};

fn open(host: &Host, script: &str) -> Value {
    let terminal = host.call("OpenTerminal", json!({ "command": ["sh", "-c", script] })).unwrap();
    json!({ "terminalId": terminal["terminalId"] })
}

fn with(terminal: &Value, more: Value) -> Value {
    Value::Object([terminal, &more].into_iter().flat_map(|part| part.as_object().unwrap().clone()).collect())
}

fn type_in(host: &Host, terminal: &Value, text: &str) {
    host.call("WriteTerminal", with(terminal, json!({ "text": text }))).unwrap();
}

/// What it shows up to and including `wanted`, and the offset after that.
fn read_until(attached: &Call, wanted: &str) -> (String, Value) {
    let mut seen = String::new();
    loop {
        let piece = attached.progress().unwrap_or_else(|| panic!("it ended after {seen:?}"));
        seen += piece["text"].as_str().unwrap();
        if seen.contains(wanted) {
            return (seen, piece["next"].clone());
        }
    }
}

fn count_open(host: &Host) -> usize {
    host.call("ListTerminals", ()).unwrap().as_array().unwrap().len()
}

#[test]
fn it_is_a_real_terminal_with_a_size_a_directory_and_signals() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    // It ends in short sleeps, as a shell can miss a signal that comes just before it reads.
    let script = "trap 'echo interrupted; exit 7' INT; pwd; echo $TERM; \
        stty size </dev/tty; read _; stty size; while :; do sleep 0.1; done";
    let terminal = open(&host, script);
    let attached = host.begin("AttachTerminal", &terminal);
    let start = format!("{}\r\nxterm-256color\r\n24 80\r\n", host.workspace().display());
    assert_eq!(read_until(&attached, "24 80\r\n").0, start);
    host.call("ResizeTerminal", with(&terminal, json!({ "columns": 120, "rows": 40 })))?;
    type_in(&host, &terminal, "\r");
    read_until(&attached, "40 120");
    assert_eq!(host.call("ListTerminals", ())?[0]["columns"], 120);
    type_in(&host, &terminal, "\u{3}");
    read_until(&attached, "interrupted");
    assert_eq!(attached.finish()?, json!({ "exitCode": 7 }));
    assert_eq!((host.event("terminalClosed").payload, count_open(&host)), (terminal, 0));
    Ok(())
}

#[test]
fn it_survives_a_reload_and_a_reader_carries_on_from_its_offset() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let terminal = open(&host, "stty -echo; echo ready; while read word; do echo \"<$word>\"; done");
    let first = host.begin("AttachTerminal", &terminal);
    let (_, offset) = read_until(&first, "ready\r\n");
    first.cancel().unwrap_err();
    type_in(&host, &terminal, "één\r");
    host.reload("terminal")?;
    type_in(&host, &terminal, "twee\r");
    let again = host.begin("AttachTerminal", with(&terminal, json!({ "offset": offset })));
    assert_eq!(read_until(&again, "<twee>\r\n").0, "<één>\r\n<twee>\r\n");
    assert!(read_until(&host.begin("AttachTerminal", &terminal), "<twee>").0.starts_with("ready\r\n<één>"));
    assert_eq!(count_open(&host), 1);
    host.call("CloseTerminal", &terminal)?;
    assert_eq!(again.finish()?, json!({}));
    assert_eq!(host.call("AttachTerminal", &terminal).unwrap_err().code(), ErrorCode::NotFound);
    Ok(())
}

#[test]
fn all_the_output_of_a_command_that_has_ended_can_still_be_read() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let terminal = open(&host, "seq 20000");
    host.event("terminalClosed");
    let expected: String = (1..=20000).map(|line| format!("{line}\r\n")).collect();
    assert_eq!(read_until(&host.begin("AttachTerminal", &terminal), "20000\r\n").0, expected);
    let refusal = host.call("WriteTerminal", with(&terminal, json!({ "text": "x" }))).unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::Conflict);
    Ok(())
}

#[test]
fn typing_at_a_program_that_does_not_read_is_refused_rather_than_held() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let terminal = open(&host, "stty raw -echo; echo ready; sleep 600");
    read_until(&host.begin("AttachTerminal", &terminal), "ready");
    let paste = with(&terminal, json!({ "text": "x".repeat(3 << 20) }));
    host.call("WriteTerminal", &paste)?;
    assert_eq!(host.call("WriteTerminal", &paste).unwrap_err().code(), ErrorCode::Overloaded);
    host.call("CloseTerminal", &terminal).map(drop)
}

#[test]
fn bad_requests_name_their_cause_and_leave_no_terminal() -> Result<()> {
    let host = Host::configured("plugins.terminal.max_terminals = 1", [crate::PLUGIN])?;
    let problem = |command, data| host.call(command, data).unwrap_err().to_string();
    assert!(
        problem("OpenTerminal", json!({ "command": ["no-such-program"] }))
            .contains("cannot start `no-such-program`")
    );
    assert!(problem("OpenTerminal", json!({ "command": [] })).starts_with("command:"));
    assert!(problem("OpenTerminal", json!({ "rows": 0 })).starts_with("rows:"));
    assert_eq!(count_open(&host), 0);
    let terminal = open(&host, "cat");
    assert!(problem("OpenTerminal", json!({})).contains("max_terminals"));
    assert!(problem("AttachTerminal", with(&terminal, json!({ "offset": 9 }))).starts_with("offset:"));
    host.crash("terminal")?;
    assert_eq!((host.event("terminalClosed").payload, count_open(&host)), (terminal, 0));
    Ok(())
}

#[test]
fn a_program_that_has_closed_its_streams_can_still_ask_at_its_terminal() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let script = "exec </dev/null >/dev/null 2>&1; sleep 0.2; echo Password: >/dev/tty; read word </dev/tty; exit $word";
    let terminal = open(&host, script);
    let attached = host.begin("AttachTerminal", &terminal);
    read_until(&attached, "Password:");
    type_in(&host, &terminal, "5\r");
    assert_eq!(attached.finish()?["exitCode"], 5);
    Ok(())
}

#[test]
fn a_resize_does_not_wait_for_unread_input_and_old_output_is_marked() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let terminal =
        open(&host, "stty raw -echo; trap 'stty size' WINCH; printf R; while :; do sleep 0.01; done");
    read_until(&host.begin("AttachTerminal", &terminal), "R");
    let attached = host.begin("AttachTerminal", &terminal);
    assert_eq!(attached.progress().unwrap()["scrollback"], true);
    type_in(&host, &terminal, &"x".repeat(1 << 20));
    host.call("ResizeTerminal", with(&terminal, json!({ "columns": 100, "rows": 50 })))?;
    let piece = attached.progress().unwrap();
    assert_eq!((&piece["text"], &piece["scrollback"]), (&json!("50 100\n"), &json!(false)));
    Ok(())
}
