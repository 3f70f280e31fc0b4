//! Code that may be skipped, and the values that variables keep if it is.
//!
//! After `if …; then S=sudo; else S=; fi`, `S` may hold either value. A variable remembers the one that a skipped
//! assignment would have left, and a command that uses it is judged once with each. An empty value is left out:
//! nothing is refused for a variable that only may be empty.

use std::sync::Arc;

use super::scope::Items;
use super::{Flow, Stance, Tracer};
use crate::policy::syntax::{List, Step};
use crate::policy::value::UNKNOWN_TEXT;

/// A stretch of code that may be skipped: how many enclose it, and a number of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Region {
    depth: usize,
    id: usize,
}

/// What a variable holds if `region` was skipped.
#[derive(Clone, Debug)]
pub(super) struct Otherwise {
    pub texts: Arc<[String]>,
    region: Region,
}

#[derive(Default)]
pub(super) struct Branches {
    open: Vec<Region>,
    entered: usize,
    /// Counts the uses of variables that may hold another value.
    pub doubtful_uses: usize,
    takes_other_values: bool,
}

impl Branches {
    fn is_open(&self, region: Region) -> bool {
        self.open.get(region.depth) == Some(&region)
    }
}

impl Tracer<'_> {
    pub(super) fn conditionally(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let branches = &mut self.branches;
        branches.entered += 1;
        branches.open.push(Region {
            depth: branches.open.len(),
            id: branches.entered,
        });
        self.conditions += 1;
        let walked = walk(self);
        self.conditions -= 1;
        self.branches.open.pop();
        walked
    }

    pub(super) fn branches(&mut self, head: &List<'_>, arms: &[List<'_>]) -> Flow {
        self.input.disturbed.set(true);
        self.conditionally(|tracer| tracer.list(head))?;
        // Each arm starts where the head ended, and afterwards the shell may be wherever any arm left it.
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
    pub(super) fn value_if_skipped(&self, name: &str) -> Option<Otherwise> {
        let region = *self
            .branches
            .open
            .last()
            .filter(|_| self.stance == Stance::Likely)?;
        let old = self.variable(name)?;
        let is_telling = !matches!(old.first(), "" | UNKNOWN_TEXT);
        let texts = match old.otherwise {
            Some(earlier) if earlier.region == region || !is_telling => earlier.texts,
            _ => is_telling.then_some(old.texts)?,
        };
        Some(Otherwise { texts, region })
    }

    /// Picks between the values that a variable may hold.
    pub(super) fn chosen(&mut self, mut items: Items) -> Items {
        if let Some(other) = items
            .otherwise
            .take()
            .filter(|other| !self.branches.is_open(other.region))
        {
            self.branches.doubtful_uses += 1;
            if self.branches.takes_other_values || items.first().is_empty() {
                items.texts = other.texts;
            }
        }
        items
    }

    /// Walks a step once more, with the values that skipped assignments would have left.
    pub(super) fn with_other_values(&mut self, step: &Step<'_>) -> Flow {
        let has_documents = step
            .redirects
            .iter()
            .any(|redirect| redirect.target.is_document());
        if self.branches.takes_other_values || has_documents || !self.afford(step.span.len()) {
            return Ok(());
        }
        let output = self.output.take();
        self.branches.takes_other_values = true;
        let walked = self.isolated(|tracer| tracer.step(step));
        self.branches.takes_other_values = false;
        self.output = output;
        walked
    }
}
