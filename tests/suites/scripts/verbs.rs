//! A plugin's commands as verbs.

use std::fs;

use super::*;

const OPS: &str = r#"import pathlib, time
from dataclasses import dataclass
from typing import Literal
from hotplate import Context, Error, Media, Run, command, job, workflow

@dataclass
class Service:
    name: str
    is_up: bool
    ports: list[int]

@command(effect="read")
def tail_log(context: Context, file: pathlib.Path, lines: int = 10, numbered: bool = False) -> str:
    """Shows the end of a log.

    Args:
        file: The log.
        lines: How many.
    """
    context.progress("reading")
    return "".join(f"{at} " * numbered + line for at, line in list(enumerate(file.open(), 1))[-lines:])

@command
def services(stage: Literal["staging", "live"], names: list[str]) -> list[Service]:
    return [Service(f"{stage}/{name}", True, [80, 443]) for name in names]

@command
def report() -> dict:
    return {"owner": "ops", "notes": "one\ntwo", "rows": [{"a": 1}, {"a": 2, "b": None}]}

@command(effect="destructive")
def purge(context: Context, table: str) -> None:
    """Empties a table."""
    (context.caller.directory / table).write_text("")

@command
def tear_2_down(config: str = "live") -> str:
    return config

@command
def refuse() -> None:
    raise Error("conflict", "not now")

@command
def mirror(picture: Media, more: bytes = b"", name: str | None = None) -> Media:
    return Media(picture.data[::-1] + more, picture.mime_type, name)

@command
def begin(context: Context) -> None:
    context.job("slow", "one").start()

@job
def slow(context: Context) -> None:
    time.sleep(0.3)
    (context.caller.directory / "finished").touch()

@workflow
def release(run: Run, version: str, ask: bool = False) -> str:
    run.sleep("rest", 0.05)
    if ask:
        run.approve("ship", f"Ship {version}?")
    return run.step("tag", lambda: f"tagged {version}")
"#;

fn with_ops() -> Sandbox {
    let sandbox = Sandbox::for_scripts(&["libhotplate_workflows.so"]);
    sandbox.save("plugins/my-ops.plugin.py", OPS);
    sandbox.write("work/app.log", "a\nb\nc\n");
    sandbox
}

