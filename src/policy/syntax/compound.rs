//! Commands that begin with a reserved word or a parenthesis.

use super::{Command, ForLoop, List, Parsed, Parser, Part, Span, Step, Word};

impl<'a> Parser<'a> {
    /// The compound command at the cursor, or `None` if a simple one starts there.
    pub(super) fn compound(&mut self) -> Parsed<Option<Command<'a>>> {
        if self.peek() == Some(b'(') {
            return self.nested(Self::parenthesised).map(Some);
        }
        let Some((keyword, end)) = self.keyword() else {
            return Ok(None);
        };
        let parse: fn(&mut Self) -> Parsed<Command<'a>> = match keyword {
            "{" => |parser| parser.list_until("}").map(Command::Group),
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
        self.at = end;
        self.nested(parse).map(Some)
    }

    fn filled_list(&mut self) -> Parsed<List<'a>> {
        let list = self.list()?;
        if list.is_empty() {
            Err(self.unexpected())
        } else {
            Ok(list)
        }
    }

    fn list_until(&mut self, closer: &'static str) -> Parsed<List<'a>> {
        let list = self.filled_list()?;
        self.expect_keyword(closer)?;
        Ok(list)
    }

    fn parenthesised(&mut self) -> Parsed<Command<'a>> {
        if let Some(expression) = self.double_parentheses()? {
            self.note_bashism();
            return Ok(Command::Arithmetic(expression));
        }
        let start = self.at;
        self.at += 1;
        let list = self.filled_list()?;
        self.close(")", start)?;
        Ok(Command::Subshell(list))
    }

    fn branches(&mut self) -> Parsed<Command<'a>> {
        let head = self.list_until("then")?;
        let mut arms = vec![self.filled_list()?];
        while self.eat_keyword("elif") {
            let mut arm = self.list_until("then")?;
            arm.append(&mut self.filled_list()?);
            arms.push(arm);
        }
        if self.eat_keyword("else") {
            arms.push(self.filled_list()?);
        }
        self.expect_keyword("fi")?;
        Ok(Command::Branches { head, arms })
    }

    fn while_loop(&mut self) -> Parsed<Command<'a>> {
        Ok(Command::Branches {
            head: self.list_until("do")?,
            arms: vec![self.list_until("done")?],
        })
    }

    fn for_loop(&mut self) -> Parsed<Command<'a>> {
        self.skip_blanks();
        let start = self.at;
        if let Some(expression) = self.double_parentheses()? {
            let head = vec![self.finish_step(start, Command::Arithmetic(expression))];
            return Ok(Command::Branches {
                head,
                arms: vec![self.loop_body()?],
            });
        }
        let name = self.name();
        if name.is_empty() || self.at_word() {
            return Err(self.unexpected());
        }
        self.skip_lines()?;
        let values = if self.eat_word("in") {
            Some(self.words()?)
        } else {
            None
        };
        let start = self.at;
        let body = self.loop_body()?;
        // A here-document that is still to be read belongs to the body but lies after it.
        let end = if self.documents.is_empty() {
            self.at
        } else {
            self.source.len()
        };
        Ok(Command::For(Box::new(ForLoop {
            name,
            values,
            body,
            weight: end - start,
        })))
    }

    fn words(&mut self) -> Parsed<Vec<Word<'a>>> {
        let mut words = Vec::new();
        self.skip_blanks();
        while self.at_word() {
            words.push(self.word()?);
            self.skip_blanks();
        }
        Ok(words)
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
        let (mut words, mut arms) = (vec![self.required_word()?], Vec::new());
        self.skip_lines()?;
        if !self.eat_word("in") {
            return Err(self.unexpected());
        }
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                break;
            }
            self.eat("(");
            loop {
                words.push(self.required_word()?);
                self.skip_blanks();
                if !self.eat("|") {
                    break;
                }
            }
            self.expect(")")?;
            arms.push(self.list()?);
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                self.expect_keyword("esac")?;
                break;
            }
        }
        Ok(Command::Branches {
            head: vec![self.finish_step(start, Command::Test(words))],
            arms,
        })
    }

    fn test(&mut self) -> Parsed<Command<'a>> {
        self.note_bashism();
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword("]]") {
                return Ok(Command::Test(words));
            }
            if self.at_word() {
                let word = self.word()?;
                let is_match = matches!(word.parts[..], [Part::Bare("=~")]);
                words.push(word);
                if is_match {
                    self.skip_blanks();
                    words.push(self.regex_word()?);
                }
            } else if !["&&", "||", "(", ")", "<", ">"]
                .iter()
                .any(|operator| self.eat(operator))
            {
                return Err(if self.peek().is_none() {
                    self.missing("]]")
                } else {
                    self.unexpected()
                });
            }
        }
    }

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
        let body = Box::new(if self.at_compound() {
            self.step()?
        } else if self.eat("{") {
            // zsh needs no space after the brace, and the best-known fork bomb is often written without one.
            let list = self.list_until("}")?;
            self.finish_step(start, Command::Group(list))
        } else {
            return Err(self.unexpected());
        });
        let text = |span: Span| self.source.get(span.start..span.end).unwrap_or_default();
        Ok(Command::Function {
            name: text(name),
            source: text(body.span),
            body,
        })
    }

    fn at_compound(&self) -> bool {
        let opens = |(keyword, _)| {
            matches!(
                keyword,
                "{" | "[[" | "case" | "for" | "if" | "select" | "until" | "while"
            )
        };
        self.peek() == Some(b'(') || self.keyword().is_some_and(opens)
    }

    fn coprocess(&mut self) -> Parsed<Command<'a>> {
        self.note_bashism();
        self.skip_blanks();
        let start = self.at;
        let mut name = None;
        if !self.at_compound() {
            let word = self.name();
            self.skip_blanks();
            if self.at_compound() {
                name = Some(word);
            } else {
                self.rewind(start)?;
            }
        }
        let body: Box<Step<'a>> = Box::new(self.step()?);
        Ok(Command::Coprocess { name, body })
    }
}
