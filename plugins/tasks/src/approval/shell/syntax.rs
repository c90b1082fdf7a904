//! Walking a script's lists, compound commands and redirections.

use brush_parser::ast::{
    self, AndOr, AssignmentName, AssignmentValue, BinaryPredicate, CommandPrefixOrSuffixItem as Item,
    CompoundCommand as Compound, CompoundList, ExtendedTestExpr as Test, IoFileRedirectKind as Kind,
    IoFileRedirectTarget as Destination, IoRedirect, UnaryPredicate,
};
use brush_parser::{ParserOptions, Token};

use super::programs::Input;
use super::reader::{Directories, Reader, count_openers};
use super::word::Word;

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

/// Whether `text` has one of the forms in which the tokenizer is known to differ from bash.
fn may_be_misread(text: &str, tokens: &[Token]) -> bool {
    let characters: Vec<char> = text.chars().collect();
    tokens.iter().any(|token| {
        let Token::Operator(operator, place) = token else { return false };
        let after = characters.get(place.end.index..).unwrap_or_default();
        match operator.as_str() {
            // It takes a later here-document for a shift.
            "(" => after.starts_with(&['(']),
            // It ends an array's word here, and takes a `#` for a comment.
            ")" => after.first().is_some_and(|next| !SEPARATORS.contains(next)),
            // It moves the contents of any expansion on the rest of this line.
            "<<" | "<<-" => {
                let rest = String::from_iter(after.iter().take_while(|&&character| character != '\n'));
                let goes_on = shlex::split(&rest).is_none();
                goes_on || EXPANSION_OPENERS.iter().any(|opener| rest.contains(opener))
            }
            _ => false,
        }
    })
}

pub struct Script {
    program: ast::Program,
    may_be_misread: bool,
}

impl Script {
    fn of(text: &str, tokens: &[Token]) -> Option<Self> {
        let may_be_misread = may_be_misread(text, tokens);
        Some(Self { program: brush_parser::parse_tokens(tokens, &options()).ok()?, may_be_misread })
    }

    /// `None` unless a `)` after `text` would close it: it is whole, and does not end within a comment.
    pub fn in_parentheses(text: &str) -> Option<Self> {
        let mut tokens = tokens(&format!("{text})"))?;
        tokens.pop_if(|last| is_operator(last, ")"))?;
        Self::of(text, &tokens)
    }
}

impl Reader {
    pub fn script(&mut self, text: &str) {
        let tokens = (count_openers(text) <= self.most_openers).then(|| tokens(text));
        match tokens.flatten().and_then(|tokens| Script::of(text, &tokens)) {
            Some(script) => self.parsed(&script),
            None => self.guess(text),
        }
    }

    pub fn parsed(&mut self, script: &Script) {
        if script.may_be_misread {
            self.note_opaque();
        }
        script.program.complete_commands.iter().for_each(|list| self.list(list));
    }

    fn list(&mut self, list: &CompoundList) {
        for ast::CompoundListItem(chain, _) in &list.0 {
            // Only `&&` shows that a `cd` has worked. Past anything else, the shell may be wherever it has been.
            let mut visited = self.directories.clone();
            self.pipeline(&chain.first);
            for next in &chain.additional {
                visited = visited.or(&self.directories);
                match next {
                    AndOr::And(pipeline) => self.pipeline(pipeline),
                    AndOr::Or(pipeline) => {
                        self.directories = visited.clone();
                        self.pipeline(pipeline);
                        self.directories = visited.clone().or(&self.directories);
                    }
                }
            }
            self.directories = visited.or(&self.directories);
        }
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) {
        let is_lone_command = pipeline.seq.len() == 1 && !pipeline.bang;
        for command in &pipeline.seq {
            let before = self.directories.clone();
            self.command(command);
            if !is_lone_command {
                self.directories = before.or(&self.directories);
            }
        }
    }

    fn command(&mut self, command: &ast::Command) {
        match command {
            ast::Command::Simple(simple) => self.simple(simple),
            ast::Command::Compound(compound, redirects) => {
                self.redirects(redirects.as_ref());
                self.compound(compound);
            }
            ast::Command::Function(ast::FunctionDefinition { fname, body }) => {
                self.word(&fname.value);
                // It may be called from anywhere, and leave the shell anywhere.
                self.directories = Directories(None);
                self.redirects(body.1.as_ref());
                self.compound(&body.0);
                self.directories = Directories(None);
            }
            ast::Command::ExtendedTest(test, redirects) => {
                self.redirects(redirects.as_ref());
                self.test(&test.expr);
            }
        }
    }

