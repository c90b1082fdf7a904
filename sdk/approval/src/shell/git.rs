//! git, whose options and settings can stand for any of its commands, or run other programs.

use super::programs::{Input, is_among};
use super::reader::Reader;
use super::word::{Count, Word, joined};

const OPTIONS_WITH_VALUES: &str =
    "-C -c --attr-source --config-env --git-dir --namespace --super-prefix --work-tree";
/// Any other name may be an alias, or another way to do what one of these does.
const COMMANDS: &str = "add am annotate apply archive bisect blame branch bundle cat-file check-attr check-ignore \
    check-ref-format checkout cherry cherry-pick clean clone commit commit-tree config count-objects describe diff diff-files \
    diff-index diff-tree fetch for-each-ref format-patch fsck gc grep hash-object help init lfs log ls-files ls-remote ls-tree \
    merge merge-base merge-file merge-tree mv name-rev notes prune pull push range-diff read-tree rebase reflog remote repack \
    rerere reset restore rev-list rev-parse revert rm shortlog show show-branch show-ref sparse-checkout stash status submodule \
    switch symbolic-ref tag update-index update-ref var verify-commit verify-tag version whatchanged worktree write-tree";
/// Settings that start so name no program and no other settings.
const INERT_SETTINGS: &str = "advice. author. branch. color. column. commit.gpgsign committer. core.autocrlf core.eol \
    core.filemode core.ignorecase core.quotepath core.safecrlf diff.renames fetch.prune gc.auto init.defaultbranch log. \
    merge.conflictstyle merge.ff pull.ff pull.rebase push.autosetupremote push.default rebase.auto safe.directory status. \
    tag.gpgsign user.";
/// These give a command line to a shell.
const SCRIPT_OPTIONS: &str = "--exec --extcmd --open-files-in-pager --receive-pack --upload-pack";

fn is_inert(setting: &Word) -> bool {
    let setting = setting.start().to_lowercase();
    INERT_SETTINGS.split_whitespace().any(|start| setting.starts_with(start))
}

/// The values of `--name=value` and `--name value`. For a long option, git takes any start of its name.
fn values_of<'a>(arguments: &'a [Word], name: &'a str) -> impl Iterator<Item = Word> + 'a {
    let is_long = name.starts_with("--");
    arguments.iter().enumerate().filter_map(move |(at, word)| {
        let is_named =
            |given: &str| given == name || (is_long && given.len() >= 5 && name.starts_with(given));
        let attached = match is_long {
            true => word.text.split_once('=').filter(|(given, _)| is_named(given)).map(|(_, value)| value),
            false => word.text.strip_prefix(name).filter(|value| !value.is_empty()),
        };
        attached.map(Word::known).or_else(|| arguments.get(at + 1).filter(|_| is_named(&word.text)).cloned())
    })
}

impl Reader {
    /// Notes the command without git's own options. `name` is `git`, or a command's own program, such as `git-push`.
    pub fn git(&mut self, typed: String, name: &str, arguments: &[Word]) {
        let mut words = vec![Word::known("git")];
        words.extend(name.strip_prefix("git-").map(Word::known));
        let (before, mut rest) = (self.directories.clone(), arguments);
        while let [option, after @ ..] = rest
            && option.is_option()
            && name == "git"
        {
            let takes_value = is_among(&option.text, OPTIONS_WITH_VALUES);
            let value = after.first().filter(|_| takes_value);
            match (option.text.as_str(), value) {
                ("-C", Some(directory)) => self.directories = self.directories.join(directory),
                ("-c", Some(setting)) => self.git_setting(setting),
                (text, _) if text.starts_with("--config-env") || text.starts_with("--exec-path=") => {
                    self.line.has_opaque_inner = true;
                }
                _ => {}
            }
            if [option].into_iter().chain(value).any(|word| word.count != Count::One) {
                self.note_unknown_git_command();
            }
            rest = &after[usize::from(value.is_some())..];
        }
        words.extend_from_slice(rest);
        self.note_command(typed, words.clone());
        if let [_, command, arguments @ ..] = &words[..] {
            self.inner(|reader| reader.git_command(&command.text, arguments));
        }
        self.directories = before;
    }

    fn note_unknown_git_command(&mut self) {
        let words = vec![Word::known("git"), Word::any()];
        self.inner(|reader| reader.note_command(joined(&words), words));
    }

    /// Notes `name=value`, which holds for one command.
    pub fn git_setting(&mut self, setting: &Word) {
        let is_harmless_program = |(name, value): (&str, &str)| {
            is_among(&name.to_lowercase(), "core.editor core.pager sequence.editor")
                && ["", ":", "cat", "true"].contains(&value)
        };
        self.line.has_opaque_inner |=
            !is_inert(setting) && !setting.text.split_once('=').is_some_and(is_harmless_program);
    }

    fn git_command(&mut self, command: &str, arguments: &[Word]) {
        if !is_among(command, COMMANDS) {
            self.note_unknown_git_command();
        }
        values_of(arguments, "--output").for_each(|file| self.note_write(&file));
        let short =
            [("rebase", "-x"), ("grep", "-O"), ("clone", "-u")].into_iter().filter(|(of, _)| *of == command);
        for option in SCRIPT_OPTIONS.split_whitespace().chain(short.map(|(_, option)| option)) {
            values_of(arguments, option)
                .for_each(|script| self.elsewhere(|reader| reader.script_in(&script)));
        }
        let after =
            |verb: &str| arguments.iter().position(|word| word.text == verb).map(|at| &arguments[at + 1..]);
        match command {
            "bisect" | "submodule" => {
                if let Some(wrapped) = after("run").or(after("foreach")) {
                    self.elsewhere(|reader| reader.wrapped("git", wrapped, 0, &Input::Unknown));
                }
            }
            "clone" => {
                values_of(arguments, "-c")
                    .chain(values_of(arguments, "--config"))
                    .for_each(|set| self.git_setting(&set));
            }
            "config" => self.git_config(arguments),
            _ => {}
        }
    }

    /// Storing a setting that could run code is an edit of the file that holds it.
    fn git_config(&mut self, arguments: &[Word]) {
        let has = |names| arguments.iter().any(|word| is_among(&word.text, names));
        let is_value = |at: usize| at > 0 && is_among(&arguments[at - 1].text, "-f --file --type");
        let operands = arguments.iter().enumerate().filter(|(at, word)| !word.is_option() && !is_value(*at));
        let operands: Vec<_> = operands.map(|(_, word)| word).collect();
        let operands = match &operands[..] {
            [verb, ..] if is_among(&verb.text, "get list unset") => return,
            [verb, rest @ ..] if verb.text == "set" => rest,
            all => all,
        };
        let only_reads = arguments
            .iter()
            .position(|word| word.text.starts_with("--get"))
            .is_some_and(|verb| (0..verb).all(|at| arguments[at].is_option() || is_value(at)));
        let names_file =
            arguments.iter().any(|word| word.text.starts_with("-f") || word.text.starts_with("--f"));
        let stores_code = match operands {
            _ if has("-e --edit edit --rename-section rename-section") => true,
            [] => false,
            [name] => name.count != Count::One,
            [name, ..] => !only_reads && (names_file || !is_inert(name)),
        };
        match stores_code {
            true if names_file || has("--global --system") => self.line.writes_unknown_file = true,
            true => self.note_write(&Word::known(".git/config")),
            false => {}
        }
    }
}
