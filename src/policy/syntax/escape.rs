//! Backslash escapes, as `$'…'`, `printf` and the string literals of most languages share them.

use std::iter::Peekable;
use std::str::Chars;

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
                None => {
                    decoded.push('\\');
                    decoded.extend(letter);
                }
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
        'c' => {
            let key = rest.next_if(char::is_ascii)?;
            Some(char::from(key as u8 & 0x1f))
        }
        'a' => Some('\x07'),
        'b' => Some('\x08'),
        'e' | 'E' => Some('\x1b'),
        'f' => Some('\x0c'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'v' => Some('\x0b'),
        '\\' | '\'' | '"' | '?' => Some(letter),
        _ => None,
    }
}

/// Reads up to `max_digits` digits. `None` if there are none.
fn number(rest: &mut Peekable<Chars<'_>>, radix: u32, max_digits: usize) -> Option<u32> {
    let mut value = None;
    for _ in 0..max_digits {
        let Some(digit) = rest.peek().and_then(|next| next.to_digit(radix)) else {
            break;
        };
        rest.next();
        value = Some(value.unwrap_or(0) * radix + digit);
    }
    value
}
