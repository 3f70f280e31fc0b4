//! Work that must not hold up the threads that serve calls: the disk, and long computations.
//!
//! The work stays on the thread that asks for it, and that thread's other tasks move to another.
//! So it can borrow, and it does not wait for a thread to wake.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    task::{block_in_place, yield_now},
};

use crate::slots::{Bounds, Slot, Slots};

/// A disk that hangs keeps this many threads. Further callers wait without one.
static DISK_THREADS: Semaphore = Semaphore::const_new(64);

/// Work waits as if it had come this much later for each of its bytes. So small work goes first,
/// and large work still gets its turn.
const DELAY_MICROSECONDS_PER_BYTE: u64 = 100;

/// After a small analysis has taken this long, small ones go to a lane too for [`WARY_TIME`].
const SLOW_ANALYSIS: Duration = Duration::from_millis(2);
const WARY_TIME: Duration = Duration::from_secs(1);

thread_local! {
    static IS_IN_LANE: Cell<bool> = const { Cell::new(false) };
}

/// A future may get its first poll in a lane, which a disk that hangs must not keep.
pub async fn leave_lane() {
    if IS_IN_LANE.get() {
        yield_now().await;
    }
}

pub async fn on_disk<T>(work: impl FnOnce() -> T) -> T {
    leave_lane().await;
    let _permit = DISK_THREADS.acquire().await;
    block_in_place(work)
}

/// Takes computations in turns, since each needs a core and memory in proportion to its size.
///
/// Each class of sizes has a lane of its own, so no work waits for much larger work to end.
pub struct Lanes {
    inline_bytes: usize,
    /// Smallest first.
    lanes: Vec<Lane>,
    created: Instant,
    wary_until: Mutex<Instant>,
}

struct Lane {
    largest_bytes: usize,
    slots: Slots,
}

impl Lanes {
    /// For decoding requests and analysing commands, which cost up to a microsecond and some
    /// tens of bytes for each byte.
    pub fn for_requests() -> Self {
        Self::new(8 << 10, &[(64 << 10, 2), (512 << 10, 1), (usize::MAX, 1)])
    }

    /// For encoding replies, which costs far less.
    pub fn for_replies() -> Self {
        Self::new(32 << 10, &[(4 << 20, 2), (usize::MAX, 1)])
    }

    /// Each lane is given as its largest size, and how many may work in it at once.
    fn new(inline_bytes: usize, lanes: &[(usize, usize)]) -> Self {
        let lane = |&(largest_bytes, slots)| Lane {
            largest_bytes,
            slots: Slots::new(Bounds {
                slots,
                // Whatever waits here has reserved its bytes, which bounds it.
                queue: usize::MAX,
            }),
        };
        Self {
            inline_bytes,
            lanes: lanes.iter().map(lane).collect(),
            created: Instant::now(),
            wary_until: Mutex::new(Instant::now()),
        }
    }

    pub fn is_small(&self, bytes: usize) -> bool {
        bytes <= self.inline_bytes
    }

    pub async fn run<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        if self.is_small(bytes) {
            return work();
        }
        self.run_in_lane(bytes, work).await
    }

    /// As [`Lanes::run`], for work whose size says little: a short line can expand to one that
    /// takes 50 ms. A flood of those holds up the runtime only once a second.
    pub async fn analyse<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        let begun = Instant::now();
        if self.is_small(bytes) && begun >= *self.wary_until.lock() {
            let result = work();
            if begun.elapsed() > SLOW_ANALYSIS {
                *self.wary_until.lock() = Instant::now() + WARY_TIME;
            }
            return result;
        }
        self.run_in_lane(bytes, work).await
    }

    async fn run_in_lane<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        let _slot = self.enter(bytes).await;
        block_in_place(|| {
            let was_in_lane = IS_IN_LANE.replace(true);
            let result = work();
            IS_IN_LANE.set(was_in_lane);
            result
        })
    }

    /// Waits for a turn, which lasts until the slot is dropped.
    pub async fn enter(&self, bytes: usize) -> Slot {
        let lane = self
            .lanes
            .iter()
            .find(|lane| bytes <= lane.largest_bytes)
            .expect("the last lane takes any size");
        let arrival = self.created.elapsed().as_micros() as u64;
        let rank = arrival + bytes as u64 * DELAY_MICROSECONDS_PER_BYTE;
        let mut slot = lane.slots.enter_ranked(rank).expect("the queue has no end");
        slot.granted().await;
        slot
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn small_work_waits_neither_for_large_work_nor_behind_it() {
        let lanes = Lanes::for_requests();
        let running = lanes.enter(2 << 20).now_or_never().unwrap();
        let mut large = lanes.enter(2 << 20).boxed();
        let mut smaller = lanes.enter(1 << 20).boxed();
        assert!(large.as_mut().now_or_never().is_none());
        assert!(smaller.as_mut().now_or_never().is_none());
        assert!(lanes.enter(10_000).now_or_never().is_some());

        drop(running);
        assert!(large.as_mut().now_or_never().is_none());
        assert!(smaller.now_or_never().is_some());
        assert!(large.now_or_never().is_some());
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn after_one_slow_small_analysis_the_next_goes_to_a_lane() {
        let lanes = Lanes::for_requests();
        assert!(!lanes.analyse(1, || IS_IN_LANE.get()).await);
        lanes
            .analyse(1, || std::thread::sleep(2 * SLOW_ANALYSIS))
            .await;
        assert!(lanes.analyse(1, || IS_IN_LANE.get()).await);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_disk_is_not_touched_from_a_lane() {
        let lanes = Lanes::for_requests();
        let mut writing = on_disk(|| IS_IN_LANE.get()).boxed();
        let first_poll = lanes.run(1 << 20, || writing.as_mut().now_or_never());
        assert_eq!(first_poll.await, None);
        assert!(!writing.await);
    }
}
