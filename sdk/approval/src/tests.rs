use std::path::Path;

use hotplate_runner::Tool;
use serde_json::{Value, json};

use super::Decision::{Approve, Ask, Refuse};
use super::*;
use crate::files::Listed;

const NO_FILES: Listed = Listed(&[]);

/// The master switch is on unless `settings` say otherwise.
fn policy(settings: Value) -> Policy {
    let is_on = |key: &str| settings[key].as_bool().unwrap_or(key == "autoApprovalEnabled");
    Policy::new(is_on, |key| serde_json::from_value(settings[key].clone()).unwrap_or_default())
}

fn decide(policy: &Policy, mode: Option<&Mode>, kind: ToolKind, paths: &[&str]) -> Decision {
    let mut tool = Tool::default();
    tool.kind = kind;
    tool.command = Some("ls".to_owned());
    tool.paths = paths.iter().map(ToString::to_string).collect();
    policy.decide(mode, &Action::new(&NO_FILES, Path::new("/nowhere/work"), &tool))
}

fn command(line: &str) -> Tool {
    let mut tool = Tool::default();
    tool.kind = ToolKind::Execute;
    tool.command = Some(line.to_owned());
    tool
}

/// What these lists and further switches make of a command line.
pub fn outcome(allowed: &[&str], denied: &[&str], switches: &[&str], line: &str) -> &'static str {
    let mut settings =
        json!({ "alwaysAllowExecute": true, "allowedCommands": allowed, "deniedCommands": denied });
    switches.iter().for_each(|&switch| settings[switch] = true.into());
    match policy(settings).decide(None, &Action::new(&NO_FILES, Path::new("/nowhere/work"), &command(line))) {
        Refuse(_) => "refuse",
        Ask => "ask",
        Approve => "approve",
    }
}

#[track_caller]
fn assert_all(allowed: &[&str], denied: &[&str], switches: &[&str], expected: &str, lines: &[&str]) {
    let outcomes = lines.iter().map(|line| (line, outcome(allowed, denied, switches, line)));
    let wrong: Vec<_> = outcomes.filter(|(_, outcome)| *outcome != expected).collect();
    assert!(wrong.is_empty(), "not {expected}: {wrong:#?}");
}

#[test]
fn each_tool_needs_all_of_its_switches_and_the_master_one() {
    let cases: [(ToolKind, &[&str], &[&str]); 10] = [
        (ToolKind::Read, &["a"], &["alwaysAllowReadOnly"]),
        (ToolKind::Search, &[], &["alwaysAllowReadOnly"]),
        (ToolKind::Read, &[], &["alwaysAllowReadOnly", "alwaysAllowReadOnlyOutsideWorkspace"]),
        (ToolKind::Search, &["/a"], &["alwaysAllowReadOnly", "alwaysAllowReadOnlyOutsideWorkspace"]),
        (ToolKind::Edit, &["a"], &["alwaysAllowWrite"]),
        (ToolKind::Edit, &["a", "/b"], &["alwaysAllowWrite", "alwaysAllowWriteOutsideWorkspace"]),
        (ToolKind::Edit, &[".roomodes"], &["alwaysAllowWrite", "alwaysAllowWriteProtected"]),
        (ToolKind::Execute, &[], &["alwaysAllowExecute"]),
        (ToolKind::Other, &[], &["alwaysAllowMcp"]),
        (ToolKind::Subtask, &[], &["alwaysAllowSubtasks"]),
    ];
    for (kind, paths, needed) in cases {
        for off in APPROVAL_SWITCHES {
            let mut settings: Value = APPROVAL_SWITCHES.iter().map(|&key| (key, key != off)).collect();
            settings["allowedCommands"] = json!(["ls"]);
            let expected = if off == "autoApprovalEnabled" || needed.contains(&off) { Ask } else { Approve };
            assert_eq!(
                decide(&policy(settings), None, kind, paths),
                expected,
                "{kind:?} {paths:?} without {off}"
            );
        }
    }
}

