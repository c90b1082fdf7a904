//! `allowedCommands` and `deniedCommands`. An allowed entry is a prefix of a command as it is typed. A denied one
//! also matches the other ways to write that command.

use super::decision::Decision;
use super::shell::{Command, Count, Line, Word};

const EVERY_COMMAND: &str = "*";
/// A longer group, such as `-delete`, is one option's name.
const MOST_GROUPED_OPTIONS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    /// It depends on what is known only when the command runs.
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(is_match: bool) -> Self {
        if is_match { Self::Yes } else { Self::No }
    }
}

/// One word of a denied entry.
struct Wanted<'a> {
    text: &'a str,
    /// It is the entry's last, and so only a prefix.
    is_open: bool,
}

impl Wanted<'_> {
    fn compare(&self, word: &Word) -> Match {
        let start = word.start();
        match word.exact() {
            _ if self.is_open && start.starts_with(self.text) => Match::Yes,
            Some(whole) => (whole == self.text).into(),
            None => Match::from(self.text.starts_with(start)).min(Match::Maybe),
        }
    }

    /// An option counts wherever it stands, in a group, or with its name cut short.
    fn among_options(&self, arguments: &[Word]) -> Match {
        let letters = self.text.strip_prefix('-').filter(|letters| {
            (1..=MOST_GROUPED_OPTIONS).contains(&letters.len())
                && letters.chars().all(|c| c.is_ascii_alphabetic())
        });
        let is_given = |letter| arguments.iter().any(|word| word.has_short_option(letter));
        let of_word = |word: &Word| match word.count {
            Count::Files => Match::No,
            Count::Any => self.compare(word).max(Match::Maybe),
            Count::One => {
                let name = word.text.split('=').next().unwrap_or_default();
                let is_named = name.len() > 3 && name.starts_with("--") && self.text.starts_with(name);
                self.compare(word).max((is_named && !self.text.contains('=')).into())
            }
        };
        let grouped = Match::from(letters.is_some_and(|letters| letters.chars().all(is_given)));
        arguments.iter().map(of_word).fold(grouped, Match::max)
    }
}

/// Whether `wanted` are the first of the arguments that are not options or their values.
fn leading_operands(wanted: &[Wanted<'_>], arguments: &[Word]) -> Match {
    // For each number of the wanted words, whether the arguments so far are that many of them.
    let mut reached = vec![Match::No; wanted.len() + 1];
    reached[0] = Match::Yes;
    let mut may_be_value = false;
    for word in arguments {
        let may_be_option = word.is_option() || (word.start().is_empty() && word.exact().is_none());
        for at in (0..wanted.len()).rev() {
            reached[at + 1] = reached[at + 1].max(reached[at].min(wanted[at].compare(word)));
            if word.count == Count::Any {
                reached[wanted.len()] = reached[wanted.len()].max(reached[at].min(Match::Maybe));
            }
            if !may_be_option && !may_be_value {
                reached[at] = Match::No;
            }
        }
        may_be_value = word.may_take_value();
    }
    reached[wanted.len()]
}

/// Whether the denied `entry` names the command that has these words. Both are in lower case.
fn names(entry: &str, words: &[Word]) -> Match {
    let texts = shlex::split(entry).unwrap_or_else(|| entry.split_whitespace().map(Into::into).collect());
    let is_open = |at: usize| at + 1 == texts.len() && !entry.ends_with(' ');
    let mut wanted = texts.iter().enumerate().map(|(at, text)| Wanted { text, is_open: is_open(at) });
    let (Some(wanted_program), [program, arguments @ ..]) = (wanted.next(), words) else { return Match::No };
    // `sh` names `/bin/sh`, and not `./shell.sh`.
    let file_name =
        Wanted { text: wanted_program.text.rsplit('/').next().unwrap_or_default(), is_open: false };
    let mut by_name = file_name.compare(&program.file_name());
    if program.exact().is_some() {
        by_name = by_name.max(wanted_program.compare(&Word::known(program.text.trim_start_matches('='))));
    }
    let (options, operands): (Vec<_>, Vec<_>) = wanted.partition(|word| Word::known(word.text).is_option());
    let by_options = options.iter().map(|option| option.among_options(arguments));
    let found = by_options.fold(by_name.min(leading_operands(&operands, arguments)), Match::min);
    // One word may hold the program and its arguments.
    if program.count == Count::Any { found.max(Match::Maybe) } else { found }
}

/// Whether `code` has the words of `entry` in a row, whatever its language puts between them.
fn mentions(code: &str, entry: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| c.is_whitespace() || "\"'`,;()[]{}".contains(c));
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let wanted = words(entry);
    !wanted.is_empty() && words(code).windows(wanted.len()).any(|run| run == wanted)
}

