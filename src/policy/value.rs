//! Text as far as it can be known, and where it came from.

use std::cell::Cell;
use std::rc::Rc;

use crate::policy::syntax::Span;

/// Stands for text that cannot be known. No argument can hold a real NUL, and the parser treats it as a letter, so
/// it survives concatenation and nested scripts.
pub(super) const UNKNOWN: char = '\0';
pub(super) const UNKNOWN_TEXT: &str = "\0";

/// Keeps the cost of carrying marks through a long pipeline constant.
const MAX_STAGES: usize = 32;

/// Says that text came out of a command which matched one stage of an entry such as `curl | sh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stage {
    pub entry: usize,
    pub index: usize,
    pub span: Span,
}

/// What a piece of text passed through on its way here.
#[derive(Clone, Debug, Default)]
pub(super) struct Marks {
    /// It may include what the caller writes to the command's standard input.
    pub from_caller: bool,
    pub stages: Vec<Stage>,
}

impl Marks {
    pub fn add(&mut self, stage: Stage) {
        let is_new = self
            .stages
            .iter()
            .all(|known| (known.entry, known.index) != (stage.entry, stage.index));
        if is_new && self.stages.len() < MAX_STAGES {
            self.stages.push(stage);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.from_caller |= other.from_caller;
        other.stages.iter().for_each(|&stage| self.add(stage));
    }
}

/// One argument after expansion.
#[derive(Clone, Debug, Default)]
pub(super) struct Arg {
    pub text: String,
    pub span: Span,
    /// The shell may turn it into any number of other words, by globbing or splitting.
    pub loose: bool,
    pub marks: Marks,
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

    pub fn is_known(&self) -> bool {
        !self.loose && !self.text.contains(UNKNOWN)
    }

    /// The same argument with other text, such as an option's value.
    pub fn with_text(&self, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            span: self.span,
            loose: self.loose,
            marks: self.marks.clone(),
            ..Self::default()
        }
    }

    /// The arguments as one, the way `eval` and `ssh` see them.
    pub fn join(args: &[Self]) -> Self {
        let text = String::with_capacity(args.iter().map(|arg| arg.text.len() + 1).sum());
        let mut joined = Self {
            text,
            ..Self::default()
        };
        for (index, arg) in args.iter().enumerate() {
            joined
                .text
                .extend([if index == 0 { "" } else { " " }, &arg.text]);
            joined.span = joined.span.cover(arg.span);
            joined.loose |= arg.loose;
            joined.marks.merge(&arg.marks);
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
    pub marks: Marks,
    /// The real text is some selection or rewriting of this.
    pub approximate: bool,
    /// A command may have read part of it already.
    pub disturbed: Cell<bool>,
    /// Lets an observer search a long stream once, however many commands share it.
    pub searched: Cell<bool>,
}

impl Stream {
    pub fn unknown(marks: Marks) -> Self {
        Self {
            text: UNKNOWN.into(),
            marks,
            ..Self::default()
        }
    }
}

impl From<Arg> for Stream {
    fn from(arg: Arg) -> Self {
        Self {
            text: arg.text,
            span: arg.span,
            marks: arg.marks,
            ..Self::default()
        }
    }
}
