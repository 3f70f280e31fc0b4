//! Everything that begins with `$`, and process substitution.

use std::borrow::Cow;

use super::{
    List, MAX_DEPTH, Parameter, Parsed, Parser, Part, Prefix, Problem, Span, SyntaxError, Word,
    decode_escapes,
};

/// Longest first, so that none is mistaken for its own prefix.
const OPERATORS: [&str; 20] = [
    ":-", ":=", ":+", ":?", "##", "%%", "//", "^^", ",,", "-", "=", "+", "?", "#", "%", "/", "^",
    ",", ":", "@",
];

fn is_special_parameter(byte: u8) -> bool {
    matches!(
        byte,
        b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!' | b'0'..=b'9'
    )
}

impl<'a> Parser<'a> {
    /// `opens_quotes` is false where `$'` and `$"` are plain text: in double quotes and here-documents.
    pub(super) fn dollar(
        &mut self,
        parts: &mut Vec<Part<'a>>,
        quoted: bool,
        opens_quotes: bool,
    ) -> Parsed<()> {
        self.at += 1;
        self.skip_continuations();
        let part = match self.peek() {
            Some(b'\'') if opens_quotes => return self.ansi_c(parts, quoted),
            Some(b'"') if opens_quotes => {
                self.note_bashism();
                return self.double_quoted(parts);
            }
            Some(b'(') => self.nested(|parser| match parser.double_parentheses()? {
                Some(expression) => Ok(Part::Arithmetic(Box::new(expression))),
                None => Ok(Part::Substitution {
                    body: parser.substitution_body()?,
                    quoted,
                }),
            })?,
            Some(b'[') => {
                self.at += 1;
                Part::Arithmetic(Box::new(self.nested(Self::subscript)?))
            }
            Some(b'{') => Part::Parameter(Box::new(
                self.nested(|parser| parser.braced_parameter(quoted))?,
            )),
            Some(byte) if is_special_parameter(byte) => {
                Part::Parameter(Box::new(Parameter::plain(self.take_char().into(), quoted)))
            }
            _ => match self.name() {
                name if !name.is_empty() => {
                    Part::Parameter(Box::new(Parameter::plain(name, quoted)))
                }
                _ if quoted => Part::Quoted("$".into()),
                _ => Part::Bare("$"),
            },
        };
        parts.push(part);
        Ok(())
    }

    fn ansi_c(&mut self, parts: &mut Vec<Part<'a>>, quoted: bool) -> Parsed<()> {
        self.note_bashism();
        self.at += 1;
        let start = self.at;
        loop {
            self.take_while(|byte| !matches!(byte, b'\'' | b'\\'));
            if !self.eat("\\") {
                break;
            }
            self.take_char();
        }
        let mut text = decode_escapes(self.since(start));
        // In `"${x:-$'…'}"` bash expands what the escapes spell, and there is no source to parse that from.
        if quoted && (text.contains('`') || text.contains("$(")) {
            return Err(self.unexpected());
        }
        // The shell's strings end at a NUL that an escape spells.
        if !self.since(start).contains('\0') {
            text.truncate(text.find('\0').unwrap_or(text.len()));
        }
        parts.push(Part::Quoted(text.into()));
        self.expect("'")
    }

