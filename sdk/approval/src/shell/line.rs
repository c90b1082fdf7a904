//! What is known of a command line.

use super::word::Word;

pub struct Command {
    /// With its quotes, assignments and redirections, and one space between its words.
    pub typed: String,
    /// The program and its arguments.
    pub words: Vec<Word>,
    /// Another program of the line starts it, as `timeout` or `sh -c` does.
    pub is_inner: bool,
}

#[derive(Default)]
pub struct Line {
    pub commands: Vec<Command>,
    /// What an interpreter such as Python is given to run.
    pub code: Vec<String>,
    /// The files of its redirections, from the directory where it starts.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// It also writes a file whose name is known only when it runs.
    pub writes_unknown_file: bool,
    /// The shell may run a command that is not listed.
    pub is_opaque: bool,
    /// A listed command may be told to start one that is not.
    pub has_opaque_inner: bool,
    /// It has an expansion whose very purpose is to run what a variable holds.
    pub evaluates: bool,
}
