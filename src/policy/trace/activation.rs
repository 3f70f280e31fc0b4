//! A function whose body is being walked, and the recursion that makes it a fork bomb.

use super::scope::SavedVariable;
use crate::policy::syntax::Span;

pub(super) struct Activation {
    pub name: String,
    pub span: Span,
    /// What its `local` variables hide.
    pub shadowed: Vec<SavedVariable>,
    /// The body has tested something or slept, so that its recursion may be bounded or slow.
    pub is_guarded: bool,
    /// The tracer's `forks` at the start of the body.
    forks_at_start: usize,
    recursive_calls: usize,
    /// One of those calls runs beside its caller.
    has_forked_call: bool,
}

impl Activation {
    pub fn new(name: &str, span: Span, forks: usize) -> Self {
        Self {
            name: name.to_owned(),
            span,
            shadowed: Vec::new(),
            is_guarded: false,
            forks_at_start: forks,
            recursive_calls: 0,
            has_forked_call: false,
        }
    }

    /// Counts a call of the function from its own body. `forks` is the tracer's at that call.
    pub fn count_recursive_call(&mut self, forks: usize) {
        self.recursive_calls += 1;
        self.has_forked_call |= forks > self.forks_at_start;
    }

    /// Whether the calls so far make it a fork bomb. `passes_arguments` is about the last one.
    pub fn is_fork_bomb(&self, passes_arguments: bool) -> bool {
        if !self.has_forked_call {
            return false;
        }
        let multiplies = self.recursive_calls > 1;
        if passes_arguments {
            // Passing an argument down is how a function walks a tree or divides its work.
            multiplies && !self.is_guarded
        } else {
            multiplies || !self.is_guarded
        }
    }
}
