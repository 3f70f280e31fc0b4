//! Holds a call against the entries that are read as commands.

use std::cell::LazyCell;
use std::iter;

use super::candidate::Candidate;
use super::{Blacklist, Judge, Order, Rule};
use crate::policy::programs::{self, list_has};
use crate::policy::syntax::Span;
use crate::policy::trace::{Call, Flow};
use crate::policy::value::{Arg, Stage, Taint};

/// Programs whose name alone more often means a project's own task.
const TASK_NAMES: &str = "format";

impl Judge<'_> {
    /// Judges the call as one of `program` with `args`, which leave out the program's name.
    pub(super) fn check_command(
        &mut self,
        call: &Call<'_>,
        program: &str,
        args: &[Arg],
        output: &mut Taint,
    ) -> Flow {
        for rule in self.list.rules_with_arguments(call, program, args) {
            if call.may_be_task && rule.pattern.is_bare() && list_has(TASK_NAMES, program) {
                continue;
            }
            let Some(earlier) = self.earlier_commands(rule, call) else {
                continue;
            };
            if !rule.pattern.matches_files(call.files, call.place) {
                continue;
            }
            let span = earlier.cover(call.span);
            if rule.is_last {
                let resolved = (rule.index == 0).then(|| Arg::join(call.args).text);
                return self.refuse(rule.entry, resolved, span);
            }
            match rule.order {
                Order::ReadsFrom => output.add(Stage {
                    entry: rule.entry,
                    index: rule.index,
                    span,
                }),
                Order::Follows => {
                    self.progress.insert(rule.entry, rule.index + 1);
                }
            }
        }
        Ok(())
    }

    /// Where the entry's commands before `rule` matched, or `None` if they have not.
    fn earlier_commands(&self, rule: &Rule, call: &Call<'_>) -> Option<Span> {
        if rule.index == 0 {
            return Some(Span::default());
        }
        match rule.order {
            Order::Follows => {
                let matched = *self.progress.get(&rule.entry)?;
                (matched >= rule.index).then(Span::default)
            }
            Order::ReadsFrom => {
                let of_args = call.args.iter().flat_map(|arg| &arg.taint.stages);
                let previous = of_args
                    .chain(&call.input.taint.stages)
                    .find(|stage| stage.entry == rule.entry && stage.index + 1 == rule.index)?;
                Some(previous.span)
            }
        }
    }
}

impl Blacklist {
    /// The rules for `program` whose arguments the call has. They are in the list's own order, so
    /// that the first entry to match is the one named.
    fn rules_with_arguments(&self, call: &Call<'_>, program: &str, args: &[Arg]) -> Vec<&Rule> {
        // Most programs have no rules, and their arguments are never read.
        let candidate = LazyCell::new(|| Candidate::new(program, args, call.place));
        let mut ids = Vec::new();
        for rules in names_of(program).filter_map(|name| self.by_program.get(name)) {
            ids.extend(&rules.unkeyed);
            if !rules.by_key.is_empty() {
                ids.extend(candidate.keyed_rules(rules));
            }
        }
        ids.sort_unstable();
        ids.dedup();

        let wrappers_args = call.inner_command.and_then(|start| call.args.get(1..start));
        let mut matching = Vec::new();
        let mut for_all_args = Vec::new();
        let mut for_wrapper = Vec::new();
        for rule in ids.into_iter().filter_map(|id: usize| self.rules.get(id)) {
            if rule.pattern.is_bare() {
                matching.push(rule);
            } else if wrappers_args.is_some() && rule.pattern.has_only_flags() {
                // The entry `sudo -i` means sudo's own flag, not the one in `sudo sed -i`.
                for_wrapper.push(rule);
            } else {
                for_all_args.push(rule);
            }
        }
        if !for_all_args.is_empty() {
            matching.extend(candidate.matching(for_all_args));
        }
        if let Some(args) = wrappers_args
            && !for_wrapper.is_empty()
        {
            matching.extend(Candidate::new(program, args, call.place).matching(for_wrapper));
        }
        matching.sort_unstable_by_key(|rule| rule.id);
        matching
    }
}

/// The names under which rules for a program may be filed.
fn names_of(program: &str) -> impl Iterator<Item = &str> {
    const ANY_PROGRAM: &str = "";
    let family = programs::family_of(program);
    iter::once(program)
        .chain((family != program).then_some(family))
        .chain(programs::dotted_prefix(program))
        .chain([ANY_PROGRAM])
}