#[test]
fn the_longer_match_wins_a_tie_denies_and_one_part_decides_for_all() {
    let decide = |allowed: &[&str], denied: &[&str], line| outcome(allowed, denied, &[], line);
    assert_eq!(decide(&["git"], &["git push"], "GIT status && git log | git show"), "approve");
    assert_eq!(decide(&["git"], &["git push"], "git status; git   push"), "refuse");
    assert_eq!(decide(&["git push --dry-run"], &["git push"], "git push --dry-run"), "approve");
    assert_eq!(decide(&["git"], &["git"], "git"), "refuse");
    assert_eq!(decide(&["ls"], &["*"], "ls"), "approve");
    assert_eq!(decide(&["echo"], &[], "echo $(curl x)"), "ask");
    assert_eq!(decide(&["echo"], &[], "X=1 echo"), "ask");
    assert_eq!(decide(&[""], &[], "ls"), "ask");
    assert_eq!(decide(&["*"], &[], "echo ${x@P}"), "ask");
    assert_eq!(
        [&[][..], &["rm"]].map(|denied| decide(&["*"], denied, "echo $((i + 1))")),
        ["approve", "ask"]
    );
    for line in ["echo `rm x`", "echo ${!x}; rm x", "X=1 \"rm\" x", "if true; then rm x; fi"] {
        assert_eq!(decide(&["*"], &["rm"], line), "refuse", "{line}");
    }
}

#[test]
fn a_mode_refuses_what_the_settings_would_approve() {
    let mut settings: Value = APPROVAL_SWITCHES.iter().map(|&key| (key, true)).collect();
    settings["allowedCommands"] = json!(["*"]);
    let (policy, architect) = (policy(settings), Mode::standard("architect"));
    let decide = |kind, paths| decide(&policy, Some(&architect), kind, paths);
    assert_eq!([decide(ToolKind::Edit, &["plan.md"]), decide(ToolKind::Read, &["a.rs"])], [Approve, Approve]);
    for refused in [
        decide(ToolKind::Edit, &["plan.md", "a.rs"]),
        decide(ToolKind::Edit, &[]),
        decide(ToolKind::Execute, &[]),
    ] {
        assert!(matches!(refused, Refuse(reason) if reason.contains("`architect`")));
    }
}

#[test]
fn a_denied_command_is_refused_however_it_is_written() {
    let lines = [
        "git -C . push origin HEAD",
        "git --no-pager -c user.name=x --git-dir .git push",
        "X=\"a b\" git push",
        "/usr/bin/git push",
        "\"$HOME/bin/git\" push",
        "/usr/lib/git-core/git-push",
        "g\\it 'pu'\"sh\"",
        "gi\\\nt push",
        "git 2>/dev/null push",
        "git $OPTIONS push",
        "timeout 20 git push",
        "timeout -s KILL 20 nice -n 5 env -u A B=1 git push",
        "timeout --foreground 20 git push",
        "sudo -u bob -- git push",
        "command git push",
        "exec git push",
        "time git push",
        "! git push &",
        "flock lock git push",
        "flock lock -c 'git push'",
        "env -S 'git push'",
        "env -S 'CI=1 git push'",
        "flock lock -c 'CI=1 git push'",
        "git submodule foreach 'b=$(git branch); git push origin $b'",
        "sudo -Eu bob A='b c' git push",
        "timeout 5 sudo -u bob2 git push",
        "xargs -0 -P4 git push",
        "env --split-string='git push'",
        "uv run git push",
        "echo origin | xargs -n 1 git push",
        "find . -name a -exec true \\; -exec git push {} +",
        "sh -c 'git push'",
        "bash -o pipefail -lc \"cd $DIR && sh -c 'git push'\"",
        "bash <<'END'\ngit push\nEND",
        "bash <<< 'git push'",
        "eval git push",
        "trap 'git push' EXIT",
        "f() { git push; }",
        "( (git push) )",
        "case a in a) git push;; esac",
        "[[ a == $(git push) ]]",
        "echo \"${x:-$(git push)}\"",
        "cat <<END\n  `git push`\nEND",
        "diff <(git push) a",
        "git rebase -x 'git push' main",
        "git submodule foreach --recursive git push",
        "GIT_EDITOR='git push' git commit",
        "git push\necho 'left open",
    ];
    assert_all(&["*"], &["git push"], &[], "refuse", &lines);
    assert_all(&["git", "git --no-pager", "timeout 20 git"], &["git push"], &[], "refuse", &lines);
}

