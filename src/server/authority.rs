//! Lets the gRPC clients that are built on the C core (Python, Ruby, PHP, C++) call over a Unix socket.
//!
//! They send the socket's percent-encoded path as `:authority`, and the HTTP/2 library resets such a stream before any
//! handler sees it. They spell that header out with no compression, so each `%` in it can be replaced as it passes.
//! Lengths do not change, so the header tables of both sides stay in step.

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

pub struct MendedAuthority<R> {
    reader: R,
    place: Place,
}

enum Place {
    Preface {
        matched: usize,
    },
    FrameHeader {
        bytes: [u8; FRAME_HEADER_LENGTH],
        filled: usize,
    },
    Payload {
        left: usize,
        search: Option<Search>,
    },
    NotHttp2,
}

#[derive(Clone, Copy)]
enum Search {
    Name { matched: usize },
    Length { so_far: usize },
    Value { left: usize },
}

const NEXT_FRAME: Place = Place::FrameHeader {
    bytes: [0; FRAME_HEADER_LENGTH],
    filled: 0,
};
const NEXT_NAME: Search = Search::Name { matched: 0 };

impl<R> MendedAuthority<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            place: Place::Preface { matched: 0 },
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for MendedAuthority<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        let mut fresh = &mut buffer.filled_mut()[before..];
        while !fresh.is_empty() {
            let passed = self.place.advance(fresh);
            fresh = &mut fresh[passed..];
        }
        Poll::Ready(Ok(()))
    }
}

impl Place {
    /// Returns how many of the bytes it has dealt with.
    fn advance(&mut self, fresh: &mut [u8]) -> usize {
        match self {
            Self::NotHttp2 => return fresh.len(),
            Self::Preface { matched } if fresh[0] != PREFACE[*matched] => *self = Self::NotHttp2,
            Self::Preface { matched } if *matched + 1 == PREFACE.len() => *self = NEXT_FRAME,
            Self::Preface { matched } => *matched += 1,
            Self::FrameHeader { bytes, filled } => {
                bytes[*filled] = fresh[0];
                *filled += 1;
                if *filled == FRAME_HEADER_LENGTH {
                    let left = u32::from_be_bytes([0, bytes[0], bytes[1], bytes[2]]) as usize;
                    *self = Self::Payload {
                        left,
                        search: (bytes[3] == HEADERS_FRAME).then_some(NEXT_NAME),
                    };
                }
            }
            Self::Payload { left, search } => {
                let count = fresh.len().min(*left);
                *search = search.map(|search| fresh[..count].iter_mut().fold(search, Search::step));
                *left -= count;
                if *left == 0 {
                    *self = NEXT_FRAME;
                }
                return count;
            }
        }
        1
    }
}

impl Search {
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

    #[tokio::test]
    async fn only_the_authority_changes_however_the_bytes_arrive() {
        let connection = |authority: &str| {
            let block = |value: &str| {
                [
                    b"\x40",
                    NAME,
                    &[value.len() as u8],
                    value.as_bytes(),
                    b"\x40\x01%\x01%",
                ]
                .concat()
            };
            let frame = |kind, payload: Vec<u8>| {
                [
                    vec![0, 0, payload.len() as u8, kind, 0, 0, 0, 0, 1],
                    payload,
                ]
                .concat()
            };
            [
                PREFACE.to_vec(),
                frame(4, vec![]),
                frame(0, block("a%2Fb")),
                frame(HEADERS_FRAME, block(authority)),
            ]
            .concat()
        };
        let sent = connection("a%2Fb");
        for cut in 0..sent.len() {
            let mut received = Vec::new();
            MendedAuthority::new(sent[..cut].chain(&sent[cut..]))
                .read_to_end(&mut received)
                .await
                .unwrap();
            assert_eq!(received, connection("a-2Fb"));
        }
    }
}
