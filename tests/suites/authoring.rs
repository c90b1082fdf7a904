//! A team's whole path, outside the checkout and with the real cargo and git.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::support::*;

/// A cold build on two cores.
const BUILD_PATIENCE: Duration = Duration::from_secs(900);

struct Workshop {
    sandbox: Sandbox,
    hotplate: PathBuf,
}

impl Workshop {
    fn new() -> Self {
        let sandbox = Sandbox::unconfigured();
        let hotplate = Path::new(&sandbox.directory("bin")).join("hotplate");
        fs::copy(artifact("hotplate"), &hotplate).unwrap();
        Self { sandbox, hotplate }
    }

    /// With the machine's toolchain and its way to the registry, and nothing else of this user's.
    fn command(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = self.sandbox.command_of(program, args);
        let home = std::env::home_dir().unwrap();
        command.env("CARGO_HOME", home.join(".cargo")).env("RUSTUP_HOME", home.join(".rustup"));
        let is_needed = |name: &str| {
            ["PATH", "CARGO_HOME", "CARGO_INCREMENTAL"].contains(&name)
                || ["RUSTUP_", "CARGO_HTTP_", "CARGO_REGISTR", "SSL_CERT_"]
                    .iter()
                    .any(|start| name.starts_with(start))
                || name.to_lowercase().ends_with("_proxy")
        };
        command.envs(std::env::vars().filter(|(name, _)| is_needed(name)));
        // Both only save time: dependencies are kept between runs, and optimising them is most of a build.
        command.env("CARGO_TARGET_DIR", artifact("../authoring")).env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        command
    }

    fn hotplate(&self, args: &[&str]) -> Finished {
        Finished::within(BUILD_PATIENCE, start(&mut self.command(&self.hotplate, args)))
    }

    fn in_crate(&self, line: &str) -> String {
        let mut command = self.command(Path::new("sh"), &["-ec", line]);
        Finished::within(BUILD_PATIENCE, start(command.current_dir(self.sandbox.path("work/greet"))))
            .succeeded()
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        let source = fs::read_to_string(self.sandbox.path(name)).unwrap();
        assert_contains(&source, from);
        self.sandbox.write(name, source.replacen(from, to, 1));
    }

    fn dev(&self, path: &str) -> std::process::Child {
        let log = File::create(self.sandbox.path("dev.log")).unwrap();
        self.command(&self.hotplate, &["dev", path])
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap()
    }

    #[track_caller]
    fn dev_says(&self, words: &str) {
        let log = || fs::read_to_string(self.sandbox.path("dev.log")).unwrap();
        wait_within(BUILD_PATIENCE, words, || {
            assert!(!log().contains("hotplate: error"), "{}", log());
            log().contains(words).then_some(())
        });
    }

    fn greeting(&self) -> Value {
        self.hotplate(&["call", "Greet", "--name", "Ada"]).json()
    }
}

const HANDLER: &str = "work/greet/src/lib.rs";

