//! Commands that begin with a reserved word or a parenthesis.

use super::{Command, ForLoop, List, Parsed, Parser, Part, Span, Word, compact};

/// The reserved words that can begin the body of a function or a coprocess.
const OPENERS: [&str; 8] = ["{", "[[", "case", "for", "if", "select", "until", "while"];
const TEST_OPERATORS: [&str; 6] = ["&&", "||", "(", ")", "<", ">"];
/// Longest first, so that none is mistaken for its own prefix.
const CASE_TERMINATORS: [&str; 3] = [";;&", ";;", ";&"];

impl<'a> Parser<'a> {
    /// The compound command at the cursor, or `None` if a simple one starts there.
    pub(super) fn compound(&mut self) -> Parsed<Option<Command<'a>>> {
        if self.peek() == Some(b'(') {
            return self.nested(Self::parenthesised).map(Some);
        }
        let Some(keyword) = self.keyword() else {
            return Ok(None);
        };
        let parse: fn(&mut Self) -> Parsed<Command<'a>> = match keyword.word {
            "{" => Self::group,
            "[[" => Self::test,
            "case" => Self::case,
            "coproc" => Self::coprocess,
            "for" | "select" => Self::for_loop,
            "function" => Self::function,
            "if" => Self::branches,
            "until" | "while" => Self::while_loop,
            "time" => return Ok(None),
            _ => return Err(self.unexpected()),
        };
        self.at = keyword.end;
        self.nested(parse).map(Some)
    }

    fn at_compound(&self) -> bool {
        self.peek() == Some(b'(') || self.at_keyword(&OPENERS)
    }

    fn non_empty_list(&mut self) -> Parsed<List<'a>> {
        let list = self.list()?;
        if list.is_empty() {
            return Err(self.unexpected());
        }
        Ok(list)
    }

    fn list_until(&mut self, closer: &'static str) -> Parsed<List<'a>> {
        let list = self.non_empty_list()?;
        self.expect_keyword(closer)?;
        Ok(list)
    }

    fn group(&mut self) -> Parsed<Command<'a>> {
        Ok(Command::Group(self.list_until("}")?))
    }

    fn parenthesised(&mut self) -> Parsed<Command<'a>> {
        if let Some(expression) = self.double_parentheses()? {
            self.note_bashism();
            return Ok(Command::Arithmetic(expression));
        }
        let start = self.at;
        self.at += 1;
        let list = self.non_empty_list()?;
        self.close(")", start)?;
        Ok(Command::Subshell(list))
    }

    fn branches(&mut self) -> Parsed<Command<'a>> {
        let head = self.list_until("then")?;
        let mut arms = vec![self.non_empty_list()?];
        while self.eat_keyword("elif") {
            let mut arm = self.list_until("then")?.into_vec();
            arm.extend(self.non_empty_list()?);
            arms.push(compact(arm));
        }
        if self.eat_keyword("else") {
            arms.push(self.non_empty_list()?);
        }
        self.expect_keyword("fi")?;
        Ok(Command::Branches {
            head,
            arms: compact(arms),
        })
    }

    fn while_loop(&mut self) -> Parsed<Command<'a>> {
        Ok(Command::Branches {
            head: self.list_until("do")?,
            arms: Box::new([self.list_until("done")?]),
        })
    }

    fn for_loop(&mut self) -> Parsed<Command<'a>> {
        self.skip_blanks();
        let start = self.at;
        if let Some(expression) = self.double_parentheses()? {
            return Ok(Command::Branches {
                head: Box::new([self.step_since(start, Command::Arithmetic(expression))?]),
                arms: Box::new([self.loop_body()?]),
            });
        }
        let name = self.name();
        if name.is_empty() || self.at_word() {
            return Err(self.unexpected());
        }
        self.skip_lines()?;
        let mut values = None;
        if self.eat_word("in") {
            values = Some(self.loop_values()?);
        }
        let body_start = self.at;
        let body = self.loop_body()?;
        // A here-document that is still to be read belongs to the body but lies after it.
        let body_end = if self.documents.is_empty() {
            self.at
        } else {
            self.source.len()
        };
        let for_loop = ForLoop {
            name,
            values,
            body,
            weight: body_end - body_start,
        };
        Ok(Command::For(self.boxed(for_loop)?))
    }

    fn loop_values(&mut self) -> Parsed<Box<[Word<'a>]>> {
        let mut words = Vec::new();
        self.skip_blanks();
        while self.at_word() {
            words.push(self.word()?);
            self.skip_blanks();
        }
        Ok(compact(words))
    }

    fn loop_body(&mut self) -> Parsed<List<'a>> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        if self.eat_keyword("{") {
            return self.list_until("}");
        }
        self.expect_keyword("do")?;
        self.list_until("done")
    }

    fn case(&mut self) -> Parsed<Command<'a>> {
        let start = self.at;
        let mut words = vec![self.required_word()?];
        let mut arms = Vec::new();
        self.skip_lines()?;
        if !self.eat_word("in") {
            return Err(self.unexpected());
        }
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                break;
            }
            self.case_patterns(&mut words)?;
            arms.push(self.list()?);
            if self.eat_any(&CASE_TERMINATORS).is_none() {
                self.expect_keyword("esac")?;
                break;
            }
        }
        Ok(Command::Branches {
            head: Box::new([self.step_since(start, Command::Test(compact(words)))?]),
            arms: compact(arms),
        })
    }

    /// Appends the words of `a | b)`.
    fn case_patterns(&mut self, words: &mut Vec<Word<'a>>) -> Parsed<()> {
        self.eat("(");
        loop {
            words.push(self.required_word()?);
            self.skip_blanks();
            if !self.eat("|") {
                return self.expect(")");
            }
        }
    }

    /// The rest of `[[ … ]]`.
    fn test(&mut self) -> Parsed<Command<'a>> {
        self.note_bashism();
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword("]]") {
                return Ok(Command::Test(compact(words)));
            }
            if self.at_word() {
                let word = self.word()?;
                let is_match = matches!(word.parts[..], [Part::Bare("=~")]);
                words.push(word);
                if is_match {
                    self.skip_blanks();
                    words.push(self.regex_word()?);
                }
            } else if self.eat_any(&TEST_OPERATORS).is_none() {
                return Err(self.wanted("]]"));
            }
        }
    }

    /// The rest of `function name body`, which may have `()` after the name.
    fn function(&mut self) -> Parsed<Command<'a>> {
        self.note_bashism();
        let name = self.required_word()?.span;
        self.skip_blanks();
        let start = self.at;
        self.eat("(");
        self.skip_blanks();
        if !self.eat(")") {
            self.at = start;
        }
        self.function_body(name)
    }

    /// The rest of `name() body`, from the opening parenthesis.
    pub(super) fn function_named(&mut self, name: Span) -> Parsed<Command<'a>> {
        self.expect("(")?;
        self.skip_blanks();
        self.expect(")")?;
        self.function_body(name)
    }

    fn function_body(&mut self, name: Span) -> Parsed<Command<'a>> {
        self.skip_lines()?;
        let start = self.at;
        let body = if self.at_compound() {
            self.step()?
        } else if self.eat("{") {
            // zsh needs no space after the brace, and the best-known fork bomb is often written
            // without one.
            let group = self.group()?;
            self.step_since(start, group)?
        } else {
            return Err(self.unexpected());
        };
        Ok(Command::Function {
            name: name.of(self.source),
            source: body.span.of(self.source),
            body: Box::new(body),
        })
    }

    fn coprocess(&mut self) -> Parsed<Command<'a>> {
        self.note_bashism();
        self.skip_blanks();
        let start = self.at;
        let mut name = None;
        // Only before a compound command is the first word a name.
        if !self.at_compound() {
            let word = self.name();
            self.skip_blanks();
            if self.at_compound() {
                name = Some(word);
            } else {
                self.rewind(start)?;
            }
        }
        let body = Box::new(self.step()?);
        Ok(Command::Coprocess { name, body })
    }
}
