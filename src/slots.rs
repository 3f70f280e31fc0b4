//! A bounded number of slots with a bounded queue, first come first served. The bounds can change at any time.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub slots: usize,
    pub queue: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub busy: usize,
    pub queued: usize,
}

#[derive(Clone, Default)]
pub struct Slots(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    bounds: Bounds,
    busy: usize,
    next_number: u64,
    queue: BTreeMap<u64, oneshot::Sender<()>>,
}

/// A slot, or a place in the queue for one. Dropping it gives up either.
pub struct Slot {
    pool: Slots,
    number: u64,
    turn: Option<oneshot::Receiver<()>>,
}

impl Slots {
    pub fn new(bounds: Bounds) -> Self {
        Self(Arc::new(Mutex::new(State {
            bounds,
            ..State::default()
        })))
    }

    /// Takes a slot or a place in the queue. If both are full, returns the bounds.
    pub fn enter(&self) -> Result<Slot, Bounds> {
        let mut state = self.0.lock();
        let number = state.next_number;
        state.next_number += 1;
        let turn = if state.busy < state.bounds.slots {
            state.busy += 1;
            None
        } else if state.queue.len() < state.bounds.queue {
            let (call, turn) = oneshot::channel();
            state.queue.insert(number, call);
            Some(turn)
        } else {
            return Err(state.bounds);
        };
        Ok(Slot {
            pool: self.clone(),
            number,
            turn,
        })
    }

    /// Whoever holds a slot or a place keeps it.
    pub fn resize(&self, bounds: Bounds) {
        let mut state = self.0.lock();
        state.bounds = bounds;
        state.call_next();
    }

    pub fn usage(&self) -> Usage {
        let state = self.0.lock();
        Usage {
            busy: state.busy,
            queued: state.queue.len(),
        }
    }
}

impl State {
    fn call_next(&mut self) {
        while self.busy < self.bounds.slots
            && let Some((_, call)) = self.queue.pop_first()
        {
            self.busy += 1;
            _ = call.send(());
        }
    }
}

impl Slot {
    /// Waits until the place has become a slot.
    pub async fn granted(mut self) -> Self {
        if let Some(turn) = self.turn.take() {
            _ = turn.await;
        }
        self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.pool.0.lock();
        if state.queue.remove(&self.number).is_none() {
            state.busy -= 1;
            state.call_next();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn slots_go_to_the_longest_waiting_and_skip_those_who_left() {
        let bounds = Bounds { slots: 1, queue: 3 };
        let pool = Slots::new(bounds);
        let [first, left, second, third] = [(); 4].map(|()| pool.enter().unwrap());
        assert_eq!(pool.enter().err(), Some(bounds));

        drop((left, first));
        let second = second.granted().now_or_never();
        assert!(second.is_some());
        assert!(third.granted().now_or_never().is_none());
        assert_eq!(pool.usage(), Usage { busy: 1, queued: 0 });
    }

    #[test]
    fn growing_admits_the_queue_and_shrinking_takes_nothing_away() {
        let pool = Slots::new(Bounds { slots: 1, queue: 1 });
        let slots = [(); 2].map(|()| pool.enter().unwrap());
        pool.resize(Bounds { slots: 2, queue: 0 });
        pool.resize(Bounds { slots: 1, queue: 0 });
        assert_eq!(pool.usage(), Usage { busy: 2, queued: 0 });
        drop(slots);
        assert_eq!(pool.usage(), Usage::default());
    }
}
