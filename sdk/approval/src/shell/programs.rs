//! Programs that start the commands which their arguments name, or that move the shell.

use super::reader::{Directories, Reader};
use super::word::{Count, Word, joined};

/// These run their arguments after their own options and this many operands.
const WRAPPERS: [(usize, &str); 2] = [
    (
        0,
        "builtin bunx busybox caffeinate catchsegv chronic command doas entr env exec fakeroot firejail ionice ltrace nice \
         nocorrect noglob nohup npx nsenter numactl parallel pkexec pnpx prlimit proxychains run0 runuser script setarch \
         setpriv setsid stdbuf strace sudo systemd-run time torsocks unbuffer unshare uvx valgrind watch xargs xvfb-run",
    ),
    (1, "chroot chrt flock gtimeout repeat sg ssh su taskset timeout"),
];
/// The short options that take a value, of the commonest wrappers. Any option of the others may.
const OPTIONS_WITH_VALUES: [(&str, &str); 3] =
    [("env", "CPSau"), ("sudo", "CDRTUacghprtu"), ("xargs", "EIJLPRSadns")];
/// No wrapper takes a value with these.
const SWITCHES: &str =
    "-y --all-extras --frozen --isolated --locked --no-run-if-empty --no-sync --null --offline --quiet --yes";
/// These run their arguments after `run` or `exec`.
const LAUNCHERS: &str = "bundle conda direnv mise pdm pipenv pixi poetry uv";
/// These run them after `exec` or `dlx`. What follows their `run` is the name of a script.
const NODE_LAUNCHERS: &str = "npm pnpm yarn";
const SHELLS: &str = "ash bash csh dash fish ksh mksh sh tcsh zsh";
const INTERPRETERS: &str = "awk bun deno gawk lua node perl php python ruby";
/// Their arguments name variables.
const ASSIGNERS: &str = "declare export getopts local read readonly typeset unset";
/// Programs run what a variable with such a name holds.
const COMMAND_VARIABLES: [&str; 8] =
    ["ASKPASS", "BASH_ENV", "EDITOR", "PAGER", "PS4", "VISUAL", "_COMMAND", "_EXTERNAL_DIFF"];

/// What a command reads.
pub enum Input {
    Unknown,
    Text(Word),
}

pub fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

fn may_take_value(wrapper: &str, option: &Word) -> bool {
    let letters = OPTIONS_WITH_VALUES.iter().find(|(name, _)| *name == wrapper).map(|(_, letters)| letters);
    let is_listed = |letters: &&str| {
        option.text.starts_with("--") || option.text.ends_with(|last| letters.contains(last))
    };
    option.may_take_value() && !is_among(&option.text, SWITCHES) && letters.is_none_or(is_listed)
}

/// What `xargs` replaces with each line that it reads.
fn placeholder(arguments: &[Word]) -> &str {
    let Some(at) = arguments.iter().position(|word| word.text.starts_with("-I")) else { return "{}" };
    let attached = Some(&arguments[at].text[2..]).filter(|text| !text.is_empty());
    attached.or(arguments.get(at + 1).map(|next| &*next.text)).filter(|text| !text.is_empty()).unwrap_or("{}")
}

impl Reader {
    /// Notes a command, and those that it starts.
    pub fn run(&mut self, typed: String, words: Vec<Word>, input: &Input) {
        let name = words.first().map(|program| program.file_name().text.to_lowercase()).unwrap_or_default();
        // zsh takes `=name` for the program's path.
        let name = name.trim_start_matches('=');
        if name == "git" || name.starts_with("git-") {
            return self.git(typed, name, &words[1..]);
        }
        self.note_command(typed, words.clone());
        let Some((program, arguments)) = words.split_first() else { return };
        if program.file_name().exact().is_none() {
            self.directories = Directories(None);
        }
        self.inner(|reader| reader.started_by(name, arguments, input));
    }

