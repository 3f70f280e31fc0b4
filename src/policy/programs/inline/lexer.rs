//! Splits code in any of the languages into tokens.

use super::languages::{Language, QuoteOperators};
use crate::policy::syntax::{decode_escapes, is_name_byte};
use crate::policy::value::{MIN_ALLOCATION_BYTES, UNKNOWN};

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    /// A string literal's value, with unknown text for what the language fills in.
    Text(String),
    /// The same, for a literal that runs as a shell command.
    Backticks(String),
    Regex,
    /// Any other character.
    Symbol(char),
}

/// A token or a comment as it is written.
pub(super) struct Lexeme<'a> {
    /// With the white space after it.
    pub source: &'a str,
    pub is_comment: bool,
}

pub(super) struct Lexer<'a> {
    language: &'a Language,
    rest: &'a str,
    tokens: Vec<Token<'a>>,
    /// `rest` begins on a later line than the one on which the last lexeme ended.
    is_on_new_line: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(language: &'a Language, code: &'a str) -> Self {
        Self {
            language,
            rest: code.trim_start(),
            tokens: Vec::new(),
            is_on_new_line: false,
        }
    }

    /// The tokens read so far.
    pub fn tokens(&self) -> &[Token<'a>] {
        &self.tokens
    }

    /// All the tokens of the code, or `None` if they would take more than `bytes_left` of memory.
    /// What they take is deducted.
    pub fn finish(mut self, bytes_left: &mut usize) -> Option<Vec<Token<'a>>> {
        // A list may be half empty. A string may be copied into a command of its own.
        const TOKEN_BYTES: usize = 2 * size_of::<Token<'_>>();
        const STRING_BYTES: usize = TOKEN_BYTES + 4 * MIN_ALLOCATION_BYTES;
        while self.advance().is_some() {
            let bytes = match self.tokens.last() {
                Some(Token::Text(_) | Token::Backticks(_)) => STRING_BYTES,
                _ => TOKEN_BYTES,
            };
            *bytes_left = bytes_left.checked_sub(bytes)?;
        }
        Some(self.tokens)
    }

    /// Drops all but the last `count` tokens.
    pub fn keep_last(&mut self, count: usize) {
        self.tokens.drain(..self.tokens.len().saturating_sub(count));
    }

    /// Reads one comment, or one token, which becomes the last of [`Self::tokens`].
    pub fn advance(&mut self) -> Option<Lexeme<'a>> {
        let text = self.rest;
        let first = text.chars().next()?;
        // A line that ends in a string, and a next one that begins with a name, are two statements.
        let follows_string = matches!(self.tokens.last(), Some(Token::Text(_)));
        if self.is_on_new_line && follows_string && first.is_alphabetic() {
            self.tokens.push(Token::Symbol(';'));
        }
        let is_comment = text.starts_with(self.language.comment_start) && !self.follows_dollar();
        let length = if is_comment {
            text.find('\n').unwrap_or(text.len())
        } else {
            self.read_token(first)
        };
        self.rest = text[length..].trim_start();
        let source = &text[..text.len() - self.rest.len()];
        self.is_on_new_line = source[length..].contains('\n');
        Some(Lexeme { source, is_comment })
    }

    /// Adds the token that begins with `first`, and returns its length.
    fn read_token(&mut self, first: char) -> usize {
        let name_length = self
            .rest
            .bytes()
            .take_while(|&byte| is_name_byte(byte))
            .count();
        let (name, after_name) = self.rest.split_at(name_length);
        if first == '/' && self.may_start_regex() {
            self.tokens.push(Token::Regex);
            1 + delimited(&self.rest[1..], "/").length
        } else if let Some(length) = self.perl_pattern_length(name, after_name) {
            self.tokens.push(Token::Regex);
            name.len() + length
        } else if matches!(first, '"' | '\'' | '`') {
            self.read_string(first)
        } else if self.is_quote_operator(name)
            && let Some(closer) = closing_delimiter(after_name)
        {
            let literal = delimited(&after_name[1..], closer);
            let interpolation = Interpolation {
                after_sigil: name != "q",
                in_braces: false,
            };
            let text = interpolation.replace_with_unknown(literal.body);
            if name.ends_with('x') {
                self.tokens.push(Token::Backticks(text));
            } else {
                self.tokens.push(Token::Text(text));
            }
            name.len() + 1 + literal.length
        } else if name.is_empty() {
            self.tokens.push(Token::Symbol(first));
            first.len_utf8()
        } else {
            self.tokens.push(Token::Name(name));
            name.len()
        }
    }

    /// Adds the string that begins with `quote`, and returns its length.
    fn read_string(&mut self, quote: char) -> usize {
        let triple = ["\"\"\"", "'''"]
            .into_iter()
            .find(|triple| self.rest.starts_with(triple));
        let delimiter = triple.unwrap_or(&self.rest[..1]);
        let literal = delimited(&self.rest[delimiter.len()..], delimiter);
        let mut interpolation = Interpolation {
            after_sigil: self.language.interpolating_quotes.contains(quote),
            in_braces: false,
        };
        // A prefix, as in Python's `f"…"`, is part of the string.
        if let Some(Token::Name(prefix @ ("f" | "r" | "b" | "rb" | "fr" | "rf" | "u"))) =
            self.tokens.last()
        {
            interpolation.in_braces = prefix.contains('f');
            self.tokens.pop();
        }
        let text = interpolation.replace_with_unknown(&decode_escapes(literal.body));
        if quote == '`' && self.language.backticks_run {
            self.tokens.push(Token::Backticks(text));
        } else {
            self.tokens.push(Token::Text(text));
        }
        delimiter.len() + literal.length
    }

    /// After a `$` comes the name of a variable, even if it is `#` or `s`.
    fn follows_dollar(&self) -> bool {
        self.tokens.last() == Some(&Token::Symbol('$'))
    }

    /// After a value, a slash divides.
    fn may_start_regex(&self) -> bool {
        let expects_value = match self.tokens.last() {
            None | Some(Token::Name("if" | "unless")) => true,
            Some(Token::Symbol(symbol)) => !matches!(symbol, ')' | ']'),
            Some(_) => false,
        };
        self.language.has_regex_literals && expects_value
    }

    /// If `name` opens Perl's `m/…/` or `s/…/…/`, the length of what follows it.
    fn perl_pattern_length(&self, name: &str, after_name: &str) -> Option<usize> {
        if self.language.quote_operators != QuoteOperators::Perl || self.follows_dollar() {
            return None;
        }
        let fields = match name {
            "m" | "qr" => 1,
            "s" | "tr" | "y" => 2,
            _ => return None,
        };
        let closer = closing_delimiter(after_name)?;
        let mut length = 1;
        for _ in 0..fields {
            length += delimited(&after_name[length..], closer).length;
        }
        Some(length)
    }

    /// Whether `name` opens Perl's `qx{…}`, `q(…)` or `qq/…/`, or Ruby's `%x(…)`.
    fn is_quote_operator(&self, name: &str) -> bool {
        match self.language.quote_operators {
            QuoteOperators::None => false,
            QuoteOperators::Perl => matches!(name, "q" | "qq" | "qw" | "qx"),
            QuoteOperators::Ruby => name == "x",
        }
    }
}

