//! The fields at the top of a slash command, which people type as `key: text` whether or not that is YAML.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::text;

/// In lower case, with the rest of its line.
fn key_of(line: &str) -> Option<(String, &str)> {
    let (key, rest) = line.split_once(':')?;
    let key = key.trim().trim_matches(['"', '\'']).to_lowercase();
    (!key.is_empty() && key.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter)))
        .then_some((key, rest.trim()))
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Null => String::new(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(as_text)).join(", ")),
        other => other.to_string(),
    }
}

fn as_yaml(lines: &[&str]) -> Option<Vec<(String, String)>> {
    let Value::Object(fields) = text::parse(&lines.join("\n")).ok()? else { return None };
    Some(fields.iter().map(|(key, value)| (key.to_lowercase(), as_text(value))).collect())
}

/// Each key with its texts, of which there are several if it is repeated.
pub fn read(lines: &[&str]) -> BTreeMap<String, Vec<String>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = lines.iter().find(|line| key_of(line).is_some()).map_or(0, |line| indent(line));
    let opens_a_block =
        |line: &str| key_of(line).is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with(['|', '>']));
    // JSON, or YAML on one line.
    let is_braced = lines.concat().trim_start().starts_with('{');
    let mut found = as_yaml(lines).filter(|_| is_braced).unwrap_or_default();
    let mut rest = if found.is_empty() { lines } else { &[] };
    while let Some((first, others)) = rest.split_first() {
        let goes_on =
            |line: &&&str| key_of(line).is_none() || (opens_a_block(first) && indent(line) > margin);
        let (entry, later) = rest.split_at(1 + others.iter().take_while(goes_on).count());
        rest = later;
        let Some((key, typed)) = key_of(first) else { continue };
        let is_one_line =
            entry[1..].iter().all(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
        // YAML would take `[file]` for a list, and the end of `Fixes #12` for a comment.
        let is_plain = is_one_line && key != "mode" && !typed.starts_with(['"', '\'', '“', '‘']);
        let parsed = as_yaml(entry).filter(|_| !is_plain).and_then(|mut fields| fields.pop());
        found.push((key, parsed.map_or_else(|| typed.to_owned(), |(_, text)| text)));
    }
    let mut fields = BTreeMap::<_, Vec<_>>::new();
    for (key, text) in found.into_iter().filter(|(_, text)| !text.is_empty()) {
        fields.entry(key).or_default().push(text);
    }
    fields
}

#[test]
fn a_mode_is_found_however_the_lines_around_it_are_typed() {
    let cases = [
        ("argument-hint: [--quick] [--all]\nmode: ask", "[--quick] [--all]"),
        ("Argument-Hint: a: b #12\nMODE:ask", "a: b #12"),
        ("argument-hint: \"a\" or \"b\"\n  mode: 'ask' # careful", "\"a\" or \"b\""),
        ("# note\nargument-hint: >\n  two\n  mode: lines\n\nmode: “ask”", "two mode: lines"),
        ("  argument-hint: *all\n  stray words\n  mode:\n    ask", "*all"),
        ("{\"argument-hint\": \"x\", \"mode\": \"ask\"}", "x"),
    ];
    for (typed, hint) in cases {
        let fields = read(&Vec::from_iter(typed.lines()));
        assert_eq!(
            (&fields["argument-hint"], &fields["mode"]),
            (&vec![hint.to_owned()], &vec!["ask".to_owned()]),
            "{typed}"
        );
    }
}
