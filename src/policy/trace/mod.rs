//! Follows a line the way the shell would, running nothing, and reports each command to an [`Observer`].
//!
//! The trace takes linear time because all work beyond one pass over the text is paid from two budgets. When the one
//! for precision runs out (variables, braces, loop passes, function calls), values become unknown. When the one for
//! nested code runs out, the line is refused, because skipping code would let it pass unjudged.

mod arithmetic;
mod braces;
mod branches;
mod builtins;
mod expand;
mod functions;
mod invoke;
mod launch;
mod observer;
mod output;
mod parameter;
mod scope;
mod script;
mod walk;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

pub(super) use observer::{Call, Flow, Observer, OpenFile, Place, Reach};
pub(super) use scope::Scope;

use self::arithmetic::NumericUse;
use self::branches::Branches;
use self::functions::Activation;
use self::scope::Items;
use super::programs::Grammar;
use super::syntax::{List, MAX_DEPTH, Span};
use super::value::{Arg, Marks, Stream, UNKNOWN};
use super::verdict::{Objection, Reason};
use super::{Dialect, Invocation, MAX_SCRIPT_BYTES, Subject};

/// What even a short line may spend, in bytes of text. Small, because short lines are judged on the async threads.
const BASE_BUDGET: usize = 32 * 1024;
/// What a step costs beside its text, in bytes of budget.
const STEP_COST: usize = 16;

/// How the trace treats what it can only guess.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stance {
    /// Follows values that variables and substitutions may have. Finds the most, for a blacklist.
    Likely,
    /// Takes every such value as unknown, and reports what could hide a command. Misses nothing, for an allowlist.
    Certain,
}

/// Maps positions in the text being walked to positions in the caller's line.
#[derive(Clone, Copy)]
enum Origin {
    /// The text stands in the line as it is, from this offset.
    Offset(usize),
    /// The text was put together from this part of the line.
    Within(Span),
}

pub(super) struct Tracer<'t> {
    observer: &'t mut dyn Observer,
    environment: &'t dyn Fn(&str) -> Option<&'t str>,
    line: &'t str,
    stance: Stance,
    scope: Scope,
    /// The working directory before any `cd`.
    first_directory: Option<Arc<str>>,
    grammar: Grammar,
    origin: Origin,
    input: Rc<Stream>,
    /// Collects standard output while a pipe or a substitution wants it.
    output: Option<Capture>,
    files: Vec<OpenFile>,
    /// The marks of the unknown text in the script being walked.
    script_marks: Marks,
    /// Values from the environment, copied once however often the line uses them.
    inherited: RefCell<HashMap<String, Items>>,
    branches: Branches,
    functions: Vec<Activation>,
    numeric: NumericUse,
    depth: usize,
    /// How many enclosing constructs may skip or repeat the current command.
    conditions: usize,
    /// How many enclosing constructs run the current command beside its parent.
    forks: usize,
    precision_left: usize,
    nesting_left: usize,
    /// Nested scripts that do not parse are never a reason to refuse.
    tolerant: bool,
    shell_reads_stdin: bool,
    /// The request's input is longer than a script may be, and stands as unknown text.
    is_input_too_long: bool,
}

struct Capture {
    stream: Stream,
    /// The value of `conditions` when the capture began.
    conditions: usize,
}

impl<'t> Tracer<'t> {
    /// `line` is the text that spans refer to.
    pub fn new(
        observer: &'t mut dyn Observer,
        environment: &'t dyn Fn(&str) -> Option<&'t str>,
        line: &'t str,
        stance: Stance,
        scope: Scope,
    ) -> Self {
        let mut tracer = Self {
            observer,
            environment,
            line,
            stance,
            first_directory: scope.frame.directory.clone(),
            scope,
            grammar: Grammar::Bash,
            origin: Origin::Offset(0),
            input: Rc::new(Stream {
                marks: Marks {
                    from_caller: true,
                    stages: Vec::new(),
                },
                ..Stream::default()
            }),
            output: None,
            files: Vec::new(),
            script_marks: Marks::default(),
            inherited: RefCell::default(),
            branches: Branches::default(),
            functions: Vec::new(),
            numeric: NumericUse::default(),
            depth: 0,
            conditions: 0,
            forks: 0,
            precision_left: BASE_BUDGET,
            nesting_left: 4 * BASE_BUDGET,
            tolerant: false,
            shell_reads_stdin: false,
            is_input_too_long: false,
        };
        tracer.grant(line.len());
        tracer
    }

