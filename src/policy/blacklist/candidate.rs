//! A call's arguments, and which rules they match.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::operand::{self, Forms, Operand, PathStyle};
use super::pattern::{ANY_SWITCH, Requirement};
use super::{ProgramRules, Rule};
use crate::policy::programs::{Argument, Arguments, lower_case};
use crate::policy::trace::Place;
use crate::policy::value::Arg;

/// A call's arguments, read once for all the rules that may match it.
pub(super) struct Candidate<'a> {
    arguments: Arguments<'a>,
    place: Place<'a>,
}

impl<'a> Candidate<'a> {
    /// `args` are those after the program's name.
    pub fn new(program: &str, args: &'a [Arg], place: Place<'a>) -> Self {
        Self {
            arguments: Arguments::read(program, args),
            place,
        }
    }

    /// The ids of the rules that are filed under one of this call's flags or path components.
    pub fn keyed_rules(&self, rules: &ProgramRules) -> Vec<usize> {
        let mut ids = Vec::new();
        let mut seen_keys = FxHashSet::default();
        let mut look_up = |key: &str| {
            if let Some((key, filed)) = rules.by_key.get_key_value(key)
                && seen_keys.insert(key)
            {
                ids.extend(filed);
            }
        };
        for item in &self.arguments.items {
            if let Argument::Flag { name, .. } = item {
                look_up(name);
            }
        }
        let texts = self.arguments.items.iter().filter_map(Argument::text);
        for text in texts.chain(self.place.directory) {
            for component in operand::components(&lower_case(text)) {
                look_up(component);
            }
        }
        ids
    }

    /// Those of `rules` whose flags and operands the call has.
    ///
    /// An argument's forms take many times its length, so each argument is shown to all the rules
    /// and then forgotten.
    pub fn matching<'r>(&self, rules: Vec<&'r Rule>) -> Vec<&'r Rule> {
        let mut searches: Vec<Search<'r>> = rules.into_iter().map(Search::new).collect();
        let mut previous = None;
        let mut may_be_subcommand = true;
        for argument in &self.arguments.items {
            let current = Current {
                argument,
                previous,
                may_be_subcommand,
                place: self.place,
                style: PathStyle::of(&self.arguments),
                forms: OnceCell::new(),
            };
            for search in &mut searches {
                search.unmet.retain(|&wanted| !current.meets(wanted));
            }
            previous = Some(argument);
            if let Argument::Operand { may_be_value, .. } = argument {
                may_be_subcommand &= may_be_value;
            }
        }
        searches.retain(|search| search.unmet.is_empty());
        searches.iter().map(|search| search.rule).collect()
    }
}

/// A rule, and what it still needs of the call.
struct Search<'r> {
    rule: &'r Rule,
    unmet: Vec<&'r Requirement>,
}

impl<'r> Search<'r> {
    fn new(rule: &'r Rule) -> Self {
        Self {
            rule,
            unmet: rule.pattern.requirements.iter().collect(),
        }
    }
}

/// The argument being looked at.
struct Current<'a> {
    argument: &'a Argument<'a>,
    previous: Option<&'a Argument<'a>>,
    /// Every operand before it may be the value of a flag.
    may_be_subcommand: bool,
    place: Place<'a>,
    style: PathStyle,
    forms: OnceCell<Forms>,
}

impl Current<'_> {
    fn meets(&self, requirement: &Requirement) -> bool {
        let is_operand = matches!(self.argument, Argument::Operand { .. });
        match requirement {
            Requirement::Flag { name, value: None } => is_flag(self.argument, name),
            Requirement::Flag {
                name,
                value: Some(value),
            } => self.may_be_value_of(name) && self.has_text(value),
            Requirement::Subcommand(wanted) => {
                is_operand && self.may_be_subcommand && self.has_text(wanted)
            }
            Requirement::Operand(wanted) => is_operand && self.has_text(wanted),
            Requirement::OperandOrValue(wanted) => self.has_text(wanted),
        }
    }

    /// Whether its text is, or may be, the value of the flag `name`.
    fn may_be_value_of(&self, name: &str) -> bool {
        match self.argument {
            Argument::Flag { .. } => is_flag(self.argument, name),
            Argument::Operand { may_be_value, .. } => {
                let lacks_value =
                    |flag: &Argument<'_>| is_flag(flag, name) && flag.text().is_none();
                *may_be_value && self.previous.is_some_and(lacks_value)
            }
        }
    }

    fn has_text(&self, wanted: &Operand) -> bool {
        let Some(text) = self.argument.text() else {
            return false;
        };
        let forms = self
            .forms
            .get_or_init(|| Forms::new(text, self.place, self.style));
        wanted.matches(forms)
    }
}

fn is_flag(argument: &Argument<'_>, wanted: &str) -> bool {
    match argument {
        Argument::Flag { name, .. } if wanted == ANY_SWITCH => name.starts_with('/'),
        Argument::Flag { name, .. } => name == wanted,
        Argument::Operand { .. } => false,
    }
}
