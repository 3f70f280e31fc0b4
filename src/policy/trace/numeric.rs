//! Keeps track of whether the variables that arithmetic evaluates hold only numbers.

use std::collections::{HashMap, HashSet};

use crate::policy::syntax::{Part, Span};
use crate::policy::value::MIN_ALLOCATION_BYTES;

/// Variables that the shell itself keeps a number in.
#[rustfmt::skip]
pub(super) const NUMERIC_SHELL_VARIABLES: [&str; 8] =
    ["BASHPID", "EPOCHSECONDS", "EUID", "LINENO", "PPID", "RANDOM", "SECONDS", "UID"];

/// Checked once the whole line is seen, because a loop can run an assignment before an expression
/// that precedes it.
#[derive(Default)]
pub(super) struct NumericUse {
    /// The variables that arithmetic evaluates, and the last place where it does.
    evaluated: HashMap<String, Span>,
    /// The variables that the line gives something other than a number.
    given_text: HashSet<String>,
}

impl NumericUse {
    pub fn note_evaluation(&mut self, name: &str, span: Span) {
        self.evaluated.insert(name.to_owned(), span);
    }

    pub fn note_assignment(&mut self, name: &str, texts: &[String]) {
        if !texts.iter().all(|text| is_number(text)) {
            self.given_text.insert(name.to_owned());
        }
    }

    pub fn memory_bytes(&self) -> usize {
        // A table that grows is there twice for a moment.
        const NAME_BYTES: usize = 3 * size_of::<(String, Span)>() + MIN_ALLOCATION_BYTES;
        (self.evaluated.len() + self.given_text.len()) * NAME_BYTES
    }

    /// The first place where arithmetic evaluates a variable that may not hold a number.
    pub fn first_unsafe_use<'e>(
        &self,
        environment: impl Fn(&str) -> Option<&'e str>,
    ) -> Option<Span> {
        let may_hold_text = |name: &str| {
            self.given_text.contains(name) || !starts_as_number(name, environment(name))
        };
        self.evaluated
            .iter()
            .filter(|(name, _)| may_hold_text(name))
            .map(|(_, span)| *span)
            .min_by_key(|span| span.start)
    }
}

/// Whether a variable is a number, or unset, before the line assigns it.
fn starts_as_number(name: &str, inherited: Option<&str>) -> bool {
    if let Some(text) = inherited {
        return is_number(text);
    }
    let may_be_shells_own = !name.bytes().any(|byte| byte.is_ascii_lowercase());
    !may_be_shells_own || NUMERIC_SHELL_VARIABLES.contains(&name)
}

/// Whether text is a number, or braces that expand to numbers. What matters is that it can name no
/// variable.
fn is_number(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_digit() || b"-{}.,".contains(&byte))
}

/// Whether a part of a word always expands to a number.
pub(super) fn yields_number(part: &Part<'_>) -> bool {
    match part {
        Part::Bare(text) => is_number(text),
        Part::Quoted(text) => is_number(text),
        Part::Arithmetic(_) => true,
        Part::Parameter(parameter) => parameter.is_numeric(),
        _ => false,
    }
}
