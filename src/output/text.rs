//! Cutting text without splitting a character.

use std::borrow::Cow;

/// Stands for what was left out of a stream.
pub fn omission(bytes: u64) -> String {
    format!("\n[... {bytes} bytes omitted ...]\n")
}

/// Keeps the head and the tail of a text that is longer than `limit` bytes.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let half = limit.saturating_sub(omission(text.len() as u64).len()) / 2;
    let (head, tail) = (
        text.floor_char_boundary(half),
        text.ceil_char_boundary(text.len() - half),
    );
    [
        &text[..head],
        omission((tail - head) as u64).replace('\n', " ").as_str(),
        &text[tail..],
    ]
    .concat()
    .into()
}

/// Also returns whether invalid UTF-8 had to be replaced.
pub fn to_text(bytes: &[u8]) -> (String, bool) {
    let (text, replaced) = encoding_rs::UTF_8.decode_without_bom_handling(bytes);
    (text.into_owned(), replaced)
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// `bytes` without the remains of a character that a cut at its start or its end went through.
pub fn whole_characters(
    mut bytes: &[u8],
    cut_at_start: bool,
    cut_at_end: bool,
) -> std::ops::Range<usize> {
    let start = if cut_at_start {
        bytes
            .iter()
            .take(3)
            .take_while(|&&byte| is_continuation(byte))
            .count()
    } else {
        0
    };
    bytes = &bytes[start..];
    let last = bytes
        .iter()
        .rev()
        .take(3)
        .position(|&byte| !is_continuation(byte))
        .map(|back| bytes.len() - 1 - back);
    let is_unfinished = |&last: &usize| {
        str::from_utf8(&bytes[last..]).is_err_and(|error| error.error_len().is_none())
    };
    start
        ..start
            + last
                .filter(|last| cut_at_end && is_unfinished(last))
                .unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_of_a_text_leaves_valid_text() {
        let text = "aé€😀b😀€é".as_bytes();
        for start in 0..text.len() {
            for end in start..=text.len() {
                let piece = &text[start..end];
                let whole = &piece[whole_characters(piece, true, true)];
                assert!(
                    str::from_utf8(whole).is_ok() && piece.len() - whole.len() <= 6,
                    "{start}..{end}"
                );
            }
        }
    }

    #[test]
    fn a_shortened_text_fits_and_keeps_both_ends() {
        let text = format!("start{}end", "€".repeat(1000));
        let short = shorten(&text, 100);
        assert!(
            short.len() <= 100 && short.starts_with("start") && short.ends_with("end"),
            "{short}"
        );
    }
}
