//! The state of a trace, and the ways to walk code in a changed state.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::activation::Activation;
use super::budget::Budget;
use super::numeric::NumericUse;
use super::observer::{Flow, Observer, OpenFile};
use super::regions::Regions;
use super::scope::Scope;
use super::shell_value::Value;
use crate::policy::programs::Grammar;
use crate::policy::syntax::{MAX_DEPTH, Modifiers, Span};
use crate::policy::value::{Stream, Taint};
use crate::policy::verdict::{Objection, Reason};

/// How the trace treats what it can only guess.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum Mode {
    /// Follows values that variables and substitutions may have. Finds the most, for a blacklist.
    Likely,
    /// Takes every such value as unknown, and reports what could hide a command. Misses nothing,
    /// for an allowlist.
    Certain,
}

/// Maps positions in the text being walked to positions in the caller's line.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// The text stands in the line as it is, from this offset.
    Offset(usize),
    /// The text was put together from this part of the line.
    Within(Span),
}

/// The standard output that a pipe or a substitution has received so far.
pub(super) struct Capture {
    pub stream: Stream,
    /// How many regions were open when the capture began.
    pub region_depth: usize,
}

pub(in crate::policy) struct Tracer<'t> {
    pub(super) observer: &'t mut dyn Observer,
    pub(super) environment: &'t dyn Fn(&str) -> Option<&'t str>,
    /// Values from the environment, copied once however often the line uses them.
    environment_cache: RefCell<HashMap<String, Value>>,
    /// The text that spans refer to.
    pub(super) line: &'t str,
    pub(super) mode: Mode,
    pub(super) budget: Budget,
    /// The memory of the trees, arguments and texts that the enclosing commands hold.
    pub(super) held_bytes: usize,
    /// The working directory before any `cd`.
    pub(super) first_directory: Option<Arc<str>>,
    /// Nested scripts that do not parse are never a reason to refuse.
    pub(super) tolerates_syntax_errors: bool,
    /// The request's input is longer than a script may be, and stands as unknown text.
    pub(super) is_input_too_long: bool,

    // The script being walked.
    pub(super) grammar: Grammar,
    pub(super) origin: Origin,
    /// The taint of the unknown text in it.
    pub(super) script_taint: Taint,

    // What the current command has around it.
    pub(super) scope: Scope,
    pub(super) input: Rc<Stream>,
    /// Collects standard output while a pipe or a substitution wants it.
    pub(super) output: Option<Capture>,
    /// The redirections in effect.
    pub(super) files: Vec<OpenFile>,
    pub(super) regions: Regions,
    /// The functions that it is inside, outermost first.
    pub(super) call_stack: Vec<Activation>,
    /// The `time` or `!` before it, until it is reported.
    pub(super) modifiers: Modifiers,
    /// How many constructs of any kind enclose it.
    pub(super) depth: usize,
    /// How many enclosing constructs run it beside its parent.
    pub(super) forks: usize,
    /// It is being walked once more, with the values that skipped assignments would have left.
    pub(super) uses_skipped_values: bool,

    // What has been found so far.
    /// Counts the uses of variables that may hold another value.
    pub(super) ambiguous_uses: usize,
    pub(super) numeric_use: NumericUse,
    pub(super) shell_reads_stdin: bool,
}

impl<'t> Tracer<'t> {
    /// `line` is the text that spans refer to.
    pub fn new(
        observer: &'t mut dyn Observer,
        environment: &'t dyn Fn(&str) -> Option<&'t str>,
        line: &'t str,
        mode: Mode,
        scope: Scope,
    ) -> Self {
        let from_caller = Taint {
            from_caller: true,
            ..Taint::default()
        };
        Self {
            observer,
            environment,
            environment_cache: RefCell::default(),
            line,
            mode,
            budget: Budget::new(line.len()),
            held_bytes: 0,
            first_directory: scope.frame.directory.clone(),
            tolerates_syntax_errors: false,
            is_input_too_long: false,
            grammar: Grammar::Bash,
            origin: Origin::Offset(0),
            script_taint: Taint::default(),
            scope,
            input: Rc::new(Stream::new("", Span::default(), from_caller)),
            output: None,
            files: Vec::new(),
            regions: Regions::default(),
            call_stack: Vec::new(),
            modifiers: Modifiers::default(),
            depth: 0,
            forks: 0,
            uses_skipped_values: false,
            ambiguous_uses: 0,
            numeric_use: NumericUse::default(),
            shell_reads_stdin: false,
        }
    }