    pub(super) fn process_substitution(&mut self) -> Parsed<Part<'a>> {
        let reads = self.take_char() == ">";
        Ok(Part::Process {
            body: self.nested(Self::substitution_body)?,
            reads,
        })
    }

    fn substitution_body(&mut self) -> Parsed<List<'a>> {
        let start = self.at;
        self.at += 1;
        // A newline in here does not start the here-documents of the enclosing line.
        let mut outer = std::mem::take(&mut self.documents);
        let was_inside = std::mem::replace(&mut self.in_substitution, true);
        let body = self.list();
        self.in_substitution = was_inside;
        outer.append(&mut self.documents);
        self.documents = outer;
        let body = body?;
        self.close(")", start)?;
        Ok(body)
    }

    /// `((…))`. Leaves the cursor alone if the text turns out to be nested subshells, as in `((a) )`.
    pub(super) fn double_parentheses(&mut self) -> Parsed<Option<Word<'a>>> {
        let (start, documents) = (self.at, self.documents.len());
        if !self.eat("(") {
            return Ok(None);
        }
        self.skip_continuations();
        if self.eat("(") {
            match self.arithmetic(b'(', ")") {
                Ok(expression) if self.eat(")") => return Ok(Some(expression)),
                Err(error) if matches!(error.problem, Problem::TooDeep) => return Err(error),
                _ => self.documents.truncate(documents),
            }
        }
        self.rewind(start)?;
        Ok(None)
    }

    /// The rest of `[…]`.
    pub(super) fn subscript(&mut self) -> Parsed<Word<'a>> {
        let word = self.arithmetic(b'[', "]")?;
        if self
            .since(word.span.start)
            .contains([' ', '\t', '\n', ';', '&', '|'])
        {
            self.note_bashism();
        }
        Ok(word)
    }

    fn arithmetic(&mut self, opener: u8, closer: &'static str) -> Parsed<Word<'a>> {
        let start = self.at;
        let (mut parts, mut open) = (Vec::new(), 0_usize);
        while let Some(byte) = self.peek() {
            let closes = self.looking_at(closer);
            if closes && open == 0 {
                break;
            }
            open = open + usize::from(byte == opener) - usize::from(closes);
            if open > MAX_DEPTH {
                return Err(SyntaxError {
                    at: self.at,
                    problem: Problem::TooDeep,
                });
            }
            self.part(&mut parts, true, |byte| {
                matches!(byte, b'(' | b')' | b'[' | b']')
            })?;
        }
        let span = Span::new(start, self.at);
        self.expect(closer)?;
        Ok(Word { parts, span })
    }

    fn braced_parameter(&mut self, quoted: bool) -> Parsed<Parameter<'a>> {
        self.at += 1;
        self.skip_continuations();
        let prefix = match self.rest() {
            // From bash 5.3, `${ command; }` runs the command.
            [b' ' | b'\t' | b'\n' | b'|', ..] => return Err(self.unexpected()),
            [_, b'}', ..] => Prefix::None,
            [b'#', ..] => Prefix::Length,
            [b'!', ..] => Prefix::Indirect,
            _ => Prefix::None,
        };
        self.at += usize::from(prefix != Prefix::None);
        let name: Cow<'a, str> = match self.peek() {
            Some(b'0'..=b'9') => self.take_while(|byte| byte.is_ascii_digit()).into(),
            Some(b'$') if matches!(self.peek_at(1), Some(b'(' | b'{' | b'\'')) => "".into(),
            Some(byte) if is_special_parameter(byte) => self.take_char().into(),
            _ => self.name(),
        };
        let index = if self.eat("[") {
            Some(self.subscript()?)
        } else {
            None
        };
        let operator = OPERATORS
            .into_iter()
            .find(|operator| self.eat(operator))
            .unwrap_or_default();
        let is_pattern = operator.starts_with(['#', '%', '/', '^', ',']);
        let operand = self.parameter_operand(operator == ":" || (quoted && !is_pattern))?;
        Ok(Parameter {
            name,
            index,
            prefix,
            operator,
            operand,
            quoted,
        })
    }

    fn parameter_operand(&mut self, quoted: bool) -> Parsed<Word<'a>> {
        let start = self.at;
        let mut parts = Vec::new();
        while self.peek().is_some_and(|byte| byte != b'}') {
            if !quoted && self.at_process_substitution() {
                parts.push(self.process_substitution()?);
            } else {
                self.part(&mut parts, quoted, |byte| {
                    matches!(byte, b'}' | b'<' | b'>')
                })?;
            }
        }
        let span = Span::new(start, self.at);
        self.expect("}")?;
        Ok(Word { parts, span })
    }
}
