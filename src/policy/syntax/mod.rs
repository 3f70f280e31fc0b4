//! Shell text to a tree.
//!
//! The tree keeps what decides which commands run and drops the rest: `if`, `while` and `until` are all
//! [`Command::Branches`], because the policy judges every branch. Parsing takes linear time: nesting is capped, and
//! the few places that read text twice pay for it from a budget.

mod batch;
mod compound;
mod escape;
mod expansion;
mod parser;
mod redirect;
mod word;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

pub(super) use batch::parse_cmd;
pub(super) use escape::decode_escapes;
pub(super) use parser::{Parser, is_keyword};

/// How deep commands, substitutions, wrappers and nested shells may nest, all counted together.
pub(super) const MAX_DEPTH: usize = 64;

/// A range of bytes. An empty one means "nowhere in the line".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    pub fn len(self) -> usize {
        self.end.saturating_sub(self.start)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The smallest span that covers both.
    pub fn cover(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::new(self.start.min(other.start), self.end.max(other.end)),
        }
    }
}

#[derive(Debug)]
pub(super) struct SyntaxError {
    pub at: usize,
    pub problem: Problem,
}

#[derive(Debug)]
pub(super) enum Problem {
    Unexpected,
    /// The text ended before this closer, which is empty if any further text could complete it.
    Missing(Cow<'static, str>),
    TooDeep,
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

pub(super) type List<'a> = Vec<Step<'a>>;

/// A command with its redirections and the operator that follows it.
#[derive(Debug)]
pub(super) struct Step<'a> {
    pub command: Command<'a>,
    pub redirects: Vec<Redirect<'a>>,
    pub link: Link,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    /// `;`, a newline or the end.
    Sequence,
    /// `&&` or `||`.
    Conditional,
    Pipe,
    Background,
}

#[derive(Debug)]
pub(super) enum Command<'a> {
    Simple {
        assignments: Vec<Assignment<'a>>,
        words: Vec<Word<'a>>,
    },
    Group(List<'a>),
    Subshell(List<'a>),
    /// Runs `head`, then at most one of `arms`.
    Branches {
        head: List<'a>,
        arms: Vec<List<'a>>,
    },
    For(Box<ForLoop<'a>>),
    /// `[[ … ]]`, or the subject and patterns of a `case`.
    Test(Vec<Word<'a>>),
    Arithmetic(Word<'a>),
    Function {
        name: &'a str,
        body: Box<Step<'a>>,
        source: &'a str,
    },
    Coprocess {
        name: Option<Cow<'a, str>>,
        body: Box<Step<'a>>,
    },
}

#[derive(Debug)]
pub(super) struct ForLoop<'a> {
    pub name: Cow<'a, str>,
    /// `None` loops over the positional parameters.
    pub values: Option<Vec<Word<'a>>>,
    pub body: List<'a>,
    /// Bytes of text that one more pass over the body has to read.
    pub weight: usize,
}

#[derive(Debug)]
pub(super) struct Assignment<'a> {
    pub name: Cow<'a, str>,
    pub index: Option<Word<'a>>,
    pub append: bool,
    pub value: Word<'a>,
    pub span: Span,
}

#[derive(Debug)]
pub(super) struct Redirect<'a> {
    pub descriptor: Descriptor<'a>,
    pub target: Target<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Descriptor<'a> {
    Stdin,
    Stdout,
    Other,
    /// `{name}>file` stores the descriptor's number in a variable.
    Variable(&'a str),
}

#[derive(Debug)]
pub(super) enum Target<'a> {
    Read(Word<'a>),
    Write(Word<'a>),
    /// `>&word`: a descriptor if the word is a number, otherwise a file to write.
    Duplicate(Word<'a>),
    HereString(Word<'a>),
    /// Filled in when the parser reaches the end of the line.
    HereDocument(Rc<OnceCell<Word<'a>>>),
}

impl Target<'_> {
    /// Whether its text lies outside the span of its command.
    pub fn is_document(&self) -> bool {
        matches!(self, Self::HereDocument(_))
    }
}

#[derive(Debug, Default)]
pub(super) struct Word<'a> {
    pub parts: Vec<Part<'a>>,
    pub span: Span,
}

impl Word<'_> {
    /// The word's text without its quotes, if it holds no expansion.
    pub fn literal(&self) -> Option<String> {
        self.parts
            .iter()
            .map(|part| match part {
                Part::Bare(text) => Some(*text),
                Part::Quoted(text) => Some(text.as_ref()),
                _ => None,
            })
            .collect()
    }
}

#[derive(Debug)]
pub(super) enum Part<'a> {
    /// Unquoted text, in which globs, braces and `~` are live.
    Bare(&'a str),
    Quoted(Cow<'a, str>),
    Parameter(Box<Parameter<'a>>),
    Substitution {
        body: List<'a>,
        quoted: bool,
    },
    /// The shell parses backticks only when it expands them, after removing one layer of backslashes.
    Backticks {
        source: Box<str>,
        quoted: bool,
    },
    Arithmetic(Box<Word<'a>>),
    /// `<(…)`, or `>(…)` if the body reads what the command writes.
    Process {
        body: List<'a>,
        reads: bool,
    },
    /// The elements in `name=(…)`.
    Array(Vec<Word<'a>>),
}

#[derive(Debug)]
pub(super) struct Parameter<'a> {
    pub name: Cow<'a, str>,
    pub index: Option<Word<'a>>,
    pub prefix: Prefix,
    /// Such as `:-` or `##`; empty if there is none.
    pub operator: &'static str,
    pub operand: Word<'a>,
    pub quoted: bool,
}

impl<'a> Parameter<'a> {
    /// `${#name}`, `$#`, `$?` or `$$`.
    pub fn is_numeric(&self) -> bool {
        let is_count = self.prefix == Prefix::None && matches!(self.name.as_ref(), "#" | "?" | "$");
        self.operator.is_empty() && (is_count || self.prefix == Prefix::Length)
    }

    fn plain(name: Cow<'a, str>, quoted: bool) -> Self {
        Self {
            name,
            index: None,
            prefix: Prefix::None,
            operator: "",
            operand: Word::default(),
            quoted,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Prefix {
    None,
    /// `${#name}`
    Length,
    /// `${!name}`
    Indirect,
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Whether `text` can name a shell variable.
pub fn is_name(text: &str) -> bool {
    text.bytes()
        .next()
        .is_some_and(|first| !first.is_ascii_digit())
        && text.bytes().all(is_name_byte)
}
