//! Finding the commands in a command line, well enough to match them against lists of prefixes.

use std::iter::Peekable;
use std::str::Chars;

const DEEPEST: usize = 32;
/// Words that come before a command without being one.
const KEYWORDS: [&str; 14] =
    ["!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "time"];

#[derive(Default)]
pub struct Commands {
    /// Each simple command, including those inside substitutions, with single spaces between its words.
    pub parts: Vec<String>,
    /// It may run a command that is in no part, or it could not be followed.
    pub is_opaque: bool,
    /// It has an expansion whose very purpose is to run what a variable holds.
    pub evaluates: bool,
}

pub fn split(line: &str) -> Commands {
    let mut found = Commands::default();
    Lexer::new(line, &mut found, 0).list(None);
    found
}

struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    found: &'a mut Commands,
    depth: usize,
    /// The delimiters of here-documents that start on the next line, and whether each is quoted.
    documents: Vec<(String, bool)>,
}

impl<'a> Lexer<'a> {
    fn new(text: &'a str, found: &'a mut Commands, depth: usize) -> Self {
        Self { rest: text.chars().peekable(), found, depth, documents: Vec::new() }
    }

    fn takes(&mut self, wanted: char) -> bool {
        self.rest.next_if_eq(&wanted).is_some()
    }

    fn end_part(&mut self, part: &mut String) {
        let words: Vec<&str> = part.split_whitespace().skip_while(|word| KEYWORDS.contains(word)).collect();
        // A pattern's `)` would be taken for the end of the substitution.
        self.found.is_opaque |= self.depth > 0 && words.first() == Some(&"case");
        if !words.is_empty() {
            self.found.parts.push(words.join(" "));
        }
        part.clear();
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        self.depth += 1;
        if self.depth > DEEPEST {
            self.found.is_opaque = true;
        } else {
            read(self);
        }
        self.depth -= 1;
    }

    /// Reads commands up to `closer`, or to the end.
    fn list(&mut self, closer: Option<char>) {
        let mut part = String::new();
        while let Some(next) = self.rest.next() {
            match next {
                _ if Some(next) == closer => return self.end_part(&mut part),
                '#' if part.is_empty()
                    || (part.ends_with([' ', '\t']) && !part.trim_end().ends_with('\\')) =>
                {
                    while self.rest.next_if(|&c| c != '\n').is_some() {}
                }
                '<' if self.takes('<') => self.here_document(&mut part),
                '<' | '>' if self.takes('(') => {
                    part.extend([next, '(', '…', ')']);
                    self.nested(|lexer| lexer.list(Some(')')));
                }
                '<' | '>' => {
                    part.push(next);
                    part.extend(self.rest.next_if(|&c| c == '&' || c == '|'));
                }
                '&' if self.takes('>') => part.push_str("&>"),
                '(' => {
                    // zsh runs what is in `=(…)` and in glob qualifiers such as `*(e:…:)`.
                    self.found.evaluates |= part.ends_with(['*', '?', '+', '@', '!']) || part.ends_with(" =");
                    // `((…))` is arithmetic.
                    self.found.is_opaque |= self.rest.peek() == Some(&'(');
                    self.end_part(&mut part);
                    self.nested(|lexer| lexer.list(Some(')')));
                    // After an array's `)`, a `#` is no comment.
                    self.found.is_opaque |= self.rest.peek() == Some(&'#');
                }
                ';' | '&' | '|' | ')' => self.end_part(&mut part),
                '\n' => {
                    self.end_part(&mut part);
                    self.document_bodies();
                }
                '\'' => self.single_quoted(&mut part, false),
                '$' if self.takes('\'') => self.single_quoted(&mut part, true),
                '"' => {
                    part.push('"');
                    self.expanded(&mut part, Some('"'));
                }
                _ => self.word_character(next, &mut part),
            }
        }
        self.found.is_opaque |= closer.is_some();
        self.end_part(&mut part);
    }

    fn single_quoted(&mut self, part: &mut String, has_escapes: bool) {
        part.push('\'');
        while let Some(next) = self.rest.next() {
            part.push(next);
            match next {
                '\'' => return,
                '\\' if has_escapes => part.extend(self.rest.next()),
                _ => {}
            }
        }
        self.found.is_opaque = true;
    }

    /// Reads text in which only substitutions are special, up to `closer` or to the end.
    fn expanded(&mut self, part: &mut String, closer: Option<char>) {
        while let Some(next) = self.rest.next() {
            if Some(next) == closer {
                return part.push(next);
            }
            self.word_character(next, part);
        }
        self.found.is_opaque |= closer.is_some();
    }

    fn word_character(&mut self, next: char, part: &mut String) {
        match next {
            '\\' if self.takes('\n') => {}
            '\\' => part.extend([next].into_iter().chain(self.rest.next())),
            '`' => {
                part.push_str("`…`");
                self.backquoted();
            }
            '$' if self.takes('(') => {
                part.push_str("$(…)");
                self.nested(Self::substitution);
            }
            '$' if self.takes('{') => {
                let mut inside = String::new();
                self.nested(|lexer| lexer.expanded(&mut inside, Some('}')));
                let pairs = || inside.as_bytes().windows(2);
                let transforms = pairs().any(|pair| pair[0] == b'@' && pair[1].is_ascii_alphabetic());
                let has_escapes = pairs().any(|pair| pair[0] == b'\\' && b"0123456789xu".contains(&pair[1]));
                self.found.evaluates |= transforms || has_escapes || inside.starts_with(['!', ' ', '|', '(']);
                // Offsets and subscripts are arithmetic, and quotes hide where the expansion ends.
                let has_offset = pairs().any(|pair| pair[0] == b':' && !b"-=+?".contains(&pair[1]));
                self.found.is_opaque |= has_offset || inside.contains(['[', '\\', '\'', '"']);
                part.push_str("${");
                part.push_str(&inside);
            }
            _ => {
                self.found.is_opaque |= next == '$' && self.rest.peek() == Some(&'[');
                part.push(next);
            }
        }
    }

