//! Interpreters and packages: finding them, installing them, and saying what is missing.

use super::*;

fn with_header(dependencies: &str, rest: &str) -> String {
    format!("# /// script\n# dependencies = [{dependencies}]\n# ///\n{rest}")
}

/// uv finds only the package `words`, in versions 1 and 2, and never goes to the network.
fn offer_wheels(sandbox: &Sandbox) {
    let wheels = sandbox.directory("wheels");
    for version in ["1", "2"] {
        let about = format!("words-{version}.dist-info");
        sandbox.write("work/words.py", format!("WORD = 'version {version}'"));
        sandbox.write(
            &format!("work/{about}/METADATA"),
            format!("Metadata-Version: 2.1\nName: words\nVersion: {version}\n"),
        );
        sandbox.write(
            &format!("work/{about}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        sandbox.write(&format!("work/{about}/RECORD"), "");
        let wheel = format!("{wheels}/words-{version}-py3-none-any.whl");
        sandbox.sh(&format!("python3 -m zipfile -c {wheel} words.py {about}"));
    }
    let settings = format!("offline = true\nno-index = true\nfind-links = [{wheels:?}]\n");
    sandbox.write("home/.config/uv/uv.toml", settings);
}

const WORDS: &str =
    "import words\nfrom hotplate import command\n@command\ndef greet(name):\n    return words.WORD\n";

#[test]
fn a_missing_interpreter_is_named_with_the_remedy() {
    let sandbox = Sandbox::new(&[]);
    let with_dependencies = with_header("'words'", WORDS);
    let cases = [
        ("a.plugin.py", GREET_PY, ["`python3` is not on the host's PATH", "Python 3.10"]),
        ("a.plugin.mjs", GREET_JS, ["`node` is not on the host's PATH", "Node 20"]),
        ("a.plugin.py", &with_dependencies, ["uv is not on the host's PATH", "`interpreter`"]),
        ("a.plugin.py", "# /// script\n# dependencies = 3\n# ///\n", ["header", "sequence"]),
    ];
    for (name, source, parts) in cases {
        sandbox.write(&format!("work/{name}"), source);
        Finished::of(sandbox.command(&["plugin", "add", name]).env("PATH", sandbox.path("bin")))
            .failed_with(&parts);
    }
    sandbox.write("plugins/a.plugin.py", GREET_PY);
    sandbox.configure("plugins.a.interpreter = '~/venv/bin/python'");
    sandbox.run(&["config", "check"]).failed_with(&["home/venv/bin/python` is not there", "`interpreter`"]);
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_header_is_installed_by_uv_and_a_package_that_cannot_be_had_changes_nothing() {
    let sandbox = Sandbox::for_scripts(&[]);
    offer_wheels(&sandbox);
    sandbox.write_program(
        "bin/uv",
        &format!("echo \"$1\" >>{:?}; exec {:?} \"$@\"", sandbox.path("uv.log"), tool("uv")),
    );
    sandbox.write("plugins/greet.plugin.py", WORDS);
    let host = sandbox.serve();
    let mut peer = host.connect();
    assert_contains(
        peer.await_error("greet", "greet.plugin.py:1: there is no module `words`"),
        "`dependencies`",
    );
    sandbox.save("plugins/greet.plugin.py", with_header("'words==1'", WORDS));
    peer.await_greeting("version 1");
    sandbox
        .save("plugins/greet.plugin.py", with_header("'words==1'", &WORDS.replace("WORD", "WORD.upper()")));
    peer.await_greeting("VERSION 1");
    assert_eq!(std::fs::read_to_string(sandbox.path("uv.log")).unwrap().matches("sync").count(), 1);

    sandbox.save("plugins/greet.plugin.py", with_header("'wrods'", WORDS));
    assert_contains(peer.await_error("greet", "cannot be installed"), "wrods");
    assert_eq!(peer.greeting(), "VERSION 1");
    sandbox.save("plugins/greet.plugin.py", with_header("'words==2'", WORDS));
    peer.await_greeting("version 2");
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_slow_install_says_so_and_holds_up_nothing_else() {
    let sandbox = Sandbox::for_scripts(&[ECHO]);
    offer_wheels(&sandbox);
    let gate = until_exists(sandbox.path("gate").to_str().unwrap());
    sandbox.write_program("bin/uv", &format!("{gate}; exec {:?} \"$@\"", tool("uv")));
    sandbox.write("plugins/greet.plugin.py", with_header("'words'", WORDS));
    let host = sandbox.configure("limits.plugin_start = '15s'").serve();
    let mut peer = host.connect();
    assert_eq!(peer.ok("Echo", json!({ "text": "up" }))["text"], "up");
    assert_eq!(peer.plugin("greet")["state"], "starting");
    assert_contains(peer.fails("Greet", json!({}), "unknown_command"), "`greet` is still loading");
    sandbox.run(&["call", "Greet", "--name", "Ada"]).failed_with(&["`greet` is still loading"]);
    assert_contains(host.log(), "installing its dependencies with uv");
    // Once a later plugin has run out of time, the install has taken longer than a start may.
    sandbox.save("plugins/stuck.plugin.py", "import time\ntime.sleep(600)\n");
    peer.await_error("stuck", "did not start in 15s");
    sandbox.write("gate", "");
    peer.await_greeting("version 2");

    sandbox.write("work/greet.plugin.py", with_header("'words==1'", WORDS));
    assert_contains(sandbox.run(&["plugin", "add", "greet.plugin.py"]).stderr, "installing its dependencies");
    assert_eq!(peer.greeting(), "version 1");
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_node_that_does_not_strip_types_is_named() {
    let sandbox = Sandbox::for_scripts(&[]);
    let flag = "$(node --help | grep -Eo -m1 -- '--no-(experimental-)?strip-types' | head -n 1)";
    sandbox.write_program("bin/old-node", &format!("exec node {flag} \"$@\""));
    sandbox.write("work/greet.plugin.ts", GREET_JS);
    sandbox.configure("plugins.greet.interpreter = 'old-node'");
    sandbox
        .run(&["plugin", "inspect", "greet.plugin.ts"])
        .failed_with(&["does not run TypeScript", "Node 22.18"]);
}
