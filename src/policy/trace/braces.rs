//! Brace expansion: `{a,b}` and `{1..3}`.

use std::borrow::Cow;

use crate::policy::value::UNKNOWN_TEXT;

/// Longer sequences become one unknown item: no entry depends on which number it is.
const MAX_SEQUENCE: u64 = 64;
const PIECE_COST: usize = 4;

/// A fragment of a word. Braces and commas are kept apart from text, because quoted ones do not count.
#[derive(Clone, Debug)]
pub(super) enum Piece<'w> {
    Text(Cow<'w, str>),
    /// The end of a field.
    Break,
    Open,
    Comma,
    Close,
}

impl Piece<'_> {
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Break => " ",
            Self::Open => "{",
            Self::Comma => ",",
            Self::Close => "}",
        }
    }
}

pub(super) fn tokenise<'w>(mut text: &'w str, braces_are_live: bool, pieces: &mut Vec<Piece<'w>>) {
    while let Some(at) = text.find(['{', ',', '}']).filter(|_| braces_are_live) {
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

/// The words that `pieces` expands to, in order, or `None` once `afford` declines to pay for more.
pub(super) fn expand<'w>(
    pieces: Vec<Piece<'w>>,
    mut afford: impl FnMut(usize) -> bool,
) -> Option<Vec<Vec<Piece<'w>>>> {
    let (mut unfinished, mut finished) = (vec![pieces], Vec::new());
    while let Some(word) = unfinished.pop() {
        let Some((open, close)) = first_group(&word) else {
            finished.push(word);
            continue;
        };
        let (before, inside, after) = (&word[..open], &word[open + 1..close], &word[close + 1..]);
        let weight: usize = before
            .iter()
            .chain(after)
            .map(|piece| piece.text().len() + PIECE_COST)
            .sum();
        let items = sequence(inside).unwrap_or_default();
        let choices: Vec<&[Piece<'w>]> = if items.is_empty() {
            choices(inside)
        } else {
            items.chunks(1).collect()
        };
        for choice in choices.into_iter().rev() {
            if !afford(
                weight
                    + choice
                        .iter()
                        .map(|piece| piece.text().len() + PIECE_COST)
                        .sum::<usize>(),
            ) {
                return None;
            }
            unfinished.push([before, choice, after].concat());
        }
    }
    Some(finished)
}

/// The positions of the leftmost pair of braces that holds a comma or a sequence.
fn first_group(word: &[Piece<'_>]) -> Option<(usize, usize)> {
    let mut open: Vec<(usize, bool)> = Vec::new();
    let mut first: Option<(usize, usize)> = None;
    for (index, piece) in word.iter().enumerate() {
        match piece {
            Piece::Open => open.push((index, false)),
            Piece::Comma => open
                .last_mut()
                .into_iter()
                .for_each(|(_, has_comma)| *has_comma = true),
            Piece::Close => {
                if let Some((start, has_comma)) = open.pop()
                    && first.is_none_or(|(leftmost, _)| start < leftmost)
                    && (has_comma || sequence(&word[start + 1..index]).is_some())
                {
                    first = Some((start, index));
                }
            }
            Piece::Text(_) | Piece::Break => {}
        }
    }
    first
}

fn choices<'p, 'w>(inside: &'p [Piece<'w>]) -> Vec<&'p [Piece<'w>]> {
    let mut depth = 0_usize;
    let is_own_comma = |piece: &Piece<'_>| {
        depth = (depth + usize::from(matches!(piece, Piece::Open)))
            .saturating_sub(matches!(piece, Piece::Close).into());
        depth == 0 && matches!(piece, Piece::Comma)
    };
    inside.split(is_own_comma).collect()
}

fn sequence<'w>(inside: &[Piece<'_>]) -> Option<Vec<Piece<'w>>> {
    let [Piece::Text(text)] = inside else {
        return None;
    };
    let (from, rest) = text.split_once("..")?;
    let (to, has_step) = rest
        .split_once("..")
        .map_or((rest, false), |(to, _)| (to, true));
    let unknown = || Some(vec![Piece::Text(UNKNOWN_TEXT.into())]);
    if let (Ok(first), Ok(last)) = (from.parse::<i64>(), to.parse::<i64>()) {
        let is_padded = [from, to]
            .iter()
            .any(|bound| bound.len() > 1 && bound.starts_with('0'));
        if has_step || is_padded || first > last || first.abs_diff(last) > MAX_SEQUENCE {
            return unknown();
        }
        return Some(
            (first..=last)
                .map(|number| Piece::Text(number.to_string().into()))
                .collect(),
        );
    }
    match (from.as_bytes(), to.as_bytes()) {
        (&[first], &[last]) if !first.is_ascii_alphabetic() || !last.is_ascii_alphabetic() => None,
        (&[first], &[last]) if has_step || first > last => unknown(),
        (&[first], &[last]) => Some(
            (first..=last)
                .map(|letter| Piece::Text(char::from(letter).to_string().into()))
                .collect(),
        ),
        _ => None,
    }
}
