//! From a scaffold to a bundle, with no cargo on PATH.

use std::fs;

use super::*;

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_python_scaffold_passes_its_test_and_its_type_check_and_reloads_under_dev() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.provide("hotplate", &artifact("hotplate"));
    sandbox.run(&["plugin", "new", "greet", "--python"]).succeeded();
    let run = |program: &Path, args: &[&str]| {
        Finished::of(sandbox.command_of(program, args).current_dir(sandbox.path("work/greet")))
    };
    let (python, source) =
        (Path::new("python3"), fs::read_to_string(sandbox.path("work/greet/greet.plugin.py")).unwrap());
    fs::remove_file(sandbox.path("work/greet/hotplate/testing.py")).unwrap();
    sandbox.run(&["plugin", "sdk", "greet"]).succeeded();
    assert_contains(run(python, &["-m", "unittest"]).stderr, "Ran 1 test in");
    run(python, &["-m", "unittest"]).succeeded();
    run(&tool("mypy"), &["--strict", "."]).succeeded();

    let host = sandbox.serve();
    let (mut peer, log) = (host.connect(), fs::File::create(sandbox.path("dev.log")).unwrap());
    let mut dev = sandbox.command(&["dev", "greet"]).stderr(log).spawn().unwrap();
    peer.await_greeting("Hello, Ada!");
    sandbox.save("work/greet/greet.plugin.py", format!("{source}def (:"));
    wait_until("dev says why", || {
        fs::read_to_string(sandbox.path("dev.log")).unwrap().contains("greet.plugin.py:12")
    });
    sandbox.save("work/greet/greet.plugin.py", source.replace("Hello", "Hi"));
    peer.await_greeting("Hi, Ada!");
    run(python, &["-m", "unittest"]).failed_with(&["'Hi, Ada!' != 'Hello, Ada!'"]);
    dev.kill().and_then(|()| dev.wait()).unwrap();
    wait_until("it is unloaded", || peer.greeting().is_null());
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_file_and_a_folder_replace_each_other_here_or_over_the_network_and_come_back() {
    let sandbox = Sandbox::for_scripts(&[]);
    let token = sandbox.token(&["admin", "--grant", "admin"]);
    let host = sandbox.configure("listeners.tcp.address = '127.0.0.1:0'").serve();
    let mut peer = host.connect();
    sandbox.write("work/greet.plugin.py", GREET_PY);
    sandbox.write(
        "work/bad/greet.plugin.py",
        format!("{GREET_PY}\nfrom hotplate import on_start\non_start(lambda: 1 / 0)"),
    );
    sandbox.write("work/folder/greet.plugin.mjs", "import './lib/hi.mjs';");
    sandbox.write("work/folder/lib/hi.mjs", GREET_JS.replace("Hello", "Hi"));
    sandbox.write("work/folder/.env", "stays here");
    for is_remote in [false, true] {
        let plugin = |args: &[&str]| match [&["plugin"], args].concat() {
            args if is_remote => sandbox.run_remote(host.url("tcp"), &token, &args),
            args => sandbox.run(&args),
        };
        assert_contains(plugin(&["inspect", "folder"]).succeeded(), "Greet");
        let steps = [
            (["add", "greet.plugin.py"], "Hello, Ada!", "greet.plugin.py"),
            (["add", "folder"], "Hi, Ada!", "greet"),
            (["rollback", "greet"], "Hello, Ada!", "greet.plugin.py"),
            (["rollback", "greet"], "Hi, Ada!", "greet"),
        ];
        for (args, greeting, name) in steps {
            plugin(&args).succeeded();
            assert_eq!(peer.greeting(), greeting);
            assert_eq!(
                Vec::from_iter(
                    sandbox.listing("plugins").into_iter().filter(|name| name != ".previous-greet")
                ),
                [name]
            );
        }
        assert!(!sandbox.path("plugins/greet/.env").exists());
        plugin(&["add", "bad"]).failed_with(&["ZeroDivisionError", "nothing was added"]);
        assert_eq!(peer.greeting(), "Hi, Ada!");
        plugin(&["remove", "greet"]).succeeded();
        assert_eq!(
            (peer.greeting(), sandbox.listing("plugins")),
            (json!(null), vec![".previous-greet".to_owned()])
        );
        plugin(&["rollback", "greet"]).succeeded();
        assert_eq!(peer.greeting(), "Hi, Ada!");
    }

    let args = ["--connect", host.url("tcp"), "dev", "greet.plugin.py"];
    let mut dev = start(sandbox.command(&args).env("HOTPLATE_TOKEN", &token));
    peer.await_greeting("Hello, Ada!");
    sandbox.save("work/greet.plugin.py", GREET_PY.replace("Hello", "Hey"));
    peer.await_greeting("Hey, Ada!");
    dev.kill().and_then(|()| dev.wait()).unwrap();
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn what_a_user_keeps_in_the_plugin_directory_is_never_lost() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("work/new/greet.plugin.py", GREET_PY);
    sandbox.write("plugins/greet/notes.txt", "mine");
    sandbox.run(&["plugin", "add", "new"]).failed_with(&["greet is in the way"]);
    sandbox.write("plugins/greet/greet.plugin.py", GREET_PY);
    sandbox.write("plugins/greet/.git/HEAD", "mine");
    sandbox.run(&["plugin", "add", "new"]).failed_with(&["has .git, which would not be kept"]);
    sandbox.run(&["plugin", "remove", "greet"]).failed_with(&["has .git"]);

    fs::rename(sandbox.path("plugins/greet"), sandbox.path("work/checkout")).unwrap();
    std::os::unix::fs::symlink("../work/checkout", sandbox.path("plugins/greet")).unwrap();
    sandbox.run(&["plugin", "remove", "greet"]).succeeded();
    assert!(sandbox.listing("plugins").is_empty() && sandbox.path("work/checkout/.git/HEAD").exists());
}

