//! A team's repository of plugins, and taking back a save.

use super::*;

fn plugin(commands: &[&str], version: &str) -> String {
    let commands = commands.iter().map(|name| format!("command('{name}')(lambda: __version__)\n"));
    format!(
        "from hotplate import command, on_start\n__version__ = '{version}'\n{}",
        String::from_iter(commands)
    )
}

const FAILING_START: &str = "on_start(lambda: 1 / 0)\n";

struct Team {
    sandbox: Sandbox,
    url: String,
}

impl Team {
    fn new() -> Self {
        let sandbox = Sandbox::for_scripts(&[]);
        sandbox.name_git_user();
        sandbox.sh("git init -q team; mkdir -p team/plugins/b");
        let team = Self { url: format!("file://{}", sandbox.path("work/team").display()), sandbox };
        team.commit(&[("a.plugin.py", plugin(&["A"], "1")), ("plugins/b/b.plugin.py", plugin(&["B"], "1"))]);
        team
    }

    /// An empty text deletes the file.
    fn commit(&self, files: &[(&str, String)]) {
        files.iter().for_each(|(name, source)| self.sandbox.write(&format!("work/team/{name}"), source));
        self.sandbox.sh("cd team; find . -name '*.py' -empty -delete; git add -A; git commit -qm change");
    }

    fn plugin(&self, words: &str) -> Finished {
        let words = words.replace("URL", &self.url);
        self.sandbox.run(&Vec::from_iter(["plugin"].into_iter().chain(words.split(' '))))
    }
}