    fn compound(&mut self, compound: &Compound) {
        match compound {
            Compound::BraceGroup(group) => self.nested(|reader| reader.list(&group.list)),
            Compound::Subshell(subshell) => self.apart(|reader| reader.list(&subshell.list)),
            Compound::IfClause(clause) => self.nested(|reader| {
                let others = clause.elses.iter().flatten();
                let others = others.flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then]
                    .into_iter()
                    .chain(others)
                    .for_each(|list| reader.list(list));
            }),
            Compound::CaseClause(clause) => self.nested(|reader| {
                reader.word(&clause.value.value);
                for case in &clause.cases {
                    case.patterns.iter().for_each(|pattern| drop(reader.word(&pattern.value)));
                    case.cmd.iter().for_each(|list| reader.list(list));
                }
            }),
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => {
                self.repeated(&[&clause.0, &clause.1.list]);
            }
            Compound::ForClause(clause) => {
                clause.values.iter().flatten().for_each(|value| drop(self.word(&value.value)));
                // Like any assignment, it could set `PATH`.
                self.note_command(format!("for {} in", clause.variable_name), Vec::new());
                self.assigned(&clause.variable_name, &Word::any());
                self.repeated(&[&clause.body.list]);
            }
            Compound::ArithmeticForClause(clause) => {
                let parts = [&clause.initializer, &clause.condition, &clause.updater];
                parts.into_iter().flatten().for_each(|part| self.arithmetic(&part.value));
                self.repeated(&[&clause.body.list]);
            }
            // The parser takes `( (command) )` for arithmetic too.
            Compound::Arithmetic(arithmetic) => {
                self.arithmetic(&arithmetic.expr.value);
                self.apart(|reader| reader.script(&arithmetic.expr.value));
            }
            Compound::Coprocess(coprocess) => {
                self.note_opaque();
                self.apart(|reader| reader.command(&coprocess.body));
            }
        }
    }

    fn repeated(&mut self, lists: &[&CompoundList]) {
        let (before, writes) = (self.directories.clone(), self.line.writes.len());
        self.nested(|reader| lists.iter().for_each(|list| reader.list(list)));
        if self.directories != before {
            self.line.writes_unknown_file |= self.line.writes.len() > writes;
            self.directories = Directories(None);
        }
    }

    fn test(&mut self, test: &Test) {
        use BinaryPredicate::*;
        match test {
            Test::And(left, right) | Test::Or(left, right) => {
                self.test(left);
                self.test(right);
            }
            Test::Not(inner) | Test::Parenthesized(inner) => self.test(inner),
            Test::UnaryTest(predicate, operand) => {
                let operand = self.word(&operand.value);
                if matches!(predicate, UnaryPredicate::ShellVariableIsSetAndAssigned) {
                    self.variable_named(&operand);
                }
            }
            Test::BinaryTest(
                ArithmeticEqualTo
                | ArithmeticNotEqualTo
                | ArithmeticLessThan
                | ArithmeticLessThanOrEqualTo
                | ArithmeticGreaterThan
                | ArithmeticGreaterThanOrEqualTo,
                left,
                right,
            ) => [left, right].into_iter().for_each(|side| self.arithmetic(&side.value)),
            Test::BinaryTest(_, left, right) => {
                [left, right].into_iter().for_each(|side| self.fragment(&side.value));
            }
        }
    }

    fn simple(&mut self, command: &ast::SimpleCommand) {
        let (mut typed, mut words, mut input) = (Vec::new(), Vec::new(), Input::Unknown);
        let name = command.word_or_name.clone().map(Item::Word);
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let mut only_redirects = true;
        for item in prefix.chain(&name).chain(command.suffix.iter().flat_map(|suffix| &suffix.0)) {
            only_redirects &= matches!(item, Item::IoRedirect(_));
            match item {
                Item::IoRedirect(redirect) => {
                    typed.push(match redirect {
                        IoRedirect::HereDocument(..) => "<<".to_owned(),
                        other => other.to_string(),
                    });
                    input = self.redirect(redirect).unwrap_or(input);
                }
                Item::Word(word) => {
                    typed.push(word.value.clone());
                    words.push(self.word(&word.value));
                }
                Item::AssignmentWord(assignment, word) => {
                    typed.push(word.value.clone());
                    let argument = self.assignment(assignment, &word.value);
                    if !words.is_empty() {
                        words.push(argument);
                    }
                }
                Item::ProcessSubstitution(_, subshell) => {
                    typed.push("<(…)".to_owned());
                    self.apart(|reader| reader.list(&subshell.list));
                    words.push(Word::known("/dev/fd/63"));
                }
            }
        }
        if !only_redirects {
            self.run(typed.join(" "), words, &input);
        }
    }

    /// Returns it as an argument, which it is after a program's name.
    fn assignment(&mut self, assignment: &ast::Assignment, source: &str) -> Word {
        if let AssignmentName::ArrayElementName(_, index) = &assignment.name {
            self.arithmetic(index);
        }
        match &assignment.value {
            AssignmentValue::Scalar(_) => {
                let whole = self.word(source);
                self.maybe_assigned(&whole);
                whole
            }
            AssignmentValue::Array(elements) => {
                for (index, value) in elements {
                    index.iter().for_each(|index| self.arithmetic(&index.value));
                    self.word(&value.value);
                }
                Word::known(&format!("{}=()", assignment.name))
            }
        }
    }

    fn redirects(&mut self, redirects: Option<&ast::RedirectList>) {
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| drop(self.redirect(redirect)));
    }

    /// Returns the command's input, if this sets it.
    fn redirect(&mut self, redirect: &IoRedirect) -> Option<Input> {
        let (descriptor, input) = match redirect {
            IoRedirect::HereDocument(descriptor, document) => {
                (descriptor, Input::Text(self.document(document)))
            }
            IoRedirect::HereString(descriptor, text) => (descriptor, Input::Text(self.word(&text.value))),
            IoRedirect::OutputAndError(file, _) => {
                let file = self.word(&file.value);
                self.note_write(&file);
                return None;
            }
            IoRedirect::File(descriptor, kind, destination) => {
                self.file_redirect(kind, destination);
                matches!(kind, Kind::Read | Kind::ReadAndWrite | Kind::DuplicateInput).then_some(())?;
                (descriptor, Input::Unknown)
            }
        };
        descriptor.is_none_or(|descriptor| descriptor == 0).then_some(input)
    }

    fn file_redirect(&mut self, kind: &Kind, destination: &Destination) {
        let file = match destination {
            Destination::Filename(word) | Destination::Duplicate(word) => self.word(&word.value),
            Destination::ProcessSubstitution(_, subshell) => {
                return self.apart(|reader| reader.list(&subshell.list));
            }
            Destination::Fd(_) => return,
        };
        let is_descriptor = |text: &str| text.trim_end_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        match kind {
            Kind::Read => self.note_read(&file),
            Kind::DuplicateInput => {}
            Kind::DuplicateOutput if file.exact().is_some_and(is_descriptor) => {}
            Kind::DuplicateOutput => {
                // bash expands this name a second time.
                if file.exact().is_none_or(|name| name.contains(['$', '`', '(', '\\', '\'', '"'])) {
                    self.note_opaque();
                }
                self.note_write(&file);
            }
            Kind::Write | Kind::Append | Kind::Clobber | Kind::ReadAndWrite => self.note_write(&file),
        }
    }

    fn document(&mut self, document: &ast::IoHereDocument) -> Word {
        let (tag, body) = (brush_parser::unquote_str(&document.here_end.value), &document.doc.value);
        let joined = if document.requires_expansion { body.replace("\\\n", "") } else { body.clone() };
        // Shells disagree on whether these end the document.
        let may_end = |line: &str| {
            line.trim_start_matches('\t')
                .strip_prefix(&tag)
                .is_some_and(|rest| rest.is_empty() || rest.contains(')'))
        };
        let is_plain_tag = tag.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            && document.here_end.value.matches('\\').count()
                <= usize::from(document.here_end.value.starts_with('\\'));
        if !is_plain_tag || joined.lines().any(may_end) || !(joined.is_empty() || joined.ends_with('\n')) {
            self.note_opaque();
        }
        if document.requires_expansion { self.text(&joined) } else { Word::known(body) }
    }
}