    fn started_by(&mut self, name: &str, arguments: &[Word], input: &Input) {
        let has = |option: &str| arguments.iter().any(|word| word.text == option);
        match name {
            "cd" | "pushd" | "popd" => self.change_directory(arguments),
            "eval" => self.script_of(arguments),
            "trap" => self.elsewhere(|reader| arguments.iter().for_each(|word| reader.script_in(word))),
            "source" | "." => self.script_file(arguments, input),
            "alias" | "enable" | "let" if !arguments.is_empty() => self.note_opaque(),
            "hash" | "mapfile" | "readarray" if has("-p") || has("-C") => self.note_opaque(),
            "printf" | "test" | "[" => {
                let names = arguments.windows(2).filter(|pair| pair[0].text == "-v");
                names.for_each(|pair| self.variable_named(&pair[1]));
            }
            "command"
                if arguments.first().is_some_and(|word| word.has_short_option('v') || word.text == "-V") => {}
            "find" => self.find(arguments),
            // With no program, it prints.
            "xargs" if arguments.iter().all(Word::is_option) => {}
            "xargs" | "parallel" => {
                let placeholder = placeholder(arguments);
                let fill = |word: &Word| {
                    if word.is_option() { word.clone() } else { word.with_unknown(placeholder) }
                };
                let filled = arguments.iter().map(fill);
                self.wrapped(name, &Vec::from_iter(filled.chain([Word::any()])), 0, &Input::Unknown);
            }
            _ if is_among(name, SHELLS) => self.apart(|reader| reader.shell(arguments, input)),
            _ if is_among(name, ASSIGNERS) => {
                for word in arguments {
                    self.variable_named(word);
                    self.maybe_assigned(word);
                }
            }
            _ if is_among(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'), INTERPRETERS) => {
                self.line.code.push(joined(arguments));
                match input {
                    Input::Text(text) => self.line.code.push(text.text.clone()),
                    Input::Unknown if arguments.iter().all(|word| word.text == "-") => self.note_opaque(),
                    Input::Unknown => {}
                }
            }
            _ if is_among(name, LAUNCHERS) || is_among(name, NODE_LAUNCHERS) => {
                let verbs = if is_among(name, LAUNCHERS) { "run exec" } else { "exec dlx" };
                if let Some(at) = arguments.iter().position(|word| is_among(&word.text, verbs)) {
                    self.wrapped(name, &arguments[at + 1..], usize::from(name == "direnv"), input);
                }
            }
            _ => {
                if let Some((operands, _)) = WRAPPERS.iter().find(|(_, names)| is_among(name, names)) {
                    self.wrapped(name, arguments, *operands, input);
                }
            }
        }
    }

    fn change_directory(&mut self, arguments: &[Word]) {
        self.has_moved = true;
        let operands: Vec<_> = arguments.iter().filter(|word| !is_among(&word.text, "-- -L -P")).collect();
        self.directories = match operands[..] {
            [path] if !self.has_cd_path && !path.text.starts_with(['-', '+']) => self.directories.join(path),
            _ => Directories(None),
        };
    }

    /// Reads what runs in a directory that the line does not name.
    pub fn elsewhere(&mut self, read: impl FnOnce(&mut Self)) {
        self.apart(|reader| {
            reader.directories = Directories(None);
            read(reader);
        });
    }

    pub fn script_in(&mut self, word: &Word) {
        self.script_of(std::slice::from_ref(word));
    }

    fn script_of(&mut self, words: &[Word]) {
        if words.iter().any(|word| word.exact().is_none()) {
            self.note_opaque();
        }
        self.nested(|reader| reader.script(&joined(words)));
    }

    /// Notes `NAME=value`, if that is what `word` is.
    pub fn maybe_assigned(&mut self, word: &Word) -> bool {
        let Some((name, value)) = word.text.split_once('=') else { return false };
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_+".contains(c));
        if is_name {
            self.assigned(name.trim_end_matches('+'), &Word::known(value));
        }
        is_name
    }

    pub fn assigned(&mut self, name: &str, value: &Word) {
        self.has_cd_path |= name.eq_ignore_ascii_case("CDPATH");
        if name.starts_with("GIT_CONFIG_KEY_") || name == "GIT_CONFIG_PARAMETERS" {
            self.git_setting(value);
        } else if COMMAND_VARIABLES.iter().any(|end| name.ends_with(end)) {
            self.inner(|reader| reader.elsewhere(|reader| reader.script_in(value)));
        }
    }

