//! Wheels and npm packages, installed by the real package managers into an empty home that has no Rust.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::scripts::{GREETERS, tool};
use crate::support::*;

fn found(program: &str) -> PathBuf {
    Finished::of(Command::new("sh").args(["-c", "command -v $0", program])).succeeded().trim().into()
}

/// Hotplate's own packages, from `PACKAGES` if that names a directory of them.
fn own_packages(maker: &Sandbox, format: &str) -> Vec<String> {
    let directory = std::env::var("PACKAGES").unwrap_or_else(|_| {
        let profile = checkout().join("config/profiles/hotplate.toml");
        let mut bundle = maker.command(&["bundle", "--format", format, "--out", "dist"]);
        // `tests/run` has built the console there.
        Finished::of(bundle.arg(profile).env("XDG_CACHE_HOME", checkout().join("target/cache"))).succeeded();
        maker.directory("work/dist")
    });
    let extension = if format == "npm" { "tgz" } else { "whl" };
    maker.sh(&format!("ls {directory}/*.{extension}")).lines().map(String::from).collect()
}

/// A home whose PATH has only what is installed there, the shell's tools, and `programs`.
struct User(Sandbox);

impl User {
    fn with(programs: &[(&str, PathBuf)]) -> Self {
        let sandbox = Sandbox::unconfigured();
        for name in ["sh", "env", "sleep", "touch"] {
            sandbox.provide(name, &found(name));
        }
        programs.iter().for_each(|(name, path)| sandbox.provide(name, path));
        Self(sandbox)
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.0.command_of(Path::new(program), args);
        command.env("PATH", format!("{0}/home/.local/bin:{0}/bin", self.0.root.display()));
        command.env("UV_OFFLINE", "1").env("UV_PYTHON", tool("python3"));
        command
    }

    #[track_caller]
    fn run(&self, program: &str, args: &[&str]) -> String {
        Finished::of(&mut self.command(program, args)).succeeded()
    }

    /// From nothing to a first command, which is timed for whoever runs this on the real packages.
    fn install_and_greet(&self, installer: &str, args: &[&str], plugin: (&str, &str)) {
        let began = Instant::now();
        self.run(installer, args);
        self.0.write(&format!("home/.local/share/hotplate/plugins/{}", plugin.0), plugin.1);
        self.run("hotplate", &["serve", "--detach"]);
        assert_eq!(self.run("hotplate", &["call", "Greet", "--name", "Ada"]), "\"Hello, Ada!\"\n");
        println!("{installer}: {:.1?} to the first command", began.elapsed());
    }

