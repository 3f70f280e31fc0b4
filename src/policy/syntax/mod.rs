//! Shell text to a tree.
//!
//! The tree keeps what decides which commands run and drops the rest: `if`, `while` and `until` are
//! all [`Command::Branches`], because the policy judges every branch. Parsing takes linear time:
//! nesting is capped, and the few places that read text twice pay for it from a budget.
//!
//! A tree can be a hundred times the size of its text. So its lists have no spare capacity, a long
//! line is handed out a few commands at a time, and the parser stops at a limit on the tree's size.

mod cmd;
mod compound;
mod document;
mod escape;
mod expansion;
mod list;
mod parser;
mod parts;
mod plain;
mod redirect;
mod word;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

pub(super) use escape::decode_escapes;
pub(super) use parser::{Parser, is_keyword};
pub(super) use parts::Parts;
pub(super) use plain::{Line, PlainCommand};

/// The memory that one analysis may hold in trees, arguments and variables, all counted together.
pub(super) const MAX_MEMORY_BYTES: usize = 64 << 20;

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
        if self.is_empty() {
            other
        } else if other.is_empty() {
            self
        } else {
            Self::new(self.start.min(other.start), self.end.max(other.end))
        }
    }

    /// The part of `text` that it covers, or nothing if it lies outside.
    pub fn of(self, text: &str) -> &str {
        text.get(self.start..self.end).unwrap_or_default()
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
    /// The tree would take more memory than it may.
    TooLarge,
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

pub(super) type List<'a> = Box<[Step<'a>]>;

/// A command with its redirections and the operator that follows it.
#[derive(Debug)]
pub(super) struct Step<'a> {
    pub modifiers: Modifiers,
    pub command: Command<'a>,
    pub redirects: Box<[Redirect<'a>]>,
    pub link: Link,
    /// Without the modifiers.
    pub span: Span,
}

impl<'a> Step<'a> {
    fn new(command: Command<'a>, redirects: Vec<Redirect<'a>>, span: Span) -> Self {
        Self {
            modifiers: Modifiers::default(),
            command,
            redirects: compact(redirects),
            link: Link::Sequence,
            span,
        }
    }
}

/// The `!` and `time` before the first command of a pipeline. They change nothing about what runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Modifiers {
    is_negated: bool,
    is_timed: bool,
}

impl Modifiers {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// The reserved words, each once and in a fixed order.
    pub fn words(self) -> &'static [&'static str] {
        match (self.is_negated, self.is_timed) {
            (false, false) => &[],
            (false, true) => &["time"],
            (true, false) => &["!"],
            (true, true) => &["!", "time"],
        }
    }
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
        assignments: Box<[Assignment<'a>]>,
        words: Box<[Word<'a>]>,
    },
    Group(List<'a>),
    Subshell(List<'a>),
    /// Runs `head`, then at most one of `arms`.
    Branches {
        head: List<'a>,
        arms: Box<[List<'a>]>,
    },
    For(Box<ForLoop<'a>>),
    /// `[[ … ]]`, or the subject and patterns of a `case`.
    Test(Box<[Word<'a>]>),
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
    pub values: Option<Box<[Word<'a>]>>,
    pub body: List<'a>,
    /// Bytes of text that one more pass over the body has to read.
    pub weight: usize,
}

#[derive(Debug)]
pub(super) struct Assignment<'a> {
    pub name: Cow<'a, str>,
    pub index: Option<Box<Word<'a>>>,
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
    pub parts: Parts<'a>,
    pub span: Span,
}

impl Word<'_> {
    /// The word's text without its quotes, if it holds no expansion.
    pub fn literal(&self) -> Option<String> {
        let mut literal = String::new();
        for part in &self.parts {
            match part {
                Part::Bare(text) => literal.push_str(text),
                Part::Quoted(text) => literal.push_str(text),
                _ => return None,
            }
        }
        Some(literal)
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
    /// The shell parses backticks only when it expands them, after removing one layer of
    /// backslashes.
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
    Array(Box<[Word<'a>]>),
}

#[derive(Debug)]
pub(super) struct Parameter<'a> {
    pub name: Cow<'a, str>,
    pub index: Option<Box<Word<'a>>>,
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
    let starts_with_digit = text.starts_with(|first: char| first.is_ascii_digit());
    !text.is_empty() && !starts_with_digit && text.bytes().all(is_name_byte)
}

/// The items in an allocation of exactly their size.
fn compact<T>(mut items: Vec<T>) -> Box<[T]> {
    const MAX_COPIED_ITEMS: usize = 64;
    if items.len() == items.capacity() || items.len() > MAX_COPIED_ITEMS {
        return items.into_boxed_slice();
    }
    // Shrinking a short list in place would leave a hole beside it that is too small to use again.
    let mut exact = Vec::with_capacity(items.len());
    exact.append(&mut items);
    exact.into_boxed_slice()
}
