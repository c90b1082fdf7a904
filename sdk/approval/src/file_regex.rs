//! Matching a mode's `fileRegex`, which is JavaScript's and comes from a repository.

use std::sync::{Mutex, PoisonError};

use super::time_limit::TimeLimit;

static MATCHING: TimeLimit = TimeLimit::new();
/// A match cannot be stopped, so a pattern that has been too slow is not tried again.
static TOO_SLOW: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A pattern that is wrong, or that backtracks without end, matches nothing.
pub fn matches_all(pattern: &str, paths: Vec<String>) -> bool {
    let mut too_slow = TOO_SLOW.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(regex) =
        regress::Regex::new(pattern).ok().filter(|_| too_slow.iter().all(|slow| slow != pattern))
    else {
        return false;
    };
    let verdict = MATCHING.run(0, move || paths.iter().all(|path| regex.find(path).is_some()));
    too_slow.extend(verdict.is_none().then(|| pattern.to_owned()));
    verdict == Some(true)
}

#[test]
fn the_syntax_is_javascripts_and_a_pattern_that_never_ends_matches_nothing() {
    let matches = |pattern, path: &str| matches_all(pattern, vec![path.to_owned()]);
    assert!(matches(r"[\w-.]+\.md$", "a-b.c.md") && matches(r"^(?<top>docs)\/[^]*{x}", "docs/{x}"));
    assert!(!matches(r"^\w+$", "é") && !matches("(", "("));
    assert!(!matches("^(a*)*b|a", &"a".repeat(64)) && !matches("^(a*)*b|a", "a"));
}
