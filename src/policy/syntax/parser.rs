//! The parser's cursor, its tokens and its limits. The grammar is in the modules beside this one.

use std::borrow::Cow;

use super::document::PendingDocument;
use super::{MAX_DEPTH, MAX_MEMORY_BYTES, Parsed, Problem, Span, SyntaxError, is_name_byte};

const LONGEST_KEYWORD: usize = 8;

/// How much text may be read a second time: this many bytes for each of the text's, and a few more.
const REREADS_PER_BYTE: usize = 4;
const BASE_REREADS: usize = 4096;

/// About what the allocator adds to each allocation.
const ALLOCATION_OVERHEAD: usize = 16;

/// Reads bash syntax, one complete command at a time, as the shell itself does.
pub(in crate::policy) struct Parser<'a> {
    /// Cut short while a here-document's body is parsed, so that positions stay those of the whole
    /// text.
    pub(super) source: &'a str,
    pub(super) at: usize,
    pub(super) documents: Vec<PendingDocument<'a>>,
    pub(super) in_substitution: bool,
    /// More text may follow, so the end of this text does not close a here-document or a continued
    /// line.
    pub(super) partial: bool,
    /// The cursor is between two commands of a long line.
    pub(super) is_mid_line: bool,
    /// The memory that the tree being built takes, estimated on the high side.
    pub(super) tree_bytes: usize,
    pub(super) rereads_left: usize,
    max_tree_bytes: usize,
    /// Where the text first used syntax that a plain POSIX shell would split into other commands.
    bashism: Option<usize>,
    depth: usize,
}

/// A reserved word at the cursor.
#[derive(Clone, Copy)]
pub(super) struct Keyword {
    pub word: &'static str,
    /// The position after it.
    pub end: usize,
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
            is_mid_line: false,
            tree_bytes: 0,
            rereads_left: REREADS_PER_BYTE * source.len() + BASE_REREADS,
            max_tree_bytes: MAX_MEMORY_BYTES,
            bashism: None,
            depth,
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

    /// Sets how much memory each further tree may take.
    pub fn limit_tree(&mut self, bytes: usize) {
        self.max_tree_bytes = bytes;
    }

    /// How much memory the last tree takes.
    pub fn tree_bytes(&self) -> usize {
        self.tree_bytes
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
        // Most tokens that are tried are not there, and their first byte shows that at less cost.
        self.peek() == token.bytes().next() && self.rest().starts_with(token.as_bytes())
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.looking_at(token);
        if found {
            self.at += token.len();
        }
        found
    }