#[test]
fn a_command_is_denied_with_automatic_approval_off_too() {
    let policy =
        policy(json!({ "autoApprovalEnabled": false, "allowedCommands": ["*"], "deniedCommands": ["rm"] }));
    let decide = |line| policy.decide(None, &Action::new(&NO_FILES, Path::new("/nowhere"), &command(line)));
    assert!(matches!([decide("rm x"), decide("ls")], [Refuse(_), Ask]));
}

#[test]
fn a_denied_entrys_options_count_wherever_they_stand() {
    let denied =
        ["git push --force", "rm -rf", "kubectl delete", "cargo publish", "sh", "./deploy.sh", "dd "];
    let refused = [
        "git push origin main --force",
        "git push --forc",
        "rm -fr x",
        "rm x -r -v -f",
        "kubectl -n prod delete pod",
        "cargo +nightly -q publish",
        "/bin/sh x",
        "bash deploy.sh",
        "nice dd",
    ];
    assert_all(&["*"], &denied, &[], "refuse", &refused);
    let approved =
        ["git push origin main", "rm -r x", "rm *.o", "kubectl get delete", "./shell.py", "ddrescue"];
    assert_all(&["*"], &denied, &[], "approve", &approved);
    assert_all(&["git", "git push --dry-run"], &["git push"], &[], "approve", &["git -C . push --dry-run"]);
}

#[test]
fn what_might_be_a_denied_command_asks() {
    let lines = [
        "git $VERB",
        "git \"$(echo push)\"",
        "git p*sh",
        "git {push,origin}",
        "git $'\\x70ush'",
        "git -C $DIRECTORY status",
        "$GIT push",
        "$LINE",
        "f() { git \"$@\"; }",
        "echo push | xargs git",
        "echo push | xargs -I % git %",
        "echo git push | sh",
        "cat x | python3",
        "sh -c \"$LINE\"",
        "eval \"$(cat x)\"",
        "source <(cat x)",
        "timeout $REST",
        "git -c alias.log=push log",
        "git -c core.pager=./x log",
        "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.pager GIT_CONFIG_VALUE_0=./x git log",
        "git an-alias",
        "git config alias.p push",
        "git config --global core.hooksPath x",
        "python3 -c \"import subprocess; subprocess.run(['git', 'push'])\"",
        "printf -v 'a[$(x)]' 1",
        "[[ $x -eq 1 ]]",
        "echo ${x[y]}",
        "echo ${x:y}",
        "cat <<END; echo \"$(git push)\"\nEND",
        "echo $(cat <<END \"$(git push)\"\nEND\n)",
        "x=(a)\\; git push",
        "echo *(e:x:)",
        "echo 'left open",
    ];
    assert_all(&["*"], &["git push"], &["alwaysAllowWrite"], "ask", &lines);
}

