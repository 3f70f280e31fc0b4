//! Assignments to variables.

use std::sync::Arc;

use super::numeric::yields_number;
use super::observer::{Flow, Reach};
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::syntax::{Assignment, Part, Span, Word};

impl Tracer<'_> {
    /// Assigns a variable, or with no `value` unsets it, and reports that.
    pub(super) fn assign(
        &mut self,
        name: &str,
        mut value: Option<Value>,
        mut reach: Reach,
        span: Span,
    ) -> Flow {
        // A variable that came from the environment is exported already.
        if (self.environment)(name).is_some() {
            reach = Reach::Programs;
        }
        let text = value.as_ref().map_or("", Value::text);
        self.observer.sets(name, text, reach, span)?;
        self.follow_prompt(name, text, span)?;
        if let Some(value) = &value {
            self.note_numeric_assignment(name, value);
        }
        let if_skipped = self.value_if_skipped(name);
        // A variable that is only perhaps unset gets an empty value, to keep the other one in.
        if value.is_some() || if_skipped.is_some() {
            value.get_or_insert_default().if_skipped = if_skipped;
        }
        match reach {
            Reach::Shell => self.scope.set(name, value),
            Reach::Programs => self.scope.export(name, value),
        }
        self.check_room(0, span)
    }

    /// Walks `name=value`, `name+=value` or `name[index]=value`.
    pub(super) fn assignment(&mut self, assignment: &Assignment<'_>, reach: Reach) -> Flow {
        let mut value = self.expand_assigned(&assignment.value)?;
        if let Some(index) = &assignment.index {
            let index = self.subscript(index)?;
            let texts = self.with_element_replaced(assignment, &index, &value);
            value.texts = texts.unwrap_or_else(|| Value::unknown().texts);
        } else if assignment.append && self.mode == Mode::Likely {
            self.prepend_old_value(assignment, &mut value);
        }
        self.assign(
            &assignment.name,
            Some(value),
            reach,
            self.locate(assignment.span),
        )
    }

    fn expand_assigned(&mut self, word: &Word<'_>) -> Flow<Value> {
        let value = if let [Part::Array(elements)] = &word.parts[..] {
            Value::from_args(&self.expand_array(elements)?)
        } else {
            let expanded = self.expand_unsplit(word)?;
            Value::scalar(expanded.text, expanded.taint)
        };
        if self.mode == Mode::Certain && word.parts.iter().all(yields_number) {
            return Ok(self.some_number());
        }
        Ok(value)
    }

    /// The array's elements after `name[index]=element`, if they can be known.
    fn with_element_replaced(
        &mut self,
        assignment: &Assignment<'_>,
        index: &str,
        element: &Value,
    ) -> Option<Arc<[String]>> {
        let index: usize = index.parse().ok()?;
        let old = self.variable(&assignment.name).unwrap_or_default();
        if assignment.append || index > old.texts.len() || !self.budget.afford_texts(&old.texts) {
            return None;
        }
        let before = &old.texts[..index];
        let after = old.texts.get(index + 1..).unwrap_or_default();
        Some([before, &element.texts, after].concat().into())
    }

    /// Turns the right side of `name+=value` into the variable's new value.
    fn prepend_old_value(&mut self, assignment: &Assignment<'_>, value: &mut Value) {
        let Some(old) = self.variable(&assignment.name) else {
            return;
        };
        value.taint.merge(&old.taint);
        value.texts = if !self.budget.afford_texts(&old.texts) {
            Value::unknown().texts
        } else if let [Part::Array(_)] = assignment.value.parts[..] {
            old.texts.iter().chain(&*value.texts).cloned().collect()
        } else {
            Arc::new([[old.text(), value.text()].concat()])
        };
    }
}