    /// Which options take a value is not known, so every word that could start the command is taken to.
    pub fn wrapped(&mut self, wrapper: &str, arguments: &[Word], mut operands: usize, input: &Input) {
        let before = self.directories.clone();
        let mut may_be_value = false;
        // How many of the operands the words that may be values could have been.
        let mut doubtful = 0;
        for (at, word) in arguments.iter().enumerate() {
            if word.is_option() {
                if ["-C", "-D", "--chdir", "--dir", "--wd"].iter().any(|option| word.text.starts_with(option))
                {
                    self.directories = Directories(None);
                }
                // As in `env --split-string='a b'` and `env -S'a b'`.
                if word.text.contains(char::is_whitespace) {
                    let value = word.text.split_once('=').map(|(_, value)| value).or(word.text.get(2..));
                    self.script_in(&Word::known(value.unwrap_or_default()));
                }
                may_be_value = may_take_value(wrapper, word);
                continue;
            }
            let is_value = std::mem::take(&mut may_be_value);
            let is_assignment = self.maybe_assigned(word);
            // `env A='b c'` sets a variable, whereas `flock lock -c 'A=b c'` runs `c`.
            let only_assigns = is_assignment && !is_value && is_among(wrapper, "env sudo");
            let is_script = word.text.contains(char::is_whitespace) && !only_assigns;
            if (is_assignment && !is_script) || word.text == "-" {
                continue;
            }
            if is_script {
                self.apart(|reader| reader.script_of(&arguments[at..]));
            } else if doubtful > 0 && word.count == Count::Files {
                // File names follow a program, so one of the words before was that.
                break;
            } else if operands <= doubtful
                && (word.exact().is_some() || !is_value || at + 1 == arguments.len())
            {
                self.nested(|reader| reader.run(joined(&arguments[at..]), arguments[at..].to_vec(), input));
            } else if word.count == Count::Any {
                self.note_opaque();
            }
            match (is_value, operands) {
                _ if is_assignment => {}
                (true, _) => doubtful += 1,
                (false, 0) => break,
                (false, _) => operands -= 1,
            }
        }
        // Only these run `cd` in the shell itself.
        self.directories =
            if is_among(wrapper, "builtin command time") { before.or(&self.directories) } else { before };
    }

    fn find(&mut self, arguments: &[Word]) {
        for action in arguments.split(|word| is_among(&word.text, "; +")) {
            let Some(at) = action.iter().position(|word| is_among(&word.text, "-exec -execdir -ok -okdir"))
            else {
                continue;
            };
            let words: Vec<_> = action[at + 1..].iter().map(|word| word.with_unknown("{}")).collect();
            self.elsewhere(|reader| reader.run(joined(&words), words, &Input::Unknown));
        }
    }

    fn shell(&mut self, arguments: &[Word], input: &Input) {
        let takes_value = |word: &Word| {
            let is_long = word.text.starts_with("--");
            word.is_option() && (!is_long && word.text.ends_with(['o', 'O']) || word.text.ends_with("file"))
        };
        let is_operand =
            |at: &usize| !arguments[*at].is_option() && (*at == 0 || !takes_value(&arguments[at - 1]));
        let (options, operands) =
            arguments.split_at((0..arguments.len()).find(is_operand).unwrap_or(arguments.len()));
        let has = |letter| options.iter().any(|option| option.has_short_option(letter));
        match operands.first() {
            _ if options.iter().any(|option| is_among(&option.text, "--help --version")) => {}
            Some(script) if has('c') => self.script_in(script),
            Some(_) if !has('s') => self.script_file(operands, input),
            _ => self.script_on(input),
        }
    }

    /// A file's own commands are not looked at, any more than a Makefile's.
    fn script_file(&mut self, words: &[Word], input: &Input) {
        match words.first().map(|file| &*file.text) {
            Some("-" | "/dev/stdin") => self.script_on(input),
            Some(file) if file.starts_with("/dev/") || file.starts_with("/proc/") => self.note_opaque(),
            _ => self.note_command(joined(words), words.to_vec()),
        }
    }

    fn script_on(&mut self, input: &Input) {
        match input {
            Input::Text(script) => self.script_in(script),
            Input::Unknown => self.note_opaque(),
        }
    }
}
