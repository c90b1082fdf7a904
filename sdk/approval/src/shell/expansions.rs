//! Reading a word: what it stands for, and the commands that expanding it would run.

use brush_parser::word::{self, Parameter, ParameterExpr, TildeExpr, WordPiece, WordPieceWithSource};

use super::reader::Reader;
use super::script::{EXPANSION_OPENERS, SEPARATORS, Script, options};
use super::word::{Count, Word};

/// The parser of words knows no here-document, so a quote or a parenthesis in a commit message would mislead it. This
/// splits a word that is plain text around one `$(…)`.
fn around_substitution(source: &str) -> Option<(Word, Script)> {
    let (before, rest) =
        source.split_once("$(").filter(|(_, rest)| rest.contains("<<") && !rest.starts_with('('))?;
    let (inside, after) = rest.rsplit_once(')')?;
    let is_quoted = before.contains('"');
    let is_plain = |text: &str| {
        text.matches('"').count() == usize::from(is_quoted)
            && !text.contains(['$', '`', '\\', '\'', '{', '*', '?', '['])
    };
    if !is_plain(before) || !is_plain(after) || after.rsplit('"').next()?.contains(SEPARATORS) {
        return None;
    }
    let mut word = Word::known(&before.replace('"', ""));
    word.add_unknown(if is_quoted { Count::One } else { Count::Any });
    Some((word, Script::in_parentheses(inside)?))
}

/// Adds text that is outside quotes, where it may be a pattern. `rest` is the word's source from there on.
fn add_unquoted(word: &mut Word, text: &str, rest: &str) {
    for (at, character) in text.char_indices() {
        let up_to_last = |closer| rest[at..].rsplit_once(closer).map(|(inside, _)| inside);
        match character {
            '*' | '?' => word.add_unknown(Count::Files),
            '[' if up_to_last(']').is_some() => word.add_unknown(Count::Files),
            '{' if up_to_last('}').is_some_and(|inside| inside.contains(',') || inside.contains("..")) => {
                word.add_unknown(Count::Any);
            }
            _ => word.text.push(character),
        }
    }
}

impl Reader {
    pub fn word(&mut self, source: &str) -> Word {
        if let Some((word, script)) = around_substitution(source) {
            self.apart(|reader| reader.parsed(&script));
            return word;
        }
        self.expand(source, word::parse(source, &options()).ok(), false)
    }

    /// Reads text in which quotes mean nothing, as in a here-document.
    pub fn text(&mut self, source: &str) -> Word {
        self.expand(source, word::parse_heredoc(source, &options()).ok(), true)
    }

    /// Reads part of an expansion or a test. Whether quotes count there varies, so commands within them are found too.
    pub fn fragment(&mut self, source: &str) {
        if source.contains("<(") || source.contains(">(") {
            self.guess(source);
        }
        self.nested(|reader| drop(reader.text(source)));
    }

    /// Arithmetic on a variable runs any command that the variable holds.
    pub fn arithmetic(&mut self, source: &str) {
        let without_counts = source.replace("$?", "").replace("$#", "");
        if !without_counts.chars().all(|c| c.is_ascii_digit() || " +-*/%<>=!?:()".contains(c)) {
            self.note_opaque();
            self.fragment(source);
        }
    }

    /// The name of a variable may have a subscript, which is arithmetic.
    pub fn variable_named(&mut self, name: &Word) {
        let name = Word::known(name.text.split('=').next().unwrap_or_default());
        if name.exact().is_none_or(|name| name.contains('[')) {
            self.note_opaque();
        }
    }

    fn expand(&mut self, source: &str, pieces: Option<Vec<WordPieceWithSource>>, is_quoted: bool) -> Word {
        let Some(pieces) = pieces else {
            self.guess(source);
            return Word::any();
        };
        let mut word = Word::default();
        self.add_pieces(&mut word, source, &pieces, is_quoted);
        word
    }

