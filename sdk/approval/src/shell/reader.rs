//! What has been found in a line so far, and where its next command would run.

use std::path::{Path, PathBuf};

use super::line::{Command, Line};
use super::word::{Word, joined};

const DEEPEST: usize = 32;
const MOST_WORDS: usize = 100_000;
const MOST_DIRECTORIES: usize = 16;
const OWN_OUTPUT: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2"];

/// The parser recurses, at most once for each of these.
const OPENERS: [&str; 12] = ["(", "{", "[", "!", "&", "|", "if", "while", "until", "for", "case", "coproc"];

pub fn count_openers(text: &str) -> usize {
    let text = text.replace("\\\n", "");
    OPENERS.iter().map(|opener| text.matches(opener).count()).sum()
}

/// The directories that a command may run in, from the line's first. `None` if it could be any.
#[derive(Clone, PartialEq)]
pub struct Directories(pub Option<Vec<PathBuf>>);

impl Default for Directories {
    fn default() -> Self {
        Self(Some(vec![PathBuf::new()]))
    }
}

impl Directories {
    /// Where `path` leads from each of them.
    pub fn join(&self, path: &Word) -> Self {
        Self(path.exact().and_then(|path| match path.starts_with(['/', '~']) {
            true => Some(vec![path.into()]),
            false => Some(self.0.as_ref()?.iter().map(|directory| directory.join(path)).collect()),
        }))
    }

    pub fn or(self, other: &Self) -> Self {
        let both = self.0.zip(other.0.as_ref()).map(|(mut all, more)| {
            all.extend_from_slice(more);
            all.sort();
            all.dedup();
            all
        });
        Self(both.filter(|all| all.len() <= MOST_DIRECTORIES))
    }

    fn texts(self) -> Option<Vec<String>> {
        Some(self.0?.iter().map(|path| Path::to_string_lossy(path).into_owned()).collect())
    }
}

#[derive(Default)]
pub struct Reader {
    pub line: Line,
    pub directories: Directories,
    /// The text being read is given to another program of the line.
    pub is_inner: bool,
    /// `cd` may look for a directory somewhere else.
    pub has_cd_path: bool,
    /// There is a `cd` somewhere.
    pub has_moved: bool,
    /// A function writes a file, from wherever it is called.
    pub writes_in_function: bool,
    /// Standard output or error may be a file that was opened for reading.
    pub has_input_as_output: bool,
    /// What this thread's stack has room for.
    pub most_openers: usize,
    depth: usize,
    words: usize,
    reopens_output: bool,
}

impl Reader {
    pub fn finish(mut self) -> Line {
        // After `1<file`, `>/dev/stdout` empties that file.
        self.line.writes_unknown_file |= self.reopens_output && self.has_input_as_output;
        self.line.writes_unknown_file |= self.writes_in_function && self.has_moved;
        self.line
    }

    /// Something here may run a command that cannot be named.
    pub fn note_opaque(&mut self) {
        *if self.is_inner { &mut self.line.has_opaque_inner } else { &mut self.line.is_opaque } = true;
    }

    pub fn note_read(&mut self, file: &Word) {
        let files = self.directories.join(file).texts();
        self.line.reads.extend(files.unwrap_or_else(|| vec![joined(std::slice::from_ref(file))]));
    }

    pub fn note_write(&mut self, file: &Word) {
        match file.exact() {
            Some("/dev/null" | "/dev/tty") => {}
            Some(device) if OWN_OUTPUT.contains(&device) => self.reopens_output = true,
            _ => match self.directories.join(file).texts() {
                Some(files) => self.line.writes.extend(files),
                None => self.line.writes_unknown_file = true,
            },
        }
    }

    pub fn note_command(&mut self, typed: String, words: Vec<Word>) {
        self.words += words.len();
        self.line.commands.push(Command { typed, words, is_inner: self.is_inner });
    }

    /// Reads a part of the line that lies within another.
    pub fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth >= DEEPEST || self.words > MOST_WORDS {
            self.line.writes_unknown_file = true;
            return self.note_opaque();
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    /// Reads what runs in a process of its own, where `cd` moves nothing else.
    pub fn apart(&mut self, read: impl FnOnce(&mut Self)) {
        let before = self.directories.clone();
        self.nested(read);
        self.directories = before;
    }

    /// Reads what a program of the line is told to run.
    pub fn inner(&mut self, read: impl FnOnce(&mut Self)) {
        let was_inner = std::mem::replace(&mut self.is_inner, true);
        self.nested(read);
        self.is_inner = was_inner;
    }

    /// For text that cannot be parsed. The shell may still run some of it, and a denied command there is still denied.
    pub fn guess(&mut self, text: &str) {
        self.note_opaque();
        self.line.writes_unknown_file |=
            text.replace("2>&1", "").replace(">/dev/null", "").replace("> /dev/null", "").contains('>');
        for part in text.split([';', '&', '|', '\n', '(', ')', '`']).take(MOST_WORDS) {
            let words: Vec<_> = part.split_whitespace().take(MOST_WORDS).map(Word::known).collect();
            if !words.is_empty() {
                self.note_command(joined(&words), words);
            }
        }
    }
}
