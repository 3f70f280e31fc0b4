//! Arithmetic and tests, where bash evaluates text as code.
//!
//! `x='a[$(cmd)]'; echo $((x))` runs `cmd`, and `$((PATH=1))` assigns. So under [`Stance::Certain`] an expression
//! may use only variables that hold numbers wherever the line sets them.

use std::collections::{HashMap, HashSet};

use super::scope::Items;
use super::{Flow, Reach, Stance, Tracer};
use crate::policy::syntax::{Part, Prefix, Span, Word, is_name, is_name_byte};
use crate::policy::value::{Arg, UNKNOWN, UNKNOWN_TEXT};

const NUMERIC_SHELL_VARIABLES: [&str; 8] = [
    "BASHPID",
    "EPOCHSECONDS",
    "EUID",
    "LINENO",
    "PPID",
    "RANDOM",
    "SECONDS",
    "UID",
];
const NUMERIC_COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];
const EVALUATES_TEXT: &str = "arithmetic evaluates text that may not be a number";

/// Checked once the whole line is seen, because a loop can run an assignment before an expression that precedes it.
#[derive(Default)]
pub(super) struct NumericUse {
    evaluated: HashMap<String, Span>,
    given_text: HashSet<String>,
}

impl Tracer<'_> {
    pub(super) fn arithmetic(&mut self, expression: &Word<'_>) -> Flow {
        self.evaluated_word(expression).map(drop)
    }

    /// The text of an array subscript or a substring's bounds.
    pub(super) fn subscript(&mut self, index: &Word<'_>) -> Flow<String> {
        self.evaluated_word(index).map(|arg| arg.text)
    }

    fn evaluated_word(&mut self, word: &Word<'_>) -> Flow<Arg> {
        let expanded = self.text_of(word)?;
        self.evaluate_expanded(word, &expanded)?;
        Ok(expanded)
    }

    fn evaluate_expanded(&mut self, word: &Word<'_>, expanded: &Arg) -> Flow {
        if self.stance == Stance::Likely {
            return self.evaluate(&expanded.text, expanded.span);
        }
        let mut expression = String::new();
        for part in &word.parts {
            expression.push_str(match part {
                Part::Bare(text) => text,
                Part::Quoted(text) => text,
                _ if yields_number(part) => UNKNOWN_TEXT,
                Part::Parameter(it)
                    if it.prefix == Prefix::None && it.operator.is_empty() && is_name(&it.name) =>
                {
                    self.numeric
                        .evaluated
                        .insert(it.name.to_string(), expanded.span);
                    UNKNOWN_TEXT
                }
                _ => return self.observer.opaque(EVALUATES_TEXT, expanded.span),
            });
        }
        self.evaluate(&expression, expanded.span)
    }

    /// Follows what evaluating `expression` would read, set and run.
    pub(super) fn evaluate(&mut self, expression: &str, span: Span) -> Flow {
        self.expand_subscripts(expression, span)?;
        let assigns = expression.contains("++")
            || expression.contains("--")
            || ["==", "!=", " <=", " >="]
                .iter()
                .fold(expression.to_owned(), |rest, it| rest.replace(it, ""))
                .contains('=');
        let is_token = |character: char| {
            character == UNKNOWN || u8::try_from(character).is_ok_and(is_name_byte)
        };
        for token in expression.split(|character| !is_token(character)) {
            if token.starts_with(|first: char| first.is_ascii_digit())
                || token.chars().all(|it| it == UNKNOWN)
            {
                continue;
            }
            if token.contains(UNKNOWN) {
                self.observer.opaque(EVALUATES_TEXT, span)?;
                continue;
            }
            if self.stance == Stance::Certain {
                self.numeric.evaluated.insert(token.to_owned(), span);
            } else if let Some(value) = self
                .variable(token)
                .filter(|value| self.afford(value.first().len()))
            {
                self.expand_subscripts(value.first(), span)?;
            }
            if assigns && !NUMERIC_SHELL_VARIABLES.contains(&token) {
                self.assign(token, Some(self.some_number()), Reach::Shell, span)?;
            }
        }
        Ok(())
    }

    /// Walks the substitutions in text such as `a[$(cmd)]`, which bash expands when it uses the text as a name.
    pub(super) fn expand_subscripts(&mut self, text: &str, span: Span) -> Flow {
        if !text.contains(['$', '`']) {
            return Ok(());
        }
        self.observer.opaque(EVALUATES_TEXT, span)?;
        text.split_once('[')
            .map_or(Ok(()), |(_, subscript)| self.expand_again(subscript, span))
    }

    /// `[[ … ]]`.
    pub(super) fn test(&mut self, words: &[Word<'_>]) -> Flow {
        let is = |index: Option<usize>, operators: &[&str]| {
            let word = index.and_then(|index| words.get(index));
            word.and_then(Word::literal)
                .is_some_and(|text| operators.contains(&text.as_str()))
        };
        for (index, word) in words.iter().enumerate() {
            let expanded = self.text_of(word)?;
            if is(index.checked_sub(1), &NUMERIC_COMPARISONS)
                || is(Some(index + 1), &NUMERIC_COMPARISONS)
            {
                self.evaluate_expanded(word, &expanded)?;
            } else if is(index.checked_sub(1), &["-v"]) {
                self.tests_name(&expanded)?;
            }
        }
        self.doubt_tested(words);
        Ok(())
    }

    /// The operand of `-v`.
    pub(super) fn tests_name(&mut self, name: &Arg) -> Flow {
        if is_name(&name.text) {
            self.doubt(&name.text);
            return Ok(());
        }
        self.observer
            .opaque("a variable's name is evaluated as code", name.span)?;
        self.expand_subscripts(&name.text, name.span)
    }

    /// A value for a variable that holds an unknown number. Only [`Stance::Likely`] ever looks at which.
    pub(super) fn some_number(&self) -> Items {
        Items::one(
            if self.stance == Stance::Certain {
                "0"
            } else {
                UNKNOWN_TEXT
            },
            Default::default(),
        )
    }

    pub(super) fn note_assignment(&mut self, name: &str, value: Option<&Items>) {
        if self.stance == Stance::Certain
            && value.is_some_and(|items| !items.texts.iter().all(|text| is_number(text)))
        {
            self.numeric.given_text.insert(name.to_owned());
        }
    }

    pub(super) fn check_numeric_use(&mut self) -> Flow {
        let is_numeric = |name: &str| {
            let may_be_shells_own = !name.bytes().any(|byte| byte.is_ascii_lowercase());
            let inherited = (self.environment)(name);
            !self.numeric.given_text.contains(name)
                && inherited.is_none_or(is_number)
                && (!may_be_shells_own
                    || inherited.is_some()
                    || NUMERIC_SHELL_VARIABLES.contains(&name))
        };
        let doubtful = self
            .numeric
            .evaluated
            .iter()
            .filter(|(name, _)| !is_numeric(name))
            .map(|(_, span)| *span);
        doubtful
            .min_by_key(|span| span.start)
            .map_or(Ok(()), |span| self.observer.opaque(EVALUATES_TEXT, span))
    }
}

/// Whether text is a number, or braces that expand to numbers. What matters is that it can name no variable.
fn is_number(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_digit() || b"-{}.,".contains(&byte))
}

pub(super) fn yields_number(part: &Part<'_>) -> bool {
    match part {
        Part::Bare(text) => is_number(text),
        Part::Quoted(text) => is_number(text),
        Part::Arithmetic(_) => true,
        Part::Parameter(parameter) => parameter.is_numeric(),
        _ => false,
    }
}
