//! Removes terminal control sequences from a stream.

use anstream::adapter::StripBytes;
use bytes::BytesMut;

#[derive(Default)]
pub struct Stripper(StripBytes);

impl Stripper {
    /// A sequence may span calls, but not a line or a NUL-ended record. Otherwise one that is cut
    /// short, as `head -c` leaves it, would swallow all the output after it.
    pub fn strip(&mut self, bytes: &mut BytesMut) {
        let raw = bytes.split();
        bytes.reserve(raw.len());
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', 0, &raw).chain([raw.len()]) {
            for plain in self.0.strip_next(&raw[start..end]) {
                bytes.extend_from_slice(plain);
            }
            if let Some(&ending) = raw.get(end) {
                bytes.extend_from_slice(&[ending]);
                *self = Self::default();
            }
            start = end + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_sequence_costs_only_its_own_line() {
        let raw = "\x1b[31mré\x1b[0m\0b\x1b]8;;cut short\nkept\n".as_bytes();
        for size in 1..=raw.len() {
            let mut stripper = Stripper::default();
            let strip = |chunk: &[u8]| {
                let mut bytes = BytesMut::from(chunk);
                stripper.strip(&mut bytes);
                bytes
            };
            assert_eq!(
                raw.chunks(size).flat_map(strip).collect::<Vec<_>>(),
                "ré\0b\nkept\n".as_bytes()
            );
        }
    }
}
