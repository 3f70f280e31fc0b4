//! Words and their quoting.

use std::borrow::Cow;

use super::parser::is_delimiter;
use super::{Parsed, Parser, Part, Parts, Span, Word, compact, is_name};

/// What surrounds the text being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    None,
    /// As in `"${x:-…}"` and arithmetic: single quotes still pair up, but do not stop expansion.
    Operand,
    /// Only expansions, backslashes and the closing quote are special.
    Double,
    /// Only expansions and backslashes are special.
    Document,
}

impl Quoting {
    /// Whether what an expansion yields is kept from being split.
    pub fn is_quoted(self) -> bool {
        self != Self::None
    }

    /// Whether `$'` and `$"` begin a quotation, and are not plain text.
    pub fn opens_quotes(self) -> bool {
        matches!(self, Self::None | Self::Operand)
    }

    /// The part for plain text in these surroundings.
    pub fn text(self, text: &str) -> Part<'_> {
        match self {
            Self::None => Part::Bare(text),
            _ => Part::Quoted(text.into()),
        }
    }
}

impl<'a> Parser<'a> {
    pub(super) fn at_word(&self) -> bool {
        self.peek().is_some_and(|byte| !is_delimiter(byte)) || self.at_process_substitution()
    }

    pub(super) fn at_process_substitution(&self) -> bool {
        matches!(self.rest(), [b'<' | b'>', b'(', ..])
    }

    pub(super) fn push_part(&mut self, parts: &mut Parts<'a>, part: Part<'a>) -> Parsed<()> {
        let before = parts.len();
        parts.push(part);
        // A first part is stored in its word.
        if before > 0 && parts.len() > before {
            self.count_node::<Part<'_>>()?;
        }
        Ok(())
    }

    pub(super) fn push_quoted(
        &mut self,
        parts: &mut Parts<'a>,
        text: impl Into<Cow<'a, str>>,
    ) -> Parsed<()> {
        self.push_part(parts, Part::Quoted(text.into()))
    }

    pub(super) fn finish_word(&mut self, mut parts: Parts<'a>, span: Span) -> Parsed<Word<'a>> {
        self.count_node::<Word<'_>>()?;
        parts.shrink_to_fit();
        Ok(Word { parts, span })
    }

    pub(super) fn required_word(&mut self) -> Parsed<Word<'a>> {
        self.skip_blanks();
        if !self.at_word() {
            return Err(self.unexpected());
        }
        self.word()
    }

