//! Arithmetic and tests, where bash evaluates text as code.
//!
//! `x='a[$(cmd)]'; echo $((x))` runs `cmd`, and `$((PATH=1))` assigns. So under [`Mode::Certain`]
//! an expression may use only variables that hold numbers wherever the line sets them.

use super::numeric::{NUMERIC_SHELL_VARIABLES, yields_number};
use super::observer::{Flow, NAME_IS_CODE, Reach};
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::syntax::{Parameter, Part, Prefix, Span, Word, is_name, is_name_byte};
use crate::policy::value::{Arg, UNKNOWN, UNKNOWN_TEXT};

const NUMERIC_COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const EVALUATES_TEXT: &str = "arithmetic evaluates text that may not be a number";

impl Tracer<'_> {
    /// Walks `((…))` or `$((…))`.
    pub(super) fn arithmetic(&mut self, expression: &Word<'_>) -> Flow {
        let expanded = self.expand_unsplit(expression)?;
        self.evaluate_word(expression, &expanded)
    }

    /// Walks an array subscript or a substring's bounds, and returns its text.
    pub(super) fn subscript(&mut self, index: &Word<'_>) -> Flow<String> {
        let expanded = self.expand_unsplit(index)?;
        self.evaluate_word(index, &expanded)?;
        Ok(expanded.text)
    }

    /// Evaluates a word that has been expanded already.
    fn evaluate_word(&mut self, word: &Word<'_>, expanded: &Arg) -> Flow {
        if self.mode == Mode::Likely {
            return self.evaluate(&expanded.text, expanded.span);
        }
        // Unknown text may stand in the expression only for what is a number.
        let mut expression = String::new();
        for part in &word.parts {
            let text = match part {
                Part::Bare(text) => *text,
                Part::Quoted(text) => text,
                _ if yields_number(part) => UNKNOWN_TEXT,
                Part::Parameter(parameter) if is_plain_variable(parameter) => {
                    self.numeric_use
                        .note_evaluation(&parameter.name, expanded.span);
                    UNKNOWN_TEXT
                }
                _ => return self.observer.opaque(EVALUATES_TEXT, expanded.span),
            };
            expression.push_str(text);
        }
        self.evaluate(&expression, expanded.span)
    }

    /// Follows what evaluating `expression` would read, set and run.
    pub(super) fn evaluate(&mut self, expression: &str, span: Span) -> Flow {
        self.expand_subscripts(expression, span)?;
        // The expression is not parsed, so an assignment anywhere in it may be to any of its names.
        let assigns = may_assign(expression);
        for name in names_in(expression) {
            if name.contains(UNKNOWN) {
                self.observer.opaque(EVALUATES_TEXT, span)?;
                continue;
            }
            if self.mode == Mode::Certain {
                self.numeric_use.note_evaluation(name, span);
            } else if let Some(value) = self.variable(name)
                && self.budget.afford(value.text().len())
            {
                self.expand_subscripts(value.text(), span)?;
            }
            if assigns && !NUMERIC_SHELL_VARIABLES.contains(&name) {
                self.assign(name, Some(self.some_number()), Reach::Shell, span)?;
            }
        }
        Ok(())
    }

    /// Walks the substitutions in text such as `a[$(cmd)]`, which bash expands when it uses the
    /// text as a name.
    pub(super) fn expand_subscripts(&mut self, text: &str, span: Span) -> Flow {
        if !text.contains(['$', '`']) {
            return Ok(());
        }
        self.observer.opaque(EVALUATES_TEXT, span)?;
        if let Some((_array, subscript)) = text.split_once('[') {
            self.expand_again(subscript, span)?;
        }
        Ok(())
    }

    /// Walks `[[ … ]]`.
    pub(super) fn test_command(&mut self, words: &[Word<'_>]) -> Flow {
        for (index, word) in words.iter().enumerate() {
            let previous = words[..index].last();
            let next = words.get(index + 1);
            let expanded = self.expand_unsplit(word)?;
            if is_one_of(previous, &NUMERIC_COMPARISONS) || is_one_of(next, &NUMERIC_COMPARISONS) {
                self.evaluate_word(word, &expanded)?;
            } else if is_one_of(previous, &["-v"]) {
                self.test_is_set(&expanded)?;
            }
        }
        self.doubt_tested_variables(words);
        Ok(())
    }

    /// Walks the test `-v name`.
    pub(super) fn test_is_set(&mut self, name: &Arg) -> Flow {
        if is_name(&name.text) {
            self.doubt_if_empty(&name.text);
            return Ok(());
        }
        self.observer.opaque(NAME_IS_CODE, name.span)?;
        self.expand_subscripts(&name.text, name.span)
    }

    /// A value for a variable that holds an unknown number.
    pub(super) fn some_number(&self) -> Value {
        match self.mode {
            Mode::Likely => Value::unknown(),
            // This mode only asks whether a value is a number, never which.
            Mode::Certain => Value::plain("0"),
        }
    }

    /// Remembers whether a variable was given a number, for [`Self::check_numeric_use`].
    pub(super) fn note_numeric_assignment(&mut self, name: &str, value: &Value) {
        if self.mode == Mode::Certain {
            self.numeric_use.note_assignment(name, &value.texts);
        }
    }

    pub(super) fn check_numeric_use(&mut self) -> Flow {
        if let Some(span) = self.numeric_use.first_unsafe_use(self.environment) {
            self.observer.opaque(EVALUATES_TEXT, span)?;
        }
        Ok(())
    }
}

fn is_plain_variable(parameter: &Parameter<'_>) -> bool {
    parameter.prefix == Prefix::None && parameter.operator.is_empty() && is_name(&parameter.name)
}

fn may_assign(expression: &str) -> bool {
    if expression.contains("++") || expression.contains("--") {
        return true;
    }
    // The spaces tell `<=` and `>=` from the ends of `<<=` and `>>=`.
    let mut without_comparisons = expression.to_owned();
    for comparison in ["==", "!=", " <=", " >="] {
        without_comparisons = without_comparisons.replace(comparison, "");
    }
    without_comparisons.contains('=')
}

/// The words of an expression that may name a variable.
fn names_in(expression: &str) -> impl Iterator<Item = &str> {
    let is_in_word =
        |character: char| character == UNKNOWN || u8::try_from(character).is_ok_and(is_name_byte);
    expression
        .split(move |character| !is_in_word(character))
        .filter(|word| !word.starts_with(|first: char| first.is_ascii_digit()))
        .filter(|word| word.contains(|character| character != UNKNOWN))
}

fn is_one_of(word: Option<&Word<'_>>, operators: &[&str]) -> bool {
    word.and_then(Word::literal)
        .is_some_and(|text| operators.contains(&text.as_str()))
}