    fn add_pieces(&mut self, word: &mut Word, source: &str, pieces: &[WordPieceWithSource], is_quoted: bool) {
        let count = if is_quoted { Count::One } else { Count::Any };
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let (own, rest) = (&source[*start_index..*end_index], &source[*start_index..]);
            match piece {
                // The parser leaves an expansion that it cannot read as text.
                WordPiece::Text(_) if EXPANSION_OPENERS.iter().any(|opener| rest.starts_with(opener)) => {
                    self.line.evaluates |= rest.starts_with("${") && !self.is_inner;
                    self.guess(rest);
                    return word.add_unknown(Count::Any);
                }
                WordPiece::Text(text) if is_quoted => word.text.push_str(text),
                // The tokenizer has lost track of the quotes.
                WordPiece::Text(text) if text.contains(SEPARATORS) => {
                    self.guess(rest);
                    return word.add_unknown(Count::Any);
                }
                WordPiece::Text(text) => add_unquoted(word, text, rest),
                WordPiece::SingleQuotedText(text) => word.text.push_str(text),
                WordPiece::EscapeSequence(text) => word.text.extend(text.chars().skip(1)),
                WordPiece::AnsiCQuotedText(text) => match text.split_once('\\') {
                    Some((start, _)) => {
                        // Only some shells know these quotes, and the others end the text at `\'`.
                        if text.contains('\'') {
                            self.note_opaque();
                        }
                        word.text.push_str(start);
                        word.add_unknown(Count::One);
                    }
                    None => word.text.push_str(text),
                },
                WordPiece::DoubleQuotedSequence(pieces) | WordPiece::GettextDoubleQuotedSequence(pieces) => {
                    self.add_pieces(word, source, pieces, true);
                }
                WordPiece::TildeExpansion(TildeExpr::Home) => word.text.push('~'),
                WordPiece::TildeExpansion(_) => word.add_unknown(Count::One),
                WordPiece::ParameterExpansion(_)
                    if word.text.is_empty() && ["$HOME", "${HOME}"].contains(&own) =>
                {
                    word.text.push('~');
                }
                WordPiece::ParameterExpansion(expression) => {
                    self.parameter(expression, own);
                    word.add_unknown(if own.contains('@') { Count::Any } else { count });
                }
                WordPiece::CommandSubstitution(text) => {
                    match Script::in_parentheses(text) {
                        Some(script) => self.apart(|reader| reader.parsed(&script)),
                        None => self.guess(rest),
                    }
                    word.add_unknown(count);
                }
                WordPiece::BackquotedCommandSubstitution(text) => {
                    // Backslashes are removed before this is parsed, by rules that depend on the quotes around it.
                    if own.contains('\\') {
                        self.note_opaque();
                    }
                    self.apart(|reader| reader.script(text));
                    word.add_unknown(count);
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.arithmetic(&expression.value);
                    word.add_unknown(Count::One);
                }
            }
        }
    }

    fn parameter(&mut self, expression: &ParameterExpr, source: &str) {
        let Some(inside) = source.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else { return };
        let has_escape =
            inside.as_bytes().windows(2).any(|pair| pair[0] == b'\\' && b"0123456789xu".contains(&pair[1]));
        if matches!(expression, ParameterExpr::Transform { .. }) || inside.starts_with('!') || has_escape {
            self.line.evaluates |= !self.is_inner;
            self.note_opaque();
        }
        if let ParameterExpr::Substring { offset, length, .. } = expression {
            [offset].into_iter().chain(length).for_each(|part| self.arithmetic(&part.value));
        }
        let name_and_index = inside.trim_start_matches('#').split_inclusive(']').next().unwrap_or_default();
        match word::parse_parameter(name_and_index, &options()) {
            Ok(Parameter::NamedWithIndex { index, .. }) => self.arithmetic(&index),
            Ok(_) => {}
            // Quotes and brackets hide where the expansion, or its subscript, ends.
            Err(_) if inside.contains(['\'', '[']) => self.note_opaque(),
            Err(_) => {}
        }
        self.fragment(inside);
    }
}
