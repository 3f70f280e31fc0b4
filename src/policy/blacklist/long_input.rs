//! Input of many megabytes, made searchable in one copy of about its own size.

use std::borrow::Cow;

/// Stands for bytes that are not UTF-8. The usual U+FFFD would triple the size of binary data.
const SUBSTITUTE: char = '\x1a';

/// The input as text. Only input that is not UTF-8 is copied.
pub(super) fn text(input: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(input) {
        return text.into();
    }
    let mut text = String::with_capacity(input.len());
    text.extend(characters(input));
    text.into()
}

/// The input in lower case.
pub(super) fn lower_case(input: &[u8]) -> String {
    let mut text = String::with_capacity(input.len());
    for character in characters(input) {
        push_lower_case(&mut text, character);
    }
    text
}

/// The input in lower case, with each run of white space as one space.
pub(super) fn squeezed(input: &[u8]) -> String {
    let mut text = String::with_capacity(input.len());
    for character in characters(input) {
        match character {
            // As in shorter input, which the trace carries without them.
            '\0' => {}
            _ if !character.is_whitespace() => push_lower_case(&mut text, character),
            _ if text.is_empty() || text.ends_with(' ') => {}
            _ => text.push(' '),
        }
    }
    text
}

fn characters(input: &[u8]) -> impl Iterator<Item = char> {
    input.utf8_chunks().flat_map(|chunk| {
        let substitute = (!chunk.invalid().is_empty()).then_some(SUBSTITUTE);
        chunk.valid().chars().chain(substitute)
    })
}

fn push_lower_case(text: &mut String, character: char) {
    if character.is_ascii() {
        text.push(character.to_ascii_lowercase());
    } else {
        text.extend(character.to_lowercase());
    }
}
