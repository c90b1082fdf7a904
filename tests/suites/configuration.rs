//! Layers, error messages and logs.

use std::fs;

use crate::support::*;

const USER_FILE: &str = "home/.config/hotplate/config.toml";

#[test]
fn each_layer_overrides_the_one_before() {
    let sandbox = Sandbox::new(&[]);
    let hotplate = sandbox.directory("dist/bin") + "/hotplate";
    sandbox.sh(&format!("cp {:?} {hotplate}", artifact("hotplate")));
    sandbox.write("dist/etc/hotplate/config.toml", "workspace = 'w'\nsocket = 'a'\n[limits]\nnesting = 1\ncall_depth = 1\nconnections = 1\ncalls_in_flight = 1");
    sandbox.write(
        USER_FILE,
        "data_dir = '~/data'\n[limits]\ncall_depth = 2\nconnections = 2\ncalls_in_flight = 2",
    );
    sandbox.write("work/named.toml", "\u{feff}[limits]\r\nconnections = 3\r\ncalls_in_flight = 3\r\n");
    let show = |args: &[&str], variables: &[(&str, &str)]| {
        let mut command =
            sandbox.command_of(hotplate.as_ref(), &["--config", "named.toml", "config", "show", "--json"]);
        Finished::of(command.args(args).envs(variables.iter().copied())).json()
    };
    let config = show(
        &[],
        &[("HOTPLATE_LIMITS__CALLS_IN_FLIGHT", "4"), ("HOTPLATE_SERVICE_HOST", "another program's")],
    );
    assert_eq!(
        ["nesting", "call_depth", "connections", "calls_in_flight"].map(|key| config["limits"][key].clone()),
        [1, 2, 3, 4]
    );
    assert_eq!(
        (&config["workspace"], &config["data_dir"]),
        (&json!(sandbox.path("dist/etc/hotplate/w")), &json!(sandbox.path("home/data")))
    );

    let variables = [
        ("KILO_IPC_SOCKET_PATH", "/kilo"),
        ("ROO_CODE_IPC_SOCKET_PATH", "/roo"),
        ("HOTPLATE_SOCKET", "/own"),
    ];
    (1..=3).for_each(|count| assert_eq!(show(&[], &variables[..count])["socket"], variables[count - 1].1));
    assert_eq!(show(&["--socket", "/flag"], &variables)["socket"], "/flag");
}

#[test]
fn a_mistake_names_its_file_its_key_and_the_nearest_valid_one() {
    let sandbox = Sandbox::with_tasks();
    let cases: [(&str, &[&str]); 11] = [
        ("sokcet = 'x'", &["sokcet", "did you mean `socket`?"]),
        ("[limits]\nconections = 3", &["limits.conections", "did you mean `connections`?"]),
        ("log.format = 'jsno'", &["log.format", "did you mean `json`?"]),
        ("limits.frame = 'huge'", &["limits.frame", "32 MiB"]),
        ("limits.call_timeout = 30", &["limits.call_timeout", "30s"]),
        ("limits.connections = 0", &["limits.connections", "nonzero"]),
        ("plugins.tasks.isolation = 'inprocess'", &["plugins.tasks.isolation", "did you mean `in-process`?"]),
        (
            "plugins.tasks.default_runer = 'shell'",
            &["plugins.tasks.default_runer", "did you mean `default_runner`?"],
        ),
        (
            "plugins.process.runners.x.comand = ['ls']",
            &["plugins.process.runners.x.comand", "did you mean `command`?"],
        ),
        (
            "plugins.process.runners.x.command = ['sh', '-c', 'echo {prompt}']",
            &["plugins.process.runners.x.command", "whole argument"],
        ),
        ("[log]\nlevel = info", &["line 2"]),
    ];
    for (toml, parts) in cases {
        sandbox.write("work/mine.toml", toml);
        for verb in [&["serve"][..], &["config", "check"], &["run", "ls"]] {
            sandbox
                .run(&[verb, &["--config", "mine.toml"]].concat())
                .failed_with(&[parts, &["mine.toml: "]].concat());
        }
    }
    Finished::of(sandbox.command(&["serve"]).env("HOTPLATE_LOG__LEVLE", "info"))
        .failed_with(&["HOTPLATE_LOG__LEVLE: log.levle", "`level`?"]);
    sandbox.run(&["serve", "--config", "absent.toml"]).failed_with(&["absent.toml", "No such file"]);
    sandbox.run(&["serve", "--plugin-dir", "absent"]).failed_with(&["plugin directory", "absent"]);
    sandbox
        .configure("plugins.taks.enabled = false")
        .run(&["config", "check"])
        .failed_with(&["config.toml: plugins.taks", "did you mean `tasks`?"]);
    assert_eq!(sandbox.processes(), [0; 0]);
}

#[test]
fn the_commented_file_and_config_show_both_hold_the_defaults() {
    let sandbox = Sandbox::new(&[]);
    fs::remove_file(sandbox.path(USER_FILE)).unwrap();
    let defaults = sandbox.run(&["config", "show", "--json"]).json();
    sandbox.write("work/shown.toml", sandbox.run(&["config", "show"]).succeeded());
    let commented = concat!(env!("CARGO_MANIFEST_DIR"), "/../config/default.toml");
    for file in ["shown.toml", commented] {
        assert_eq!(sandbox.run(&["config", "show", "--json", "--config", file]).json(), defaults);
    }
    let shown = sandbox.run(&["config", "show", "--config", commented]).succeeded();
    assert!(
        shown.lines().filter(|line| line.starts_with("limits.")).all(|line| line.ends_with("default.toml")),
        "{shown}"
    );
}

#[test]
fn nothing_is_read_from_the_workspace() {
    let sandbox = Sandbox::new(&[]);
    for name in ["hotplate.toml", ".hotplate.toml", "config.toml", ".hotplate/config.toml"] {
        sandbox.write(&format!("work/{name}"), "not toml");
    }
    sandbox.write("work/plugins/libhotplate_echo.so", fs::read(artifact(ECHO)).unwrap());
    fs::remove_file(sandbox.path(USER_FILE)).unwrap();
    sandbox.serve().connect().fails("Echo", json!({ "text": "hi" }), "unknown_command");
}

#[test]
fn logs_can_be_json_with_ipc_under_its_own_target() {
    let sandbox = Sandbox::with_probe();
    let mut host = sandbox.configure("[log]\nformat = 'json'\nlevel = 'warn'\nipc = 'debug'").serve();
    host.connect().ok("Log", json!("from the plugin"));
    host.stop_with(Signal::TERM);
    let lines: Vec<Value> = host.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let summary: Vec<_> =
        lines.iter().map(|line| format!("{} {}", text(&line["target"]), text(&line["message"]))).collect();
    let expected = [
        "hotplate::ipc connected",
        "hotplate::ipc command",
        r#"hotplate::plugin from the plugin build="probe""#,
        "hotplate::ipc disconnected",
    ];
    assert_eq!(summary, expected);
    assert_eq!((&lines[1]["command"], &lines[2]["plugin"]), (&json!("Log"), &json!("probe")));
}

#[test]
fn a_plugins_text_cannot_forge_a_log_line_or_reach_the_terminal() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    host.connect().ok("Log", json!("one\nforged \x1b[2J"));
    assert!(
        host.log().lines().any(|line| line.contains("one") && line.contains("forged"))
            && !host.log().contains('\x1b'),
        "{}",
        host.log()
    );
}