    /// After `$(`. Arithmetic on numbers holds no command. On a variable it evaluates what that holds.
    fn substitution(&mut self) {
        let is_arithmetic = |c: &char| c.is_ascii_digit() || " +-*/%<>=!?:".contains(*c);
        let mut ahead = self.rest.clone();
        if ahead.next_if_eq(&'(').is_some() {
            while ahead.next_if(is_arithmetic).is_some() {}
            if ahead.next() == Some(')') && ahead.next() == Some(')') {
                self.rest = ahead;
                return;
            }
            self.found.is_opaque = true;
        }
        self.list(Some(')'));
    }

    fn backquoted(&mut self) {
        let mut inside = String::new();
        loop {
            match self.rest.next() {
                Some('`') => break,
                Some('\\') => inside.push(self.rest.next_if(|c| "`\\$".contains(*c)).unwrap_or('\\')),
                Some(next) => inside.push(next),
                None => break self.found.is_opaque = true,
            }
        }
        self.nested(|lexer| Lexer::new(&inside, lexer.found, lexer.depth).list(None));
    }

    /// After `<<`.
    fn here_document(&mut self, part: &mut String) {
        part.push_str("<<");
        if self.takes('<') {
            return part.push('<');
        }
        self.takes('-');
        while self.takes(' ') {}
        let word: String =
            std::iter::from_fn(|| self.rest.next_if(|c| !c.is_whitespace() && !";&|<>()".contains(*c)))
                .collect();
        let delimiter = word.replace(['\'', '"', '\\'], "");
        // In `((a << b))` and `$[a << b]` this is a shift, and the lines after it are commands.
        let is_plain = delimiter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && word.matches(['\'', '"']).count().is_multiple_of(2);
        if delimiter.is_empty() || !is_plain || part.contains('[') || (self.depth > 0 && word == delimiter) {
            self.found.is_opaque = true;
        } else {
            self.documents.push((delimiter.clone(), word != delimiter));
        }
    }

    fn document_bodies(&mut self) {
        for (delimiter, is_quoted) in std::mem::take(&mut self.documents) {
            let mut body = String::new();
            while self.rest.peek().is_some() {
                let line: String = self.rest.by_ref().take_while(|&c| c != '\n').collect();
                if line == delimiter {
                    break;
                }
                // Shells disagree on whether these end the document.
                self.found.is_opaque |=
                    line.trim_start().starts_with(&delimiter) || (!is_quoted && line.ends_with('\\'));
                body.extend([&line, "\n"]);
            }
            if !is_quoted {
                self.nested(|lexer| {
                    Lexer::new(&body, lexer.found, lexer.depth).expanded(&mut String::new(), None)
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn every_command_is_a_part() {
        let cases: &[(&str, &[&str])] = &[
            ("a 1 &&  b\t2 || c; d | e & f\ng", &["a 1", "b 2", "c", "d", "e", "f", "g"]),
            (r#"a "x; y" 'z | $(no)' \; b"#, &[r#"a "x; y" 'z | $(no)' \; b"#]),
            ("a 2>&1 &>log >|out", &["a 2>&1 &>log >|out"]),
            (r#"a "$(b "$(c)")" `d \`e\``"#, &["c", r#"b "$(…)""#, "e", "d `…`", r#"a "$(…)" `…`"#]),
            ("a <(b) ${x:-$(c)} <<< $(d)", &["b", "c", "d", "a <(…) ${x:-$(…)} <<< $(…)"]),
            ("if a; then (b); else { c; }; fi", &["a", "b", "c"]),
            ("a # it's; not\nb a#b \\ #; c", &["a", "b a#b \\ #", "c"]),
            (r"a $'it\'s'; b", &[r"a 'it\'s'", "b"]),
            ("a $((2 + 1)) $( (b); (c))", &["b", "c", "a $(…) $(…)"]),
            ("a <(b)#; c", &["b", "a <(…)#", "c"]),
            (
                "a <<'END' > f; b\nit's $(no)\nEND\nc <<END\nit's $(d)\nEND\ne",
                &["a << > f", "b", "c <<", "d", "e"],
            ),
            ("a \"$(b <<'END'\nit's (text\nEND\n)\"", &["b <<", "a \"$(…)\""]),
            ("r\\\nm x", &["rm x"]),
        ];
        for (line, parts) in cases {
            let found = split(line);
            assert_eq!(
                (&found.parts.iter().map(String::as_str).collect::<Vec<_>>()[..], found.is_opaque),
                (*parts, false),
                "{line}"
            );
        }
    }

    #[test]
    fn expansions_that_run_code_are_found() {
        for line in ["a ${x@P}", "a \"${!x}\"", r"a ${x:=\140b\140}", "a ${ b; }", "a *(e:b:)", "a =(b)"] {
            assert!(split(line).evaluates, "{line}");
        }
    }

    #[test]
    fn what_cannot_be_followed_is_opaque() {
        let deep = "$(".repeat(100_000);
        let unclosed = ["a 'open", "a \"open", "a $(open", "a `open", &deep];
        let arithmetic = ["a $((_))", "a ${x:y}", "a ${x[y]}", "a $[x]", "((x << y))\nb\ny"];
        let misleading = ["a \"$(case x in x) b;; esac)\"", "a <<END\nEN\\\nD\nb", "x=(a)#; b"];
        for line in unclosed.into_iter().chain(arithmetic).chain(misleading) {
            assert!(split(line).is_opaque, "{line:.40}");
        }
    }
}
