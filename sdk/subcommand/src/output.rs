//! Printing. Text from tasks and plugins stays text: its escape sequences never reach a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, SystemTime};

/// `text` without escape sequences and control characters, except for white space.
pub fn plain(text: &str) -> String {
    let stripped = anstream::adapter::strip_str(text).to_string();
    stripped.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t' | '\r'), "")
}

/// `text` as it is for a pipe or a file, and plain for a terminal.
pub fn for_stdout(text: &str) -> Cow<'_, str> {
    if io::stdout().is_terminal() { plain(text).into() } else { text.into() }
}

pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", for_stdout(&text.to_string()))
}

/// A line for the user, on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "hotplate: {}", plain(&text.to_string()));
}

/// Indented for a terminal, and on one line otherwise.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let text = if io::stdout().is_terminal() {
        serde_json::to_string_pretty(value)
    } else {
        serde_json::to_string(value)
    };
    Ok(line(text?)?)
}

/// Columns aligned with spaces; each cell is kept to one line.
pub fn table(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> io::Result<()> {
    let one_line = |cell: String| plain(&cell).split_whitespace().collect::<Vec<_>>().join(" ");
    let rows = Vec::from_iter(rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(one_line))));
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths = Vec::from_iter((0..).map_while(width));
    rows.iter().try_for_each(|row| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count())));
        line(padded.collect::<String>().trim_end())
    })
}

/// A [`table`] under a heading.
pub fn headed_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    table([heading.map(String::from)].into_iter().chain(rows))
}

/// The name that a value has on the wire.
pub fn word(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Milliseconds since 1970, in RFC 3339.
pub fn time(millis: u64) -> String {
    // The formatter fails on a year of five digits.
    const LATEST: Duration = Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(millis).min(LATEST))
        .to_string()
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_are_removed() {
        assert_eq!(super::plain("\x1b[31mred\x1b[0m\x1b]0;title\x07\u{9b}\x08\ttab\n"), "red\ttab\n");
    }
}
