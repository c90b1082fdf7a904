//! `hotplate doctor`, with stand-ins for what it examines. tests/node has it examine the real agents.

use crate::support::*;

/// With nothing on `PATH` but the test's own programs.
fn run(sandbox: &Sandbox, args: &[&str]) -> Finished {
    Finished::of(sandbox.command(args).env("PATH", sandbox.path("bin")))
}

fn finding(report: &Finished, subject: &str) -> Value {
    let all: Vec<Value> = serde_json::from_str(&report.stdout).unwrap();
    all.into_iter().find(|finding| finding["subject"] == subject).unwrap()
}

#[test]
fn a_run_with_no_agent_points_to_the_doctor_who_gives_each_remedy() {
    let sandbox = Sandbox::new(&[TASKS, ACP]);
    run(&sandbox, &["run", "Hello"]).failed_with(&["no coding agent", "`hotplate doctor`"]);
    sandbox.write_program("bin/git", "echo git version 2.9.5");
    sandbox.write_program("bin/python3", "echo Python 3.10.0rc1");
    sandbox.write_program("bin/node", "echo v20.19.0");
    let report = run(&sandbox, &["doctor", "--json"]);
    assert_eq!(report.code, Some(1));
    for (subject, health, remedy) in [
        ("agents", "problem", "install one"),
        ("codex", "absent", "npm install -g @agentclientprotocol/codex-acp@"),
        ("git", "warning", "install 2.38 or later"),
        ("python3", "ok", "[]"),
        ("node", "warning", "\"for plugins in TypeScript, install 22.18"),
        ("uv", "absent", "install it from"),
    ] {
        let found = finding(&report, subject);
        assert_eq!(found["health"], health, "{found}");
        assert_contains(found["remedies"].to_string(), remedy);
    }
    assert_contains(run(&sandbox, &["doctor"]).stdout, "-> for worktrees and undo");
}

#[test]
fn an_agent_is_started_to_see_whether_it_works() {
    for (flags, code, said) in [
        (&[][..], 0, "does not say whether it is logged in"),
        (&["--login"], 1, "not logged in"),
        (&["--die"], 1, "exited with status 7"),
    ] {
        let report = run(&Sandbox::with_agent(flags, ""), &["doctor", "--json"]);
        assert_eq!(report.code, Some(code), "{}", report.stdout);
        assert_contains(text(&finding(&report, "scripted")["found"]), said);
    }
}

#[test]
fn a_default_agent_that_cannot_work_is_a_problem_and_so_is_a_host_with_no_agents() {
    let sandbox = Sandbox::with_agent(
        &["--login"],
        &format!("plugins.acp.agents.other.command = [{:?}]", artifact("scripted-agent")),
    );
    for (sandbox, said) in
        [(sandbox, "a task gets scripted"), (Sandbox::new(&[ECHO]), "the host offers none")]
    {
        let report = run(&sandbox, &["doctor", "--json"]);
        assert_eq!(report.code, Some(1));
        assert_contains(text(&finding(&report, "agents")["found"]), said);
    }
}

#[test]
fn a_broken_configuration_is_told_of_and_the_rest_is_still_examined() {
    let sandbox = Sandbox::new(&[TASKS, ACP]);
    sandbox.configure("nonsense = 1");
    let report = run(&sandbox, &["doctor", "--json"]);
    assert_contains(text(&finding(&report, "configuration")["found"]), "nonsense");
    assert_eq!(finding(&report, "git")["health"], "absent");
}