    pub fn into_scope(self) -> Scope {
        self.scope
    }

    /// Walks one level further in. Every recursion passes through here, which bounds the stack.
    pub(super) fn nested<T>(
        &mut self,
        span: Span,
        walk: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Objection::new(Reason::TooDeep, span));
        }
        self.depth += 1;
        let walked = walk(self);
        self.depth -= 1;
        walked
    }

    /// Walks code whose changes to the shell's state do not outlast it.
    pub(super) fn isolated(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let checkpoint = self.scope.checkpoint();
        let input = Rc::clone(&self.input);
        // The checkpoint keeps the positional parameters, even if the code replaces them.
        let walked = self.releasing(self.scope.positional_bytes(), walk);
        self.scope.restore(checkpoint);
        self.input = input;
        walked
    }

    /// Walks code that runs beside the shell that started it.
    pub(super) fn forked(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.forks += 1;
        let walked = self.isolated(walk);
        self.forks -= 1;
        walked
    }

    /// Walks code that may be skipped or repeated.
    pub(super) fn conditionally(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.regions.enter();
        let walked = walk(self);
        self.regions.leave();
        walked
    }

    /// Walks code that may run later or elsewhere, with other variables, directory and input.
    pub(super) fn deferred(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.isolated(|tracer| {
            tracer.scope.frame.unset_is_unknown = true;
            tracer.scope.frame.directory = None;
            tracer.set_unknown_input();
            tracer.conditionally(walk)
        })
    }

    /// Walks code, and returns what it writes to standard output.
    pub(super) fn captured(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow<Stream> {
        let outer_bytes = self.captured_bytes();
        let outer = self.output.replace(Capture {
            stream: Stream::default(),
            region_depth: self.regions.depth(),
        });
        let walked = self.releasing(outer_bytes, walk);
        let capture = std::mem::replace(&mut self.output, outer);
        walked?;
        let stream = capture.map(|capture| capture.stream).unwrap_or_default();
        self.hold(stream.text.capacity(), stream.span)?;
        Ok(stream)
    }

    /// Walks code whose output does not reach the enclosing pipe or substitution.
    pub(super) fn uncaptured(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let outer_bytes = self.captured_bytes();
        let outer = self.output.take();
        let walked = self.releasing(outer_bytes, walk);
        self.output = outer;
        walked
    }

    pub(super) fn set_unknown_input(&mut self) {
        self.input = Rc::new(Stream::unknown(Taint::default()));
    }

    /// Objects to running text with this taint if it may hold input that is too long to judge.
    pub(super) fn check_input_length(&self, taint: &Taint, span: Span) -> Flow {
        if self.is_input_too_long && taint.from_caller {
            return Err(Objection::new(Reason::InputTooLong, span));
        }
        Ok(())
    }

    /// The stream's text, if it is exact and may be relied on. This pays for going through it.
    pub(super) fn followed_text<'s>(&mut self, stream: &'s Stream) -> Option<&'s str> {
        let is_followed = self.mode == Mode::Likely
            && !stream.approximate
            && self.budget.afford(stream.text.len());
        is_followed.then_some(&stream.text)
    }

    /// Where a span of the text being walked lies in the caller's line.
    pub(super) fn locate(&self, span: Span) -> Span {
        match self.origin {
            Origin::Offset(offset) => Span::new(span.start + offset, span.end + offset),
            Origin::Within(outer) => outer,
        }
    }

    /// The variable's value, or `None` if it is certainly unset.
    pub(super) fn variable(&self, name: &str) -> Option<Value> {
        self.scope.get(name, || {
            let text = (self.environment)(name)?;
            let mut cache = self.environment_cache.borrow_mut();
            let value = cache
                .entry(name.to_owned())
                .or_insert_with(|| Value::plain(text));
            Some(value.clone())
        })
    }
}
