//! What a command line would run and write, as far as its text tells. brush-parser reads it as bash does.

mod expansions;
mod git;
mod line;
mod programs;
mod reader;
mod script;
mod syntax;
#[cfg(test)]
mod tests;
mod word;

pub use line::{Command, Line};
use reader::{Reader, count_openers};
use tracing::subscriber::NoSubscriber;
pub use word::{Count, Word};

use super::time_limit::TimeLimit;

static PARSING: TimeLimit = TimeLimit::new();
const LONGEST_LINE: usize = 1024 * 1024;
const MOST_OPENERS: usize = 10_000;
/// Removing quotes can make more, as in `eval i""f`. Any thread's stack has room for these.
const SPARE_OPENERS: usize = 64;
const STACK_FOR_AN_OPENER: usize = 64 * 1024;

pub fn read(text: &str) -> Line {
    let openers = count_openers(text);
    let owned = text.to_owned();
    let parse = move || {
        // The parser logs what it reads, and a command line is no more for the log than a prompt is.
        let _quiet = tracing::subscriber::set_default(NoSubscriber::default());
        let mut reader = Reader::default();
        reader.most_openers = openers + SPARE_OPENERS;
        reader.script(&owned);
        reader.finish()
    };
    // On some lines the parser panics, and on some it backtracks for hours.
    let is_readable = text.len() <= LONGEST_LINE && openers <= MOST_OPENERS && !text.contains('\0');
    let line = is_readable.then(|| PARSING.run(openers * STACK_FOR_AN_OPENER, parse));
    line.flatten().unwrap_or_else(|| {
        let mut reader = Reader::default();
        reader.guess(text);
        reader.finish()
    })
}
