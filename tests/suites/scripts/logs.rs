//! `hotplate logs`.

use super::*;

const NOISY: &str = "from hotplate import command

@command
def divide(by: int) -> float:
    print(f'dividing by {by}, not C:\\\\new\\x1b[31m')
    return 1 / by
";

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_plugins_log_has_readable_tracebacks_from_any_host_and_can_be_followed() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.configure("listeners.tcp.address = 0").save("plugins/noisy.plugin.py", NOISY);
    sandbox.save("plugins/greet.plugin.py", GREET_PY);
    sandbox.run(&["noisy", "divide", "0"]).failed_with(&["ZeroDivisionError"]);
    let logged = sandbox.run(&["logs", "noisy"]).succeeded();
    assert_contains(&logged, "ERROR Traceback (most recent call last):\n      File ");
    assert_contains(&logged, "\n        return 1 / by\n");

    let host = sandbox.serve();
    let (mut terminal, mut following) =
        Terminal::of(&mut sandbox.command(&["logs", "noisy", "-f", "-n", "1"]));
    terminal.until("loaded generation=1");
    host.connect().ok("Divide", json!({ "by": 4 }));
    terminal.until("INFO  dividing by 4, not C:\\new\r\n");
    following.kill().and_then(|()| following.wait()).unwrap();

    let all = sandbox.run(&["logs"]).succeeded();
    assert_contains(&all, "greet: loaded");
    assert!(!all.contains("connected") && !host.log().contains("connected"), "{all}");
    let remote = |grant: &str| {
        let token = sandbox.token(&[grant, "--grant", grant]);
        sandbox.run_remote(host.url("tcp"), &token, &["logs", "noisy", "-n", "1", "--json"])
    };
    assert_contains(text(&remote("admin").json()["message"]), "dividing by 4");
    remote("shell").failed_with(&["needs the grant `admin`"]);
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_secret_in_a_failure_reaches_neither_the_log_nor_the_caller() {
    let python = "from typing import TypedDict\nfrom hotplate import Secret, command, settings
KEY = settings(TypedDict('Table', {'key': Secret}))['key']
command('Leak')(lambda: int(KEY.expose()))";
    let javascript = "import { command, settings } from 'hotplate';
const { key } = await settings({ secrets: ['key'] });
command('Leak', () => { throw new Error(key.expose()); });";
    for (name, source) in [("plugins/leaky.plugin.py", python), ("plugins/leaky.plugin.mjs", javascript)] {
        let sandbox = Sandbox::for_scripts(&[]);
        sandbox.configure("plugins.leaky.key = 'open sesame'").save(name, source);
        let said = sandbox.run(&["leaky", "leak"]).stderr + &sandbox.run(&["logs"]).succeeded();
        assert!(said.matches("[redacted]").count() >= 2 && !said.contains("sesame"), "{said}");
    }
}

#[test]
#[ignore = "needs Node; run by `tests/run scripts`"]
fn what_a_busy_handler_prints_is_not_kept_in_its_memory() {
    let sandbox = Sandbox::for_scripts(&[]);
    let printing = "for (let line = 0; line < 20_000; line++) console.log('x'.repeat(99));";
    let handler = format!("() => {{ {printing} return process.stdout.writableLength; }}");
    sandbox.save(
        "plugins/a.plugin.mjs",
        format!("import {{ command }} from 'hotplate';\ncommand('Shout', {handler});"),
    );
    let (_sandbox, _host, mut peer) = sandbox.served();
    assert_eq!(peer.ok("Shout", json!({})), 0);
}
