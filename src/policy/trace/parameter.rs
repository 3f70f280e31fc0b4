//! `$name` and `${…}`.

use super::braces::Piece;
use super::expand::Expansion;
use super::scope::{Items, SOME_SHELL};
use super::{Flow, Reach, Stance, Tracer};
use crate::policy::path;
use crate::policy::syntax::{Parameter, Part, Prefix, Span, Word, is_name};
use crate::policy::value::{Arg, UNKNOWN, UNKNOWN_TEXT};

impl Tracer<'_> {
    pub(super) fn parameter(
        &mut self,
        parameter: &Parameter<'_>,
        expansion: &mut Expansion<'_>,
    ) -> Flow {
        let Parameter {
            name,
            index,
            prefix,
            operator,
            operand,
            quoted,
        } = parameter;
        let span = expansion.span;
        let selector = index
            .as_ref()
            .map(|index| self.subscript(index))
            .transpose()?;
        let selector = selector
            .as_deref()
            .or(matches!(name.as_ref(), "@" | "*").then_some(name));
        let operand = if *operator == ":" {
            self.subscript(operand).map(|text| Arg::new(text, span))?
        } else {
            self.text_of(operand)?
        };
        let lists_keys = *prefix == Prefix::Indirect && matches!(selector, Some("@" | "*"));
        if (*prefix == Prefix::Indirect && !lists_keys)
            || (*operator == "@" && operand.text.contains('P'))
        {
            self.observer
                .opaque("a variable's value is evaluated as code", span)?;
        }

        if parameter.is_numeric() {
            expansion.push(UNKNOWN_TEXT);
            return Ok(());
        }

        let mut value = match prefix {
            Prefix::None => self.lookup(name),
            Prefix::Indirect if !lists_keys => self
                .lookup(name)
                .and_then(|target| self.lookup(target.first())),
            Prefix::Indirect | Prefix::Length => Some(Items::unknown()),
        };
        value = value.and_then(|items| select(items, selector));
        let is_missing = value.as_ref().is_none_or(|items| {
            operator.starts_with(':') && items.texts.iter().all(String::is_empty)
        });
        let is_unknown = value
            .as_ref()
            .is_some_and(|items| items.first() == UNKNOWN_TEXT);
        let fallback = || Some(Items::one(operand.text.as_str(), operand.marks.clone()));
        let value = match *operator {
            ":=" | "=" if is_missing || is_unknown => {
                let value = if is_missing { fallback() } else { value };
                self.assign(name, value.clone(), Reach::Shell, span)?;
                value
            }
            ":-" | "-" if is_missing => fallback(),
            ":+" | "+" if is_missing => None,
            ":+" | "+" if !is_unknown => fallback(),
            // The shell stops here, so whatever follows runs only if the variable has some value.
            ":?" | "?" if is_missing => {
                self.doubt(name);
                Some(Items::unknown())
            }
            "" | ":-" | "-" | ":=" | "=" | ":+" | "+" | ":?" | "?" => value,
            _ => value.map(|items| self.edit(&items, operator, &operand.text)),
        };

        let Some(items) = value else {
            if selector != Some("@") {
                self.insert("", *quoted, expansion);
            }
            return Ok(());
        };
        expansion.marks.merge(&items.marks);
        if selector == Some("@") && items.first() == UNKNOWN_TEXT {
            // Even in quotes it may be any number of words.
            self.insert(UNKNOWN_TEXT, false, expansion);
        } else if selector == Some("*") {
            self.insert(&items.texts.join(" "), *quoted, expansion);
        } else {
            for (position, text) in items.texts.iter().enumerate() {
                if position > 0 {
                    expansion.pieces.push(Piece::Break);
                }
                self.insert(text, *quoted, expansion);
            }
        }
        Ok(())
    }

    /// The value of a variable or a special parameter, or `None` if it is certainly unset.
    fn lookup(&mut self, name: &str) -> Option<Items> {
        let positional = self.scope.frame.positional.clone();
        let items = match name.parse::<usize>() {
            _ if self.stance == Stance::Certain => Items::unknown(),
            _ if is_name(name) => self.variable(name).map(|items| self.chosen(items))?,
            Ok(number @ 1..) if let Some(all) = positional => match all.texts.get(number - 1) {
                Some(text) if self.afford(text.len()) => return Some(Items::one(text, all.marks)),
                None if !self.scope.frame.uncertain
                    && all.texts.last().is_none_or(|last| last != UNKNOWN_TEXT) =>
                {
                    return None;
                }
                _ => Items::one(UNKNOWN, all.marks),
            },
            Ok(0) => self
                .variable(ZERO)
                .unwrap_or_else(|| Items::one(SOME_SHELL, Default::default())),
            _ => positional
                .filter(|_| matches!(name, "@" | "*"))
                .unwrap_or_else(Items::unknown),
        };
        Some(if self.afford_items(&items) {
            items
        } else {
            Items::one(UNKNOWN, items.marks)
        })
    }

    pub(super) fn positional_args(&mut self, span: Span) -> Vec<Arg> {
        let Some(items) = self.lookup("@") else {
            return Vec::new();
        };
        items
            .texts
            .iter()
            .map(|text| Arg {
                marks: items.marks.clone(),
                ..Arg::new(text, span)
            })
            .collect()
    }

    /// Applies an operator such as `%` or `//`. The result is unknown for the rarer forms.
    fn edit(&mut self, items: &Items, operator: &str, operand: &str) -> Items {
        let (pattern, replacement) = operand
            .split_once('/')
            .filter(|_| operator.starts_with('/'))
            .unwrap_or((operand, ""));
        let is_plain = !pattern.contains(['*', '?', '[', '(', '#', '%', UNKNOWN]);
        let has_only_stars = pattern.contains('*') && !pattern.contains(['?', '[', '(', UNKNOWN]);
        let mut edit = |text: &String| match operator {
            _ if text.is_empty() => String::new(),
            _ if text.contains(UNKNOWN) || !self.afford(operand.len()) => UNKNOWN.into(),
            ":" => substring(text, operand).unwrap_or_else(|| UNKNOWN.into()),
            "#" | "##" | "%" | "%%"
                if has_only_stars
                    && self.afford(text.len().saturating_mul(text.len() + pattern.len()) / 8) =>
            {
                trim(text, operator, pattern).to_owned()
            }
            _ if !is_plain => UNKNOWN.into(),
            "#" | "##" => text.strip_prefix(pattern).unwrap_or(text).to_owned(),
            "%" | "%%" => text.strip_suffix(pattern).unwrap_or(text).to_owned(),
            "^^" if pattern.is_empty() => text.to_uppercase(),
            ",," if pattern.is_empty() => text.to_lowercase(),
            "/" if !pattern.is_empty() => text.replacen(pattern, replacement, 1),
            "//" if !pattern.is_empty()
                && self.afford(
                    text.matches(pattern)
                        .count()
                        .saturating_mul(replacement.len()),
                ) =>
            {
                text.replace(pattern, replacement)
            }
            _ => UNKNOWN.into(),
        };
        Items::new(
            items.texts.iter().map(&mut edit).collect(),
            items.marks.clone(),
        )
    }

    /// A line that tests a variable acts on the answer, so an empty one is no longer certain to be used empty.
    pub(super) fn doubt_tested(&mut self, words: &[Word<'_>]) {
        for part in words.iter().flat_map(|word| &word.parts) {
            if let Part::Parameter(parameter) = part {
                self.doubt(&parameter.name);
            }
        }
    }

    pub(super) fn doubt(&mut self, name: &str) {
        if !is_name(name) {
            self.scope
                .frame
                .positional
                .take_if(|all| all.texts.is_empty());
        } else if self
            .variable(name)
            .is_none_or(|items| matches!(items.first(), "" | "/") && items.texts.len() <= 1)
        {
            self.scope.set(name, Some(Items::unknown()), false);
        }
    }
}

