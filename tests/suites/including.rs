//! A configuration file that includes others.

use crate::support::*;

fn hook(command: &str) -> String {
    format!("[[hooks]]\nplugin = 'probe'\ncommands = ['{command}']\n")
}

#[test]
fn an_included_file_lies_below_its_includer_and_its_hooks_come_first() {
    let sandbox = Sandbox::unconfigured();
    sandbox.directory("work/team");
    sandbox.write(
        "work/team/base.toml",
        "\u{feff}workspace = 'shop'\r\n[limits]\r\ncall_depth = 3\r\nnesting = 30\r\n",
    );
    sandbox.write("work/team/all.toml", format!("include = 'base.toml'\n{}", hook("A")));
    sandbox.write(
        "work/mine.toml",
        format!("include = ['team/all.toml', 'team/base.toml']\nlimits.nesting = 40\n{}", hook("B")),
    );
    let show = |more: &[&str]| sandbox.run(&[&["--config", "mine.toml", "config", "show"], more].concat());
    let shown = show(&["--json"]).json();
    assert_eq!([&shown["limits"]["call_depth"], &shown["limits"]["nesting"]], [3, 40]);
    assert_eq!(shown["workspace"], sandbox.path("work/team/shop").to_str().unwrap());
    assert_eq!(
        json!([shown["hooks"][0]["commands"], shown["hooks"][1]["commands"], shown["hooks"][2]]),
        json!([["A"], ["B"], null])
    );
    assert_contains(
        show(&[]).succeeded(),
        &format!("call_depth = 3  # {}", sandbox.path("work/team/base.toml").display()),
    );

    for (text, parts) in [
        ("include = '../mine.toml'", ["base.toml: include: ", "leads back"]),
        ("include = 'none.toml'", ["none.toml: cannot read", "included by"]),
        ("include = 3", ["base.toml: include: ", "a list of files"]),
        ("limits.call_dpeth = 3", ["base.toml: limits.call_dpeth", "did you mean"]),
    ] {
        sandbox.write("work/team/base.toml", text);
        show(&[]).failed_with(&parts);
    }
}

#[test]
fn hooks_change_while_the_host_runs_also_in_a_file_that_is_included_later() {
    let sandbox = Sandbox::with_probe();
    let host = sandbox.serve();
    let mut peer = host.connect();
    let mut denies = |command: &str| {
        peer.call(command, json!({ "text": "", "hook": "deny" }))["error"]["code"] == "forbidden"
    };
    sandbox.configure("include = 'team.toml'");
    wait_until("it is missed", || host.connect().status()["configProblem"].is_string());
    sandbox.write("home/.config/hotplate/team.toml", hook("Echo"));
    wait_until("the hook is there", || denies("Echo"));
    sandbox.write("home/.config/hotplate/team.toml", hook("Announce"));
    wait_until("the hook has changed", || denies("Announce"));
    assert!(!denies("Echo") && host.connect().status()["configProblem"].is_null());
    sandbox.write("home/.config/hotplate/team.toml", "[[hooks]]\nplugin = ");
    wait_until("that is refused", || host.connect().status()["configProblem"].is_string());
    assert!(denies("Announce"));
    sandbox.configure("");
    wait_until("the hook has gone", || !denies("Announce"));
}
