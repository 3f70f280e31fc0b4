//! Lets the gRPC clients that are built on the C core (Python, Ruby, PHP, C++) call over a Unix
//! socket.
//!
//! They send the socket's percent-encoded path as `:authority`, and the HTTP/2 library resets such
//! a stream before any handler sees it. They spell that header out with no compression, so each `%`
//! in it can be replaced as it passes. Lengths do not change, so the header tables of both sides
//! stay in step.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const FRAME_HEADER_LENGTH: usize = 9;
const HEADERS_FRAME: u8 = 1;
/// The header's name as an HPACK string: its length, then its bytes.
const NAME: &[u8] = b"\x0a:authority";
/// A first length byte of this value is followed by another.
const LONG_LENGTH: u8 = 0x7f;

/// Passes a connection's bytes on, with `-` for each `%` in `:authority`.
pub struct AuthorityRewriter<R> {
    reader: R,
    position: Position,
}

/// Where in the connection the next byte belongs.
enum Position {
    Preface {
        matched: usize,
    },
    FrameHeader {
        bytes: [u8; FRAME_HEADER_LENGTH],
        filled: usize,
    },
    Payload {
        left: usize,
        /// `None` in a frame that holds no headers.
        search: Option<Search>,
    },
    NotHttp2,
}

/// How much of an `:authority` header has gone by.
#[derive(Clone, Copy)]
enum Search {
    Name { matched: usize },
    Length { so_far: usize },
    Value { left: usize },
}

const NEXT_FRAME: Position = Position::FrameHeader {
    bytes: [0; FRAME_HEADER_LENGTH],
    filled: 0,
};
const NEXT_NAME: Search = Search::Name { matched: 0 };

impl<R> AuthorityRewriter<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            position: Position::Preface { matched: 0 },
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for AuthorityRewriter<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        let mut unscanned = &mut buffer.filled_mut()[before..];
        while !unscanned.is_empty() {
            let scanned = self.position.advance(unscanned);
            unscanned = &mut unscanned[scanned..];
        }
        Poll::Ready(Ok(()))
    }
}

impl Position {
    /// Returns how many of the bytes it has dealt with.
    fn advance(&mut self, unscanned: &mut [u8]) -> usize {
        match self {
            Self::NotHttp2 => unscanned.len(),
            Self::Preface { matched } => {
                if unscanned[0] != PREFACE[*matched] {
                    *self = Self::NotHttp2;
                } else if *matched + 1 == PREFACE.len() {
                    *self = NEXT_FRAME;
                } else {
                    *matched += 1;
                }
                1
            }
            Self::FrameHeader { bytes, filled } => {
                bytes[*filled] = unscanned[0];
                *filled += 1;
                if *filled == FRAME_HEADER_LENGTH {
                    *self = Self::payload_after(*bytes);
                }
                1
            }
            Self::Payload { left, search } => {
                let count = unscanned.len().min(*left);
                if let Some(search) = search {
                    for byte in &mut unscanned[..count] {
                        *search = search.step(byte);
                    }
                }
                *left -= count;
                if *left == 0 {
                    *self = NEXT_FRAME;
                }
                count
            }
        }
    }

    fn payload_after(frame_header: [u8; FRAME_HEADER_LENGTH]) -> Self {
        let [high, middle, low, frame_type, ..] = frame_header;
        Self::Payload {
            left: u32::from_be_bytes([0, high, middle, low]) as usize,
            search: (frame_type == HEADERS_FRAME).then_some(NEXT_NAME),
        }
    }
}

impl Search {
    /// Takes in one byte, and rewrites it if it is a `%` of the value.
    fn step(self, byte: &mut u8) -> Self {
        match self {
            Self::Name { matched } if *byte != NAME[matched] => Self::Name {
                matched: usize::from(*byte == NAME[0]),
            },
            Self::Name { matched } if matched + 1 == NAME.len() => Self::Length { so_far: 0 },
            Self::Name { matched } => Self::Name {
                matched: matched + 1,
            },
            Self::Length { so_far: 0 } if *byte == LONG_LENGTH => Self::Length {
                so_far: LONG_LENGTH.into(),
            },
            // The top bit marks a compressed value, or a length that no socket path has.
            Self::Length { .. } if *byte > LONG_LENGTH => NEXT_NAME,
            Self::Length { so_far } => Self::Value {
                left: so_far + usize::from(*byte),
            },
            Self::Value { left: 0 } => NEXT_NAME,
            Self::Value { left } => {
                if *byte == b'%' {
                    *byte = b'-';
                }
                Self::Value { left: left - 1 }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    const DATA_FRAME: u8 = 0;
    const SETTINGS_FRAME: u8 = 4;

    /// An `:authority`, and then a header whose name and value are both `%`.
    fn header_block(authority: &str) -> Vec<u8> {
        let length = [authority.len() as u8];
        let other_header = b"\x40\x01%\x01%";
        [b"\x40", NAME, &length, authority.as_bytes(), other_header].concat()
    }

    fn frame(frame_type: u8, payload: &[u8]) -> Vec<u8> {
        let header = [0, 0, payload.len() as u8, frame_type, 0, 0, 0, 0, 1];
        [&header, payload].concat()
    }

    fn connection(authority: &str) -> Vec<u8> {
        let mut bytes = PREFACE.to_vec();
        bytes.extend(frame(SETTINGS_FRAME, &[]));
        bytes.extend(frame(DATA_FRAME, &header_block("a%2Fb")));
        bytes.extend(frame(HEADERS_FRAME, &header_block(authority)));
        bytes
    }

    #[tokio::test]
    async fn only_the_authority_changes_however_the_bytes_arrive() {
        let sent = connection("a%2Fb");
        for cut in 0..sent.len() {
            let mut received = Vec::new();
            AuthorityRewriter::new(sent[..cut].chain(&sent[cut..]))
                .read_to_end(&mut received)
                .await
                .unwrap();
            assert_eq!(received, connection("a-2Fb"));
        }
    }
}
