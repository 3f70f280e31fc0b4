//! Carries output to one live reader. A slow reader makes the writer wait, except for a command's
//! last bytes, which must be taken out of its pipes so that its worker is free.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
};

use bytes::BytesMut;
use parking_lot::Mutex;

use super::Stream;
use crate::budget::{Budget, Reservation};

const HIGH_WATER: usize = 256 << 10;
/// Chunks smaller than this are copied together, so that each does not hold on to a whole read
/// buffer.
const SMALL_CHUNK: usize = 16 << 10;
/// Even as replacement characters, this much fits a client's usual message limit.
const LARGEST_CHUNK: usize = 1 << 20;

struct State {
    chunks: VecDeque<(Stream, BytesMut)>,
    /// As large as the chunks are.
    buffered: Reservation,
    /// What else stays in memory until the reader is done.
    result: Option<Reservation>,
    is_closed: bool,
    is_cut: bool,
    /// Of whichever side is waiting. The writer waits only when the feed is full, and the reader
    /// only when it is empty.
    waker: Option<Waker>,
}

pub struct FeedWriter(Arc<Mutex<State>>);
pub struct FeedReader(Arc<Mutex<State>>);

/// Frees the writer from a reader that has been replaced.
pub struct FeedCutter(Weak<Mutex<State>>);

pub fn feed(budget: &Budget) -> (FeedWriter, FeedReader) {
    let state = Arc::new(Mutex::new(State {
        chunks: VecDeque::new(),
        buffered: budget.charge_until_read(0),
        result: None,
        is_closed: false,
        is_cut: false,
        waker: None,
    }));
    (FeedWriter(state.clone()), FeedReader(state))
}

impl State {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    fn wait<T>(&mut self, context: &Context<'_>) -> Poll<T> {
        self.waker = Some(context.waker().clone());
        Poll::Pending
    }

    fn close(&mut self) {
        self.is_closed = true;
        self.wake();
    }
}

impl FeedWriter {
    pub fn cutter(&self) -> FeedCutter {
        FeedCutter(Arc::downgrade(&self.0))
    }

    pub fn poll_ready(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.0.lock();
        if state.buffered.bytes() < HIGH_WATER || state.is_closed {
            Poll::Ready(())
        } else {
            state.wait(context)
        }
    }

    /// May take the bytes out of `bytes`.
    pub fn push(&self, stream: Stream, bytes: &mut BytesMut) {
        let mut state = self.0.lock();
        if state.is_closed || bytes.is_empty() {
            return;
        }
        state.buffered.set(state.buffered.bytes() + bytes.len());
        if bytes.len() >= SMALL_CHUNK {
            state.chunks.push_back((stream, bytes.split()));
        } else if let Some((last_stream, last)) = state.chunks.back_mut()
            && *last_stream == stream
            && last.len() < SMALL_CHUNK
        {
            last.extend_from_slice(bytes);
        } else {
            state.chunks.push_back((stream, bytes[..].into()));
        }
        state.wake();
    }

    /// Ends the feed. `result` stays reserved until the reader is done.
    pub fn finish(self, result: Reservation) {
        self.0.lock().result = Some(result);
    }
}

impl FeedCutter {
    pub fn cut(&self) {
        let Some(state) = self.0.upgrade() else {
            return;
        };
        let mut state = state.lock();
        if !state.is_closed {
            state.is_cut = true;
            state.close();
        }
    }
}

impl FeedReader {
    /// Whether it ended before the output did.
    pub fn was_cut(&self) -> bool {
        self.0.lock().is_cut
    }

    /// `None` once the writer is gone and all is read.
    pub fn poll_next(&self, context: &Context<'_>) -> Poll<Option<(Stream, BytesMut)>> {
        let mut state = self.0.lock();
        let Some((stream, mut chunk)) = state.chunks.pop_front() else {
            if state.is_closed {
                return Poll::Ready(None);
            }
            return state.wait(context);
        };
        if chunk.len() > LARGEST_CHUNK {
            let rest = chunk.split_off(LARGEST_CHUNK);
            state.chunks.push_front((stream, rest));
        }
        state.buffered.set(state.buffered.bytes() - chunk.len());
        state.wake();
        Poll::Ready(Some((stream, chunk)))
    }
}

impl Drop for FeedWriter {
    fn drop(&mut self) {
        self.0.lock().close();
    }
}

impl Drop for FeedReader {
    fn drop(&mut self) {
        self.0.lock().close();
    }
}
