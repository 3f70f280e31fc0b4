//! Functions and aliases, and the recursion that makes a fork bomb.

use super::scope::{Function, Items, Saved};
use super::script::OnError;
use super::{Flow, Origin, Stance, Tracer};
use crate::policy::programs::{self, Output};
use crate::policy::quote;
use crate::policy::syntax::{Span, Step, is_name};
use crate::policy::value::{Arg, Marks, Stream};

/// A function whose body is being walked.
pub(super) struct Activation {
    name: String,
    span: Span,
    /// What its `local` variables hide.
    pub shadowed: Vec<Saved>,
    /// The body has tested something or slept, so that its recursion may be bounded or slow.
    pub is_guarded: bool,
    /// The tracer's `forks` at the start of the body.
    forks: usize,
    calls: usize,
    forked_calls: usize,
}

impl Activation {
    /// Counts a call of the function from its own body, and says whether that makes it a fork bomb.
    fn recurs(&mut self, forks: usize, has_arguments: bool) -> bool {
        self.calls += 1;
        self.forked_calls += usize::from(forks > self.forks);
        let multiplies = self.calls > 1;
        // Passing an argument down is how a function walks a tree or divides its work.
        self.forked_calls > 0
            && if has_arguments {
                multiplies && !self.is_guarded
            } else {
                multiplies || !self.is_guarded
            }
    }
}

impl Tracer<'_> {
    /// A function is judged where it is defined, whether or not the line calls it, and again at each call.
    pub(super) fn define(&mut self, name: &str, body: &Step<'_>, source: &str, span: Span) -> Flow {
        // Code that was judged earlier may run later, and would then reach the function instead.
        if programs::is_builtin(name) || programs::output_of(name) == Output::Files {
            self.observer.opaque(
                "a function replaces a command that the policy relies on",
                span,
            )?;
        }
        let output = self.output.take();
        self.isolated(|tracer| {
            if tracer.stance == Stance::Likely {
                tracer.scope.enter_unknown();
            }
            tracer.input = Stream::unknown(Marks::default()).into();
            tracer.activate(name, span, |tracer| {
                tracer.conditionally(|tracer| tracer.step(body))
            })
        })?;
        self.output = output;
        // Other names are not functions in every shell.
        let certain = self.conditions == 0 && is_name(name);
        let source = if self.afford(source.len()) {
            source
        } else {
            ""
        };
        self.scope.define(name, Some(source), certain);
        Ok(())
    }

    fn activate(&mut self, name: &str, span: Span, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let (name, shadowed, forks) = (name.to_owned(), Vec::new(), self.forks);
        self.functions.push(Activation {
            name,
            span,
            shadowed,
            is_guarded: false,
            forks,
            calls: 0,
            forked_calls: 0,
        });
        let walked = self.nested(span, walk);
        for saved in self
            .functions
            .pop()
            .into_iter()
            .flat_map(|activation| activation.shadowed)
            .rev()
        {
            self.scope.put_back(saved);
        }
        walked
    }

    pub(super) fn note_guard(&mut self) {
        self.functions
            .last_mut()
            .into_iter()
            .for_each(|activation| activation.is_guarded = true);
    }

    pub(super) fn follow_alias(&mut self, name: &str, args: &[Arg], span: Span) -> Flow {
        let Some(value) = self.scope.aliases.get(name).cloned() else {
            return Ok(());
        };
        if self.afford(value.len() + args.iter().map(|arg| arg.text.len() + 1).sum::<usize>()) {
            let text = args.iter().fold(value.to_string(), |text, arg| {
                text + " " + &quote(&arg.text)
            });
            // An alias does not expand inside itself.
            self.scope.aliases.remove(name);
            self.script(&Arg::new(text, span), self.grammar, OnError::Skip)?;
            self.scope.aliases.insert(name.to_owned(), value);
        }
        Ok(())
    }

    /// Returns whether the name is certain to be a function, and so is not a program.
    pub(super) fn follow_function(&mut self, name: &str, args: &[Arg], span: Span) -> Flow<bool> {
        if let Some(activation) = self
            .functions
            .iter_mut()
            .rev()
            .find(|activation| activation.name == name)
        {
            if activation.recurs(self.forks, !args.is_empty()) {
                self.observer.fork_bomb(activation.span)?;
            }
            self.emit(Stream::unknown(Marks::default()));
            return Ok(self.stance == Stance::Likely);
        }
        let Some(Function {
            source, certain, ..
        }) = self.scope.function(name)
        else {
            return Ok(false);
        };
        if self.stance == Stance::Certain || source.is_empty() || !self.afford(source.len()) {
            self.input.disturbed.set(true);
            self.emit(Stream::unknown(Marks::default()));
            return Ok(certain);
        }
        let positional = self.scope.frame.positional.replace(Items::from(args));
        let origin = std::mem::replace(&mut self.origin, Origin::Within(span));
        let walked = self.activate(name, span, |tracer| {
            tracer.source(&source, tracer.grammar, OnError::Skip)
        });
        (self.scope.frame.positional, self.origin) = (positional, origin);
        walked.map(|()| certain)
    }
}