fn ops(sandbox: &Sandbox, words: &str) -> Finished {
    sandbox.run(&Vec::from_iter(["my-ops"].into_iter().chain(words.split_whitespace())))
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_command_is_a_verb_that_prints_for_a_person() {
    let sandbox = with_ops();
    let alone = ops(&sandbox, "tail-log --numbered app.log --lines 2");
    assert_eq!((&*alone.stderr.clone(), &*alone.succeeded()), ("reading\n", "2 b\n3 c\n"));
    let _host = sandbox.serve();
    assert_eq!(ops(&sandbox, "TailLog --file app.log --lines 1 --json").json(), "c\n");
    assert_eq!(
        ops(&sandbox, "services live web db").succeeded(),
        "NAME      IS_UP  PORTS\nlive/web  true   80, 443\nlive/db   true   80, 443\n"
    );
    assert_eq!(ops(&sandbox, "services live --json -- --json").json()[0]["name"], "live/--json");
    assert_eq!(
        ops(&sandbox, "report").succeeded(),
        "owner  ops\n\nnotes:\none\ntwo\n\nrows:\nA  B\n1  -\n2  -\n"
    );
    assert_eq!(ops(&sandbox, "tear_2_down --field-config staging").succeeded(), "staging\n");
    ops(&sandbox, "refuse").failed_with(&["not now (conflict)"]);
    assert_eq!(
        sandbox.run(&["call", "TailLog", "--file", "app.log", "--lines", "1"]).succeeded(),
        "\"c\\n\"\n"
    );

    let help = ops(&sandbox, "tail-log --help").succeeded();
    for part in
        ["Shows the end of a log.", "hotplate my-ops tail-log [OPTIONS] <FILE>", "How many. [default: 10]"]
    {
        assert_contains(&help, part);
    }
    assert_contains(ops(&sandbox, "").succeeded(), "purge       Empties a table.");
    let listing = sandbox.run(&["call"]).succeeded();
    assert!(
        listing.lines().any(|line| line.split_whitespace().take(3).eq(["Purge", "my_ops", "destructive"])),
        "{listing}"
    );
    for (words, part) in [
        ("my-ops tail-log", "<FILE>"),
        ("my-ops tail-lgo", "did you mean `tail-log`"),
        ("my-ops tail-log a --lines many", "not a number"),
        ("my-ops services lvie web", "possible values: staging, live"),
        ("my-ops tear-2-down --config /dev/null", "write --field-config"),
        ("my-opz x", "did you mean `my-ops`"),
        ("stauts", "did you mean `status`"),
        ("TailLog", "`hotplate call TailLog`"),
    ] {
        let refused = sandbox.run(&Vec::from_iter(words.split(' ')));
        assert_contains(&refused.stderr, part);
        assert_eq!(refused.code, Some(2), "{words}");
    }
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn our_own_verb_wins_and_a_broken_plugin_says_why_it_has_none() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.save("plugins/status.plugin.py", GREET_PY);
    sandbox.save("plugins/broken.plugin.py", "def (");
    assert_contains(sandbox.run(&["status", "greet", "Ada"]).stderr, "unexpected argument 'greet'");
    sandbox.run(&["broken", "greet"]).failed_with(&["`broken` is not loaded", "SyntaxError"]);
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_destructive_command_asks_first() {
    let sandbox = with_ops();
    let (_host, is_purged) = (sandbox.serve(), || fs::remove_file(sandbox.path("work/users")).is_ok());
    ops(&sandbox, "purge users").failed_with(&["destructive", "--yes"]);
    assert!(!is_purged());
    for line in [&["my-ops", "purge", "users"][..], &["call", "Purge", r#"{"table":"users"}"#]] {
        for (answer, is_run) in [("", false), ("y", true)] {
            let (mut terminal, mut command) = Terminal::of(&mut sandbox.command(line));
            assert_contains(terminal.until("[y/N]"), "Empties a table.\r\n{\"table\":\"users\"}");
            terminal.types(answer);
            assert_eq!((command.wait().unwrap().success(), is_purged()), (is_run, is_run));
        }
        let (_terminal, mut command) = Terminal::of(sandbox.command(line).arg("--yes"));
        assert!(command.wait().unwrap().success() && is_purged());
    }
    sandbox.run(&["call", "Purge", "--table", "users"]).succeeded();
    assert!(is_purged());
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn files_are_read_and_saved_and_none_is_overwritten_unasked() {
    let sandbox = with_ops();
    let (_host, read) = (sandbox.serve(), |name: &str| fs::read(sandbox.path("work").join(name)).unwrap());
    sandbox.write("work/in.jpg", b"\xff\0a");
    assert_eq!(ops(&sandbox, "mirror in.jpg --more app.log").succeeded(), "mirror.jpeg\n");
    assert_eq!(read("mirror.jpeg"), b"a\0\xffa\nb\nc\n");
    assert_eq!(ops(&sandbox, "mirror in.jpg --name ../.in.jpg").succeeded(), "in-2.jpg\n");
    assert_eq!(read("in.jpg"), b"\xff\0a");
    assert_eq!(ops(&sandbox, "mirror app.log -o in.jpg").succeeded(), "in.jpg\n");
    assert_eq!(ops(&sandbox, "mirror app.log -o new/ --json").json(), "new/mirror.txt");
    assert_eq!(ops(&sandbox, "mirror in.jpg -o -").succeeded(), "a\nb\nc\n");
    assert_eq!(
        ops(&sandbox, "mirror app.log --json").json(),
        json!({ "base64": "CmMKYgph", "mimeType": "text/plain" })
    );
    assert_contains(ops(&sandbox, "mirror none.png").stderr, "cannot read it: No such file");
    assert_contains(ops(&sandbox, "mirror /dev/zero").stderr, "limits.frame");
    let misplaced = Finished::of(
        sandbox
            .command(&["my-ops", "mirror", "app.log", "-o", "no/such"])
            .env("TMPDIR", sandbox.directory("tmp")),
    );
    assert_eq!(fs::read(misplaced.stderr.trim_end().rsplit(' ').next().unwrap()).unwrap(), b"\nc\nb\na");
    misplaced.failed_with(&["cannot write no/such", "the command has run"]);
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_workflow_is_followed_to_its_end_and_a_private_host_lasts_for_its_jobs() {
    let sandbox = with_ops();
    ops(&sandbox, "begin").succeeded();
    assert!(sandbox.path("work/finished").exists());
    let followed = ops(&sandbox, "release 1.10");
    assert_contains(&followed.stderr, "tag: completed");
    assert_eq!(followed.succeeded(), "tagged 1.10\n");
    ops(&sandbox, "release 2 --ask").failed_with(&[
        "Ship 2?",
        "hotplate workflow approve",
        "once `hotplate serve`",
    ]);
    for (answer, ending, code) in
        [("y", "tagged 3", 0), ("too soon", "too soon; `hotplate workflow retry", 1)]
    {
        let (mut terminal, mut command) =
            Terminal::of(&mut sandbox.command(&["my-ops", "release", "3", "--ask"]));
        assert_contains(terminal.until("[y/N"), "Ship 3?");
        terminal.types(answer);
        terminal.until(ending);
        assert_eq!(command.wait().unwrap().code(), Some(code));
    }

    let mut host = sandbox.serve();
    assert!(ops(&sandbox, "release 4 --detach --json").json()["runId"].is_string());
    let (mut terminal, mut command) =
        Terminal::of(&mut sandbox.command(&["my-ops", "release", "5", "--ask"]));
    let said = terminal.until("[y/N");
    host.stop_with(Signal::TERM);
    let _host = sandbox.serve();
    sandbox.run(&["workflow", "approve", said.split_whitespace().nth(2).unwrap()]).succeeded();
    terminal.until("tagged 5");
    assert!(command.wait().unwrap().success());
}

/// Each prints what the shell offers at the end of the line in `$LINE`.
const COMPLETERS: [(&str, &str); 3] = [
    (
        "bash",
        r#"eval "$(hotplate completions bash)"; read -ra COMP_WORDS <<<"$LINE"; [[ $LINE != *' ' ]] || COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); spec=($(complete -p hotplate)); ${spec[-2]} hotplate "${COMP_WORDS[-1]}"; printf '%s\n' "${COMPREPLY[@]}""#,
    ),
    // A real line editor, which finds the script in `fpath`.
    (
        "zsh",
        r#"hotplate completions zsh > _hotplate; zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -uD; bindkey -e; keep() { print -r -- ${${(z)BUFFER}[-1]} > word; BUFFER="echo DO""\"\"NE" }; zle -N keep; bindkey "^T" keep; echo RE""ADY'
        zpty -r shell seen '*READY*'; zpty -w shell "$LINE"$'\t\C-t'; zpty -r shell seen '*DONE*'; cat word"#,
    ),
    ("fish", "hotplate completions fish | source; complete -C $LINE | cut -f1"),
];

#[test]
#[ignore = "needs Python, zsh and fish; run by `tests/run completion`"]
fn completion_has_plugins_commands_flags_and_choices_in_each_shell() {
    let sandbox = with_ops();
    sandbox.provide("hotplate", &artifact("hotplate"));
    let offered = |(shell, script): (&str, &str), line: &str| {
        let mut command = sandbox.command_of(Path::new(shell), &["-c", script]);
        let all = Finished::of(command.env("LINE", format!("hotplate {line}"))).succeeded();
        Vec::from_iter(std::collections::BTreeSet::from_iter(all.split_whitespace())).join(" ")
    };
    assert_eq!(offered(COMPLETERS[0], "my"), "my-ops");
    assert_eq!(offered(COMPLETERS[0], "my-ops re"), "refuse release report");
    sandbox.write("work/my file", "");
    assert_eq!(offered(COMPLETERS[0], "my-ops tail-log my"), "file my\\");
    let _host = sandbox.serve();
    for completer in COMPLETERS {
        for (line, wanted) in [
            ("my", "my-ops"),
            ("my-ops rel", "release"),
            ("my-ops tail-log app.log --li", "--lines"),
            ("my-ops services st", "staging"),
            ("call Services --stage l", "live"),
            ("task appr", "approve"),
            ("plugin add app.l", "app.log"),
        ] {
            assert_eq!(offered(completer, line), wanted, "{line} in {}", completer.0);
        }
    }
}