    fn use_the_other_verbs(&self) {
        self.run("hotplate", &["plugin", "new", "wave", "--python"]);
        assert!(self.0.path("work/wave/wave.plugin.py").exists());

        let mut mcp = start(self.command("hotplate", &["mcp"]).stdin(Stdio::piped()));
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let call = json!({ "name": "Greet", "arguments": { "name": "Bo" } });
        let messages = [
            json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
            json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
            json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
        ];
        messages.iter().for_each(|message| writeln!(mcp.stdin.as_ref().unwrap(), "{message}").unwrap());
        assert!(
            BufReader::new(mcp.stdout.take().unwrap())
                .lines()
                .any(|line| line.unwrap().contains("Hello, Bo!"))
        );
        drop(mcp.stdin.take());
        mcp.wait().unwrap();

        let mut console = start(&mut self.command("hotplate", &["console", "--no-open"]));
        let url = BufReader::new(console.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address = url.split('/').nth(2).unwrap();
        let mut page = std::net::TcpStream::connect(address).unwrap();
        write!(page, "GET / HTTP/1.0\r\nHost: {address}\r\n\r\n").unwrap();
        assert_contains(std::io::read_to_string(page).unwrap(), "console.js");
        // It reaches the executable through npm's launcher too.
        signal(console.id(), Signal::TERM);
        assert_eq!(console.wait().unwrap().code(), Some(143));
    }

    /// Installs it again while a turn runs, and restarts.
    fn upgrade(&self, installer: &str, args: &[&str]) {
        let script = format!("touch begun; {}; echo finished", until_exists("go"));
        let running = start(&mut self.command("hotplate", &["run", "--runner", "shell", &script]));
        wait_until("it has begun", || self.0.path("work/begun").exists());
        self.run(installer, args);
        self.run("hotplate", &["restart"]);
        self.0.write("work/go", "");
        assert_eq!(Finished::wait(running).succeeded(), "finished\n");
    }
}

const CLIENT: &str = r#"
import hotplate, pathlib, subprocess
from hotplate.client import connect

assert (pathlib.Path(hotplate.__file__).parent / "py.typed").exists()
with connect() as host, host.events("taskCompleted") as events:
    print(host.call("Greet", {"name": "Cy"}))
    subprocess.run(["hotplate", "restart"], check=True)
    done = host.run("echo ran", runner="shell")
    print(done.status, done.result.strip(), next(events).subject == done.task_id)
    print(host.run("exit 3", runner="shell").status)
    asked = []
    script = 'script: [["ask", {"toolCallId": "c", "kind": "execute", "rawInput": {"command": "true"}}], ["await verdict"]]'
    print(host.run(script, runner="scripted").result, host.run(script, runner="scripted", on_ask=lambda ask: not asked.append(ask)).result)
    print([(ask.kind, ask.text) for ask in asked])
    try:
        host.call("Greet", {"name": 7})
    except hotplate.Error as error:
        print(error.code, error.path)
"#;

#[test]
#[ignore = "needs uv and npm; run by `tests/run packages`"]
fn the_wheel_needs_no_rust_no_node_and_no_python_on_the_path() {
    let maker = Sandbox::unconfigured();
    let wheel = &own_packages(&maker, "wheel")[0];
    let user = User::with(&[("uv", tool("uv"))]);
    user.install_and_greet("uv", &["tool", "install", wheel], GREETERS[0]);
    user.use_the_other_verbs();
    user.upgrade("uv", &["tool", "install", "--reinstall", wheel]);
    let agent = format!("plugins.acp.agents.scripted.command = [{:?}]", artifact("scripted-agent"));
    user.0.save("home/.config/hotplate/config.toml", agent);
    let python = user.0.path("home/.local/share/uv/tools/hotplate/bin/python");
    assert_eq!(
        user.run(python.to_str().unwrap(), &["-c", CLIENT]),
        "Hello, Cy!\ncompleted ran True\nfailed\n[reject_once] [allow_once]\n[('command', 'true')]\ninvalid_data name\n"
    );
    user.run("hotplate", &["stop"]);

    // A team's own, locked, with the console that came in ours. pip compiles what it installs.
    let profile =
        "name = 'Acme.Tools'\nversion = '1.4.0-rc.1'\nplugins = ['tasks', 'process', { path = 'wave' }]";
    user.0.write("work/wave/node_modules/dependency/helper.py", "");
    user.0.write("work/acme.toml", format!("{profile}\nconfig.plugins.tasks.default_runner = 'shell'"));
    let made = user.run("hotplate", &["bundle", "acme.toml", "--format", "wheel", "--out", "dist"]);
    assert_contains(&made, "dist/acme_tools-1.4.0rc1-py3-none-");
    let (team, wheel) = (User::with(&[]), user.0.path("work").join(made.trim()));
    team.run(tool("python3").to_str().unwrap(), &["-m", "venv", "--without-pip", "../home/.local"]);
    let install = ["--python", "../home/.local/bin/python", "install", "--no-index", wheel.to_str().unwrap()];
    team.run(tool("pip").to_str().unwrap(), &install);
    assert_eq!(team.run("hotplate", &["run", "echo ours"]), "ours\n");
    assert_eq!(team.run("hotplate", &["wave", "wave", "--name", "Di"]), "Hello, Di!\n");
    assert!(team.0.path("home/.local/share/hotplate/console/console.js").exists());
}

#[test]
#[ignore = "needs uv and npm; run by `tests/run packages`"]
fn the_npm_packages_need_no_rust_and_run_no_script() {
    let maker = Sandbox::unconfigured();
    let packages = own_packages(&maker, "npm");
    for package in &packages {
        let manifest: Value =
            serde_json::from_str(&maker.sh(&format!("tar xzOf {package} package/package.json"))).unwrap();
        assert!(manifest.get("scripts").is_none() && manifest["version"].is_string(), "{manifest}");
    }
    let node = Finished::of(Command::new("node").args(["-p", "process.execPath"])).succeeded();
    let user = User::with(&[("node", node.trim().into()), ("npm", found("npm").canonicalize().unwrap())]);
    let mut install = vec!["install", "--global", "--offline", "--prefix", "../home/.local"];
    install.extend(packages.iter().map(String::as_str));
    user.install_and_greet("npm", &install, GREETERS[1]);
    user.use_the_other_verbs();
    user.upgrade("npm", &install);
    assert_eq!(Finished::of(&mut user.command("hotplate", &["call", "Absent"])).code, Some(1));
    assert_contains(user.run("hotplate", &["bundle", "minimal", "--out", "dist"]), "dist/hotplate-minimal-");
    user.run("hotplate", &["stop"]);
}

#[test]
fn a_profile_that_no_package_manager_would_take_is_refused() {
    let sandbox = Sandbox::unconfigured();
    let refusals = [
        ("wheel", "name = 'a+b'", "name: a Python package's"),
        ("wheel", "name = 'a'\nversion = 'latest'", "version: a wheel's"),
        ("npm", "name = 'Acme'", "name: an npm package's"),
        ("npm", "name = 'a'\nversion = '1.0'", "version: npm's"),
        ("npm", "name = 'a'\nnpm.scope = '@a/b'", "npm.scope"),
        ("npm", "name = 'a'\nnpm.platforms = ['windows']", "there is no `windows`"),
        ("npm", "name = 'a'\nnpm.platforms = []", "it lacks"),
        ("wheel", "name = 'a'", "`console = false`"),
    ];
    for (format, profile, problem) in refusals {
        sandbox.write("work/profile.toml", format!("plugins = []\n{profile}"));
        let mut bundle = sandbox.command(&["bundle", "profile.toml", "--format", format, "--out", "dist"]);
        Finished::of(bundle.env("PATH", "")).failed_with(&[problem]);
        assert_eq!(std::fs::read_dir(sandbox.path("work/dist")).map_or(0, Iterator::count), 0);
    }
}
