//! Names with `*` and `?`. Every event is matched against every subscriber's, so the usual forms are quick.

use wildmatch::WildMatch;

pub enum Glob {
    Exactly(String),
    Prefix(String),
    Other(WildMatch),
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        let is_literal = |text: &&str| !text.contains(['*', '?']);
        match pattern.strip_suffix('*').filter(is_literal) {
            Some(prefix) => Self::Prefix(prefix.to_owned()),
            None if is_literal(&pattern) => Self::Exactly(pattern.to_owned()),
            None => Self::Other(WildMatch::new(pattern)),
        }
    }

    pub fn pattern(&self) -> String {
        match self {
            Self::Exactly(text) => text.clone(),
            Self::Prefix(prefix) => format!("{prefix}*"),
            Self::Other(pattern) => pattern.pattern(),
        }
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exactly(text) => name == text,
            Self::Prefix(prefix) => name.starts_with(prefix),
            Self::Other(pattern) => pattern.matches(name),
        }
    }
}

#[test]
fn the_quick_forms_agree_with_the_general_one() {
    let words = ["", "*", "**", "a", "a*", "a**", "*a", "a?", "a?*", "ab", "ab*", "é", "é*", "ba"];
    for (pattern, name) in words.into_iter().flat_map(|pattern| words.map(|name| (pattern, name))) {
        assert_eq!(
            Glob::new(&Glob::new(pattern).pattern()).matches(name),
            WildMatch::new(pattern).matches(name),
            "{pattern} {name}"
        );
    }
}