fn lowered(command: &Command) -> Command {
    let lower = |word: &Word| Word { text: word.text.to_lowercase(), count: word.count };
    Command {
        typed: command.typed.to_lowercase(),
        words: command.words.iter().map(lower).collect(),
        is_inner: command.is_inner,
    }
}

pub struct CommandLists {
    allowed: Vec<String>,
    denied: Vec<String>,
}

impl CommandLists {
    pub fn new(allowed: &[String], denied: &[String]) -> Self {
        let entries = |listed: &[String]| {
            let lower = listed.iter().map(|entry| entry.trim_start().to_lowercase());
            // An empty prefix would match every command.
            lower.filter(|entry| !entry.is_empty()).collect()
        };
        Self { allowed: entries(allowed), denied: entries(denied) }
    }

    pub fn decide(&self, line: &Line) -> Decision {
        let mut is_in_doubt = line.has_opaque_inner && !self.denied.is_empty();
        let mut is_allowed = !line.is_opaque;
        for original in &line.commands {
            let command = lowered(original);
            for entry in &self.denied {
                match self.denies(entry, &command) {
                    Match::Yes => {
                        let typed = &original.typed;
                        return Decision::Refuse(format!("`{typed:.200}` is on the list of denied commands"));
                    }
                    found => is_in_doubt |= found == Match::Maybe,
                }
            }
            let allows = |entry: &String| entry == EVERY_COMMAND || command.typed.starts_with(entry);
            is_allowed &= command.is_inner || self.allowed.iter().any(allows);
        }
        is_in_doubt |= line
            .code
            .iter()
            .any(|code| self.denied.iter().any(|entry| entry != EVERY_COMMAND && mentions(code, entry)));
        // If every command is allowed, it does not matter that some are not known.
        is_allowed |= self.denied.is_empty() && self.allowed.iter().any(|entry| entry == EVERY_COMMAND);
        if is_allowed && !is_in_doubt && !line.evaluates { Decision::Approve } else { Decision::Ask }
    }

    fn denies(&self, entry: &str, command: &Command) -> Match {
        let found = match entry {
            EVERY_COMMAND => (!command.is_inner).into(),
            _ => names(entry, &command.words).max(command.typed.starts_with(entry).into()),
        };
        if found == Match::No {
            return found;
        }
        let plain = Vec::from_iter(command.words.iter().map(|word| &*word.text)).join(" ");
        // A longer allowed entry wins if it is a case of the denied one: `git push --dry-run`, but not `git --no-pager`.
        let is_exception = |allowed: &String| {
            let is_case = || {
                entry == EVERY_COMMAND
                    || allowed.starts_with(entry)
                    || names(entry, &Vec::from_iter(allowed.split_whitespace().map(Word::known)))
                        == Match::Yes
            };
            allowed.len() > entry.len()
                && (command.typed.starts_with(allowed) || plain.starts_with(allowed))
                && is_case()
        };
        if self.allowed.iter().any(is_exception) { Match::No } else { found }
    }
}
