//! What people write in each language without a thought, and the usual mistakes.

use super::*;

const JAVASCRIPT: &str = "import { spawn } from 'node:child_process';
import { command } from 'hotplate';

let release;
command('Hold', (_, { progress }) => new Promise((resolve) => { release = resolve; progress('held'); }));
command('Release', () => release('done'));
command('Late', () => new Promise(() => setTimeout(() => { throw new Error('from a timer'); })));
command('Spawn', () => new Promise(() => spawn('no-such-program')));
command('Collections', async (_, { store }) => { await store.put('a', new Set([1])); return store.scan(); });
command('Defaults', ({ version = '', loud = false, times = -1.5, other = [] }) => [version, loud, times, other]);
";

const PYTHON: &str = r#"import asyncio, functools, multiprocessing, os, time
from datetime import datetime
from hotplate import command

def square(n): return n * n

@command
def squares(method: str):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.map(square, [2, 3])

@command
def die_with_a_child():
    multiprocessing.get_context("fork").Process(target=time.sleep, args=[600]).start()
    os._exit(3)

def traced(function):
    return functools.wraps(function)(lambda **given: function(**given))

@command
@traced
async def microsecond(at: datetime):
    return at.microsecond

@command
async def awaits_what_it_cancelled():
    task = asyncio.create_task(asyncio.sleep(60))
    task.cancel()
    await task
"#;

