//! The syntax of `cmd.exe`, read into the same tree as the POSIX shell's.
//!
//! cmd replaces `%NAME%` before it parses, so the caller does that first. References that are left
//! are those which `call`, `for` or delayed expansion may fill in later.

use super::word::Quoting;
use super::{
    Command, Descriptor, Link, List, Parameter, Parsed, Parser, Part, Parts, Redirect, Span, Step,
    Target, Word, compact, is_name_byte,
};

const UNARY_CONDITIONS: [&str; 4] = ["exist", "defined", "errorlevel", "cmdextversion"];

impl<'a> Parser<'a> {
    /// All of the text, read as cmd would.
    pub(in crate::policy) fn cmd_list(&mut self) -> Parsed<List<'a>> {
        let mut parser = CmdParser {
            cursor: self,
            groups: 0,
        };
        parser.list()
    }
}

struct CmdParser<'p, 'a> {
    cursor: &'p mut Parser<'a>,
    /// How many groups are open. Outside any, a closing parenthesis is ordinary text.
    groups: usize,
}

/// Where a word stands in its command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    /// A program's name also ends at a slash, as in `del/s/q`, unless the slash is part of a path.
    Program,
    Argument,
}

impl<'a> CmdParser<'_, 'a> {
    fn skip_blanks(&mut self) {
        self.cursor.take_while(is_blank);
    }

    fn at_end_of_list(&self) -> bool {
        match self.cursor.peek() {
            Some(b')') => self.groups > 0,
            Some(_) => false,
            None => true,
        }
    }

    fn at_end_of_command(&self) -> bool {
        matches!(self.cursor.peek(), Some(b'&' | b'|' | b'\n')) || self.at_end_of_list()
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        let Some((word, after)) = self.cursor.rest().split_at_checked(keyword.len()) else {
            return false;
        };
        let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"(,;".contains(byte);
        let found =
            word.eq_ignore_ascii_case(keyword.as_bytes()) && after.first().is_none_or(ends_word);
        if found {
            self.cursor.at += keyword.len();
        }
        found
    }

    fn list(&mut self) -> Parsed<List<'a>> {
        let is_separator = |byte: u8| byte.is_ascii_whitespace() || b"&,;".contains(&byte);
        let mut steps = Vec::new();
        loop {
            self.cursor.take_while(is_separator);
            if self.at_end_of_list() {
                return Ok(compact(steps));
            }
            let mut step = self.step()?;
            if self.cursor.eat("&&") || self.cursor.eat("||") {
                step.link = Link::Conditional;
            } else if self.cursor.eat("|") {
                step.link = Link::Pipe;
            }
            steps.push(step);
        }
    }

    fn step(&mut self) -> Parsed<Step<'a>> {
        self.cursor.count_node::<Step<'_>>()?;
        self.cursor.take_while(|byte| b" \t@=,;".contains(&byte));
        let start = self.cursor.at;
        let compound = self.compound()?;
        let mut span = self.cursor.span_since(start);
        let mut words = Vec::new();
        let mut redirects = Vec::new();
        self.skip_blanks();
        while !self.at_end_of_command() {
            match self.redirect()? {
                Some(redirect) => redirects.push(redirect),
                None if compound.is_some() => break,
                None if words.is_empty() => words.push(self.word(Position::Program)?),
                None => words.push(self.word(Position::Argument)?),
            }
            span.end = self.cursor.at;
            self.skip_blanks();
        }
        let command = compound.unwrap_or_else(|| Command::Simple {
            assignments: Box::default(),
            words: compact(words),
        });
        Ok(Step::new(command, redirects, span))
    }

    /// The compound command at the cursor, or `None` if a simple one starts there.
    fn compound(&mut self) -> Parsed<Option<Command<'a>>> {
        let parse = if self.cursor.eat("(") {
            Self::group
        } else if self.eat_keyword("if") {
            Self::conditional
        } else if self.eat_keyword("for") {
            Self::for_loop
        } else if self.eat_keyword("rem") || self.cursor.eat("::") {
            self.cursor.at = self.cursor.line_end(self.cursor.at);
            return Ok(Some(Command::Group(List::default())));
        } else {
            return Ok(None);
        };
        self.cursor.descend()?;
        let command = parse(self);
        self.cursor.ascend();
        command.map(Some)
    }

    fn group(&mut self) -> Parsed<Command<'a>> {
        self.groups += 1;
        let list = self.list()?;
        self.groups -= 1;
        self.cursor.expect(")")?;
        Ok(Command::Group(list))
    }

    /// The body of an `if`, an `else` or a `for`.
    fn arm(&mut self) -> Parsed<List<'a>> {
        Ok(Box::new([self.step()?]))
    }

    fn conditional(&mut self) -> Parsed<Command<'a>> {
        self.skip_condition()?;
        let mut arms = vec![self.arm()?];
        if self.eat_keyword("else") {
            arms.push(self.arm()?);
        }
        Ok(Command::Branches {
            head: List::default(),
            arms: compact(arms),
        })
    }

    fn skip_condition(&mut self) -> Parsed<()> {
        self.eat_keyword("/i");
        self.eat_keyword("not");
        for condition in UNARY_CONDITIONS {
            if self.eat_keyword(condition) {
                self.operand()?;
                return Ok(());
            }
        }
        // `a==b`, `a== b`, `a ==b`, `a == b` and `a equ b` spread one comparison over up to three
        // words.
        let start = self.cursor.at;
        for _ in 0..3 {
            self.operand()?;
            if self.cursor.since(start).contains("==") {
                break;
            }
        }
        if self.cursor.since(start).ends_with("==") {
            self.operand()?;
        }
        Ok(())
    }

    fn operand(&mut self) -> Parsed<Word<'a>> {
        self.skip_blanks();
        self.word(Position::Argument)
    }

    fn required_operand(&mut self) -> Parsed<Word<'a>> {
        let word = self.operand()?;
        if word.span.is_empty() {
            return Err(self.cursor.unexpected());
        }
        Ok(word)
    }

    fn for_loop(&mut self) -> Parsed<Command<'a>> {
        while !self.eat_keyword("in") {
            self.required_operand()?;
        }
        self.skip_blanks();
        let set = self.loop_set()?;
        if !self.eat_keyword("do") {
            return Err(self.cursor.unexpected());
        }
        let mut parts = Parts::default();
        if let Some(command) = command_in_set(set.of(self.cursor.source)) {
            parts.push(Part::Backticks {
                source: command.replace('^', "").into(),
                quoted: true,
            });
        }
        let test = Command::Test(Box::new([self.cursor.finish_word(parts, set)?]));
        Ok(Command::Branches {
            head: Box::new([self.cursor.step_since(set.start, test)?]),
            arms: Box::new([self.arm()?]),
        })
    }

    /// Reads the `(…)` of a `for`, and returns where its inside is.
    fn loop_set(&mut self) -> Parsed<Span> {
        self.cursor.expect("(")?;
        let start = self.cursor.at;
        let mut in_quotes = false;
        while let Some(byte) = self.cursor.peek()
            && (in_quotes || byte != b')')
        {
            self.cursor.take_char();
            if byte == b'"' {
                in_quotes = !in_quotes;
            } else if byte == b'^' && !in_quotes {
                self.cursor.take_char();
            }
        }
        let inside = self.cursor.span_since(start);
        self.cursor.expect(")")?;
        Ok(inside)
    }

    fn redirect(&mut self) -> Parsed<Option<Redirect<'a>>> {
        let start = self.cursor.at;
        let descriptor = match self.cursor.rest() {
            [b'<', ..] | [b'0', b'<' | b'>', ..] => Descriptor::Stdin,
            [b'>', ..] | [b'1', b'<' | b'>', ..] => Descriptor::Stdout,
            [b'2'..=b'9', b'<' | b'>', ..] => Descriptor::Other,
            _ => return Ok(None),
        };
        self.cursor.count_node::<Redirect<'_>>()?;
        self.cursor.take_while(|byte| byte.is_ascii_digit());
        let reads = self.cursor.take_char() == "<";
        self.cursor.eat(">");
        let duplicates = self.cursor.eat("&");
        let word = self.required_operand()?;
        let target = if duplicates {
            Target::Duplicate(word)
        } else if reads {
            Target::Read(word)
        } else {
            Target::Write(word)
        };
        Ok(Some(Redirect {
            descriptor,
            target,
            span: self.cursor.span_since(start),
        }))
    }

    fn word(&mut self, position: Position) -> Parsed<Word<'a>> {
        let start = self.cursor.at;
        let mut parts = Parts::default();
        let mut quoting = Quoting::None;
        let mut is_plain_name = position == Position::Program;
        while let Some(byte) = self.cursor.peek()
            && byte != b'\n'
        {
            let ends_name = is_plain_name && matches!(byte, b'/' | b'=') && self.cursor.at > start;
            let separates = ends_name || is_blank(byte) || matches!(byte, b'<' | b'>');
            if !quoting.is_quoted() && (separates || self.at_end_of_command()) {
                break;
            }
            is_plain_name &= is_name_byte(byte) || byte == b'^';
            let part = match byte {
                b'"' => {
                    self.cursor.at += 1;
                    quoting = match quoting {
                        Quoting::None => Quoting::Double,
                        _ => Quoting::None,
                    };
                    Part::Quoted("".into())
                }
                b'^' if !quoting.is_quoted() => {
                    self.cursor.at += 1;
                    self.cursor.eat_any(&["\r\n", "\n"]);
                    Part::Quoted(self.cursor.take_char().into())
                }
                b'%' | b'!' => self.reference(quoting)?,
                _ if is_name_byte(byte) => {
                    Part::Quoted(self.cursor.take_while(is_name_byte).into())
                }
                _ => Part::Quoted(self.cursor.take_char().into()),
            };
            self.cursor.push_part(&mut parts, part)?;
        }
        self.cursor
            .finish_word(parts, self.cursor.span_since(start))
    }

    /// `%NAME%`, `!NAME!`, or text that only begins like one.
    fn reference(&mut self, quoting: Quoting) -> Parsed<Part<'a>> {
        let start = self.cursor.at;
        let sign = self.cursor.take_char();
        let name = self.cursor.take_while(is_name_byte);
        let is_closed = !name.is_empty() && self.cursor.eat(sign);
        let is_loop_variable = sign == "%" && name.len() == 1;
        if !is_closed && !is_loop_variable {
            return Ok(Part::Quoted(self.cursor.since(start).into()));
        }
        let parameter = Parameter::plain(name.to_ascii_uppercase().into(), quoting.is_quoted());
        Ok(Part::Parameter(self.cursor.boxed(parameter)?))
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b',' | b';')
}

/// `for /f … in ('command')` runs the command.
fn command_in_set(set: &str) -> Option<&str> {
    let set = set.trim();
    ['\'', '`']
        .into_iter()
        .find_map(|quote| set.strip_prefix(quote)?.strip_suffix(quote))
}