#[test]
#[ignore = "builds crates; run by `tests/run authoring`"]
fn from_a_scaffold_to_a_bundle_that_runs_without_cargo() {
    let shop = Workshop::new();
    shop.hotplate(&["plugin", "new", "greet"]).succeeded();
    assert_contains(shop.in_crate("cargo test"), "test greets_by_name ... ok");
    shop.in_crate("cargo doc -p hotplate-testing --no-deps");
    assert!(artifact("../authoring/doc/hotplate_testing/struct.Host.html").exists());
    // A second plugin starts from the first one's build, in a directory of its own.
    shop.in_crate("mkdir target; ln -s $CARGO_TARGET_DIR/debug target");
    shop.hotplate(&["plugin", "new", "second"]).succeeded();
    let second =
        shop.in_crate("rm -r target; cd ../second; unset CARGO_TARGET_DIR; cargo test 2>&1; rm -r target");
    let compiled: Vec<_> = second.lines().filter(|line| line.contains("Compiling")).collect();
    assert!(matches!(compiled[..], [own] if own.contains("second")), "{second}");
    // As the manifest's comment says, and with the tokio that the guide speaks of.
    let with_tasks = r#"#[test] fn runs_a_task() {
        let plugins = [PLUGIN, hotplate_tasks::PLUGIN, hotplate_process::PLUGIN];
        let (host, _) = (hotplate_testing::Host::start(plugins).unwrap(), tokio::spawn::<std::future::Ready<()>>);
        host.call("StartNewTask", json!({ "text": "true", "configuration": { "runner": "shell" } })).unwrap();
        host.event("taskCompleted");
    }"#;
    let read = |name| fs::read_to_string(shop.sandbox.path(name)).unwrap();
    let plain = read(HANDLER);
    shop.sandbox
        .write("work/greet/Cargo.toml", read("work/greet/Cargo.toml").replace("# hotplate-", "hotplate-"));
    shop.sandbox.write(HANDLER, plain.clone() + with_tasks);
    assert_contains(shop.in_crate("cargo test"), "test runs_a_task ... ok");
    shop.sandbox.write(HANDLER, plain);

    let mut dev = shop.dev("greet");
    shop.dev_says("greet is loaded (generation 1)");
    shop.dev_says("greet's commands: added Greet");
    assert_eq!(shop.greeting(), "Hello, Ada!");
    shop.edit(
        HANDLER,
        r#"Ok(format!("Hello, "#,
        "info!(name, \"asked\");\nassert_ne!(name, \"nobody\");\nOk(format!(\"Hi, ",
    );
    shop.dev_says("greet is loaded (generation 2)");
    assert_eq!(shop.greeting(), "Hi, Ada!");
    shop.dev_says(r#"INFO greet: asked name="Ada""#);
    shop.hotplate(&["call", "Greet", "--name", "nobody"]).failed_with(&["panicked"]);
    shop.dev_says("ERROR greet: panicked at src/lib.rs:11:1");

    shop.edit(HANDLER, "Hi, {name}", "Broken, {nmae}");
    shop.dev_says("cannot find value `nmae`");
    shop.dev_says("the build failed");
    assert_eq!(shop.greeting(), "Hi, Ada!");
    shop.sandbox.directory("work/greet/text");
    shop.edit(HANDLER, r#""Broken, {nmae}!""#, r#""{}, {name}!", include_str!("../text/word.txt")"#);
    shop.dev_says("couldn't read");
    shop.sandbox.write("work/greet/text/word.txt", "Welcome");
    wait_until("the repair is loaded", || shop.greeting() == "Welcome, Ada!");
    wait_until("an edit to an included file is loaded", || {
        shop.sandbox.write("work/greet/text/word.txt", "Greetings");
        std::thread::sleep(Duration::from_millis(200));
        shop.greeting() == "Greetings, Ada!"
    });
    shop.edit("work/greet/Cargo.toml", r#"name = "greet""#, r#"name = "renamed""#);
    shop.dev_says("renamed is loaded");
    assert_eq!(shop.greeting(), "Greetings, Ada!");
    signal(dev.id(), Signal::INT);
    assert_eq!(dev.wait().unwrap().code(), Some(130));
    shop.hotplate(&["status"]).failed_with(&["no host is listening"]);

    // The bundled plugin is built with other flags and another version of serde_json than the host.
    shop.in_crate("cargo update --quiet serde_json --precise 1.0.140");
    shop.edit(
        "work/greet/Cargo.toml",
        "[profile.dev]",
        "[profile.release.package.renamed]\nopt-level = 's'\n\n[profile.dev]",
    );
    shop.sandbox.write(
        "work/acme.toml",
        "name = 'acme'\nversion = '1.0'\nplugins = ['tasks', 'process', { path = 'greet' }]",
    );
    shop.hotplate(&["bundle", "acme.toml", "--out", "dist"]).succeeded();
    let elsewhere = Sandbox::unconfigured();
    fs::copy(shop.sandbox.path("work/dist/acme-1.0.tar.gz"), elsewhere.path("acme.tar.gz")).unwrap();
    elsewhere.unpack("acme.tar.gz", "opt");
    let shipped = |args: &[&str]| {
        let mut command = elsewhere.command_of(&elsewhere.path("opt/acme-1.0/bin/hotplate"), args);
        Finished::of(command.env("PATH", elsewhere.path("nowhere")))
    };
    assert_eq!(
        shipped(&["run", "--runner", "shell", "command -v cargo || echo no cargo"]).succeeded(),
        "no cargo\n"
    );
    shipped(&["serve", "--detach"]).succeeded();
    assert_eq!(shipped(&["call", "Greet", "--name", "Ada"]).json(), "Greetings, Ada!");
    shipped(&["call", "GetModes"]).failed_with(&["unknown_command"]);
    shipped(&["plugin", "new", "second"]).succeeded();
    let diff = ["-r", "second/.hotplate", &shop.sandbox.directory("work/greet/.hotplate")];
    Finished::of(&mut elsewhere.command_of(Path::new("diff"), &diff)).succeeded();

    // A teammate installs it from git, at a revision.
    let commit = "git add .; git -c user.name=test -c user.email=test@localhost commit -qm";
    shop.in_crate(&format!(
        "git init -q; {commit} one; git tag v1; printf Later > text/word.txt; {commit} two"
    ));
    let url = format!("file://{}", shop.sandbox.path("work/greet").display());
    let _host = shop.sandbox.serve();
    shop.hotplate(&["plugin", "add", &url, "--rev", "v2"]).failed_with(&["has no revision `v2`"]);
    shop.hotplate(&["plugin", "add", &url, "--rev", "v1"]).succeeded();
    assert_eq!(shop.greeting(), "Greetings, Ada!");
}

#[test]
#[ignore = "builds crates; run by `tests/run authoring`"]
fn dev_lends_a_standard_plugin_to_a_running_host_and_follows_it_through_a_restart() {
    let shop = Workshop::new();
    let copy = format!(
        "cd {:?}; tar c --exclude node_modules --exclude target Cargo.* config docs host plugins sdk tests | tar xm -C {:?}",
        checkout(),
        shop.sandbox.path("work")
    );
    Finished::of(&mut shop.command(Path::new("sh"), &["-ec", &copy])).succeeded();
    shop.edit("work/plugins/process/src/lib.rs", "the command {exit}", "the edited command {exit}");
    let says = |words: &str| shop.hotplate(&["run", "--runner", "shell", "false"]).stderr.contains(words);
    let mut host = shop.sandbox.serve();
    let mut dev = shop.dev("plugins/process");
    shop.dev_says("process is loaded");
    assert!(says("the edited command exited"));
    host.stop_with(Signal::TERM);
    let _host = shop.sandbox.serve();
    wait_until("it is loaded again", || says("the edited command exited"));
    dev.kill().and_then(|()| dev.wait()).unwrap();
    wait_until("the built-in is back", || says("the command exited"));
}
