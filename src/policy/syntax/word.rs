//! Words and their quoting.

use super::parser::is_delimiter;
use super::{Parsed, Parser, Part, Span, Word, is_name};

/// Which closer ends a run of text in which only expansions and backslashes are special.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Double,
    Document,
}

impl<'a> Parser<'a> {
    pub(super) fn at_word(&self) -> bool {
        self.peek().is_some_and(|byte| !is_delimiter(byte)) || self.at_process_substitution()
    }

    pub(super) fn at_process_substitution(&self) -> bool {
        matches!(self.rest(), [b'<' | b'>', b'(', ..])
    }

    pub(super) fn required_word(&mut self) -> Parsed<Word<'a>> {
        self.skip_blanks();
        if self.at_word() {
            self.word()
        } else {
            Err(self.unexpected())
        }
    }

    pub(super) fn word(&mut self) -> Parsed<Word<'a>> {
        let start = self.at;
        let mut parts = Vec::with_capacity(1);
        while let Some(byte) = self.peek() {
            if !is_delimiter(byte) {
                self.part(&mut parts, false, is_delimiter)?;
            } else if self.at_process_substitution() {
                parts.push(self.process_substitution()?);
            } else if byte != b'(' {
                break;
            } else if matches!(parts.last(), Some(Part::Bare(text)) if text.ends_with(['?', '*', '+', '@', '!']))
            {
                self.nested(|parser| parser.pattern_group(&mut parts))?;
            } else if matches!(parts[..], [Part::Bare(text)] if opens_array(text)) {
                parts.push(self.nested(Self::array)?);
            } else {
                break;
            }
        }
        Ok(Word {
            parts,
            span: Span::new(start, self.at),
        })
    }

    /// What follows `name=`.
    pub(super) fn assigned_value(&mut self) -> Parsed<Word<'a>> {
        let start = self.at;
        if self.peek() != Some(b'(') {
            return self.word();
        }
        let mut parts = vec![self.nested(Self::array)?];
        parts.append(&mut self.word()?.parts);
        Ok(Word {
            parts,
            span: Span::new(start, self.at),
        })
    }

    fn array(&mut self) -> Parsed<Part<'a>> {
        self.at += 1;
        let mut elements = Vec::new();
        self.skip_lines()?;
        while self.at_word() {
            elements.push(self.word()?);
            self.skip_lines()?;
        }
        self.expect(")")?;
        Ok(Part::Array(elements))
    }

    /// The right side of `=~`, where `|` and parentheses belong to the word.
    pub(super) fn regex_word(&mut self) -> Parsed<Word<'a>> {
        let start = self.at;
        let mut parts = Vec::new();
        loop {
            match self.peek() {
                Some(b'(') => self.nested(|parser| parser.pattern_group(&mut parts))?,
                Some(b'|') => parts.push(Part::Bare(self.take_char())),
                _ if self.at_word() => parts.append(&mut self.word()?.parts),
                _ => {
                    return Ok(Word {
                        parts,
                        span: Span::new(start, self.at),
                    });
                }
            }
        }
    }

    /// The parentheses of an extended glob or a regular expression.
    fn pattern_group(&mut self, parts: &mut Vec<Part<'a>>) -> Parsed<()> {
        let mut open = 0_usize;
        loop {
            match self.peek() {
                None => return Err(self.missing(")")),
                Some(_) if self.at_process_substitution() => {
                    parts.push(self.process_substitution()?)
                }
                Some(byte @ (b'(' | b')')) => {
                    parts.push(Part::Bare(self.take_char()));
                    open = if byte == b'(' { open + 1 } else { open - 1 };
                    if open == 0 {
                        return Ok(());
                    }
                }
                Some(_) => self.part(parts, false, is_delimiter)?,
            }
        }
    }

    /// Reads one quotation, one expansion, or text up to a byte for which `stops` holds; always at least a character.
    ///
    /// With `quoted`, as in `"${x:-…}"` and arithmetic, single quotes still pair up but do not stop expansion.
    pub(super) fn part(
        &mut self,
        parts: &mut Vec<Part<'a>>,
        quoted: bool,
        stops: fn(u8) -> bool,
    ) -> Parsed<()> {
        match self.peek() {
            Some(b'\\') => {
                self.at += 1;
                match self.take_char() {
                    "\n" => {}
                    "" => parts.push(Part::Quoted("\\".into())),
                    escaped => parts.push(Part::Quoted(escaped.into())),
                }
            }
            Some(b'\'') => {
                self.at += 1;
                let start = self.at;
                let text = self.take_while(|byte| byte != b'\'');
                self.close("'", start - 1)?;
                if quoted {
                    self.note_bashism();
                    parts.push(Part::Quoted("'".into()));
                    self.reread(Span::new(start, start + text.len()), |parser| {
                        parser.document_text(parts)
                    })?;
                    parts.push(Part::Quoted("'".into()));
                } else {
                    parts.push(Part::Quoted(text.into()));
                }
            }
            Some(b'"') => self.double_quoted(parts)?,
            Some(b'$') => self.dollar(parts, quoted, true)?,
            Some(b'`') => parts.push(self.backticks(quoted, false)?),
            _ => {
                let start = self.at;
                self.take_char();
                self.take_while(|byte| {
                    !stops(byte) && !matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`')
                });
                let text = self.since(start);
                parts.push(if quoted {
                    Part::Quoted(text.into())
                } else {
                    Part::Bare(text)
                });
            }
        }
        Ok(())
    }

    pub(super) fn double_quoted(&mut self, parts: &mut Vec<Part<'a>>) -> Parsed<()> {
        let (start, before) = (self.at, parts.len());
        self.at += 1;
        self.quoted_text(parts, Quoting::Double)?;
        if parts.len() == before {
            parts.push(Part::Quoted("".into()));
        }
        self.close("\"", start)
    }

    pub(super) fn document_text(&mut self, parts: &mut Vec<Part<'a>>) -> Parsed<()> {
        self.quoted_text(parts, Quoting::Document)
    }

    /// All of the text as one word, expanded the way a here-document is.
    pub(in crate::policy) fn into_document(mut self) -> Parsed<Word<'a>> {
        let mut parts = Vec::new();
        self.document_text(&mut parts)?;
        Ok(Word {
            parts,
            span: Span::new(0, self.at),
        })
    }

    fn quoted_text(&mut self, parts: &mut Vec<Part<'a>>, quoting: Quoting) -> Parsed<()> {
        let is_special = |byte| {
            matches!(byte, b'\\' | b'$' | b'`') || (byte == b'"' && quoting == Quoting::Double)
        };
        loop {
            let text = self.take_while(|byte| !is_special(byte));
            if !text.is_empty() {
                parts.push(Part::Quoted(text.into()));
            }
            match self.peek() {
                Some(b'$') => self.dollar(parts, true, false)?,
                Some(b'`') => parts.push(self.backticks(true, quoting == Quoting::Double)?),
                Some(b'\\') if self.eat("\\\n") => {}
                Some(b'\\') => {
                    self.at += usize::from(self.peek_at(1).is_some_and(is_special));
                    parts.push(Part::Quoted(self.take_char().into()));
                }
                _ => return Ok(()),
            }
        }
    }

    fn backticks(&mut self, quoted: bool, in_double_quotes: bool) -> Parsed<Part<'a>> {
        let (start, mut source) = (self.at, String::new());
        self.at += 1;
        loop {
            source.push_str(self.take_while(|byte| !matches!(byte, b'`' | b'\\')));
            if !self.eat("\\") {
                self.close("`", start)?;
                return Ok(Part::Backticks {
                    source: source.into(),
                    quoted,
                });
            }
            match self.take_char() {
                "\n" => {}
                escaped @ ("$" | "`" | "\\") => source.push_str(escaped),
                "\"" if in_double_quotes => source.push('"'),
                other => source.extend(["\\", other]),
            }
        }
    }
}

/// `declare list=(…)` and its kin take an array where other commands could not.
fn opens_array(text: &str) -> bool {
    text.strip_suffix('=')
        .is_some_and(|name| is_name(name.strip_suffix('+').unwrap_or(name)))
}
