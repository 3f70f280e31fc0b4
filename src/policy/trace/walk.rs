//! Lists, pipelines and compound commands.

use std::rc::Rc;

use super::invoke::Lookup;
use super::numeric::yields_number;
use super::observer::{Flow, Reach};
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::syntax::{
    Assignment, Command, ForLoop, Link, Modifiers, Part, Span, Step, Word,
};
use crate::policy::value::{Arg, Taint, UNKNOWN};

/// Builtins whose `name=value` arguments expand as assignments do, without being split.
const DECLARATIONS: [&str; 5] = ["declare", "export", "local", "readonly", "typeset"];

impl Tracer<'_> {
    pub(super) fn list(&mut self, list: &[Step<'_>]) -> Flow {
        let ends_chain = |step: &Step<'_>| matches!(step.link, Link::Sequence | Link::Background);
        for chain in list.split_inclusive(ends_chain) {
            match chain {
                [.., last] if last.link == Link::Background => {
                    self.forked(|tracer| tracer.chain(chain))?
                }
                _ => self.chain(chain)?,
            }
        }
        Ok(())
    }

    /// Walks pipelines joined by `&&` and `||`, of which only the first is sure to run.
    fn chain(&mut self, chain: &[Step<'_>]) -> Flow {
        let mut pipelines = chain.split_inclusive(|step| step.link != Link::Pipe);
        if let Some(first) = pipelines.next() {
            self.pipeline(first)?;
        }
        self.conditionally(|tracer| {
            for pipeline in pipelines {
                tracer.pipeline(pipeline)?;
            }
            Ok(())
        })
    }

    fn pipeline(&mut self, pipeline: &[Step<'_>]) -> Flow {
        match pipeline {
            [] => Ok(()),
            [only] => self.step(only),
            [earlier @ .., last] => self.forked(|tracer| {
                for step in earlier {
                    let output =
                        tracer.captured(|tracer| tracer.isolated(|tracer| tracer.step(step)))?;
                    tracer.input = Rc::new(output);
                }
                tracer.step(last)
            }),
        }
    }

    /// Walks one command with its redirections.
    pub(super) fn step(&mut self, step: &Step<'_>) -> Flow {
        self.releasing(0, |tracer| tracer.expand_and_run(step))
    }

    fn expand_and_run(&mut self, step: &Step<'_>) -> Flow {
        let span = self.locate(step.span);
        let ambiguous_uses = self.ambiguous_uses;
        // The words of a simple command expand before its redirections apply.
        let args = match &step.command {
            Command::Simple { words, .. } => self.command_words(words, span)?,
            _ => Vec::new(),
        };
        if self.ambiguous_uses > ambiguous_uses {
            self.step_with_skipped_values(step)?;
        }
        if step.redirects.is_empty() {
            self.command(step, &args, span)
        } else {
            self.redirected_command(step, &args, span)
        }
    }

    /// Expands the words of a simple command.
    fn command_words(&mut self, words: &[Word<'_>], span: Span) -> Flow<Vec<Arg>> {
        self.check_room(words.len() * size_of::<Arg>(), span)?;
        let first = words.first().map(|first| &first.parts[..]);
        let declares = matches!(first, Some([Part::Bare(name)]) if DECLARATIONS.contains(name));
        let mut args: Vec<Arg> = Vec::with_capacity(words.len());
        for word in words {
            if declares {
                self.expand_declaration(word, &mut args)?;
            } else {
                self.expand(word, &mut args)?;
            }
        }
        if let Some(name) = args.first()
            && matches!(name.text.as_str(), "[" | "test")
        {
            self.doubt_tested_variables(words);
        }
        Ok(args)
    }

    /// Expands a word of `declare` or one of its kin.
    fn expand_declaration(&mut self, word: &Word<'_>, args: &mut Vec<Arg>) -> Flow {
        match &word.parts[..] {
            [Part::Bare(name), Part::Array(elements)] => {
                let mut arg = Arg::new(*name, self.locate(word.span));
                arg.elements = Some(self.expand_array(elements)?.into());
                self.push_arg(args, arg)?;
            }
            [Part::Bare(text), ..] if text.contains('=') && !text.contains('{') => {
                let arg = self.expand_unsplit(word)?;
                self.push_arg(args, arg)?;
            }
            _ => self.expand(word, args)?,
        }
        Ok(())
    }

    /// `args` are the expanded words of a simple command, and empty for any other.
    pub(super) fn command(&mut self, step: &Step<'_>, args: &[Arg], span: Span) -> Flow {
        match &step.command {
            Command::Simple { assignments, words } => {
                let lookup = self.lookup_for(words, args);
                self.simple_command(step.modifiers, assignments, args, span, lookup)
            }
            Command::Group(list) => self.nested(span, |tracer| tracer.list(list)),
            Command::Subshell(list) => {
                self.nested(span, |tracer| tracer.isolated(|tracer| tracer.list(list)))
            }
            Command::Branches { head, arms } => {
                self.nested(span, |tracer| tracer.branches(head, arms))
            }
            Command::For(for_loop) => self.nested(span, |tracer| tracer.for_loop(for_loop, span)),
            Command::Test(words) => {
                self.note_recursion_guard();
                self.test_command(words)
            }
            Command::Arithmetic(expression) => {
                self.note_recursion_guard();
                self.arithmetic(expression)
            }
            Command::Function { name, body, source } => {
                self.define_function(name, body, source, span)
            }
            Command::Coprocess { name, body } => self.coprocess(name.as_deref(), body, span),
        }
    }

    /// The name may be a task if a variable before it expanded to nothing.
    fn lookup_for(&self, words: &[Word<'_>], args: &[Arg]) -> Lookup {
        if let [first_word, ..] = words
            && let [Part::Parameter(_)] = first_word.parts[..]
            && let [name, ..] = args
            && self.locate(first_word.span).end < name.span.start
        {
            Lookup::AnythingOrTask
        } else {
            Lookup::Anything
        }
    }

    fn simple_command(
        &mut self,
        modifiers: Modifiers,
        assignments: &[Assignment<'_>],
        args: &[Arg],
        span: Span,
        lookup: Lookup,
    ) -> Flow {
        if args.is_empty() {
            for assignment in assignments {
                self.assignment(assignment, Reach::Shell)?;
            }
            return Ok(());
        }
        // Assignments before a command last only for that command.
        let mut shadowed = Vec::new();
        for assignment in assignments {
            shadowed.push(self.scope.save(&assignment.name));
            self.assignment(assignment, Reach::Programs)?;
        }
        // Only now, since the assignments may run commands of their own.
        self.modifiers = modifiers;
        self.invoke(args, span, lookup)?;
        self.scope.put_back(shadowed);
        Ok(())
    }

    fn coprocess(&mut self, name: Option<&str>, body: &Step<'_>, span: Span) -> Flow {
        if let Some(name) = name {
            self.assign(name, Some(Value::unknown()), Reach::Shell, span)?;
        }
        self.forked(|tracer| {
            tracer.set_unknown_input();
            tracer.nested(span, |tracer| tracer.step(body))
        })
    }

    fn for_loop(&mut self, for_loop: &ForLoop<'_>, span: Span) -> Flow {
        // An earlier pass may have read some of the input.
        self.input.partly_read.set(true);
        let values = self.loop_values(for_loop, span)?;
        self.conditionally(|tracer| {
            for value in values {
                tracer.assign(&for_loop.name, Some(value), Reach::Shell, span)?;
                tracer.list(&for_loop.body)?;
            }
            Ok(())
        })
    }

    /// The values to walk a loop's body with: each of its own, or one that stands for them all.
    fn loop_values(&mut self, for_loop: &ForLoop<'_>, span: Span) -> Flow<Vec<Value>> {
        let mut args = Vec::new();
        let mut is_numeric = false;
        if let Some(words) = &for_loop.values {
            for word in words {
                self.expand(word, &mut args)?;
            }
            is_numeric = words.iter().flat_map(|word| &word.parts).all(yields_number);
        } else {
            args = self.positional_args(span);
            self.hold_args(&args, span)?;
        }
        let extra_passes = args.len().saturating_sub(1);
        let unrolls = self.mode == Mode::Likely
            && self
                .budget
                .afford(extra_passes.saturating_mul(for_loop.weight));
        if unrolls && !args.is_empty() {
            self.hold_args(&args, span)?;
            Ok(args.chunks(1).map(Value::from_args).collect())
        } else if is_numeric {
            Ok(vec![self.some_number()])
        } else {
            Ok(vec![Value::scalar(UNKNOWN, Taint::of_all(&args))])
        }
    }
}
