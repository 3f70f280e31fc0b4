//! Cutting text without splitting a character.

use std::borrow::Cow;

/// The most of a character that can lie on one side of a cut.
const MAX_CUT_BYTES: usize = 3;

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
    let head_end = text.floor_char_boundary(half);
    let tail_start = text.ceil_char_boundary(text.len() - half);
    let marker = omission((tail_start - head_end) as u64).replace('\n', " ");
    [&text[..head_end], &marker, &text[tail_start..]]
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

/// `bytes` without the end of a character that began before them.
pub fn without_cut_start(bytes: &[u8]) -> &[u8] {
    let first_few = bytes.iter().take(MAX_CUT_BYTES);
    let cut = first_few.take_while(|&&byte| is_continuation(byte)).count();
    &bytes[cut..]
}

/// `bytes` without the start of a character that ends after them.
pub fn without_cut_end(bytes: &[u8]) -> &[u8] {
    let mut last_few = bytes.len().saturating_sub(MAX_CUT_BYTES)..bytes.len();
    let Some(start) = last_few.rfind(|&index| !is_continuation(bytes[index])) else {
        return bytes;
    };
    match str::from_utf8(&bytes[start..]) {
        Err(error) if error.error_len().is_none() => &bytes[..start],
        _ => bytes,
    }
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
                let whole = without_cut_end(without_cut_start(piece));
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