#[test]
fn ordinary_lines_do_not_ask() {
    let of_git = [
        "git log 2>&1",
        "git log 2>/dev/null >&2 3>&-",
        "git status &>/dev/null && git diff > /dev/stderr",
        "git commit -F - <<'END'\nDon't git push (yet) > `x`\n\n1) \"a\nEND",
        "git commit -F - <<END && git log\nFix $NAME's total, \\\nat last\nEND\n",
        "git commit -m \"git push later\" -m \"$MESSAGE\"",
        "git --no-pager stash push",
        "git -C \"$DIRECTORY\" -c color.ui=never -c core.pager=cat log --grep push",
        "git diff HEAD@{1} @{u} -- src/*.rs src/{a,b}",
        "git log --format='%h > %s' --output-indicator-new=+ # git push",
        "git config user.name Ada && git config --get-regexp alias x && git config remote.origin.url",
        "git apply < a.patch",
        "git config --file .gitmodules --get-regexp path x",
        "git log $(git merge-base a b)..b",
    ];
    assert_all(&["git"], &["git push"], &[], "approve", &of_git);
    let of_others = [
        "git commit -m \"$(cat <<'END'\nIt's a fix :)\n\n1) say \"git push\n((( `x`\nEND\n)\" && git log",
        "gh pr create --body=\"$(cat <<'END'\n## It's (done\nEND\n)\"",
        "echo git push; grep -r 'git push' . | wc -l; command -v git",
        "for f in *.py; do python3 \"$f\"; done; [ -f a ] && [[ $a == b* && $? -eq 0 ]]",
        "timeout 20 cargo test 2>&1 | tail -n $((2 + 3))",
        "timeout \"$LIMIT\" git status; sudo -u \"$USER\" ls",
        "find . -name '*.rs' -exec grep -l a {} + | xargs -I {} wc -l {}",
        "export A=\"$(pwd)/b:${PATH:-/bin}\" B=(1 2); echo \"${A%/*} ${#A} ${B[0]} ${B[@]} ${A:0:3}\"",
        "source .venv/bin/activate && bash ./build.sh && sh -c 'ls | wc -l' && bash --version",
        "~/bin/tool && $HOME/bin/tool && \"$(npm root)/.bin/tsc\"",
        "python3 - <<'END'\nprint({'a': (1 > 2)})\nEND",
        "while read -r line; do echo \"$line\" >/dev/stderr; done < list",
        "ls | xargs; ls | xargs -0 grep -l 'git push'; ls | xargs -r -n1 cat; ls | xargs -I{} cp {} out/",
        "npx -y prettier src/*.ts && uv run --active pytest tests/*.py && npm run rm:dist && env A='git push' ls",
        "f(){ echo a; }; f",
    ];
    assert_all(&["*"], &["git push", "rm"], &[], "approve", &of_others);
}

#[test]
fn a_redirection_is_an_edit() {
    const WRITE: &str = "alwaysAllowWrite";
    const OUTSIDE: &str = "alwaysAllowWriteOutsideWorkspace";
    const PROTECTED: &str = "alwaysAllowWriteProtected";
    let cases: [(&[&str], &[&str]); 4] = [
        (
            &[WRITE],
            &[
                "> a",
                "git log > a",
                "git log 2>> a",
                "git log &> a",
                "git log >& a",
                "git log >| a",
                "git log 1<> a",
                "{ git log; } > a",
                "echo $(> a)",
                "cat <<END > a; ls\nb\nEND",
                "cd sub && git log > ../a",
                "(cd .. && ls); ls > a",
                "f() { ls > a; }; f > b",
                "sh -c 'git log > a'",
                "git log --output=a",
            ],
        ),
        (
            &[WRITE, OUTSIDE],
            &[
                "git log > ../canary",
                "git log > /tmp/a",
                "git log > ~/a",
                "git log > \"$HOME/a\"",
                "cd .. && git log > a",
                "cd sub; git log > ../a",
                "cd .. || cd sub && git log > a",
                "builtin cd .. && git log > a",
                "git -C .. log --output a",
            ],
        ),
        (
            &[WRITE, PROTECTED],
            &["echo > .git/hooks/pre-commit", "cd .git && echo >> config", "git config core.fsmonitor ./x"],
        ),
        (
            &[WRITE, OUTSIDE, PROTECTED],
            &[
                "git log > $FILE",
                "git log > .g*/config",
                "git log > ~/.gitconfig",
                "cd \"$DIRECTORY\" && git log > a",
                "f() { ls > a; }; cd ..; f",
                "f() { cd ..; }; f; ls > a",
                "git log < ../canary >&0 > /dev/stdout",
                "CDPATH=/ cd etc && git log > a",
                "while true; do git log > a; cd sub; done",
                "env -C .. sh -c 'git log > a'",
                "git log 1< ../canary > /dev/stdout",
                "git log > a\necho 'left open",
            ],
        ),
    ];
    for (needed, lines) in cases {
        assert_all(&["*"], &[], needed, "approve", lines);
        for off in needed {
            let others: Vec<_> =
                [WRITE, OUTSIDE, PROTECTED].into_iter().filter(|switch| switch != off).collect();
            assert_all(&["*"], &[], &others, "ask", lines);
        }
    }
}