/// What closes the delimiter that `text` begins with, after a quote operator.
fn closing_delimiter(text: &str) -> Option<&str> {
    match text.get(..1)? {
        "(" => Some(")"),
        "{" => Some("}"),
        "[" => Some("]"),
        same @ ("/" | "|" | "#" | "!") => Some(same),
        _ => None,
    }
}

struct Delimited<'a> {
    body: &'a str,
    /// With the closer, if there is one.
    length: usize,
}

/// Reads up to `closer`. A plain quote also ends with its line, so that one which was misread
/// hides little.
fn delimited<'a>(text: &'a str, closer: &str) -> Delimited<'a> {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        let (body, rest) = text.split_at(at);
        if rest.starts_with(closer) {
            return Delimited {
                body,
                length: at + closer.len(),
            };
        }
        if character == '\n' && matches!(closer, "'" | "\"" | "/") {
            return Delimited { body, length: at };
        }
        if character == '\\' {
            characters.next();
        }
    }
    Delimited {
        body: text,
        length: text.len(),
    }
}

/// What the language fills in inside one string.
#[derive(Clone, Copy)]
struct Interpolation {
    /// `$name`, `${…}` and `#{…}`.
    after_sigil: bool,
    /// `{…}`.
    in_braces: bool,
}

impl Interpolation {
    fn replace_with_unknown(self, text: &str) -> String {
        let mut replaced = String::new();
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            if let Some(after) = self.skip_placeholder(rest) {
                replaced.push(UNKNOWN);
                rest = after;
            } else {
                replaced.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
        replaced
    }

    /// If `text` begins with something that is filled in, the text after that.
    fn skip_placeholder(self, text: &str) -> Option<&str> {
        let opens_braces = (self.in_braces && text.starts_with('{'))
            || (self.after_sigil && (text.starts_with("${") || text.starts_with("#{")));
        if opens_braces {
            return Some(text.split_once('}').map_or("", |(_, after)| after));
        }
        let name = text.strip_prefix('$')?;
        // `$(…)` is left for the shell that gets the string.
        if !self.after_sigil || name.is_empty() || name.starts_with('(') {
            return None;
        }
        Some(name.trim_start_matches(|next: char| next.is_alphanumeric() || next == '_'))
    }
}