#[test]
#[ignore = "run by `tests/run scripts`"]
fn javascripts_callbacks_collections_and_defaults_do_what_they_seem_to() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("plugins/a.plugin.mjs", JAVASCRIPT);
    let host = sandbox.serve();
    let (mut holder, mut peer) = (host.connect(), host.connect());
    let held = holder.send("Hold", json!(null));
    holder.progress(held);
    assert_contains(peer.fails("Late", json!(null), "failed"), "from a timer");
    assert_contains(peer.fails("Spawn", json!(null), "failed"), "ENOENT");
    peer.ok("Release", json!(null));
    assert_eq!(holder.result(held), "done");

    assert_eq!(peer.ok("Collections", json!(null)), json!({ "a": [1] }));
    let flags = ["call", "Defaults", "--version", "1.10", "--loud", "--times", "-2", "--other", "[3]"];
    let answer: Value = serde_json::from_str(&sandbox.run(&flags).succeeded()).unwrap();
    assert_eq!(answer, json!(["1.10", true, -2, [3]]));
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn pythons_processes_decorators_and_times_work() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("plugins/a.plugin.py", PYTHON);
    let dated = "from datetime import date\nfrom typing import TypedDict\nfrom hotplate import *\n\
        SINCE = settings(TypedDict('S', {'since': date}))['since']\n@command\ndef year(): return SINCE.year";
    sandbox.write("plugins/dated.plugin.py", dated);
    let host = sandbox.configure("plugins.dated.since = 2030-01-02").serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("Year", json!(null)), 2030);
    for method in ["spawn", "fork"] {
        assert_eq!(peer.ok("Squares", json!({ "method": method })), json!([4, 9]));
    }
    for (fraction, microsecond) in [("5", 500_000), ("123456789", 123_456)] {
        assert_eq!(
            peer.ok("Microsecond", json!({ "at": format!("2030-01-01T00:00:00.{fraction}Z") })),
            microsecond
        );
    }
    assert_contains(peer.fails("AwaitsWhatItCancelled", json!(null), "failed"), "CancelledError");
    assert_contains(peer.fails("DieWithAChild", json!(null), "plugin_crashed"), "status 3");
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn the_usual_mistakes_are_told_with_their_remedies() {
    let sandbox = Sandbox::for_scripts(&[]);
    let js = |rest: &str| format!("import {{ command, settings }} from 'hotplate';\n{rest}");
    let py = |rest: &str| format!("from hotplate import command\n@command\n{rest}");
    let local_source = "# /// script\n# [tool.uv.sources]\n# lib = { path = 'lib' }\n# ///\n";
    // What is inspected, the plugin's file, another beside it, and the remedy.
    let cases = [
        ("a.plugin.py", "import helper".into(), ("helper.py", ""), "in a folder of their own"),
        ("a.plugin.mjs", js("import './helper.mjs';"), ("helper.mjs", ""), "no file `helper.mjs`"),
        ("a.plugin.py", GREET_PY.into(), ("a.plugin.py.lock", ""), "without the `.lock`"),
        (
            "a.plugin.py/..",
            GREET_PY.into(),
            ("logging.py", ""),
            "`logging.py` has the name of one of Python's",
        ),
        (
            "a.plugin.js/..",
            GREET_JS.into(),
            ("package.json", r#"{"type":"commonjs"}"#),
            r#""type": "module""#,
        ),
        ("a.plugin.js", "require('hotplate')".into(), ("x", ""), "a.plugin.js:1: a plugin is a module"),
        ("a.plugin.mjs", "import { Context } from 'hotplate';".into(), ("x", ""), "`{ type Context }`"),
        ("a.plugin.mjs", js("command('A', async function* () {});"), ("x", ""), "cannot yield"),
        ("a.plugin.mjs", js("await settings({ secrets: ['db.key'] });"), ("x", ""), "`db.key` must be a key"),
        ("a.plugin.py", py("def a(data: complex): pass"), ("x", ""), "use a dataclass"),
        ("a.plugin.py", py("def a(item: 'Item'): pass"), ("x", ""), "'Item' is not defined"),
        ("a.plugin.py", local_source.into(), ("x", ""), "relative source `lib`"),
    ];
    for (number, (given, source, (beside, content), remedy)) in cases.into_iter().enumerate() {
        let name = given.trim_end_matches("/..");
        sandbox.write(&format!("work/{number}/{name}"), source);
        sandbox.write(&format!("work/{number}/{beside}"), content);
        let path = if name == given { format!("{number}/{name}") } else { number.to_string() };
        sandbox.run(&["plugin", "inspect", &path]).failed_with(&[remedy]);
    }
    for name in ["one", "two", "three"] {
        sandbox.write(&format!("plugins/{name}.plugin.py"), "(");
    }
    let refusal = sandbox.serve().connect().fails("Typo", json!(null), "unknown_command");
    assert!(refusal.contains("three") && !refusal.contains("SyntaxError"), "{refusal}");
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_script_can_tell_that_its_host_is_private() {
    let python = "from hotplate import *\n@hook\ndef check(context): return Deny(f'private: {context.is_private_host}'.lower())";
    let javascript = "import { hook } from 'hotplate';\nhook((_, { isPrivateHost }) => ({ deny: `private: ${isPrivateHost}` }));";
    for (file, source) in [("plugins/a.plugin.py", python), ("plugins/a.plugin.mjs", javascript)] {
        let sandbox = Sandbox::for_scripts(&[TASKS]);
        sandbox.write(file, source);
        sandbox.configure("hooks = [{ plugin = 'a', commands = ['ListTasks'] }]");
        sandbox.run(&["task", "list"]).failed_with(&["private: true"]);
        let _host = sandbox.serve();
        sandbox.run(&["task", "list"]).failed_with(&["private: false"]);
    }
}

#[test]
#[ignore = "needs Python; run by `tests/run scripts`"]
fn a_script_is_refused_sandboxed_work_and_its_user_is_told_what_to_do() {
    let sandbox = Sandbox::for_scripts(&[TASKS]);
    let runner = "from hotplate import command\n@command('runner.mine')\ndef mine(taskId, number, prompt, images, resume, depth):\n    return {'answer': 'done'}\n";
    sandbox.install_bytes(runner.as_bytes(), "mine.plugin.py");
    let run = |mode| sandbox.run(&["run", "--runner=mine", "--sandbox", mode, "Go"]);
    run("read-only").failed_with(&["its plugin is a script", "pass --sandbox off"]);
    run("off").succeeded();
}