/// Where `$0` is kept, under a name that no variable can have.
pub(super) const ZERO: &str = "0";

/// The elements that a subscript picks.
fn select(items: Items, selector: Option<&str>) -> Option<Items> {
    let text = match selector.map_or(Ok(0), str::parse::<usize>) {
        _ if matches!(selector, Some("@" | "*")) => return Some(items),
        Ok(0) if items.texts.len() == 1 => return Some(items),
        // An unknown element may be several, which shifts the rest.
        Ok(index)
            if items
                .texts
                .iter()
                .take(index)
                .all(|text| !text.contains(UNKNOWN)) =>
        {
            items.texts.get(index)?
        }
        _ => UNKNOWN_TEXT,
    };
    Some(Items::one(text, items.marks.clone()))
}

/// `${text:offset:length}`, for plain numbers.
fn substring(text: &str, bounds: &str) -> Option<String> {
    let (offset, length) = bounds.split_once(':').unzip();
    let length = length.map_or(Ok(usize::MAX), str::parse).ok()?;
    Some(
        text.chars()
            .skip(offset.unwrap_or(bounds).parse().ok()?)
            .take(length)
            .collect(),
    )
}

/// Removes the shortest or longest prefix (`#`, `##`) or suffix (`%`, `%%`) that matches a pattern with `*` in it.
fn trim<'a>(text: &'a str, operator: &str, pattern: &str) -> &'a str {
    let pieces: Vec<&str> = pattern.split('*').collect();
    let cuts = text
        .char_indices()
        .map(|(at, _)| at)
        .chain([text.len()])
        .map(|at| text.split_at(at));
    let mut kept = cuts
        .map(|(start, end)| {
            if operator.starts_with('#') {
                (start, end)
            } else {
                (end, start)
            }
        })
        .filter_map(|(removed, kept)| path::matches_glob(&pieces, removed).then_some(kept));
    if matches!(operator, "#" | "%%") {
        kept.next()
    } else {
        kept.next_back()
    }
    .unwrap_or(text)
}
