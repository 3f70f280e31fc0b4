//! Keeps the head and the tail of a stream of any length.

use std::{borrow::Cow, collections::VecDeque};

use bytes::Bytes;

use crate::text::{omission, without_cut_end, without_cut_start};

const REPLACEMENT_LENGTH: usize = char::REPLACEMENT_CHARACTER.len_utf8();

pub struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

/// What is kept of a stream: at most the limit, and a marker where its middle was left out.
#[derive(Clone, Debug, Default)]
pub struct Captured<T> {
    pub content: T,
    pub truncated: bool,
    pub invalid_utf8: bool,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            omitted: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let head_limit = self.limit.div_ceil(2);
        let tail_limit = self.limit / 2;
        let (for_head, rest) = bytes.split_at(bytes.len().min(head_limit - self.head.len()));
        self.head.extend_from_slice(for_head);
        let (skipped, for_tail) = rest.split_at(rest.len().saturating_sub(tail_limit));
        let pushed_out = (self.tail.len() + for_tail.len()).saturating_sub(tail_limit);
        self.tail.drain(..pushed_out);
        self.tail.extend(for_tail);
        self.omitted += (skipped.len() + pushed_out) as u64;
    }

    pub fn into_bytes(mut self) -> Captured<Bytes> {
        let truncated = self.omitted > 0;
        if truncated {
            self.head.extend(omission(self.omitted).bytes());
        }
        self.head.extend_from_slice(self.tail.make_contiguous());
        Captured {
            content: self.head.into(),
            truncated,
            invalid_utf8: false,
        }
    }

    /// The limit holds for the text as encoded, in which an invalid byte takes three.
    pub fn into_text(mut self) -> Captured<String> {
        let head_length = self.head.len();
        let mut kept = self.head;
        kept.extend_from_slice(self.tail.make_contiguous());
        if self.omitted > 0 {
            let (head, tail) = kept.split_at(head_length);
            let total = kept.len() as u64 + self.omitted;
            return join(
                without_cut_end(head),
                without_cut_start(tail),
                total,
                self.limit,
            );
        }
        let invalid = match String::from_utf8(kept) {
            Ok(content) => {
                return Captured {
                    content,
                    ..Captured::default()
                };
            }
            Err(error) => error.into_bytes(),
        };
        if encoded_length(&invalid) > self.limit {
            return join(&invalid, &invalid, invalid.len() as u64, self.limit);
        }
        Captured {
            content: String::from_utf8_lossy(&invalid).into_owned(),
            truncated: false,
            invalid_utf8: true,
        }
    }
}

/// As much of the start of `head` and the end of `tail` as fits, out of a stream of `total` bytes.
fn join(head: &[u8], tail: &[u8], total: u64, limit: usize) -> Captured<String> {
    let head = fitting_start(head, limit.div_ceil(2));
    let tail = fitting_end(tail, limit / 2);
    let marker = omission(total - (head.len() + tail.len()) as u64);
    let head = String::from_utf8_lossy(head);
    let tail = String::from_utf8_lossy(tail);
    Captured {
        content: [&*head, &marker, &*tail].concat(),
        truncated: true,
        invalid_utf8: matches!(head, Cow::Owned(_)) || matches!(tail, Cow::Owned(_)),
    }
}

/// The length of one character or invalid sequence.
struct Width {
    raw: usize,
    encoded: usize,
}

fn widths(bytes: &[u8]) -> impl Iterator<Item = Width> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|character| Width {
            raw: character.len_utf8(),
            encoded: character.len_utf8(),
        });
        let invalid = (!chunk.invalid().is_empty()).then_some(Width {
            raw: chunk.invalid().len(),
            encoded: REPLACEMENT_LENGTH,
        });
        valid.chain(invalid)
    })
}

fn encoded_length(bytes: &[u8]) -> usize {
    widths(bytes).map(|width| width.encoded).sum()
}

fn fits_as_it_is(bytes: &[u8], limit: usize) -> bool {
    bytes.len() <= limit && str::from_utf8(bytes).is_ok()
}

fn fitting_start(bytes: &[u8], limit: usize) -> &[u8] {
    if fits_as_it_is(bytes, limit) {
        return bytes;
    }
    let mut end = 0;
    let mut encoded = 0;
    for width in widths(bytes) {
        encoded += width.encoded;
        if encoded > limit {
            break;
        }
        end += width.raw;
    }
    &bytes[..end]
}

fn fitting_end(bytes: &[u8], limit: usize) -> &[u8] {
    if fits_as_it_is(bytes, limit) {
        return bytes;
    }
    let mut start = 0;
    let mut encoded = encoded_length(bytes);
    for width in widths(bytes) {
        if encoded <= limit {
            break;
        }
        encoded -= width.encoded;
        start += width.raw;
    }
    &bytes[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capture(bytes: &[u8], limit: usize, chunk: usize) -> Capture {
        let mut capture = Capture::new(limit);
        for chunk in bytes.chunks(chunk) {
            capture.push(chunk);
        }
        capture
    }

    #[test]
    fn the_result_does_not_depend_on_how_the_stream_arrived() {
        for chunk in 1..30 {
            let text = capture(b"abcdefghijklmnopqrstuvwxyz", 8, chunk).into_text();
            assert_eq!(text.content, "abcd\n[... 18 bytes omitted ...]\nwxyz");
            assert!(text.truncated && !text.invalid_utf8);
        }
    }

    #[test]
    fn output_of_exactly_the_limit_is_whole() {
        let text = capture("aé€".as_bytes(), 6, 1).into_text();
        assert_eq!((text.content.as_str(), text.truncated), ("aé€", false));
    }

    #[test]
    fn cuts_fall_between_characters() {
        let text = capture("€".repeat(100).as_bytes(), 8, 7).into_text();
        assert_eq!(
            (text.content.as_str(), text.invalid_utf8),
            ("€\n[... 294 bytes omitted ...]\n€", false)
        );
    }

    #[test]
    fn replacement_characters_count_against_the_limit() {
        for (length, omitted) in [(12, 8), (100, 96)] {
            let text = capture(&vec![0xFF; length], 12, 5).into_text();
            assert_eq!(
                text.content,
                format!("\u{FFFD}\u{FFFD}\n[... {omitted} bytes omitted ...]\n\u{FFFD}\u{FFFD}")
            );
            assert!(text.truncated && text.invalid_utf8);
        }
    }
}
