//! Everything that begins with `$`, and process substitution.

use std::borrow::Cow;
use std::mem;

use super::word::Quoting;
use super::{
    List, MAX_DEPTH, Parameter, Parsed, Parser, Part, Parts, Prefix, Problem, Word, decode_escapes,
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
    pub(super) fn dollar(&mut self, parts: &mut Parts<'a>, quoting: Quoting) -> Parsed<()> {
        self.at += 1;
        self.skip_continuations();
        let part = match self.peek() {
            Some(b'\'') if quoting.opens_quotes() => self.ansi_c_quoted(quoting)?,
            Some(b'"') if quoting.opens_quotes() => {
                self.note_bashism();
                return self.double_quoted(parts);
            }
            Some(b'(') => self.nested(|parser| parser.arithmetic_or_substitution(quoting))?,
            Some(b'[') => {
                self.at += 1;
                Part::Arithmetic(self.nested(Self::subscript)?)
            }
            Some(b'{') => self.nested(|parser| parser.braced_parameter(quoting))?,
            _ => self.plain_parameter(quoting)?,
        };
        self.push_part(parts, part)
    }

    /// The rest of `$name`, or a `$` that stands for itself.
    fn plain_parameter(&mut self, quoting: Quoting) -> Parsed<Part<'a>> {
        let name = if self.peek().is_some_and(is_special_parameter) {
            self.take_char().into()
        } else {
            self.name()
        };
        if name.is_empty() {
            return Ok(quoting.text("$"));
        }
        let parameter = Parameter::plain(name, quoting.is_quoted());
        Ok(Part::Parameter(self.boxed(parameter)?))
    }

    /// The rest of `$'…'`.
    fn ansi_c_quoted(&mut self, quoting: Quoting) -> Parsed<Part<'a>> {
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
        let written = self.since(start);
        let mut text = decode_escapes(written);
        // In `"${x:-$'…'}"` bash expands what the escapes spell, and there is no source to parse
        // that from.
        if quoting.is_quoted() && (text.contains('`') || text.contains("$(")) {
            return Err(self.unexpected());
        }
        // The shell's strings end at a NUL that an escape spells.
        if !written.contains('\0')
            && let Some(end) = text.find('\0')
        {
            text.truncate(end);
        }
        self.expect("'")?;
        self.count_node::<String>()?;
        Ok(Part::Quoted(text.into()))
    }

    fn arithmetic_or_substitution(&mut self, quoting: Quoting) -> Parsed<Part<'a>> {
        if let Some(expression) = self.double_parentheses()? {
            return Ok(Part::Arithmetic(Box::new(expression)));
        }
        Ok(Part::Substitution {
            body: self.substitution_body()?,
            quoted: quoting.is_quoted(),
        })
    }

    pub(super) fn process_substitution(&mut self, parts: &mut Parts<'a>) -> Parsed<()> {
        let reads = self.take_char() == ">";
        let body = self.nested(Self::substitution_body)?;
        self.push_part(parts, Part::Process { body, reads })
    }

    fn substitution_body(&mut self) -> Parsed<List<'a>> {
        let opened_at = self.at;
        self.at += 1;
        // A newline in here does not start the here-documents of the enclosing line.
        let mut documents = mem::take(&mut self.documents);
        let was_inside = mem::replace(&mut self.in_substitution, true);
        let body = self.list();
        self.in_substitution = was_inside;
        documents.append(&mut self.documents);
        self.documents = documents;
        let body = body?;
        self.close(")", opened_at)?;
        Ok(body)
    }

    /// `((…))`. Leaves the cursor alone if the text turns out to be nested subshells, as in
    /// `((a) )`.
    pub(super) fn double_parentheses(&mut self) -> Parsed<Option<Word<'a>>> {
        let start = self.at;
        let documents_before = self.documents.len();
        if !self.eat("(") {
            return Ok(None);
        }
        self.skip_continuations();
        if self.eat("(") {
            match self.arithmetic(b'(', ")") {
                Ok(expression) if self.peek() == Some(b')') => {
                    self.at += 1;
                    return Ok(Some(expression));
                }
                Err(error) if matches!(error.problem, Problem::TooDeep | Problem::TooLarge) => {
                    return Err(error);
                }
                _ => self.documents.truncate(documents_before),
            }
        }
        self.rewind(start)?;
        Ok(None)
    }

    /// The rest of `[…]`.
    pub(super) fn subscript(&mut self) -> Parsed<Box<Word<'a>>> {
        let word = self.arithmetic(b'[', "]")?;
        let written = word.span.of(self.source);
        if written.contains([' ', '\t', '\n', ';', '&', '|']) {
            self.note_bashism();
        }
        Ok(Box::new(word))
    }

    /// An expression, and the `closer` that no `opener` in it pairs with.
    fn arithmetic(&mut self, opener: u8, closer: &'static str) -> Parsed<Word<'a>> {
        let is_bracket = |byte| matches!(byte, b'(' | b')' | b'[' | b']');
        let start = self.at;
        let mut parts = Parts::default();
        let mut open = 0_usize;
        while let Some(byte) = self.peek() {
            if byte == opener {
                open += 1;
            } else if self.looking_at(closer) {
                if open == 0 {
                    break;
                }
                open -= 1;
            }
            if open > MAX_DEPTH {
                return Err(Problem::TooDeep.at(self.at));
            }
            self.part(&mut parts, Quoting::Operand, is_bracket)?;
        }
        let span = self.span_since(start);
        self.expect(closer)?;
        self.finish_word(parts, span)
    }

    /// The rest of `${…}`, from the opening brace.
    fn braced_parameter(&mut self, quoting: Quoting) -> Parsed<Part<'a>> {
        self.at += 1;
        self.skip_continuations();
        let prefix = self.parameter_prefix()?;
        let name = self.parameter_name();
        let mut index = None;
        if self.eat("[") {
            index = Some(self.subscript()?);
        }
        let operator = self.eat_any(&OPERATORS).unwrap_or_default();
        let is_pattern = operator.starts_with(['#', '%', '/', '^', ',']);
        let is_arithmetic = operator == ":";
        let operand = if is_arithmetic || (quoting.is_quoted() && !is_pattern) {
            self.parameter_operand(Quoting::Operand)?
        } else {
            self.parameter_operand(Quoting::None)?
        };
        let parameter = Parameter {
            name,
            index,
            prefix,
            operator,
            operand,
            quoted: quoting.is_quoted(),
        };
        Ok(Part::Parameter(self.boxed(parameter)?))
    }

    fn parameter_prefix(&mut self) -> Parsed<Prefix> {
        let prefix = match self.rest() {
            // From bash 5.3, `${ command; }` runs the command.
            [b' ' | b'\t' | b'\n' | b'|', ..] => return Err(self.unexpected()),
            // In `${#}` and `${!}`, the sign is the name.
            [_, b'}', ..] => Prefix::None,
            [b'#', ..] => Prefix::Length,
            [b'!', ..] => Prefix::Indirect,
            _ => Prefix::None,
        };
        if prefix != Prefix::None {
            self.at += 1;
        }
        Ok(prefix)
    }

    fn parameter_name(&mut self) -> Cow<'a, str> {
        match self.rest() {
            [b'0'..=b'9', ..] => self.take_while(|byte| byte.is_ascii_digit()).into(),
            [b'$', b'(' | b'{' | b'\'', ..] => "".into(),
            &[byte, ..] if is_special_parameter(byte) => self.take_char().into(),
            _ => self.name(),
        }
    }

    /// What follows the operator, and the closing brace.
    fn parameter_operand(&mut self, quoting: Quoting) -> Parsed<Word<'a>> {
        let stops = |byte| matches!(byte, b'}' | b'<' | b'>');
        let start = self.at;
        let mut parts = Parts::default();
        while self.peek().is_some_and(|byte| byte != b'}') {
            if !quoting.is_quoted() && self.at_process_substitution() {
                self.process_substitution(&mut parts)?;
            } else {
                self.part(&mut parts, quoting, stops)?;
            }
        }
        let span = self.span_since(start);
        self.expect("}")?;
        // The word is counted as part of its parameter.
        parts.shrink_to_fit();
        Ok(Word { parts, span })
    }
}
