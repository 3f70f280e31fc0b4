//! Functions and aliases.

use super::activation::Activation;
use super::observer::Flow;
use super::script::OnError;
use super::shell_value::Value;
use super::tracer::{Mode, Origin, Tracer};
use crate::policy::programs::{self, Output};
use crate::policy::request::quote;
use crate::policy::syntax::{Span, Step, is_name};
use crate::policy::value::Arg;

impl Tracer<'_> {
    /// A function is judged where it is defined, whether or not the line calls it, and again at
    /// each call.
    pub(super) fn define_function(
        &mut self,
        name: &str,
        body: &Step<'_>,
        source: &str,
        span: Span,
    ) -> Flow {
        // Code that was judged earlier may run later, and would then reach the function instead.
        if programs::is_builtin(name) || programs::output_of(name) == Output::Files {
            let why = "a function replaces a command that the policy relies on";
            self.observer.opaque(why, span)?;
        }
        self.uncaptured(|tracer| tracer.isolated(|tracer| tracer.uncalled_body(name, body, span)))?;
        // Other names are not functions in every shell.
        let is_certain = self.regions.depth() == 0 && is_name(name);
        let kept_source = if self.budget.afford(source.len()) {
            source
        } else {
            ""
        };
        self.scope.define_function(name, kept_source, is_certain);
        Ok(())
    }

    /// Walks a function's body with no knowledge of its caller.
    fn uncalled_body(&mut self, name: &str, body: &Step<'_>, span: Span) -> Flow {
        if self.mode == Mode::Likely {
            self.scope.enter_unknown();
        }
        self.set_unknown_input();
        self.in_function(name, span, |tracer| {
            tracer.conditionally(|tracer| tracer.step(body))
        })
    }

    fn in_function(
        &mut self,
        name: &str,
        span: Span,
        walk: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        self.call_stack
            .push(Activation::new(name, span, self.forks));
        let walked = self.nested(span, walk);
        if let Some(activation) = self.call_stack.pop() {
            self.scope.put_back(activation.shadowed);
        }
        walked
    }

    /// Notes that the current function tests something or waits, which may hold its recursion back.
    pub(super) fn note_recursion_guard(&mut self) {
        if let Some(activation) = self.call_stack.last_mut() {
            activation.is_guarded = true;
        }
    }

    /// If `name` is an alias, walks the command that it stands for.
    pub(super) fn follow_alias(&mut self, name: &str, args: &[Arg], span: Span) -> Flow {
        let Some(replacement) = self.scope.aliases.get(name).cloned() else {
            return Ok(());
        };
        if !self.budget.afford(replacement.len() + Arg::total_len(args)) {
            return Ok(());
        }
        let mut code = Arg::new(&*replacement, span);
        for arg in args {
            code.text.push(' ');
            code.text.push_str(&quote(&arg.text));
        }
        // An alias does not expand inside itself.
        self.scope.aliases.remove(name);
        self.script(&code, self.grammar, OnError::Skip)?;
        self.scope.aliases.insert(name.to_owned(), replacement);
        Ok(())
    }

    /// If `name` may be a function, walks the call. Returns whether it is certain to be one, and so
    /// is not a program.
    pub(super) fn follow_function(&mut self, name: &str, args: &[Arg], span: Span) -> Flow<bool> {
        let is_callee = |activation: &&mut Activation| activation.name == name;
        if let Some(activation) = self.call_stack.iter_mut().rfind(is_callee) {
            activation.count_recursive_call(self.forks);
            if activation.is_fork_bomb(!args.is_empty()) {
                self.observer.fork_bomb(activation.span)?;
            }
            self.emit_unknown();
            return Ok(self.mode == Mode::Likely);
        }
        let Some(function) = self.scope.function(name) else {
            return Ok(false);
        };
        let source = &function.source;
        if self.mode == Mode::Likely && !source.is_empty() && self.budget.afford(source.len()) {
            self.call_function(name, source, args, span)?;
        } else {
            // The body was judged at its definition.
            self.input.partly_read.set(true);
            self.emit_unknown();
        }
        Ok(function.is_certain)
    }

    fn call_function(&mut self, name: &str, source: &str, args: &[Arg], span: Span) -> Flow {
        let outer_positional = self.scope.frame.positional.replace(Value::from_args(args));
        let outer_origin = std::mem::replace(&mut self.origin, Origin::Within(span));
        let walked = self.in_function(name, span, |tracer| {
            tracer.parse_and_walk(source, tracer.grammar, OnError::Skip)
        });
        self.scope.frame.positional = outer_positional;
        self.origin = outer_origin;
        walked
    }
}
