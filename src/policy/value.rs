//! Text as far as it can be known, and where it came from.

use std::cell::Cell;
use std::rc::Rc;

use super::syntax::Span;

/// Stands for text that cannot be known. No argument can hold a real NUL, and the parser treats it
/// as a letter, so it survives concatenation and nested scripts.
pub(super) const UNKNOWN: char = '\0';
pub(super) const UNKNOWN_TEXT: &str = "\0";

/// The least that the allocator takes for anything.
pub(super) const MIN_ALLOCATION_BYTES: usize = 32;

/// Keeps the cost of carrying taint through a long pipeline constant.
const MAX_STAGES: usize = 32;

/// Says that text came out of a command which matched one stage of an entry such as `curl | sh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stage {
    /// The entry's position in the blacklist.
    pub entry: usize,
    /// The stage's position in the entry.
    pub index: usize,
    pub span: Span,
}

/// What a piece of text passed through on its way here.
#[derive(Clone, Debug, Default)]
pub(super) struct Taint {
    /// It may include what the caller writes to the command's standard input.
    pub from_caller: bool,
    pub stages: Vec<Stage>,
}

impl Taint {
    /// The taint of text that may hold any of `args`.
    pub fn of_all(args: &[Arg]) -> Self {
        let mut all = Self::default();
        for arg in args {
            all.merge(&arg.taint);
        }
        all
    }

    /// The memory that they take beside their own size.
    pub fn memory_bytes(&self) -> usize {
        self.stages.capacity() * (size_of::<Stage>() + MIN_ALLOCATION_BYTES / 2)
    }

    pub fn add(&mut self, stage: Stage) {
        let is_same = |known: &Stage| known.entry == stage.entry && known.index == stage.index;
        if self.stages.len() < MAX_STAGES && !self.stages.iter().any(is_same) {
            self.stages.push(stage);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.from_caller |= other.from_caller;
        for &stage in &other.stages {
            self.add(stage);
        }
    }
}

/// One argument after expansion.
#[derive(Clone, Debug, Default)]
pub(super) struct Arg {
    /// With [`UNKNOWN`] for each part that cannot be known.
    pub text: String,
    pub span: Span,
    /// The shell may turn it into any number of other words, by globbing or splitting.
    pub may_expand: bool,
    pub taint: Taint,
    /// What reading it as a file yields, for `<(…)`.
    pub content: Option<Rc<Stream>>,
    /// The elements in `declare name=(…)`.
    pub elements: Option<Rc<[Arg]>>,
}

impl Arg {
    pub fn new(text: impl Into<String>, span: Span) -> Self {
        Self {
            text: text.into(),
            span,
            ..Self::default()
        }
    }

    /// Whether the program gets exactly this text, as one argument.
    pub fn is_known(&self) -> bool {
        !self.may_expand && !self.text.contains(UNKNOWN)
    }

    /// The same argument with other text, such as an option's value.
    pub fn with_text(&self, text: impl Into<String>) -> Self {
        Self {
            may_expand: self.may_expand,
            taint: self.taint.clone(),
            ..Self::new(text, self.span)
        }
    }

    /// The bytes in `args`, counting a separator after each.
    pub fn total_len(args: &[Self]) -> usize {
        args.iter().map(|arg| arg.text.len() + 1).sum()
    }

    /// The arguments as one, the way `eval` and `ssh` see them.
    pub fn join(args: &[Self]) -> Self {
        let mut joined = Self::new(
            String::with_capacity(Self::total_len(args)),
            Span::default(),
        );
        for (index, arg) in args.iter().enumerate() {
            if index > 0 {
                joined.text.push(' ');
            }
            joined.text.push_str(&arg.text);
            joined.span = joined.span.cover(arg.span);
            joined.may_expand |= arg.may_expand;
            joined.taint.merge(&arg.taint);
        }
        joined
    }
}

impl AsRef<str> for Arg {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

/// What flows through a pipe or a redirection.
#[derive(Clone, Debug, Default)]
pub(super) struct Stream {
    pub text: String,
    pub span: Span,
    pub taint: Taint,
    /// The real text is some selection or rewriting of this.
    pub approximate: bool,
    /// A command may have read part of it already.
    pub partly_read: Cell<bool>,
    /// Lets an observer search a long stream once, however many commands share it.
    pub searched: Cell<bool>,
}

impl Stream {
    pub fn new(text: impl Into<String>, span: Span, taint: Taint) -> Self {
        Self {
            text: text.into(),
            span,
            taint,
            ..Self::default()
        }
    }

    pub fn unknown(taint: Taint) -> Self {
        Self::new(UNKNOWN, Span::default(), taint)
    }

    pub fn append(&mut self, other: Self) {
        if self.text.is_empty() {
            // This spares a copy.
            self.text = other.text;
        } else {
            self.text.push_str(&other.text);
        }
        self.span = self.span.cover(other.span);
        self.taint.merge(&other.taint);
        self.approximate |= other.approximate;
    }
}

impl From<Arg> for Stream {
    fn from(arg: Arg) -> Self {
        Self::new(arg.text, arg.span, arg.taint)
    }
}
