//! Carries output to one live reader. A slow reader makes the writer wait, except for a command's last bytes, which
//! must be taken out of its pipes so that its worker is free.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
};

use bytes::BytesMut;
use parking_lot::Mutex;

use super::Stream;

const HIGH_WATER: usize = 256 << 10;
/// Chunks smaller than this are copied together, so that each does not hold on to a whole read buffer.
const SMALL_CHUNK: usize = 16 << 10;

#[derive(Default)]
struct Shared {
    chunks: VecDeque<(Stream, BytesMut)>,
    bytes: usize,
    closed: bool,
    cut: bool,
    /// Of whichever side is waiting. The writer waits only when it is full and the reader only when it is empty.
    waker: Option<Waker>,
}

struct End(Arc<Mutex<Shared>>);

pub struct FeedWriter(End);
pub struct FeedReader(End);

/// Frees the writer from a reader that has been replaced.
pub struct FeedCutter(Weak<Mutex<Shared>>);

pub fn feed() -> (FeedWriter, FeedReader) {
    let shared = Arc::<Mutex<Shared>>::default();
    (FeedWriter(End(shared.clone())), FeedReader(End(shared)))
}

impl Shared {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn wait<T>(&mut self, context: &Context<'_>) -> Poll<T> {
        self.waker = Some(context.waker().clone());
        Poll::Pending
    }
}

impl FeedWriter {
    pub fn cutter(&self) -> FeedCutter {
        FeedCutter(Arc::downgrade(&self.0.0))
    }

    pub fn poll_ready(&self, context: &Context<'_>) -> Poll<()> {
        let mut shared = self.0.0.lock();
        if shared.bytes < HIGH_WATER || shared.closed {
            Poll::Ready(())
        } else {
            shared.wait(context)
        }
    }

    /// May take the bytes out of `bytes`.
    pub fn push(&self, stream: Stream, bytes: &mut BytesMut) {
        let mut shared = self.0.0.lock();
        if shared.closed || bytes.is_empty() {
            return;
        }
        shared.bytes += bytes.len();
        match shared.chunks.back_mut() {
            _ if bytes.len() >= SMALL_CHUNK => shared.chunks.push_back((stream, bytes.split())),
            Some((last, chunk)) if *last == stream && chunk.len() < SMALL_CHUNK => {
                chunk.extend_from_slice(bytes)
            }
            _ => shared.chunks.push_back((stream, bytes[..].into())),
        }
        shared.wake();
    }
}

impl FeedCutter {
    pub fn cut(&self) {
        if let Some(shared) = self.0.upgrade()
            && let mut shared = shared.lock()
            && !shared.closed
        {
            (shared.closed, shared.cut) = (true, true);
            shared.wake();
        }
    }
}

impl FeedReader {
    /// Whether it ended before the output did.
    pub fn was_cut(&self) -> bool {
        self.0.0.lock().cut
    }

    /// `None` once the writer is gone and all is read.
    pub fn poll_next(&self, context: &Context<'_>) -> Poll<Option<(Stream, BytesMut)>> {
        let mut shared = self.0.0.lock();
        let Some((stream, mut chunk)) = shared.chunks.pop_front() else {
            return if shared.closed {
                Poll::Ready(None)
            } else {
                shared.wait(context)
            };
        };
        // Even as replacement characters, this much fits a client's usual message limit.
        if chunk.len() > HIGH_WATER * 4 {
            shared
                .chunks
                .push_front((stream, chunk.split_off(HIGH_WATER * 4)));
        }
        shared.bytes -= chunk.len();
        shared.wake();
        Poll::Ready(Some((stream, chunk)))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut shared = self.0.lock();
        shared.closed = true;
        shared.wake();
    }
}
