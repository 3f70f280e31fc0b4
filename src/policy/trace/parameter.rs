//! `$name` and `${…}`.

use super::braces::Piece;
use super::edit::edit;
use super::expand::{Expansion, Splitting};
use super::observer::{Flow, Reach, VALUE_IS_CODE};
use super::scope::{ARGUMENT_ZERO, SOME_SHELL};
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::syntax::{Parameter, Part, Prefix, Span, Word, is_name};
use crate::policy::value::{Arg, UNKNOWN, UNKNOWN_TEXT};

/// Which elements of a variable an expansion takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Selector {
    /// `@`: all of them, each as a word.
    Each,
    /// `*`: all of them, as one word.
    Joined,
    Index(usize),
    /// One whose index cannot be known.
    Unknown,
}

impl Selector {
    fn from_subscript(subscript: &str) -> Self {
        match subscript {
            "@" => Self::Each,
            "*" => Self::Joined,
            _ => subscript.parse().map_or(Self::Unknown, Self::Index),
        }
    }

    fn takes_all(self) -> bool {
        matches!(self, Self::Each | Self::Joined)
    }

    /// The elements that it picks, or `None` if there is no such element.
    fn select(self, value: Value) -> Option<Value> {
        let text = match self {
            Self::Each | Self::Joined => return Some(value),
            Self::Index(0) if value.texts.len() == 1 => return Some(value),
            Self::Index(index) => {
                // An unknown element may be several, which shifts the rest.
                let mut earlier = value.texts.iter().take(index);
                if earlier.any(|text| text.contains(UNKNOWN)) {
                    UNKNOWN_TEXT
                } else {
                    value.texts.get(index)?
                }
            }
            Self::Unknown => UNKNOWN_TEXT,
        };
        Some(Value::scalar(text, value.taint))
    }
}

