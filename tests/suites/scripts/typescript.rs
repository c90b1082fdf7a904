//! What needs a Node that strips types.

use super::*;

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_scaffold_passes_its_test_and_its_type_check_and_an_error_has_its_line() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.provide("hotplate", &artifact("hotplate"));
    sandbox.run(&["plugin", "new", "greet", "--typescript"]).succeeded();
    let node = |args: &[&str]| {
        Finished::of(sandbox.command_of(Path::new("node"), args).current_dir(sandbox.path("work/greet")))
    };
    assert_contains(node(&["--test"]).succeeded(), "pass 1");
    // In place of `npm install`.
    let packages = checkout().join("sdk/typescript/node_modules");
    let [tsc, types] = ["typescript/bin/tsc", "@types"].map(|path| packages.join(path).display().to_string());
    node(&[&tsc, "--typeRoots", &types]).succeeded();
    sandbox.write("work/greet/wrong.ts", "import { every } from 'hotplate';\nevery('soon', () => {});");
    assert_contains(node(&[&tsc, "--typeRoots", &types]).stdout, "wrong.ts(2,7)");

    let host = sandbox.serve();
    let mut peer = host.connect();
    sandbox.run(&["plugin", "add", "greet"]).succeeded();
    assert_eq!(sandbox.run(&["call", "Greet", "--name", "Ada"]).json(), "Hello, Ada!");
    sandbox.run(&["plugin", "remove", "greet"]).succeeded();
    sandbox.save("plugins/greet.plugin.ts", GREET_JS.replace("Hello", "Hi"));
    peer.await_greeting("Hi, Ada!");
    sandbox.save("plugins/greet.plugin.ts", format!("{GREET_JS}let a: = 1;"));
    peer.await_error("greet", "greet.plugin.ts:4");
    assert_eq!(peer.greeting(), "Hi, Ada!");
}