#[test]
#[ignore = "run by `tests/run scripts`"]
fn a_repository_of_scripts_is_added_and_bundled_and_the_lock_covers_every_source() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.write("work/team/greet/greet.plugin.py", "import lib.hello");
    sandbox.write("work/team/greet/lib/hello.py", GREET_PY);
    sandbox.write("work/team/wave.plugin.mjs", GREET_JS.replace("Greet", "Wave"));
    sandbox.write("work/team/bow.plugin.mjs", GREET_JS.replace("Greet", "Bow"));
    sandbox.name_git_user();
    sandbox.sh("cd team; git init -q; git add .; git commit -qm first; git tag v1");
    let url = format!("file://{}", sandbox.directory("work/team"));
    sandbox.run(&["plugin", "add", &url]).failed_with(&["several plugins (bow, greet, wave)"]);
    sandbox.run(&["plugin", "add", &url, "--package", "greet"]).succeeded();
    assert_eq!(sandbox.serve().connect().greeting(), "Hello, Ada!");

    let plugins = format!(
        "['tasks', 'process', {{ git = '{url}', rev = 'v1', package = 'greet' }}, {{ path = 'team/wave.plugin.mjs' }}]"
    );
    sandbox.write("work/acme.toml", format!("name = 'acme'\nversion = '1'\nplugins = {plugins}"));
    sandbox.run(&["bundle", "acme.toml", "--out", "dist"]).succeeded();
    let user = Sandbox::for_scripts(&[]);
    fs::remove_file(user.path("home/.config/hotplate/config.toml")).unwrap();
    user.unpack(sandbox.path("work/dist/acme-1.tar.gz").to_str().unwrap(), "opt");
    assert_contains(
        fs::read_to_string(user.path("opt/acme-1/hotplate.lock")).unwrap(),
        "lib/hotplate/greet/lib/hello.py",
    );
    let serve = || user.serve_with(&mut user.command_of(&user.path("opt/acme-1/bin/hotplate"), &["serve"]));
    let mut host = serve();
    let mut peer = host.connect();
    assert_eq!(column(&peer.ok("ListPlugins", json!(null)), "name"), ["greet", "process", "tasks", "wave"]);
    assert_eq!(
        (peer.greeting(), peer.ok("Wave", json!({ "name": "Bo" }))),
        (json!("Hello, Ada!"), json!("Hello, Bo!"))
    );
    let task = peer.shell("true");
    assert_eq!(peer.task_at_rest(&task)["status"], "completed");
    host.stop_with(Signal::TERM);

    user.write("opt/acme-1/lib/hotplate/greet/json.py", "");
    user.write("opt/acme-1/lib/hotplate/wave.plugin.mjs", GREET_JS);
    let host = serve();
    ["greet", "wave"].iter().for_each(|plugin| _ = host.connect().await_error(plugin, "its SHA-256 differs"));
}