    /// Traces a whole request. Returns whether a shell in it takes commands from the caller's input.
    pub fn request(mut self, subject: &Subject<'_>, dialect: Dialect) -> Flow<bool> {
        self.is_input_too_long = subject.stdin.unwrap_or_default().len() > MAX_SCRIPT_BYTES;
        if self.is_input_too_long {
            self.input = Rc::new(Stream::unknown(self.input.marks.clone()));
        } else if let Some(stdin) = subject.stdin {
            self.grant(stdin.len());
            // A shell drops the NULs that it reads.
            let text = String::from_utf8_lossy(stdin).replace(UNKNOWN, "");
            self.input = Rc::new(Stream {
                text,
                marks: self.input.marks.clone(),
                ..Stream::default()
            });
        }
        match subject.invocation {
            Invocation::Line(line) => self.source(line, dialect.into(), script::OnError::Refuse)?,
            Invocation::Argv(argv) => {
                let mut start = 0;
                let located = argv.iter().map(|word| {
                    let span = Span::new(start, start + super::quote(word).len());
                    start = span.end + 1;
                    Arg::new(word, span)
                });
                self.invoke(
                    &located.collect::<Vec<_>>(),
                    Span::new(0, self.line.len()),
                    invoke::Lookup::Program,
                )?;
            }
        }
        self.check_numeric_use()?;
        Ok(self.shell_reads_stdin)
    }

    /// Traces commands parsed from typed text, which may be meant for another program and so need not parse throughout.
    pub fn typed(&mut self, list: &List<'_>) -> Flow {
        self.tolerant = true;
        self.list(list)
    }

    /// Traces typed text as `cmd.exe` would read it.
    pub fn cmd_lines(&mut self) -> Flow {
        self.tolerant = true;
        self.source(self.line, Grammar::Cmd, script::OnError::Skip)
    }

    pub fn into_scope(self) -> Scope {
        self.scope
    }

    fn grant(&mut self, input_bytes: usize) {
        self.precision_left += 3 * input_bytes;
        self.nesting_left += 4 * input_bytes;
    }

    /// Whether there is budget to follow `bytes` more of text that could be left unknown.
    fn afford(&mut self, bytes: usize) -> bool {
        self.precision_left
            .checked_sub(bytes + STEP_COST)
            .map(|left| self.precision_left = left)
            .is_some()
    }

    /// Pays for `bytes` of nested code.
    fn charge(&mut self, bytes: usize, span: Span) -> Flow {
        let left = self.nesting_left.checked_sub(bytes);
        self.nesting_left = left.ok_or_else(|| Objection::new(Reason::TooDeep, span))?;
        Ok(())
    }

    /// Objects to running text with these marks if it may hold input that is too long to judge.
    fn check_input_length(&self, marks: &Marks, span: Span) -> Flow {
        if self.is_input_too_long && marks.from_caller {
            return Err(Objection::new(Reason::InputTooLong, span));
        }
        Ok(())
    }

    fn nested<T>(&mut self, span: Span, walk: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Objection::new(Reason::TooDeep, span));
        }
        self.depth += 1;
        let walked = walk(self);
        self.depth -= 1;
        walked
    }

    /// Walks something whose changes to the shell's state do not outlast it.
    fn isolated<T>(&mut self, walk: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let (checkpoint, input) = (self.scope.checkpoint(), Rc::clone(&self.input));
        let walked = walk(self);
        self.scope.restore(checkpoint);
        self.input = input;
        walked
    }

    /// Walks code that may run later or elsewhere, with other variables, directory and input.
    fn deferred(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.isolated(|tracer| {
            (tracer.scope.frame.uncertain, tracer.scope.frame.directory) = (true, None);
            tracer.input = Rc::new(Stream::unknown(Marks::default()));
            tracer.conditionally(walk)
        })
    }

    fn captured(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow<Stream> {
        let outer = self.output.replace(Capture {
            stream: Stream::default(),
            conditions: self.conditions,
        });
        let walked = walk(self);
        let capture = std::mem::replace(&mut self.output, outer);
        walked.map(|()| capture.map(|capture| capture.stream).unwrap_or_default())
    }

    fn locate(&self, span: Span) -> Span {
        match self.origin {
            Origin::Offset(offset) => Span::new(span.start + offset, span.end + offset),
            Origin::Within(outer) => outer,
        }
    }

    fn variable(&self, name: &str) -> Option<Items> {
        self.scope.get(name, || {
            let text = (self.environment)(name)?;
            let copy = || Items::one(text, Marks::default());
            Some(
                self.inherited
                    .borrow_mut()
                    .entry(name.to_owned())
                    .or_insert_with(copy)
                    .clone(),
            )
        })
    }

    /// Assigns a variable, or with no `value` unsets it.
    fn assign(&mut self, name: &str, value: Option<Items>, reach: Reach, span: Span) -> Flow {
        let reach = if (self.environment)(name).is_some() {
            Reach::Programs
        } else {
            reach
        };
        let text = value.as_ref().map_or("", Items::first);
        self.observer.sets(name, text, reach, span)?;
        self.prompt(name, text, span)?;
        self.note_assignment(name, value.as_ref());
        let otherwise = self.value_if_skipped(name);
        let value = value
            .or_else(|| otherwise.is_some().then(|| Items::from(&[][..])))
            .map(|value| Items { otherwise, ..value });
        self.scope.set(name, value, reach == Reach::Programs);
        Ok(())
    }
}