    /// Eats the first of `tokens` that is at the cursor.
    pub(super) fn eat_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        let token = tokens.iter().find(|token| self.looking_at(token))?;
        self.at += token.len();
        Some(token)
    }

    /// Eats `token` only if it is a whole word.
    pub(super) fn eat_word(&mut self, token: &str) -> bool {
        self.peek_at(token.len()).is_none_or(is_delimiter) && self.eat(token)
    }

    pub(super) fn expect(&mut self, token: &'static str) -> Parsed<()> {
        if self.eat(token) {
            Ok(())
        } else {
            Err(self.wanted(token))
        }
    }

    /// Like [`Self::expect`], but an error at the end of the text points at the opener, which helps
    /// more.
    pub(super) fn close(&mut self, closer: &'static str, opened_at: usize) -> Parsed<()> {
        if self.peek().is_none() {
            return Err(Problem::Missing(closer.into()).at(opened_at));
        }
        self.expect(closer)
    }

    pub(super) fn span_since(&self, start: usize) -> Span {
        Span::new(start, self.at)
    }

    pub(super) fn since(&self, start: usize) -> &'a str {
        self.span_since(start).of(self.source)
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
        match memchr::memchr(b'\n', rest) {
            Some(offset) => from + offset,
            None => self.source.len(),
        }
    }

    pub(super) fn unexpected(&self) -> SyntaxError {
        self.wanted("")
    }

    /// The error for finding something other than `token`, or nothing.
    pub(super) fn wanted(&self, token: &'static str) -> SyntaxError {
        match self.peek() {
            Some(_) => Problem::Unexpected.at(self.at),
            None => Problem::Missing(token.into()).at(self.at),
        }
    }

    /// Counts one more `Node` in the tree, with the spare capacity that its list has while it
    /// grows.
    pub(super) fn count_node<Node>(&mut self) -> Parsed<()> {
        self.tree_bytes += size_of::<Node>() * 3 / 2 + ALLOCATION_OVERHEAD;
        if self.tree_bytes > self.max_tree_bytes {
            return Err(Problem::TooLarge.at(self.at));
        }
        Ok(())
    }

    pub(super) fn boxed<Node>(&mut self, node: Node) -> Parsed<Box<Node>> {
        self.count_node::<Node>()?;
        Ok(Box::new(node))
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.descend()?;
        let parsed = parse(self);
        self.ascend();
        parsed
    }

    pub(super) fn descend(&mut self) -> Parsed<()> {
        if self.depth >= MAX_DEPTH {
            return Err(Problem::TooDeep.at(self.at));
        }
        self.depth += 1;
        Ok(())
    }

    pub(super) fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// Goes back to read text a second way. Nested rereads multiply, hence the budget.
    pub(super) fn rewind(&mut self, to: usize) -> Parsed<()> {
        let distance = self.at.saturating_sub(to);
        let Some(left) = self.rereads_left.checked_sub(distance) else {
            return Err(Problem::TooDeep.at(to));
        };
        self.rereads_left = left;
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

    /// Skips blanks, comments and newlines, and reads the here-documents that begin there.
    pub(super) fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_documents()?;
            self.skip_blanks();
        }
        Ok(())
    }

    /// A variable name, which like any token may be split across continued lines. Empty if there is
    /// none.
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

    pub(super) fn keyword(&self) -> Option<Keyword> {
        let mut letters = [0; LONGEST_KEYWORD];
        let mut length = 0;
        let mut offset = 0;
        while let Some(byte) = self.peek_at(offset)
            && !is_delimiter(byte)
        {
            if byte == b'\\' && self.peek_at(offset + 1) == Some(b'\n') {
                offset += 2;
                continue;
            }
            *letters.get_mut(length)? = byte;
            length += 1;
            offset += 1;
        }
        let word = reserved_word(&letters[..length])?;
        Some(Keyword {
            word,
            end: self.at + offset,
        })
    }

    pub(super) fn at_keyword(&self, words: &[&str]) -> bool {
        self.keyword()
            .is_some_and(|keyword| words.contains(&keyword.word))
    }

    pub(super) fn eat_keyword(&mut self, wanted: &str) -> bool {
        match self.keyword() {
            Some(keyword) if keyword.word == wanted => {
                self.at = keyword.end;
                true
            }
            _ => false,
        }
    }

    pub(super) fn expect_keyword(&mut self, wanted: &'static str) -> Parsed<()> {
        if self.eat_keyword(wanted) {
            Ok(())
        } else {
            Err(self.wanted(wanted))
        }
    }
}

impl Problem {
    pub(super) fn at(self, at: usize) -> SyntaxError {
        SyntaxError { at, problem: self }
    }
}

pub(in crate::policy) fn is_keyword(word: &str) -> bool {
    reserved_word(word.as_bytes()).is_some()
}

/// A `match`, because this is asked several times for each command and a table is much slower.
fn reserved_word(letters: &[u8]) -> Option<&'static str> {
    Some(match letters {
        b"!" => "!",
        b"{" => "{",
        b"}" => "}",
        b"[[" => "[[",
        b"]]" => "]]",
        b"case" => "case",
        b"coproc" => "coproc",
        b"do" => "do",
        b"done" => "done",
        b"elif" => "elif",
        b"else" => "else",
        b"esac" => "esac",
        b"fi" => "fi",
        b"for" => "for",
        b"function" => "function",
        b"if" => "if",
        b"select" => "select",
        b"then" => "then",
        b"time" => "time",
        b"until" => "until",
        b"while" => "while",
        _ => return None,
    })
}

pub(super) fn is_delimiter(byte: u8) -> bool {
    matches!(
        byte,
        b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>'
    )
}
