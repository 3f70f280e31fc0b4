//! A bounded number of slots with a bounded queue. The bounds can change at any time.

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
    arrivals: u64,
    queue: BTreeMap<Position, oneshot::Sender<()>>,
}

/// The lowest is served first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    rank: u64,
    arrival: u64,
}

/// A slot, or a place in the queue for one. Dropping it gives up either.
pub struct Slot {
    slots: Slots,
    position: Position,
    /// `None` once the slot is known to be granted.
    grant: Option<oneshot::Receiver<()>>,
}

impl Slots {
    pub fn new(bounds: Bounds) -> Self {
        Self(Arc::new(Mutex::new(State {
            bounds,
            ..State::default()
        })))
    }

    /// Takes a slot or the last place in the queue. If both are full, returns the bounds.
    pub fn enter(&self) -> Result<Slot, Bounds> {
        self.enter_ranked(0)
    }

    /// As [`Slots::enter`], but ahead of all who wait with a higher rank.
    pub fn enter_ranked(&self, rank: u64) -> Result<Slot, Bounds> {
        let mut state = self.0.lock();
        let position = Position {
            rank,
            arrival: state.arrivals,
        };
        state.arrivals += 1;
        let grant = if state.busy < state.bounds.slots {
            state.busy += 1;
            None
        } else if state.queue.len() < state.bounds.queue {
            let (sender, receiver) = oneshot::channel();
            state.queue.insert(position, sender);
            Some(receiver)
        } else {
            return Err(state.bounds);
        };
        Ok(Slot {
            slots: self.clone(),
            position,
            grant,
        })
    }

    /// Whoever holds a slot or a place keeps it.
    pub fn resize(&self, bounds: Bounds) {
        let mut state = self.0.lock();
        state.bounds = bounds;
        state.grant_free_slots();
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
    fn grant_free_slots(&mut self) {
        while self.busy < self.bounds.slots
            && let Some((_, grant)) = self.queue.pop_first()
        {
            self.busy += 1;
            _ = grant.send(());
        }
    }
}

impl Slot {
    pub fn had_to_queue(&self) -> bool {
        self.grant.is_some()
    }

    /// Waits until the place has become a slot. Cancel-safe.
    pub async fn granted(&mut self) {
        if let Some(grant) = &mut self.grant {
            _ = grant.await;
            self.grant = None;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.slots.0.lock();
        let was_queued = state.queue.remove(&self.position).is_some();
        if !was_queued {
            state.busy -= 1;
            state.grant_free_slots();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn is_granted(slot: &mut Slot) -> bool {
        slot.granted().now_or_never().is_some()
    }

    #[test]
    fn slots_go_to_the_longest_waiting_and_skip_those_who_left() {
        let bounds = Bounds { slots: 1, queue: 3 };
        let slots = Slots::new(bounds);
        let [first, left, mut second, mut third] = [(); 4].map(|()| slots.enter().unwrap());
        assert_eq!(slots.enter().err(), Some(bounds));

        drop(left);
        drop(first);
        assert!(is_granted(&mut second));
        assert!(!is_granted(&mut third));
        assert_eq!(slots.usage(), Usage { busy: 1, queued: 1 });
    }

    #[test]
    fn a_lower_rank_goes_ahead_of_those_who_wait() {
        let slots = Slots::new(Bounds { slots: 1, queue: 2 });
        let [first, mut high, mut low] = [9, 9, 1].map(|rank| slots.enter_ranked(rank).unwrap());
        drop(first);
        assert!(is_granted(&mut low));
        assert!(!is_granted(&mut high));
    }

    #[test]
    fn growing_admits_the_queue_and_shrinking_takes_nothing_away() {
        let slots = Slots::new(Bounds { slots: 1, queue: 1 });
        let held = [(); 2].map(|()| slots.enter().unwrap());
        slots.resize(Bounds { slots: 2, queue: 0 });
        slots.resize(Bounds { slots: 1, queue: 0 });
        assert_eq!(slots.usage(), Usage { busy: 2, queued: 0 });
        drop(held);
        assert_eq!(slots.usage(), Usage::default());
    }
}
