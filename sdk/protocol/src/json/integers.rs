//! Refusing an integer that would be read as another number.

use std::ops::Range;

use super::scan::{path_after, tokens};
use crate::error::{Error, ErrorCode};

/// An integer with fewer always fits in 64 bits.
const FEWEST_DIGITS: usize = 19;
/// Each costs two more readings of the text, so any further ones are judged together.
const MOST_JUDGED_ALONE: usize = 8;

/// Looks at only one byte in nineteen of most texts.
fn has_many_digits(json: &[u8]) -> bool {
    let mut end = FEWEST_DIGITS;
    while let Some(window) = json.get(end - FEWEST_DIGITS..end) {
        match window.iter().rposition(|byte| !byte.is_ascii_digit()) {
            Some(other) => end += other + 1,
            None => return true,
        }
    }
    false
}

fn is_wide(token: &[u8]) -> bool {
    let digits = token.strip_prefix(b"-").unwrap_or(token);
    digits.len() >= FEWEST_DIGITS
        && digits.iter().all(u8::is_ascii_digit)
        && str::from_utf8(token)
            .is_ok_and(|text| text.parse::<u64>().is_err() && text.parse::<i64>().is_err())
}

fn wide_integers(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    tokens(if has_many_digits(json) { json } else { b"" }).filter(|range| is_wide(&json[range.clone()]))
}

fn refusal(json: &[u8], integer: &Range<usize>) -> Error {
    let problem = "this integer does not fit in 64 bits; send it as a string";
    match path_after(&json[..integer.start]) {
        path if path.is_empty() => Error::new(ErrorCode::InvalidData, problem),
        path => Error::invalid(path, problem),
    }
}

/// Fails, naming the field, if a [`serde_json::Value`] could not hold `json`.
pub fn refuse_wide_integers(json: &[u8]) -> Result<(), Error> {
    wide_integers(json).next().map_or(Ok(()), |integer| Err(refusal(json, &integer)))
}

fn replaced(json: &[u8], ranges: &[Range<usize>], stand_in: &str) -> Vec<u8> {
    let mut changed = Vec::with_capacity(json.len());
    let mut copied = 0;
    for range in ranges {
        changed.extend_from_slice(&json[copied..range.start]);
        changed.extend_from_slice(stand_in.as_bytes());
        copied = range.end;
    }
    changed.extend_from_slice(&json[copied..]);
    changed
}

/// Fails if the type that `accepts` reads has rounded an integer of `json` in an untyped field.
///
/// serde does not say how a field was read, so two stand-ins find out. A raw or an ignored field accepts a number that is
/// out of range. A `u128` or an `f64`, which gets what it asked for, refuses a string.
pub(crate) fn refuse_rounded(json: &[u8], accepts: &dyn Fn(&[u8]) -> bool) -> Result<(), Error> {
    let wide: Vec<_> = wide_integers(json).collect();
    let (first, rest) = wide.split_at(wide.len().min(MOST_JUDGED_ALONE));
    for group in first.chunks(1).chain([rest]).filter(|group| !group.is_empty()) {
        if !accepts(&replaced(json, group, "1e999")) && accepts(&replaced(json, group, r#""""#)) {
            return Err(refusal(json, &group[0]));
        }
    }
    Ok(())
}
