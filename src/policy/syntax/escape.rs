//! Backslash escapes, as `$'…'`, `printf` and the string literals of most languages share them.

use std::iter::Peekable;
use std::str::Chars;

const NAMED: [(char, char); 13] = [
    ('a', '\x07'),
    ('b', '\x08'),
    ('e', '\x1b'),
    ('E', '\x1b'),
    ('f', '\x0c'),
    ('n', '\n'),
    ('r', '\r'),
    ('t', '\t'),
    ('v', '\x0b'),
    ('\\', '\\'),
    ('\'', '\''),
    ('"', '"'),
    ('?', '?'),
];

/// Replaces each escape with the character that it spells. Unknown escapes stay as written.
pub(in crate::policy) fn decode_escapes(text: &str) -> String {
    let mut decoded = String::with_capacity(text.len());
    let mut rest = text.chars().peekable();
    while let Some(character) = rest.next() {
        if character != '\\' {
            decoded.push(character);
        } else if let Some(octal) = number(&mut rest, 8, 3) {
            decoded.push(char::from(octal as u8));
        } else {
            let letter = rest.next();
            match letter.and_then(|letter| escaped(letter, &mut rest)) {
                Some(character) => decoded.push(character),
                None => decoded.extend(std::iter::once('\\').chain(letter)),
            }
        }
    }
    decoded
}

fn escaped(letter: char, rest: &mut Peekable<Chars<'_>>) -> Option<char> {
    match letter {
        'x' => number(rest, 16, 2).and_then(char::from_u32),
        'u' => number(rest, 16, 4).and_then(char::from_u32),
        'U' => number(rest, 16, 8).and_then(char::from_u32),
        'c' => rest
            .next_if(char::is_ascii)
            .map(|key| char::from(key as u8 & 0x1f)),
        _ => NAMED
            .iter()
            .find(|(name, _)| *name == letter)
            .map(|(_, character)| *character),
    }
}

fn number(rest: &mut Peekable<Chars<'_>>, radix: u32, max_digits: usize) -> Option<u32> {
    std::iter::from_fn(|| rest.next_if(|digit| digit.is_digit(radix))?.to_digit(radix))
        .take(max_digits)
        .reduce(|value, digit| value * radix + digit)
}
