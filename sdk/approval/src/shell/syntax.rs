//! Walking a script's lists, compound commands and redirections.

use brush_parser::ast::{
    self, AndOr, AssignmentName, AssignmentValue, BinaryPredicate, CommandPrefixOrSuffixItem as Item,
    CompoundCommand as Compound, CompoundList, ExtendedTestExpr as Test, IoFileRedirectKind as Kind,
    IoFileRedirectTarget as Destination, IoRedirect, UnaryPredicate,
};

use super::programs::Input;
use super::reader::{Directories, Reader, count_openers};
use super::script::Script;
use super::word::Word;

impl Reader {
    pub fn script(&mut self, text: &str) {
        match (count_openers(text) <= self.most_openers).then(|| Script::parse(text)).flatten() {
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
                let writes = self.line.writes.len();
                self.repeated(|reader| {
                    reader.redirects(body.1.as_ref());
                    reader.compound(&body.0);
                });
                self.writes_in_function |= self.line.writes.len() > writes;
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
                self.repeated(|reader| {
                    [&clause.0, &clause.1.list].into_iter().for_each(|list| reader.list(list))
                });
            }
            Compound::ForClause(clause) => {
                clause.values.iter().flatten().for_each(|value| drop(self.word(&value.value)));
                // Like any assignment, it could set `PATH`.
                self.note_command(format!("for {} in", clause.variable_name), Vec::new());
                self.assigned(&clause.variable_name, &Word::any());
                self.repeated(|reader| reader.list(&clause.body.list));
            }
            Compound::ArithmeticForClause(clause) => {
                let parts = [&clause.initializer, &clause.condition, &clause.updater];
                parts.into_iter().flatten().for_each(|part| self.arithmetic(&part.value));
                self.repeated(|reader| reader.list(&clause.body.list));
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

    /// Reads what may run any number of times, each from where the last has left the shell.
    fn repeated(&mut self, read: impl FnOnce(&mut Self)) {
        let (before, writes) = (self.directories.clone(), self.line.writes.len());
        self.nested(read);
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
                let is_output = descriptor
                    .map_or(matches!(kind, Kind::DuplicateOutput), |number| matches!(number, 1 | 2));
                self.has_input_as_output |= is_output
                    && matches!(kind, Kind::Read | Kind::DuplicateInput | Kind::DuplicateOutput)
                    && !["1", "2"].contains(&&*destination.to_string());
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