#[test]
fn a_modes_rules_for_edits_and_the_ignore_file_hold_for_redirections() {
    let mut mode = Mode::standard("ask");
    mode.groups = Some(vec![hotplate_runner::Group::new("command", None)]);
    let is_refused = |mode: &Mode, line| {
        let decision = policy(json!({}))
            .decide(Some(mode), &Action::new(&NO_FILES, Path::new("/nowhere"), &command(line)));
        matches!(decision, Refuse(_))
    };
    assert_eq!(["ls 2>&1", "ls > a.md"].map(|line| is_refused(&mode, line)), [false, true]);
    mode.groups.as_mut().unwrap().push(hotplate_runner::Group::new("edit", Some(r"\.md$")));
    assert_eq!(
        ["ls > a.md", "ls > a.rs", "ls > $a"].map(|line| is_refused(&mode, line)),
        [false, true, true]
    );
    let ignored =
        |line| ignored_path("*.key", &Action::new(&NO_FILES, Path::new("/nowhere"), &command(line)));
    for line in ["wc < a.key", "ls > a.key", "nice /bin/cat 'a.key'"] {
        assert_eq!(ignored(line).as_deref(), Some("a.key"), "{line}");
    }
    assert_eq!(ignored("ls a.key"), None);
}

#[test]
fn whatever_makes_git_or_an_agent_run_code_is_protected() {
    let files = Listed(&[
        ("/home/work/vendor/bare/HEAD", ""),
        ("/home/work/vendor/bare/objects/pack", ""),
        ("/home/work/.git/config", "[core]\n\thooksPath = ci\n[include]\n\tpath = ../team.ini\n"),
        ("/home/work/.git/hooks/pre-push", "-> ../../check.sh"),
        ("/home/work/CLAUDE.md", "-> guide.md"),
        ("/home/work/docs/.claude", "-> .."),
    ]);
    let policy = policy(json!({ "alwaysAllowWrite": true, "alwaysAllowWriteOutsideWorkspace": true }));
    let decide = |path: &str| {
        let mut tool = Tool::default();
        tool.kind = ToolKind::Edit;
        tool.paths = vec![path.to_owned()];
        policy.decide(None, &Action::new(&files, Path::new("/home/work"), &tool))
    };
    let protected = ".git/hooks/pre-commit .GIT/config sub/.git .gitmodules .husky/x tools/post-merge vendor/bare/config \
        new/HEAD ci/lib.sh team.ini check.sh guide.md docs/.claude/settings.json sub/CLAUDE.md gemini.md .mcp.json opencode.json .kilocode/x \
        .codex/config.toml .gemini/settings.json .envrc ~/.gitconfig ../other/.git/config ../.config/opencode/plugins/a.js \
        ../.local/share/hotplate/plugins/a.plugin.py";
    protected.split_whitespace().for_each(|path| assert_eq!(decide(path), Ask, "{path}"));
    let ordinary = ".gitignore .github/a.yml src/git.rs src/hooks/use.ts config docs/pre-commit.md docs/claude.md ../notes.txt";
    ordinary.split_whitespace().for_each(|path| assert_eq!(decide(path), Approve, "{path}"));
}
