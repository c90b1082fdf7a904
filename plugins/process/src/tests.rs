use hotplate_testing::{Host, Result, json};

/// A turn's output, and its answer or error.
fn shell(host: &Host, script: &str) -> (String, Result<String, String>) {
    let call = host.begin_as_plugin("runner.shell", json!({ "taskId": "t", "prompt": script }));
    let updates = std::iter::from_fn(|| call.progress());
    let output = updates.filter_map(|update| update["output"].as_str().map(str::to_owned)).collect();
    let ending = call.finish().map(|outcome| outcome["answer"].as_str().unwrap().to_owned());
    (output, ending.map_err(|error| error.to_string()))
}

#[test]
fn a_shell_turn_keeps_the_order_of_its_streams_and_fails_on_a_non_zero_exit() -> Result<()> {
    let host = Host::start([crate::PLUGIN])?;
    let cases = [
        ("echo a; echo b >&2; echo c", "a\nb\nc\n", Ok("a\nb\nc\n")),
        ("cat", "", Ok("")),
        ("echo partly; exit 3", "partly\n", Err("the command exited with status 3")),
        ("kill -9 $$", "", Err("the command was killed by SIGKILL")),
        ("echo \0", "", Err("the prompt holds a NUL character, which an argument cannot")),
    ];
    for (script, output, ending) in cases {
        assert_eq!(shell(&host, script), (output.into(), ending.map(Into::into).map_err(Into::into)));
    }
    assert!(shell(&host, &"#".repeat(200_000)).1.unwrap_err().contains("standard input"));
    Ok(())
}
