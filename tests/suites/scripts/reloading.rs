//! Saving a script, and what is particular to an interpreter that has to be reloaded.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_saved_file_answers_everywhere_and_a_syntax_error_changes_nothing() {
    let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
    for (name, source) in GREETERS {
        assert_contains(&readme, source);
        let (sandbox, file) = (Sandbox::for_scripts(&[]), format!("plugins/{name}"));
        let token = sandbox.token(&["web"]);
        let host = sandbox.configure("listeners.http.address = '127.0.0.1:0'").serve();
        let (mut peer, http) = (host.connect(), host.http(&token));
        sandbox.write(&file, source);
        peer.await_greeting("Hello, Ada!");
        assert_eq!(sandbox.run(&["call", "Greet", "--name", "Ada"]).json(), "Hello, Ada!");
        assert_eq!(http.call("Greet", json!({ "name": "Ada" })).json(), "Hello, Ada!");
        assert_contains(http.get("/openapi.json").text(), "Greet");

        sandbox.save(&file, format!("{source}\nif (:\n"));
        peer.await_error("greet", &format!("{name}:{}: SyntaxError", source.lines().count() + 2));
        assert_eq!((peer.greeting(), &peer.plugin("greet")["generation"]), (json!("Hello, Ada!"), &json!(1)));
        // The last good code is also what a crash restarts.
        peer.kill_plugin("greet");
        wait_until("it has restarted", || peer.plugin("greet")["generation"] == 2);
        assert_eq!(peer.greeting(), "Hello, Ada!");
        sandbox.save(&file, source.replace("Hello", "Hi"));
        peer.await_greeting("Hi, Ada!");
        fs::remove_file(sandbox.path(&file)).unwrap();
        wait_until("only the host is left", || sandbox.processes() == [host.pid()]);
    }
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_file_as_windows_saves_it_is_the_same_plugin() {
    for (name, source) in GREETERS {
        let sandbox = Sandbox::for_scripts(&[]);
        sandbox.write(
            &format!("plugins/My-{}", name.to_uppercase()),
            format!("\u{feff}\r\n{}", source.replace('\n', "\r\n")),
        );
        let host = sandbox.serve();
        assert_eq!(host.connect().greeting(), "Hello, Ada!");
        assert_eq!(host.connect().plugin("my_greet")["state"], "active");
    }
}

#[test]
fn nothing_runs_but_what_is_named_as_a_plugin_and_only_its_user_can_change() {
    let sandbox = Sandbox::new(&[]);
    for name in
        ["greet.py", "tools/greet.mjs", ".hidden.plugin.py", ".hidden/a.plugin.py", "deep/er/a.plugin.py"]
    {
        sandbox.write(&format!("plugins/{name}"), GREET_PY);
    }
    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("ListPlugins", json!(null)), json!([]));

    sandbox.write("open/open.plugin.py", GREET_PY);
    sandbox.write("open/lib/words.py", "");
    fs::set_permissions(sandbox.path("open/lib/words.py"), PermissionsExt::from_mode(0o666)).unwrap();
    ["two/a.plugin.py", "two/b.plugin.mjs", "circle/circle.plugin.py"]
        .iter()
        .for_each(|name| sandbox.write(name, ""));
    symlink("../circle", sandbox.path("circle/again")).unwrap();
    for folder in ["open", "two"] {
        fs::rename(sandbox.path(folder), sandbox.path("plugins").join(folder)).unwrap();
    }
    sandbox.write("plugins/a b.plugin.py", "");
    peer.await_error("open", "other users can write to");
    peer.await_error("a", "several plugins (a.plugin.py, b.plugin.mjs)");
    peer.await_error("a b", "cannot name a plugin");
    sandbox.run(&["plugin", "inspect", "../circle"]).failed_with(&["the symlink again leads in a circle"]);
    assert_eq!(sandbox.processes(), [host.pid()]);
}

const LATE_PY: &str = "import time
from hotplate import Context, command

@command
def greet(name):
    from lib import early
    return early.WORD

@command
def late(context: Context):
    context.progress(0)
    while not (context.caller.directory / 'gate').exists():
        time.sleep(0.005)
    from lib import late
    return late.WORD
";
const LATE_JS: &str = "import { existsSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { command } from 'hotplate';

command('Greet', async () => (await import('./lib/early.js')).word);
command('Late', async (_, { caller, progress }) => {
  await progress(0);
  while (!existsSync(`${caller.directory}/gate`)) await setTimeout(5);
  return (await import('./lib/late.js')).word;
});
";

#[test]
#[ignore = "run by `tests/run scripts`"]
fn old_code_imports_its_own_modules_however_late_and_an_edit_of_any_reloads() {
    for (extension, source, module) in [("py", LATE_PY, "WORD = "), ("js", LATE_JS, "export const word = ")] {
        let sandbox = Sandbox::for_scripts(&[]);
        let save = |name: &str, word: &str| {
            sandbox.save(&format!("plugins/folder/lib/{name}.{extension}"), format!("{module}{word}\n"))
        };
        let host = sandbox.serve();
        let mut peer = host.connect();
        ["early", "late"].iter().for_each(|name| save(name, "'old'"));
        sandbox.save(&format!("plugins/folder/greet.plugin.{extension}"), source);
        peer.await_greeting("old");
        let call = peer.send("Late", json!(null));
        peer.progress(call);
        ["late", "early"].iter().for_each(|name| save(name, "'new'"));
        peer.await_greeting("new");
        sandbox.write("work/gate", "");
        assert_eq!((peer.result(call), peer.ok("Late", json!(null))), (json!("old"), json!("new")));

        let version = peer.plugin("greet")["version"].clone();
        for litter in [".git/index", "lib/.early.swp", "run.log", "__pycache__/a.pyc"] {
            sandbox.write(&format!("plugins/folder/{litter}"), "litter");
        }
        assert_eq!(peer.ok("ReloadPlugin", json!({ "name": "greet" }))["version"], version);
    }
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn an_error_while_loading_names_its_place_in_any_module() {
    let sandbox = Sandbox::for_scripts(&[]);
    let cases = [
        ("py", "import words", "\nWORD = (", "words.py:2: SyntaxError"),
        ("py", "import words", "\n\nWORD = 1 / 0", "words.py:3: ZeroDivisionError"),
        ("py", "import words", "", "declares no command"),
        ("py", "import os; os._exit(3)", "", "3 while loading"),
        ("mjs", "import './words.mjs';", "\nlet word = (;", "words.mjs:2: SyntaxError"),
        ("mjs", "import './words.mjs';", "\n\nnull.word;", "words.mjs:3: TypeError"),
        ("mjs", "import { comand } from 'hotplate';", "", "a.plugin.mjs:1: SyntaxError"),
    ];
    for (number, (extension, entry, words, problem)) in cases.into_iter().enumerate() {
        sandbox.write(&format!("work/{number}/a.plugin.{extension}"), entry);
        sandbox.write(&format!("work/{number}/words.{extension}"), words);
        let finished = sandbox.run(&["plugin", "inspect", &number.to_string()]);
        assert!(!finished.stderr.contains("/code/"), "{finished:?}");
        finished.failed_with(&[problem]);
    }
}
