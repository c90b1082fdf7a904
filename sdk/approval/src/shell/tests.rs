use std::process::{Command, Stdio};

use super::super::tests::outcome;
use super::read;

#[test]
fn lines_that_would_exhaust_the_parser_are_opaque() {
    let nests = ["$(", "{ ", "${a:-", "\"$(", "if ", "[[ ! ", "[[ ( ", "coproc ", "$((", "$[", "a <("];
    for opener in nests {
        for depth in [3000, 100_000] {
            assert!(read(&opener.repeat(depth)).is_opaque, "{depth} of {opener}");
        }
    }
    assert!(read(&format!("{}a{}", "{ ".repeat(3000), "; }".repeat(3000))).is_opaque);
    // On a busy machine the time limit may come first, which leaves all of the line in doubt.
    for line in ["sudo -a ".repeat(3000), format!("eval {}", "i''f ".repeat(20_000))].map(|line| read(&line))
    {
        assert!(line.has_opaque_inner || line.is_opaque);
    }
    // The parser panics at this number.
    assert_eq!(outcome(&["*"], &["rm"], &[], "a 99999999999>&2; rm x"), "refuse");
}

const WORDS: [&str; 9] = ["a", "a", "a b", "evil", "evil", "x=1", "$x", "> file", "a 'b c'"];
/// Each `%` is filled with a further piece.
const FORMS: [&str; 46] = [
    "%; %",
    "% && %",
    "% || %",
    "% | %",
    "%\n%",
    "% %",
    "%%",
    "(%)",
    "( % )",
    "{ %; }",
    "! %",
    "a $(%)",
    "a \"$(%)\"",
    "a `%`",
    "a \"`%`\"",
    "a '%'",
    "a \"%\"",
    "a $'%'",
    "a ${x:-%}",
    "a \"${x:-%}\"",
    "a ${x#%}",
    "a ${x[%]}",
    "a $((%))",
    "a <(%)",
    "a <<< %",
    "a <<E\n%\nE\n%",
    "a <<'E'\n%\nE\n",
    "a <<-E %\n\t%\n\tE\n",
    "a <<E; %\n%\nE",
    "a # %\n%",
    "a \"$(a <<'E'\n%\nE\n)\"",
    "if %; then %; fi",
    "case a in a) %;; esac",
    "case % in %) a;; esac",
    "for i in %; do %; done",
    "[[ % ]]",
    "[[ a == % ]]",
    "[[ a =~ % ]]",
    "y=(%)",
    "y=%",
    "eval '%'",
    "eval %",
    "command %",
    "time %",
    "a >& %",
    "% &",
];
const STRAYS: [&str; 24] = [
    "'", "\"", "`", "\\", "\\\n", "\n", "#", " #", " ", "(", ")", "{", "}", "$", "$(", "${", ";", "E", "\nE",
    "<<E", "\\'", "[", "]", "\t",
];

fn piece(random: &mut fastrand::Rng, depth: u32) -> String {
    let mut text = String::new();
    if depth == 0 || random.u8(..4) == 0 {
        text.push_str(WORDS[random.usize(..WORDS.len())]);
    } else {
        for character in FORMS[random.usize(..FORMS.len())].chars() {
            match character {
                '%' => text.push_str(&piece(random, depth - 1)),
                _ => text.push(character),
            }
        }
    }
    while random.u8(..5) == 0 {
        text.insert_str(random.usize(..=text.len()), STRAYS[random.usize(..STRAYS.len())]);
    }
    text
}

/// `SHELL_LINES=1000000` makes a long run.
#[test]
#[ignore = "needs bash; run `tests/run shell`"]
fn no_line_is_approved_in_which_bash_runs_a_denied_command_or_writes_a_file() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let lines = std::env::var("SHELL_LINES").map_or(20_000, |lines| lines.parse().unwrap());
    let (mut approved, mut wrong) = (0, Vec::new());
    for _ in 0..lines {
        let line = piece(&mut random, 3);
        if !(line.contains("evil") || line.contains('>'))
            || outcome(&["*"], &["evil"], &[], &line) != "approve"
        {
            continue;
        }
        approved += 1;
        // It can start no program. Its output ends when all its processes have.
        let script = format!("PATH=/nowhere; a() {{ :; }}; evil() {{ : > ran; }}\n{line}");
        let mut bash = Command::new("bash");
        bash.args(["-c", &script]).current_dir(directory.path()).stdin(Stdio::null()).output().unwrap();
        for file in directory.path().read_dir().unwrap() {
            std::fs::remove_file(file.unwrap().path()).unwrap();
            wrong.push(line.clone());
        }
    }
    wrong.sort_by_key(String::len);
    assert!(wrong.is_empty(), "{} of {approved}, such as {:#?}", wrong.len(), &wrong[..wrong.len().min(30)]);
    assert!(approved > lines / 100, "only {approved} lines were put to bash");
    println!("bash agreed on all {approved} approved lines of {lines}");
}