impl Tracer<'_> {
    pub(super) fn parameter(
        &mut self,
        parameter: &Parameter<'_>,
        expansion: &mut Expansion<'_>,
    ) -> Flow {
        let span = expansion.span;
        let selector = match (&parameter.index, parameter.name.as_ref()) {
            (Some(index), _) => Selector::from_subscript(&self.subscript(index)?),
            (None, all @ ("@" | "*")) => Selector::from_subscript(all),
            (None, _) => Selector::Index(0),
        };
        let operand = if parameter.operator == ":" {
            Arg::new(self.subscript(&parameter.operand)?, span)
        } else {
            self.expand_unsplit(&parameter.operand)?
        };
        // `${!name[@]}` only lists an array's keys.
        let is_indirect = parameter.prefix == Prefix::Indirect && !selector.takes_all();
        let expands_as_prompt = parameter.operator == "@" && operand.text.contains('P');
        if is_indirect || expands_as_prompt {
            self.observer.opaque(VALUE_IS_CODE, span)?;
        }
        if parameter.is_numeric() {
            expansion.push(UNKNOWN_TEXT);
            return Ok(());
        }
        let value = self.selected_value(parameter, selector);
        let value = self.apply_operator(parameter, value, &operand, span)?;
        self.insert_value(
            value,
            selector,
            Splitting::unless_quoted(parameter.quoted),
            expansion,
        )
    }

    fn selected_value(&mut self, parameter: &Parameter<'_>, selector: Selector) -> Option<Value> {
        let value = match parameter.prefix {
            Prefix::None => self.value_of(&parameter.name)?,
            Prefix::Indirect if !selector.takes_all() => {
                let target = self.value_of(&parameter.name)?;
                self.value_of(target.text())?
            }
            Prefix::Indirect | Prefix::Length => Value::unknown(),
        };
        selector.select(value)
    }

    /// Applies an operator such as `:-` or `%`. Here and in the result, `None` is an unset value.
    fn apply_operator(
        &mut self,
        parameter: &Parameter<'_>,
        value: Option<Value>,
        operand: &Arg,
        span: Span,
    ) -> Flow<Option<Value>> {
        let is_missing = match &value {
            // With a colon, an empty value counts as an unset one.
            Some(value) => {
                parameter.operator.starts_with(':') && value.texts.iter().all(String::is_empty)
            }
            None => true,
        };
        let is_unknown = value.as_ref().is_some_and(Value::is_unknown);
        let operand_value = || Some(Value::scalar(&operand.text, operand.taint.clone()));
        let result = match parameter.operator {
            ":=" | "=" if is_missing || is_unknown => {
                let assigned = if is_missing { operand_value() } else { value };
                self.assign(&parameter.name, assigned.clone(), Reach::Shell, span)?;
                assigned
            }
            ":-" | "-" if is_missing => operand_value(),
            ":+" | "+" if is_missing => None,
            ":+" | "+" if !is_unknown => operand_value(),
            // The shell stops here, so whatever follows runs only if the variable has some value.
            ":?" | "?" if is_missing => {
                self.doubt_if_empty(&parameter.name);
                Some(Value::unknown())
            }
            "" | ":-" | "-" | ":=" | "=" | ":+" | "+" | ":?" | "?" => value,
            operator => value.map(|value| edit(value, operator, &operand.text, &mut self.budget)),
        };
        Ok(result)
    }

    fn insert_value(
        &mut self,
        value: Option<Value>,
        selector: Selector,
        splitting: Splitting,
        expansion: &mut Expansion<'_>,
    ) -> Flow {
        let Some(value) = value else {
            // `"$unset"` is an empty word, but `"${unset[@]}"` is no word at all.
            if selector != Selector::Each {
                self.insert("", splitting, expansion)?;
            }
            return Ok(());
        };
        expansion.taint.merge(&value.taint);
        match selector {
            // Even in quotes it may be any number of words.
            Selector::Each if value.is_unknown() => {
                self.insert(UNKNOWN_TEXT, Splitting::On, expansion)
            }
            Selector::Joined => self.insert(&value.texts.join(" "), splitting, expansion),
            _ => {
                for (position, text) in value.texts.iter().enumerate() {
                    if position > 0 {
                        expansion.pieces.push(Piece::FieldEnd);
                    }
                    self.insert(text, splitting, expansion)?;
                }
                Ok(())
            }
        }
    }

    /// The value of a variable or a special parameter, or `None` if it is certainly unset.
    fn value_of(&mut self, name: &str) -> Option<Value> {
        let value = if self.mode == Mode::Certain {
            Value::unknown()
        } else if is_name(name) {
            let value = self.variable(name)?;
            self.choose_value(value)
        } else {
            match (name.parse::<usize>(), self.scope.frame.positional.clone()) {
                (Ok(0), _) => self
                    .variable(ARGUMENT_ZERO)
                    .unwrap_or_else(|| Value::plain(SOME_SHELL)),
                (Ok(number), Some(all)) => return self.positional_parameter(all, number),
                (_, Some(all)) if matches!(name, "@" | "*") => all,
                _ => Value::unknown(),
            }
        };
        Some(self.unknown_unless_affordable(value))
    }

    fn unknown_unless_affordable(&mut self, value: Value) -> Value {
        if self.budget.afford_texts(&value.texts) {
            value
        } else {
            Value::scalar(UNKNOWN, value.taint)
        }
    }

    /// `$1` or a later one of `all`, or `None` if it is certainly unset.
    fn positional_parameter(&mut self, all: Value, number: usize) -> Option<Value> {
        // An unknown last word may be several.
        let may_be_more = self.scope.frame.unset_is_unknown
            || all.texts.last().is_some_and(|last| last == UNKNOWN_TEXT);
        match all.texts.get(number - 1) {
            Some(text) if self.budget.afford(text.len()) => Some(Value::scalar(text, all.taint)),
            None if !may_be_more => None,
            _ => Some(self.unknown_unless_affordable(Value::scalar(UNKNOWN, all.taint))),
        }
    }

    /// `"$@"`, as arguments.
    pub(super) fn positional_args(&mut self, span: Span) -> Vec<Arg> {
        let all = self.value_of("@").unwrap_or_default();
        let to_arg = |text| Arg {
            taint: all.taint.clone(),
            ..Arg::new(text, span)
        };
        all.texts.iter().map(to_arg).collect()
    }

    /// A line that tests a variable acts on the answer, so an empty one is no longer certain to be
    /// used empty.
    pub(super) fn doubt_tested_variables(&mut self, words: &[Word<'_>]) {
        for part in words.iter().flat_map(|word| &word.parts) {
            if let Part::Parameter(parameter) = part {
                self.doubt_if_empty(&parameter.name);
            }
        }
    }

    /// Makes a parameter unknown if it has a value that scripts guard against: nothing, or `/`.
    pub(super) fn doubt_if_empty(&mut self, name: &str) {
        if is_name(name) {
            let value = self.variable(name).unwrap_or_default();
            if value.texts.len() <= 1 && matches!(value.text(), "" | "/") {
                self.scope.set(name, Some(Value::unknown()));
            }
        } else if let Some(all) = &self.scope.frame.positional
            && all.texts.is_empty()
        {
            self.scope.frame.positional = None;
        }
    }
}