    pub(super) fn word(&mut self) -> Parsed<Word<'a>> {
        let start = self.at;
        let mut parts = Parts::default();
        while let Some(byte) = self.peek() {
            if !is_delimiter(byte) {
                self.part(&mut parts, Quoting::None, is_delimiter)?;
            } else if self.at_process_substitution() {
                self.process_substitution(&mut parts)?;
            } else if byte == b'(' && opens_extended_glob(&parts) {
                self.nested(|parser| parser.pattern_group(&mut parts))?;
            } else if byte == b'(' && opens_array(&parts) {
                self.nested(|parser| parser.array(&mut parts))?;
            } else {
                break;
            }
        }
        self.finish_word(parts, self.span_since(start))
    }

    /// What follows `name=`.
    pub(super) fn assigned_value(&mut self) -> Parsed<Word<'a>> {
        if self.peek() != Some(b'(') {
            return self.word();
        }
        let start = self.at;
        let mut parts = Parts::default();
        self.nested(|parser| parser.array(&mut parts))?;
        parts.append(self.word()?.parts);
        self.finish_word(parts, self.span_since(start))
    }

    fn array(&mut self, parts: &mut Parts<'a>) -> Parsed<()> {
        self.at += 1;
        let mut elements = Vec::new();
        self.skip_lines()?;
        while self.at_word() {
            elements.push(self.word()?);
            self.skip_lines()?;
        }
        self.expect(")")?;
        self.push_part(parts, Part::Array(compact(elements)))
    }

    /// The right side of `=~`, where `|` and parentheses belong to the word.
    pub(super) fn regex_word(&mut self) -> Parsed<Word<'a>> {
        let start = self.at;
        let mut parts = Parts::default();
        loop {
            match self.peek() {
                Some(b'(') => self.nested(|parser| parser.pattern_group(&mut parts))?,
                Some(b'|') => self.bare_character(&mut parts)?,
                _ if self.at_word() => parts.append(self.word()?.parts),
                _ => return self.finish_word(parts, self.span_since(start)),
            }
        }
    }

    /// The parentheses of an extended glob or a regular expression.
    fn pattern_group(&mut self, parts: &mut Parts<'a>) -> Parsed<()> {
        let mut open = 0_usize;
        loop {
            match self.peek() {
                None => return Err(self.wanted(")")),
                Some(_) if self.at_process_substitution() => self.process_substitution(parts)?,
                Some(b'(') => {
                    self.bare_character(parts)?;
                    open += 1;
                }
                Some(b')') => {
                    self.bare_character(parts)?;
                    open -= 1;
                    if open == 0 {
                        return Ok(());
                    }
                }
                Some(_) => self.part(parts, Quoting::None, is_delimiter)?,
            }
        }
    }

    fn bare_character(&mut self, parts: &mut Parts<'a>) -> Parsed<()> {
        let character = self.take_char();
        self.push_part(parts, Part::Bare(character))
    }

    /// Reads one quotation, one expansion, or text up to a byte for which `stops` holds; always at
    /// least a character.
    pub(super) fn part(
        &mut self,
        parts: &mut Parts<'a>,
        quoting: Quoting,
        stops: fn(u8) -> bool,
    ) -> Parsed<()> {
        match self.peek() {
            Some(b'\\') => self.escaped_character(parts),
            Some(b'\'') => self.single_quoted(parts, quoting),
            Some(b'"') => self.double_quoted(parts),
            Some(b'$') => self.dollar(parts, quoting),
            Some(b'`') => self.backticks(parts, quoting),
            _ => {
                let start = self.at;
                let is_special = |byte| matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`');
                self.take_char();
                self.take_while(|byte| !stops(byte) && !is_special(byte));
                self.push_part(parts, quoting.text(self.since(start)))
            }
        }
    }

    fn escaped_character(&mut self, parts: &mut Parts<'a>) -> Parsed<()> {
        self.at += 1;
        match self.take_char() {
            "\n" => Ok(()),
            "" => self.push_quoted(parts, "\\"),
            escaped => self.push_quoted(parts, escaped),
        }
    }

    fn single_quoted(&mut self, parts: &mut Parts<'a>, quoting: Quoting) -> Parsed<()> {
        let opened_at = self.at;
        self.at += 1;
        let text = self.take_while(|byte| byte != b'\'');
        let inside = self.span_since(opened_at + 1);
        self.close("'", opened_at)?;
        if !quoting.is_quoted() {
            return self.push_quoted(parts, text);
        }
        self.note_bashism();
        self.push_quoted(parts, "'")?;
        self.expand_passed_text(inside, parts)?;
        self.push_quoted(parts, "'")
    }

    pub(super) fn double_quoted(&mut self, parts: &mut Parts<'a>) -> Parsed<()> {
        let opened_at = self.at;
        let parts_before = parts.len();
        self.at += 1;
        self.quoted_text(parts, Quoting::Double)?;
        // Even empty quotes make a word.
        if parts.len() == parts_before {
            self.push_quoted(parts, "")?;
        }
        self.close("\"", opened_at)
    }

    /// Reads to the end of double quotes or of a here-document's body.
    pub(super) fn quoted_text(&mut self, parts: &mut Parts<'a>, quoting: Quoting) -> Parsed<()> {
        let is_special = |byte| {
            matches!(byte, b'\\' | b'$' | b'`') || (byte == b'"' && quoting == Quoting::Double)
        };
        loop {
            let text = self.take_while(|byte| !is_special(byte));
            if !text.is_empty() {
                self.push_quoted(parts, text)?;
            }
            match self.peek() {
                Some(b'$') => self.dollar(parts, quoting)?,
                Some(b'`') => self.backticks(parts, quoting)?,
                Some(b'\\') if self.peek_at(1) == Some(b'\n') => self.at += 2,
                Some(b'\\') => {
                    // Before any other character, the backslash stands for itself.
                    if self.peek_at(1).is_some_and(is_special) {
                        self.at += 1;
                    }
                    let character = self.take_char();
                    self.push_quoted(parts, character)?;
                }
                _ => return Ok(()),
            }
        }
    }

    fn backticks(&mut self, parts: &mut Parts<'a>, quoting: Quoting) -> Parsed<()> {
        let opened_at = self.at;
        let mut source = String::new();
        self.at += 1;
        loop {
            source.push_str(self.take_while(|byte| !matches!(byte, b'`' | b'\\')));
            if !self.eat("\\") {
                break;
            }
            match self.take_char() {
                "\n" => {}
                escaped @ ("$" | "`" | "\\") => source.push_str(escaped),
                "\"" if quoting == Quoting::Double => source.push('"'),
                other => source.extend(["\\", other]),
            }
        }
        self.close("`", opened_at)?;
        self.count_node::<Box<str>>()?;
        let part = Part::Backticks {
            source: source.into(),
            quoted: quoting.is_quoted(),
        };
        self.push_part(parts, part)
    }
}

/// Whether a parenthesis after these parts begins a group such as `@(a|b)`.
fn opens_extended_glob(parts: &[Part<'_>]) -> bool {
    matches!(parts.last(), Some(Part::Bare(text)) if text.ends_with(['?', '*', '+', '@', '!']))
}

/// `declare list=(…)` and its kin take an array where other commands could not.
fn opens_array(parts: &[Part<'_>]) -> bool {
    let [Part::Bare(text)] = parts else {
        return false;
    };
    let name = text.strip_suffix("+=").or_else(|| text.strip_suffix('='));
    name.is_some_and(is_name)
}