/// Which version answers each of `A`, `B` and `C`.
fn versions(peer: &mut Peer) -> String {
    let commands = column(&peer.ok("Describe", json!({}))["commands"], "name");
    let version = |name: &str| {
        if commands.iter().any(|known| known == name) { text(&peer.ok(name, json!({}))) } else { "-".into() }
    };
    ["A", "B", "C"].map(version).concat()
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn an_update_moves_all_of_a_repositorys_plugins_or_none_and_can_be_rolled_back() {
    let team = Team::new();
    team.plugin("update").failed_with(&["no plugin was added from git"]);
    team.plugin("add URL --package z").failed_with(&["no script `z`, only a, b"]);
    team.plugin("add URL --all").succeeded();
    let host = team.sandbox.serve();
    let mut peer = host.connect();
    assert_eq!(versions(&mut peer), "11-");
    assert_contains(team.plugin("update").stderr, "is up to date");

    let new = [("a.plugin.py", plugin(&["A"], "2")), ("c.plugin.py", plugin(&["C"], "2"))];
    for (fault, cause) in [
        ("def (", "SyntaxError"),
        (FAILING_START, "ZeroDivisionError"),
        ("command('A')(lambda: 1)", "have the command `A`"),
    ] {
        team.commit(&[&new[..], &[("plugins/b/b.plugin.py", plugin(&["B"], "2") + fault)]].concat());
        team.plugin("update").failed_with(&[cause, "nothing was added"]);
        assert_eq!(versions(&mut peer), "11-");
    }

    // `b` goes, and its command with it to the new `c`.
    team.commit(&[("plugins/b/b.plugin.py", String::new()), ("c.plugin.py", plugin(&["B", "C"], "3"))]);
    team.plugin("update").succeeded();
    assert_eq!(versions(&mut peer), "233");
    let planned = team.plugin("rollback --dry-run").stderr;
    ["would install a 1", "would install b 1", "would remove c"]
        .iter()
        .for_each(|part| assert_contains(&planned, part));
    for wanted in ["11-", "233", "11-"] {
        team.plugin("rollback").succeeded();
        assert_eq!(versions(&mut peer), wanted);
    }
    team.plugin("update").succeeded();
    let generation = peer.plugin("c")["generation"].clone();
    team.commit(&[("a.plugin.py", plugin(&["A"], "4"))]);
    team.plugin("update a").succeeded();
    assert_eq!((versions(&mut peer), peer.plugin("c")["generation"].clone()), ("433".into(), generation));
    team.plugin("rollback a").succeeded();
    team.plugin("update").succeeded();
    assert_eq!(versions(&mut peer), "233");
    team.commit(&[("a.plugin.py", plugin(&["A"], "5"))]);
    team.plugin("update").succeeded();
    assert_eq!(versions(&mut peer), "533");
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn an_update_keeps_to_a_pinned_revision_and_leaves_the_users_own_choices() {
    let team = Team::new();
    team.sandbox.sh("git -C team tag v1");
    team.plugin("add URL --all --rev v1").succeeded();
    team.commit(&[("a.plugin.py", plugin(&["A"], "2")), ("c.plugin.py", plugin(&["C"], "2"))]);
    team.commit(&[("plugins/b/b.plugin.py", plugin(&["B"], "2"))]);
    assert_contains(team.plugin("update").stderr, "(v1)");
    team.sandbox.save("plugins/a.plugin.py", plugin(&["A"], "8"));
    team.sandbox.save("plugins/c.plugin.py", plugin(&["C"], "9"));
    team.plugin("remove b").succeeded();
    let after = |words: &str| {
        team.plugin(words).succeeded();
        versions(&mut team.sandbox.serve().connect())
    };
    assert_eq!(after("update URL/ --rev HEAD"), "8-9");
    assert_eq!(after("add URL --all"), "829");
    assert_eq!(after("update a"), "229");
    assert_contains(team.plugin("add URL --all").stderr, "no plugin has changed");
    assert_eq!(after("rollback"), "829");
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_rollback_takes_back_a_save_and_first_says_which_version_comes() {
    let sandbox = Sandbox::for_scripts(&[]);
    let roll_back_to = |version: &str| {
        let rolled = sandbox.run(&["plugin", "rollback", "a"]);
        assert!(
            rolled.stderr.starts_with(&format!("hotplate: installing a {version}\n")),
            "{}",
            rolled.stderr
        );
        assert_eq!(sandbox.run(&["a", "a"]).succeeded(), format!("{version}\n"));
    };
    sandbox.save("plugins/a.plugin.py", plugin(&["A"], "1"));
    let mut host = sandbox.serve();
    let mut peer = host.connect();
    // This waits until the build is kept.
    let mut save = |source: String| {
        sandbox.save("plugins/a.plugin.py", source);
        peer.call("ReloadPlugin", json!({ "name": "a" }));
    };
    save(plugin(&["A"], "1"));
    sandbox.run(&["plugin", "rollback", "a"]).failed_with(&["no earlier build"]);
    save(plugin(&["A"], "2"));
    assert_contains(sandbox.run(&["plugin", "rollback", "a", "--dry-run"]).stderr, "would install a 1");
    ["1", "2"].into_iter().for_each(roll_back_to);
    for fault in ["def (", FAILING_START] {
        save(plugin(&["A"], "3") + fault);
        roll_back_to("2");
    }
    save("def (".into());
    sandbox.write("work/a.plugin.py", plugin(&["A"], "4"));
    sandbox.run(&["plugin", "add", "a.plugin.py"]).succeeded();
    roll_back_to("2");

    host.stop_with(Signal::TERM);
    sandbox.save("plugins/a.plugin.py", plugin(&["A"], "5"));
    ["2", "5"].into_iter().for_each(roll_back_to);
}

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_folder_that_is_rolled_back_keeps_what_is_no_part_of_its_build() {
    let sandbox = Sandbox::for_scripts(&[]);
    sandbox.directory("plugins/a/.git");
    let others = ["plugins/a/.git/HEAD", "plugins/a/notes.log"];
    others.iter().for_each(|name| sandbox.save(name, "mine"));
    for version in ["1", "2"] {
        sandbox.save("plugins/a/a.plugin.py", plugin(&["A"], version));
        assert_eq!(sandbox.run(&["a", "a", "--json"]).json(), version);
    }
    sandbox.run(&["plugin", "rollback", "a"]).succeeded();
    assert_eq!(sandbox.run(&["a", "a", "--json"]).json(), "1");
    assert_eq!(others.map(|name| std::fs::read_to_string(sandbox.path(name)).unwrap()), ["mine"; 2]);
}
