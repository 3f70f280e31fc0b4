//! Brace expansion: `{a,b}` and `{1..3}`.

use std::borrow::Cow;

use super::budget::Budget;
use crate::policy::value::UNKNOWN_TEXT;

/// Longer sequences become one unknown item: no entry depends on which number it is.
const MAX_SEQUENCE: u64 = 64;
/// What copying a piece costs beside its text, in bytes of budget.
const PIECE_COST: usize = 4;

/// A fragment of a word. Braces and commas are kept apart from text, because quoted ones do not
/// count.
#[derive(Clone, Debug)]
pub(super) enum Piece<'w> {
    Text(Cow<'w, str>),
    FieldEnd,
    Open,
    Comma,
    Close,
}

impl Piece<'_> {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::FieldEnd => " ",
            Self::Open => "{",
            Self::Comma => ",",
            Self::Close => "}",
        }
    }
}

/// Appends the pieces of unquoted text.
pub(super) fn tokenise<'w>(mut text: &'w str, pieces: &mut Vec<Piece<'w>>) {
    while let Some(at) = text.find(['{', ',', '}']) {
        if at > 0 {
            pieces.push(Piece::Text(text[..at].into()));
        }
        pieces.push(match text.as_bytes()[at] {
            b'{' => Piece::Open,
            b',' => Piece::Comma,
            _ => Piece::Close,
        });
        text = &text[at + 1..];
    }
    if !text.is_empty() {
        pieces.push(Piece::Text(text.into()));
    }
}

/// Whether the word has a brace that could open a group, as the one in `{}` cannot.
pub(super) fn has_opening(word: &[Piece<'_>]) -> bool {
    word.windows(2)
        .any(|pair| matches!(pair, [Piece::Open, next] if !matches!(next, Piece::Close)))
}

/// The words that `word` expands to, in order, or `None` if the budget does not cover them.
/// It is also `None` if they would cost more than `max_cost` together.
pub(super) fn expand<'w>(
    word: Vec<Piece<'w>>,
    budget: &mut Budget,
    mut max_cost: usize,
) -> Option<Vec<Vec<Piece<'w>>>> {
    let mut unfinished = vec![word];
    let mut finished = Vec::new();
    while let Some(word) = unfinished.pop() {
        let Some(Group { open, close }) = first_group(&word) else {
            finished.push(word);
            continue;
        };
        let before = &word[..open];
        let inside = &word[open + 1..close];
        let after = &word[close + 1..];
        let sequence = sequence(inside);
        let choices = match &sequence {
            Some(items) => items.chunks(1).collect(),
            None => split_at_commas(inside),
        };
        let shared_cost = cost_of(before) + cost_of(after);
        // Backwards, so that the first choice is the next to come off the stack.
        for choice in choices.into_iter().rev() {
            let cost = shared_cost + cost_of(choice);
            max_cost = max_cost.checked_sub(cost)?;
            if !budget.afford(cost) {
                return None;
            }
            unfinished.push([before, choice, after].concat());
        }
    }
    Some(finished)
}

fn cost_of(pieces: &[Piece<'_>]) -> usize {
    pieces
        .iter()
        .map(|piece| piece.text().len() + PIECE_COST)
        .sum()
}

/// The positions of a pair of braces that holds a comma or a sequence.
#[derive(Clone, Copy)]
struct Group {
    open: usize,
    close: usize,
}

/// The group that opens first.
fn first_group(word: &[Piece<'_>]) -> Option<Group> {
    struct Unclosed {
        open: usize,
        has_comma: bool,
    }

    let mut unclosed: Vec<Unclosed> = Vec::new();
    let mut first: Option<Group> = None;
    for (at, piece) in word.iter().enumerate() {
        match piece {
            Piece::Open => unclosed.push(Unclosed {
                open: at,
                has_comma: false,
            }),
            Piece::Comma => {
                if let Some(innermost) = unclosed.last_mut() {
                    innermost.has_comma = true;
                }
            }
            Piece::Close => {
                if let Some(Unclosed { open, has_comma }) = unclosed.pop()
                    && first.is_none_or(|first| open < first.open)
                    && (has_comma || sequence(&word[open + 1..at]).is_some())
                {
                    first = Some(Group { open, close: at });
                }
            }
            Piece::Text(_) | Piece::FieldEnd => {}
        }
    }
    first
}

/// Splits the inside of a group at the commas that no inner braces enclose.
fn split_at_commas<'p, 'w>(inside: &'p [Piece<'w>]) -> Vec<&'p [Piece<'w>]> {
    let mut choices = Vec::new();
    let mut start = 0;
    let mut depth: usize = 0;
    for (at, piece) in inside.iter().enumerate() {
        match piece {
            Piece::Open => depth += 1,
            Piece::Close => depth = depth.saturating_sub(1),
            Piece::Comma if depth == 0 => {
                choices.push(&inside[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    choices.push(&inside[start..]);
    choices
}

/// The items of `1..3` or `a..c`, if that is what is inside the braces. A sequence that is long,
/// padded or falling, or that has a step, is one unknown item.
fn sequence<'w>(inside: &[Piece<'_>]) -> Option<Vec<Piece<'w>>> {
    let [Piece::Text(text)] = inside else {
        return None;
    };
    let mut fields = text.split("..");
    let from = fields.next()?;
    let to = fields.next()?;
    let has_step = fields.next().is_some();
    let item = |text: String| Piece::Text(text.into());
    if let Ok(first) = from.parse::<i64>()
        && let Ok(last) = to.parse::<i64>()
    {
        let is_padded = |bound: &str| bound.len() > 1 && bound.starts_with('0');
        let is_plain = !has_step && !is_padded(from) && !is_padded(to);
        if is_plain && first <= last && first.abs_diff(last) <= MAX_SEQUENCE {
            let numbers = (first..=last).map(|number| number.to_string());
            return Some(numbers.map(item).collect());
        }
    } else {
        let first = single_letter(from)?;
        let last = single_letter(to)?;
        if !has_step && first <= last {
            return Some((first..=last).map(String::from).map(item).collect());
        }
    }
    Some(vec![Piece::Text(UNKNOWN_TEXT.into())])
}

fn single_letter(text: &str) -> Option<char> {
    text.parse().ok().filter(char::is_ascii_alphabetic)
}
