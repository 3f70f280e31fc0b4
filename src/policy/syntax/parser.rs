//! The cursor, and the grammar of lists, pipelines and simple commands.

use std::borrow::Cow;

use super::redirect::PendingDocument;
use super::{
    Assignment, Command, Link, List, MAX_DEPTH, Parsed, Problem, Span, Step, SyntaxError, Word,
    is_name_byte,
};

const KEYWORDS: [&str; 21] = [
    "!", "{", "}", "[[", "]]", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "select", "then", "time", "until", "while",
];
const LONGEST_KEYWORD: usize = 8;
const CLOSERS: [&str; 8] = ["}", "do", "done", "elif", "else", "esac", "fi", "then"];

/// Reads bash syntax, one complete command at a time, as the shell itself does.
pub(in crate::policy) struct Parser<'a> {
    /// Cut short while a here-document's body is parsed, so that positions stay those of the whole text.
    pub(super) source: &'a str,
    pub(super) at: usize,
    pub(super) documents: Vec<PendingDocument<'a>>,
    pub(super) in_substitution: bool,
    /// More text may follow, so the end of this text does not close a here-document or a continued line.
    pub(super) partial: bool,
    /// Where the text first used syntax that a plain POSIX shell would split into other commands.
    pub(super) bashism: Option<usize>,
    depth: usize,
    rereads_left: usize,
}

impl<'a> Parser<'a> {
    /// `depth` is how deeply the text is nested already.
    pub fn new(source: &'a str, depth: usize) -> Self {
        Self {
            source,
            at: 0,
            documents: Vec::new(),
            in_substitution: false,
            partial: false,
            bashism: None,
            depth,
            rereads_left: 4 * source.len() + 4096,
        }
    }

    /// A parser for text that is still being typed.
    pub fn partial(source: &'a str) -> Self {
        Self {
            partial: true,
            ..Self::new(source, 0)
        }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn bashism(&self) -> Option<usize> {
        self.bashism
    }

    /// The commands up to the next newline that ends one, or `None` at the end of the text.
    pub fn next_line(&mut self) -> Parsed<Option<List<'a>>> {
        self.skip_lines()?;
        if self.peek().is_none() {
            return Ok(None);
        }
        let mut list = Vec::with_capacity(1);
        loop {
            self.and_or(&mut list)?;
            let separated = self.separator(&mut list);
            self.skip_blanks();
            match self.peek() {
                Some(b'\n') => break self.newline()?,
                None if self.partial => return Err(self.missing("")),
                None => break,
                Some(_) if separated => {}
                Some(_) => return Err(self.unexpected()),
            }
        }
        Ok(Some(list))
    }

    /// Drops the rest of the line after an error, as an interactive shell does.
    pub fn recover(&mut self) {
        self.documents.clear();
        self.at = (self.line_end(self.at) + 1).min(self.source.len());
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.source.as_bytes().get(self.at..).unwrap_or_default()
    }

    pub(super) fn peek(&self) -> Option<u8> {
        self.peek_at(0)
    }

    pub(super) fn peek_at(&self, offset: usize) -> Option<u8> {
        self.source.as_bytes().get(self.at + offset).copied()
    }

    pub(super) fn looking_at(&self, token: &str) -> bool {
        self.rest().starts_with(token.as_bytes())
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.looking_at(token);
        if found {
            self.at += token.len();
        }
        found
    }

