//! The words by which keys are found, in SQLite's full-text index.

use std::collections::BTreeSet;

use hotplate_protocol::Error;
use unicode_normalization::UnicodeNormalization;

/// The second migration. A store of format 1 may have these already.
/// A text is a row of `words_1`, whose id is its key's in `worded_1` times 2^20, plus how many texts that key had before.
pub const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS worded_1 (
        id INTEGER PRIMARY KEY, plugin TEXT NOT NULL, key BLOB NOT NULL, texts INTEGER NOT NULL, UNIQUE (plugin, key)
    ) STRICT;
    CREATE VIRTUAL TABLE IF NOT EXISTS words_1 USING fts5 (text, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
    CREATE TRIGGER IF NOT EXISTS key_deleted_1 AFTER DELETE ON entries BEGIN
        DELETE FROM worded_1 WHERE plugin = old.plugin AND key = old.key;
    END;
    CREATE TRIGGER IF NOT EXISTS words_deleted_1 AFTER DELETE ON worded_1 BEGIN
        DELETE FROM words_1 WHERE rowid BETWEEN old.id << 20 AND (old.id << 20) + old.texts;
    END;
";
pub const MOST_TEXTS: i64 = 1 << 20;

const MOST_SOUGHT: usize = 32;
/// A shorter start is that of too many words.
const SHORTEST_START: usize = 3;
/// In characters. The rest of a longer word is dropped.
const LONGEST_WORD: usize = 40;

/// Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean, in which a word need not have a space on each side.
fn is_unspaced(letter: char) -> bool {
    matches!(u32::from(letter), 0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x3005..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x3FFFF)
}

/// In such a script each letter counts as a word, and so does each pair.
fn words_of(text: &str) -> BTreeSet<String> {
    // Through upper case, so that `ß` is `ss` and a final sigma a sigma. A dotted capital I leaves its dot behind.
    let folded = text
        .nfkc()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .filter(|&letter| letter != '\u{307}');
    let letters: Vec<char> = folded.collect();
    let class = |letter: &char| letter.is_alphanumeric().then(|| is_unspaced(*letter));
    let mut words = BTreeSet::new();
    for run in letters.chunk_by(|a, b| class(a) == class(b)) {
        match run.first().and_then(class) {
            Some(true) => words.extend(run.windows(1).chain(run.windows(2)).map(String::from_iter)),
            Some(false) => drop(words.insert(run.iter().take(LONGEST_WORD).collect())),
            None => {}
        }
    }
    words
}

pub fn to_index(text: &str) -> String {
    Vec::from_iter(words_of(text)).join(" ")
}

/// A query of the index for each word of `text`.
pub fn to_seek(text: &str) -> Result<Vec<String>, Error> {
    let words = words_of(&text[..text.floor_char_boundary(4096)]);
    let is_in_a_pair = |word: &&String| {
        word.chars().count() == 1
            && word.chars().all(is_unspaced)
            && words.iter().any(|pair| pair != *word && pair.contains(*word))
    };
    let star = |word: &str| if word.chars().count() >= SHORTEST_START { "*" } else { "" };
    let sought: Vec<_> = words
        .iter()
        .filter(|word| !is_in_a_pair(word))
        .map(|word| format!("\"{word}\"{}", star(word)))
        .collect();
    match sought.len() {
        1..=MOST_SOUGHT if text.len() <= 4096 => Ok(sought),
        _ => Err(Error::invalid(
            "query",
            format_args!("it must have from 1 to {MOST_SOUGHT} words, of letters or digits"),
        )),
    }
}
