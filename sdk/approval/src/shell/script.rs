//! Parsing a script, and knowing where the parser differs from bash.

use std::collections::HashSet;

use brush_parser::{ParserOptions, Token, ast};

/// Outside quotes these end a word.
pub const SEPARATORS: [char; 10] = [' ', '\t', '\n', ';', '&', '|', '<', '>', '(', ')'];
pub const EXPANSION_OPENERS: [&str; 3] = ["$(", "${", "$["];

pub fn options() -> ParserOptions {
    // bash leaves extended globs off in a script, and in zsh their parentheses can hold code.
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}

fn tokens(text: &str) -> Option<Vec<Token>> {
    brush_parser::uncached_tokenize_str(text, &options().tokenizer_options()).ok()
}

fn is_operator(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Operator(operator, _) if operator == wanted)
}

/// Whether a parenthesis stands where the tokenizer misreads what follows.
fn has_misleading_parenthesis(text: &str, tokens: &[Token]) -> bool {
    let characters: Vec<char> = text.chars().collect();
    let ends_function_name = |closer: usize| match characters.get(..closer).unwrap_or_default() {
        [.., last, '('] => *last != '=' && *last != '\n',
        _ => false,
    };
    tokens.iter().any(|token| {
        let Token::Operator(operator, place) = token else { return false };
        match (operator.as_str(), characters.get(place.end.index)) {
            // It takes a later here-document for a shift.
            ("(", Some('(')) => true,
            // It ends an array's word here, and takes a `#` for a comment.
            (")", Some(next)) => !SEPARATORS.contains(next) && !ends_function_name(place.start.index),
            _ => false,
        }
    })
}

/// The tokenizer moves the contents of an expansion that comes between a here-document's tag and its text. The tokens
/// then cannot tell, so this goes by the text.
fn has_expansion_after_tag(text: &str) -> bool {
    let joined = text.replace("\\\n", "");
    let lines: HashSet<_> =
        text.lines().chain(joined.lines()).map(|line| line.trim_start_matches('\t')).collect();
    joined.match_indices("<<").any(|(at, _)| {
        let rest = joined[at + 2..].lines().next().unwrap_or_default();
        let tag =
            rest.strip_prefix('-').unwrap_or(rest).trim_start().split(SEPARATORS).next().unwrap_or_default();
        let goes_on = || shlex::split(rest).is_none();
        !tag.is_empty()
            && lines.contains(&*brush_parser::unquote_str(tag))
            && (EXPANSION_OPENERS.iter().any(|opener| rest.contains(opener)) || goes_on())
    })
}

pub struct Script {
    pub program: ast::Program,
    pub may_be_misread: bool,
}

impl Script {
    fn of(text: &str, tokens: &[Token]) -> Option<Self> {
        let may_be_misread = has_misleading_parenthesis(text, tokens) || has_expansion_after_tag(text);
        Some(Self { program: brush_parser::parse_tokens(tokens, &options()).ok()?, may_be_misread })
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::of(text, &tokens(text)?)
    }

    /// `None` unless a `)` after `text` would close it: it is whole, and does not end within a comment.
    pub fn in_parentheses(text: &str) -> Option<Self> {
        let mut tokens = tokens(&format!("{text})"))?;
        tokens.pop_if(|last| is_operator(last, ")"))?;
        Self::of(text, &tokens)
    }
}
