//! The operators of `${…}` that edit text, such as `%`, `//` and `^^`.

use super::budget::Budget;
use super::shell_value::Value;
use crate::policy::path;
use crate::policy::value::UNKNOWN;

/// Matching is quick, so this many comparisons of a byte cost one byte of budget.
const COMPARISONS_PER_BYTE: usize = 8;

/// Applies `operator` to each element of `value`. The result is unknown for the rarer forms.
pub(super) fn edit(value: Value, operator: &str, operand: &str, budget: &mut Budget) -> Value {
    let edit = Edit::new(operator, operand);
    let mut texts = Vec::with_capacity(value.texts.len());
    for text in value.texts.iter() {
        texts.push(edit.apply(text, budget).unwrap_or_else(|| UNKNOWN.into()));
    }
    Value::array(texts.into(), value.taint)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PatternKind {
    Literal,
    /// Its only wildcard is `*`.
    Stars,
    Other,
}

struct Edit<'a> {
    operator: &'a str,
    /// All that follows the operator.
    operand: &'a str,
    pattern: &'a str,
    pattern_kind: PatternKind,
    replacement: &'a str,
}

impl<'a> Edit<'a> {
    fn new(operator: &'a str, operand: &'a str) -> Self {
        let (pattern, replacement) = match operand.split_once('/') {
            Some(both) if operator.starts_with('/') => both,
            _ => (operand, ""),
        };
        let pattern_kind = if pattern.contains(['?', '[', '(', UNKNOWN]) {
            PatternKind::Other
        } else if pattern.contains('*') {
            PatternKind::Stars
        } else if pattern.contains(['#', '%']) {
            // These anchor the pattern of a replacement.
            PatternKind::Other
        } else {
            PatternKind::Literal
        };
        Self {
            operator,
            operand,
            pattern,
            pattern_kind,
            replacement,
        }
    }

    /// The edited text, if it can be known.
    fn apply(&self, text: &str, budget: &mut Budget) -> Option<String> {
        if text.is_empty() {
            return Some(String::new());
        }
        if text.contains(UNKNOWN) || !budget.afford(self.operand.len()) {
            return None;
        }
        match (self.operator, self.pattern_kind) {
            (":", _) => substring(text, self.operand),
            ("#" | "##" | "%" | "%%", PatternKind::Stars) => {
                self.trim_glob(text, budget).map(str::to_owned)
            }
            (_, PatternKind::Literal) => self.apply_literal(text, budget),
            _ => None,
        }
    }

    fn apply_literal(&self, text: &str, budget: &mut Budget) -> Option<String> {
        let pattern = self.pattern;
        match self.operator {
            "#" | "##" => Some(text.strip_prefix(pattern).unwrap_or(text).to_owned()),
            "%" | "%%" => Some(text.strip_suffix(pattern).unwrap_or(text).to_owned()),
            "^^" if pattern.is_empty() => Some(text.to_uppercase()),
            ",," if pattern.is_empty() => Some(text.to_lowercase()),
            "/" if !pattern.is_empty() => Some(text.replacen(pattern, self.replacement, 1)),
            "//" if !pattern.is_empty() => {
                let matches = text.matches(pattern).count();
                if !budget.afford(matches.saturating_mul(self.replacement.len())) {
                    return None;
                }
                Some(text.replace(pattern, self.replacement))
            }
            _ => None,
        }
    }

    /// Removes the shortest or longest prefix (`#`, `##`) or suffix (`%`, `%%`) that matches.
    fn trim_glob<'t>(&self, text: &'t str, budget: &mut Budget) -> Option<&'t str> {
        let comparisons = text.len().saturating_mul(text.len() + self.pattern.len());
        if !budget.afford(comparisons / COMPARISONS_PER_BYTE) {
            return None;
        }
        let pieces: Vec<&str> = self.pattern.split('*').collect();
        let removes_prefix = self.operator.starts_with('#');
        let kept_after_cut = |cut| {
            let (prefix, suffix) = text.split_at_checked(cut)?;
            if removes_prefix {
                path::matches_glob(pieces.iter(), prefix).then_some(suffix)
            } else {
                path::matches_glob(pieces.iter(), suffix).then_some(prefix)
            }
        };
        let mut candidates = (0..=text.len()).filter_map(kept_after_cut);
        let kept = match self.operator {
            // The leftmost cut removes the shortest prefix or the longest suffix.
            "#" | "%%" => candidates.next(),
            _ => candidates.next_back(),
        };
        Some(kept.unwrap_or(text))
    }
}

/// `${text:offset:length}`, for plain numbers.
fn substring(text: &str, bounds: &str) -> Option<String> {
    let (offset, length) = match bounds.split_once(':') {
        Some((offset, length)) => (offset, length.parse().ok()?),
        None => (bounds, usize::MAX),
    };
    let offset = offset.parse().ok()?;
    Some(text.chars().skip(offset).take(length).collect())
}
