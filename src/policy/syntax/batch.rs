//! The syntax of `cmd.exe`, read into the same tree as the POSIX shell's.
//!
//! cmd replaces `%NAME%` before it parses, so the caller does that first. References that are left are those which
//! `call`, `for` or delayed expansion may fill in later.

use super::{
    Command, Descriptor, Link, List, Parameter, Parsed, Parser, Part, Redirect, Span, Step, Target,
    Word, is_name_byte,
};

const UNARY_CONDITIONS: [&str; 4] = ["exist", "defined", "errorlevel", "cmdextversion"];

pub(in crate::policy) fn parse_cmd(source: &str, depth: usize) -> Parsed<List<'_>> {
    Cmd {
        cursor: Parser::new(source, depth),
        groups: 0,
    }
    .list()
}

struct Cmd<'a> {
    cursor: Parser<'a>,
    /// Outside a group, a closing parenthesis is ordinary text.
    groups: usize,
}

impl<'a> Cmd<'a> {
    fn skip_blanks(&mut self) {
        self.cursor
            .take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b',' | b';'));
    }

    fn at_end_of_command(&self) -> bool {
        self.cursor.peek().is_none_or(|byte| {
            matches!(byte, b'&' | b'|' | b'\n') || (byte == b')' && self.groups > 0)
        })
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        let Some((word, after)) = self.cursor.rest().split_at_checked(keyword.len()) else {
            return false;
        };
        let found = word.eq_ignore_ascii_case(keyword.as_bytes())
            && after.first().is_none_or(|byte| {
                byte.is_ascii_whitespace() || matches!(byte, b'(' | b',' | b';')
            });
        self.cursor.at += if found { keyword.len() } else { 0 };
        found
    }

    fn list(&mut self) -> Parsed<List<'a>> {
        let mut list = Vec::new();
        loop {
            self.cursor.take_while(|byte| {
                byte.is_ascii_whitespace() || matches!(byte, b'&' | b',' | b';')
            });
            if self
                .cursor
                .peek()
                .is_none_or(|byte| byte == b')' && self.groups > 0)
            {
                return Ok(list);
            }
            let mut step = self.step()?;
            if self.cursor.eat("&&") || self.cursor.eat("||") {
                step.link = Link::Conditional;
            } else if self.cursor.eat("|") {
                step.link = Link::Pipe;
            }
            list.push(step);
        }
    }

    fn step(&mut self) -> Parsed<Step<'a>> {
        self.cursor
            .take_while(|byte| matches!(byte, b' ' | b'\t' | b'@' | b'=' | b',' | b';'));
        let start = self.cursor.at;
        let compound = if self.cursor.eat("(") {
            Some(self.nested(Self::group)?)
        } else if self.eat_keyword("if") {
            Some(self.nested(Self::conditional)?)
        } else if self.eat_keyword("for") {
            Some(self.nested(Self::for_loop)?)
        } else if self.eat_keyword("rem") || self.cursor.eat("::") {
            self.cursor.at = self.cursor.line_end(self.cursor.at);
            Some(Command::Group(Vec::new()))
        } else {
            None
        };
        let mut span = Span::new(start, self.cursor.at);
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        self.skip_blanks();
        while !self.at_end_of_command() {
            match self.redirect()? {
                Some(redirect) => redirects.push(redirect),
                None if compound.is_some() => break,
                None => words.push(self.word(words.is_empty())),
            }
            span.end = self.cursor.at;
            self.skip_blanks();
        }
        let command = compound.unwrap_or(Command::Simple {
            assignments: Vec::new(),
            words,
        });
        Ok(Step {
            command,
            redirects,
            link: Link::Sequence,
            span,
        })
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed<Command<'a>>) -> Parsed<Command<'a>> {
        self.cursor.descend()?;
        let command = parse(self);
        self.cursor.ascend();
        command
    }

    fn group(&mut self) -> Parsed<Command<'a>> {
        self.groups += 1;
        let list = self.list()?;
        self.groups -= 1;
        self.cursor.expect(")")?;
        Ok(Command::Group(list))
    }

    fn conditional(&mut self) -> Parsed<Command<'a>> {
        self.eat_keyword("/i");
        self.eat_keyword("not");
        let is_unary = UNARY_CONDITIONS
            .iter()
            .any(|condition| self.eat_keyword(condition));
        let start = self.cursor.at;
        self.operand();
        // `a==b`, `a== b`, `a ==b`, `a == b` and `a equ b` spread one comparison over up to three words.
        if !is_unary && !self.cursor.since(start).contains("==") {
            self.operand();
            if !self.cursor.since(start).contains("==") {
                self.operand();
            }
        }
        if !is_unary && self.cursor.since(start).ends_with("==") {
            self.operand();
        }
        let mut arms = vec![vec![self.step()?]];
        if self.eat_keyword("else") {
            arms.push(vec![self.step()?]);
        }
        Ok(Command::Branches {
            head: Vec::new(),
            arms,
        })
    }

    fn operand(&mut self) -> Word<'a> {
        self.skip_blanks();
        self.word(false)
    }

    fn for_loop(&mut self) -> Parsed<Command<'a>> {
        while !self.eat_keyword("in") {
            if self.operand().span.is_empty() {
                return Err(self.cursor.unexpected());
            }
        }
        self.skip_blanks();
        self.cursor.expect("(")?;
        let start = self.cursor.at;
        let mut in_quotes = false;
        while self
            .cursor
            .peek()
            .is_some_and(|byte| in_quotes || byte != b')')
        {
            match self.cursor.take_char() {
                "\"" => in_quotes = !in_quotes,
                "^" if !in_quotes => drop(self.cursor.take_char()),
                _ => {}
            }
        }
        let (set, span) = (
            self.cursor.since(start).trim(),
            Span::new(start, self.cursor.at),
        );
        self.cursor.expect(")")?;
        if !self.eat_keyword("do") {
            return Err(self.cursor.unexpected());
        }
        // `for /f … in ('command')` runs the command.
        let command = ['\'', '`']
            .into_iter()
            .find_map(|quote| set.strip_prefix(quote)?.strip_suffix(quote));
        let parts = command.map(|source| Part::Backticks {
            source: source.replace('^', "").into(),
            quoted: true,
        });
        let test = Command::Test(vec![Word {
            parts: parts.into_iter().collect(),
            span,
        }]);
        Ok(Command::Branches {
            head: vec![self.cursor.finish_step(start, test)],
            arms: vec![vec![self.step()?]],
        })
    }

    fn redirect(&mut self) -> Parsed<Option<Redirect<'a>>> {
        let start = self.cursor.at;
        let (number, operator) = match *self.cursor.rest() {
            [number @ b'0'..=b'9', operator @ (b'<' | b'>'), ..] => (Some(number), operator),
            [operator @ (b'<' | b'>'), ..] => (None, operator),
            _ => return Ok(None),
        };
        self.cursor.at += 1 + usize::from(number.is_some());
        self.cursor.eat(">");
        let duplicates = self.cursor.eat("&");
        let word = self.operand();
        if word.span.is_empty() {
            return Err(self.cursor.unexpected());
        }
        let descriptor = match (number, operator) {
            (Some(b'0'), _) | (None, b'<') => Descriptor::Stdin,
            (Some(b'1') | None, _) => Descriptor::Stdout,
            _ => Descriptor::Other,
        };
        let target = match operator {
            _ if duplicates => Target::Duplicate(word),
            b'<' => Target::Read(word),
            _ => Target::Write(word),
        };
        Ok(Some(Redirect {
            descriptor,
            target,
            span: Span::new(start, self.cursor.at),
        }))
    }

    /// A program's name also ends at a slash, as in `del/s/q`, unless the slash is part of a path.
    fn word(&mut self, is_program: bool) -> Word<'a> {
        let start = self.cursor.at;
        let (mut parts, mut in_quotes, mut is_plain_name) = (Vec::new(), false, is_program);
        while let Some(byte) = self.cursor.peek().filter(|&byte| byte != b'\n') {
            let separates = matches!(byte, b' ' | b'\t' | b'\r' | b',' | b';' | b'<' | b'>')
                || (is_plain_name && matches!(byte, b'/' | b'=') && self.cursor.at > start);
            if !in_quotes && (separates || self.at_end_of_command()) {
                break;
            }
            is_plain_name &= is_name_byte(byte) || byte == b'^';
            parts.push(match byte {
                b'"' => {
                    self.cursor.at += 1;
                    in_quotes = !in_quotes;
                    Part::Quoted("".into())
                }
                b'^' if !in_quotes => {
                    self.cursor.at += 1;
                    let _ = self.cursor.eat("\r\n") || self.cursor.eat("\n");
                    Part::Quoted(self.cursor.take_char().into())
                }
                b'%' | b'!' => self.reference(in_quotes),
                _ if is_name_byte(byte) => {
                    Part::Quoted(self.cursor.take_while(is_name_byte).into())
                }
                _ => Part::Quoted(self.cursor.take_char().into()),
            });
        }
        Word {
            parts,
            span: Span::new(start, self.cursor.at),
        }
    }

    fn reference(&mut self, quoted: bool) -> Part<'a> {
        let start = self.cursor.at;
        let mark = self.cursor.take_char();
        let name = self.cursor.take_while(is_name_byte);
        // A single letter after `%` is the variable of a `for` loop.
        if !name.is_empty() && (self.cursor.eat(mark) || (mark == "%" && name.len() == 1)) {
            return Part::Parameter(Box::new(Parameter::plain(
                name.to_ascii_uppercase().into(),
                quoted,
            )));
        }
        Part::Quoted(self.cursor.since(start).into())
    }
}
