//! Code that may be skipped, and the values that variables keep if it is.
//!
//! After `if …; then S=sudo; else S=; fi`, `S` may hold either value. A variable remembers the one
//! that a skipped assignment would have left, and a command that uses it is judged once with each.
//! An empty value is left out: nothing is refused for a variable that only may be empty.

use super::observer::Flow;
use super::shell_value::{IfSkipped, Value};
use super::tracer::{Mode, Tracer};
use crate::policy::syntax::{List, Step};

impl Tracer<'_> {
    /// Walks `if`, `case`, `while` or `until`.
    pub(super) fn branches(&mut self, head: &List<'_>, arms: &[List<'_>]) -> Flow {
        // In a loop, an earlier pass may have read some of the input.
        self.input.partly_read.set(true);
        self.conditionally(|tracer| tracer.list(head))?;
        // Each arm starts in the directory where the head ended, and afterwards the shell may be
        // wherever any arm left it.
        let start = self.scope.frame.directory.clone();
        let mut end = start.clone();
        for arm in arms {
            self.scope.frame.directory.clone_from(&start);
            self.conditionally(|tracer| tracer.list(arm))?;
            if self.scope.frame.directory != start {
                end.clone_from(&self.scope.frame.directory);
            }
        }
        self.scope.frame.directory = end;
        Ok(())
    }

    /// What `name` would still hold if the assignment about to be made were skipped.
    pub(super) fn value_if_skipped(&self, name: &str) -> Option<IfSkipped> {
        if self.mode == Mode::Certain {
            return None;
        }
        let region = self.regions.innermost()?;
        let old = self.variable(name)?;
        let is_worth_keeping = !old.text().is_empty() && !old.is_unknown();
        let texts = match old.if_skipped {
            // An earlier assignment in the same region is skipped along with this one.
            Some(earlier) if earlier.region == region => earlier.texts,
            _ if is_worth_keeping => old.texts,
            earlier => earlier?.texts,
        };
        Some(IfSkipped { texts, region })
    }

    /// Picks between the values that a variable may hold.
    pub(super) fn choose_value(&mut self, mut value: Value) -> Value {
        // Code inside the region runs only if the assignment did.
        if let Some(if_skipped) = value.if_skipped.take()
            && !self.regions.is_inside(if_skipped.region)
        {
            self.ambiguous_uses += 1;
            if self.uses_skipped_values || value.text().is_empty() {
                value.texts = if_skipped.texts;
            }
        }
        value
    }

    /// Walks a step once more, with the values that skipped assignments would have left.
    pub(super) fn step_with_skipped_values(&mut self, step: &Step<'_>) -> Flow {
        // A here-document lies outside the step's span, so it would not be paid for.
        let has_document = step
            .redirects
            .iter()
            .any(|redirect| redirect.target.is_document());
        if self.uses_skipped_values || has_document || !self.budget.afford(step.span.len()) {
            return Ok(());
        }
        self.uses_skipped_values = true;
        let walked = self.uncaptured(|tracer| tracer.isolated(|tracer| tracer.step(step)));
        self.uses_skipped_values = false;
        walked
    }
}