    pub(super) fn expect(&mut self, token: &'static str) -> Parsed<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.wanted(token))
        }
    }

    /// Like [`Self::expect`], but an error at the end of the text points at the opener, which helps more.
    pub(super) fn close(&mut self, closer: &'static str, opened_at: usize) -> Parsed<()> {
        self.expect(closer).map_err(|error| match error.problem {
            Problem::Missing(_) => SyntaxError {
                at: opened_at,
                ..error
            },
            _ => error,
        })
    }

    pub(super) fn since(&self, start: usize) -> &'a str {
        self.source.get(start..self.at).unwrap_or_default()
    }

    pub(super) fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|&&byte| keep(byte)).count();
        self.since(start)
    }

    pub(super) fn take_char(&mut self) -> &'a str {
        let start = self.at;
        self.at = self.source.ceil_char_boundary(start + 1);
        self.since(start)
    }

    pub(super) fn line_end(&self, from: usize) -> usize {
        let rest = self.source.as_bytes().get(from..).unwrap_or_default();
        memchr::memchr(b'\n', rest).map_or(self.source.len(), |offset| from + offset)
    }

    pub(super) fn unexpected(&self) -> SyntaxError {
        self.wanted("")
    }

    pub(super) fn missing(&self, closer: &'static str) -> SyntaxError {
        SyntaxError {
            at: self.at,
            problem: Problem::Missing(closer.into()),
        }
    }

    fn wanted(&self, token: &'static str) -> SyntaxError {
        match self.peek() {
            Some(_) => SyntaxError {
                at: self.at,
                problem: Problem::Unexpected,
            },
            None => self.missing(token),
        }
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.descend()?;
        let parsed = parse(self);
        self.ascend();
        parsed
    }

    pub(super) fn descend(&mut self) -> Parsed<()> {
        if self.depth >= MAX_DEPTH {
            return Err(SyntaxError {
                at: self.at,
                problem: Problem::TooDeep,
            });
        }
        self.depth += 1;
        Ok(())
    }

    pub(super) fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// Goes back to read text a second way. Nested rereads multiply, hence the budget.
    pub(super) fn rewind(&mut self, to: usize) -> Parsed<()> {
        let left = self.rereads_left.checked_sub(self.at.saturating_sub(to));
        self.rereads_left = left.ok_or(SyntaxError {
            at: to,
            problem: Problem::TooDeep,
        })?;
        self.at = to;
        Ok(())
    }

    pub(super) fn note_bashism(&mut self) {
        self.bashism.get_or_insert(self.at);
    }

    pub(super) fn skip_continuations(&mut self) {
        while self.eat("\\\n") {}
    }

    /// Skips blanks and a comment, but not the newline after them.
    pub(super) fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'\\') if self.peek_at(1) == Some(b'\n') => self.at += 2,
                Some(b'#') => self.at = self.line_end(self.at),
                _ => return,
            }
        }
    }

    pub(super) fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.peek() == Some(b'\n') {
            self.newline()?;
            self.skip_blanks();
        }
        Ok(())
    }

    fn newline(&mut self) -> Parsed<()> {
        self.at += 1;
        self.read_documents()
    }

    /// A variable name, which like any token may be split across continued lines. Empty if there is none.
    pub(super) fn name(&mut self) -> Cow<'a, str> {
        if self.peek().is_some_and(|byte| byte.is_ascii_digit()) {
            return Cow::Borrowed("");
        }
        let mut name = Cow::Borrowed(self.take_while(is_name_byte));
        while !name.is_empty() && self.eat("\\\n") {
            name.to_mut().push_str(self.take_while(is_name_byte));
        }
        name
    }

    /// The reserved word at the cursor and the position after it.
    pub(super) fn keyword(&self) -> Option<(&'static str, usize)> {
        let (mut word, mut length, mut offset) = ([0; LONGEST_KEYWORD], 0, 0);
        while let Some(byte) = self.peek_at(offset).filter(|&byte| !is_delimiter(byte)) {
            if byte == b'\\' && self.peek_at(offset + 1) == Some(b'\n') {
                offset += 2;
                continue;
            }
            *word.get_mut(length)? = byte;
            length += 1;
            offset += 1;
        }
        let keyword = KEYWORDS
            .iter()
            .find(|keyword| keyword.as_bytes() == &word[..length])?;
        Some((keyword, self.at + offset))
    }

    pub(super) fn eat_keyword(&mut self, wanted: &str) -> bool {
        self.keyword()
            .filter(|(keyword, _)| *keyword == wanted)
            .map(|(_, end)| self.at = end)
            .is_some()
    }

    pub(super) fn expect_keyword(&mut self, wanted: &'static str) -> Parsed<()> {
        if self.eat_keyword(wanted) {
            Ok(())
        } else {
            Err(self.wanted(wanted))
        }
    }

    /// Eats `token` only if it is a whole word.
    pub(super) fn eat_word(&mut self, token: &str) -> bool {
        self.peek_at(token.len()).is_none_or(is_delimiter) && self.eat(token)
    }

    /// Commands up to whatever closes the enclosing construct, which is left for the caller.
    pub(super) fn list(&mut self) -> Parsed<List<'a>> {
        let mut list = Vec::with_capacity(1);
        loop {
            self.skip_lines()?;
            let closed = matches!(self.peek(), None | Some(b')' | b';'));
            if closed
                || self
                    .keyword()
                    .is_some_and(|(keyword, _)| CLOSERS.contains(&keyword))
            {
                return Ok(list);
            }
            self.and_or(&mut list)?;
            if !self.separator(&mut list) && self.peek() != Some(b'\n') {
                return Ok(list);
            }
        }
    }

    fn separator(&mut self, list: &mut List<'a>) -> bool {
        if self.looking_at(";;") || self.looking_at(";&") {
            return false;
        }
        if self.eat("&") {
            link_last(list, Link::Background);
            return true;
        }
        self.eat(";")
    }

    fn and_or(&mut self, list: &mut List<'a>) -> Parsed<()> {
        let mut starts_pipeline = true;
        loop {
            let bare_prefix = starts_pipeline
                && self.pipeline_prefix()
                && matches!(self.peek(), None | Some(b'\n' | b';' | b')'));
            list.push(if bare_prefix {
                self.finish_step(self.at, Command::Group(Vec::new()))
            } else {
                self.step()?
            });
            self.skip_blanks();
            if self.eat("&&") || self.eat("||") {
                link_last(list, Link::Conditional);
                starts_pipeline = true;
            } else if self.eat("|&") || self.eat("|") {
                link_last(list, Link::Pipe);
                starts_pipeline = false;
            } else {
                return Ok(());
            }
            self.skip_lines()?;
        }
    }

    /// Skips `!` and `time`, which change nothing about what runs.
    fn pipeline_prefix(&mut self) -> bool {
        let start = self.at;
        while let Some((keyword @ ("!" | "time"), end)) = self.keyword() {
            let before = std::mem::replace(&mut self.at, end);
            self.skip_blanks();
            if keyword == "time" {
                for option in ["-p", "--"] {
                    self.eat_word(option);
                    self.skip_blanks();
                }
                // Other options belong to the program of that name, which is a wrapper like any other.
                if self.peek() == Some(b'-') {
                    self.at = before;
                    break;
                }
            }
        }
        self.at > start
    }

    pub(super) fn finish_step(&self, start: usize, command: Command<'a>) -> Step<'a> {
        Step {
            command,
            redirects: Vec::new(),
            link: Link::Sequence,
            span: Span::new(start, self.at),
        }
    }

    pub(super) fn step(&mut self) -> Parsed<Step<'a>> {
        let start = self.at;
        let Some(command) = self.compound()? else {
            return self.simple();
        };
        let mut step = self.finish_step(start, command);
        self.skip_blanks();
        while let Some(redirect) = self.redirect()? {
            step.span.end = self.at;
            step.redirects.push(redirect);
            self.skip_blanks();
        }
        Ok(step)
    }

    fn simple(&mut self) -> Parsed<Step<'a>> {
        let mut span = Span::new(self.at, self.at);
        let (mut assignments, mut words, mut redirects) =
            (Vec::new(), Vec::<Word<'a>>::with_capacity(2), Vec::new());
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if self.at_word() {
                match if words.is_empty() {
                    self.assignment()?
                } else {
                    None
                } {
                    Some(assignment) => assignments.push(assignment),
                    None => words.push(self.word()?),
                }
            } else if self.peek() == Some(b'(')
                && words.len() == 1
                && assignments.is_empty()
                && redirects.is_empty()
            {
                let function = self.nested(|parser| parser.function_named(span))?;
                return Ok(self.finish_step(span.start, function));
            } else if span.is_empty() {
                return Err(self.unexpected());
            } else {
                let command = Command::Simple { assignments, words };
                return Ok(Step {
                    command,
                    redirects,
                    link: Link::Sequence,
                    span,
                });
            }
            span.end = self.at;
            self.skip_blanks();
        }
    }

    fn assignment(&mut self) -> Parsed<Option<Assignment<'a>>> {
        let start = self.at;
        let name = self.name();
        if name.is_empty() {
            return Ok(None);
        }
        let index = if self.eat("[") {
            Some(self.nested(Self::subscript)?)
        } else {
            None
        };
        self.skip_continuations();
        let append = self.eat("+=");
        if !append && !self.eat("=") {
            self.rewind(start)?;
            return Ok(None);
        }
        let value = self.assigned_value()?;
        Ok(Some(Assignment {
            name,
            index,
            append,
            value,
            span: Span::new(start, self.at),
        }))
    }
}

pub(in crate::policy) fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word)
}

pub(super) fn is_delimiter(byte: u8) -> bool {
    matches!(
        byte,
        b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>'
    )
}

fn link_last(list: &mut List<'_>, link: Link) {
    if let Some(last) = list.last_mut() {
        last.link = link;
    }
}
