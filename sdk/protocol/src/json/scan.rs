//! Finding places in JSON text without parsing its values.

use std::fmt::Write;
use std::ops::Range;

/// Each string, each number, and every other byte by itself. The text may be cut short.
pub(super) fn tokens(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end;
        end = match json.get(start)? {
            b'"' => end_of_string(json, start + 1),
            b'-' | b'0'..=b'9' => {
                let in_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                start + json[start..].iter().take_while(in_number).count()
            }
            _ => start + 1,
        };
        Some(start..end)
    })
}

fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    json.len()
}

/// The numbers of `json`, as they are written.
pub fn numbers_in(json: &str) -> impl Iterator<Item = &str> {
    let tokens = tokens(json.as_bytes()).filter_map(|range| json.get(range));
    tokens.filter(|token| token.starts_with(|first: char| first == '-' || first.is_ascii_digit()))
}

/// The path, such as `items[2].price`, of the value that comes after `prefix`. It is empty for the whole.
pub(super) fn path_after(prefix: &[u8]) -> String {
    enum Step<'a> {
        Index(usize),
        Key(Option<&'a [u8]>),
    }
    let mut steps = Vec::new();
    for token in tokens(prefix).map(|range| &prefix[range]) {
        match (token[0], steps.last_mut()) {
            (b'[', _) => steps.push(Step::Index(0)),
            (b'{', _) => steps.push(Step::Key(None)),
            (b']' | b'}', _) => drop(steps.pop()),
            (b',', Some(Step::Index(index))) => *index += 1,
            (b',', Some(Step::Key(key))) => *key = None,
            (b'"', Some(Step::Key(key @ None))) => *key = Some(token),
            _ => {}
        }
    }
    let mut path = String::new();
    for step in steps {
        let _ = match step {
            Step::Index(index) => write!(path, "[{index}]"),
            Step::Key(key) => {
                let name = key.and_then(|key| serde_json::from_slice::<String>(key).ok()).unwrap_or_default();
                write!(path, "{}{name:.200}", if path.is_empty() { "" } else { "." })
            }
        };
    }
    path
}
