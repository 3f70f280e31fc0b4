//! A number of bytes that all callers share.
//!
//! A reservation must leave room in proportion to its own size. So large ones are refused first,
//! and however many of them arrive, small ones still fit.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::error::{Error, Reason};

/// For each byte that it takes, a reservation must leave this many free, up to a quarter of all.
const SPARE_PER_BYTE: usize = 128;
/// When even this much is refused, the budget is exhausted for everyone.
const SMALL_RESERVATION: usize = 32 << 10;
const OVERDRAFT_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Budget(Arc<Account>);

struct Account {
    total: AtomicUsize,
    used: AtomicUsize,
    /// The part of `used` that is free again only when callers read their replies.
    unread: AtomicUsize,
    shortage: Notify,
}

/// Bytes of a budget. Dropping it gives them back.
pub struct Reservation {
    budget: Budget,
    bytes: AtomicUsize,
    is_held_until_read: bool,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self(Arc::new(Account {
            total: total.into(),
            used: AtomicUsize::new(0),
            unread: AtomicUsize::new(0),
            shortage: Notify::new(),
        }))
    }

    /// Whoever holds a reservation keeps it.
    pub fn resize(&self, total: usize) {
        self.0.total.store(total, Relaxed);
    }

    pub fn total(&self) -> usize {
        self.0.total.load(Relaxed)
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// What is left of the first half. What could be kept elsewhere should take no more.
    pub fn plentiful_bytes(&self) -> usize {
        (self.total() / 2).saturating_sub(self.used())
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Error> {
        self.reserve_more(bytes, 0)
    }

    /// For an owner that holds `held` bytes already, in other reservations.
    pub fn reserve_more(&self, bytes: usize, held: usize) -> Result<Reservation, Error> {
        self.take(bytes, held + bytes)?;
        Ok(Reservation {
            budget: self.clone(),
            bytes: bytes.into(),
            is_held_until_read: false,
        })
    }

    /// For what cannot be refused. It may overdraw the budget.
    pub fn charge(&self, bytes: usize) -> Reservation {
        self.charged(bytes, false)
    }

    /// As [`Budget::charge`], for what is held until a caller reads it, such as a command's result.
    pub fn charge_until_read(&self, bytes: usize) -> Reservation {
        self.charged(bytes, true)
    }

    pub fn refuse_if_overdrawn(&self) -> Result<(), Error> {
        self.take(0, 0)
    }

    pub async fn until_not_overdrawn(&self) {
        while self.used() > self.total() {
            self.0.shortage.notify_waiters();
            tokio::time::sleep(OVERDRAFT_POLL_INTERVAL).await;
        }
    }

    /// Waits for a shortage that is worth the loss of unread replies: a reservation is refused
    /// while they hold over a quarter, even a small one is refused, or there is an overdraft.
    pub async fn until_shortage(&self) {
        self.0.shortage.notified().await;
    }

    fn charged(&self, bytes: usize, is_held_until_read: bool) -> Reservation {
        let reservation = Reservation {
            budget: self.clone(),
            bytes: AtomicUsize::new(0),
            is_held_until_read,
        };
        reservation.set(bytes);
        reservation
    }

    /// `size` is all that the owner would then hold.
    fn take(&self, bytes: usize, size: usize) -> Result<(), Error> {
        let total = self.total();
        let limit = total - size.saturating_mul(SPARE_PER_BYTE).min(total / 4);
        let add = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= limit);
        if self.0.used.try_update(Relaxed, Relaxed, add).is_ok() {
            return Ok(());
        }
        if size <= SMALL_RESERVATION || self.0.unread.load(Relaxed) > total / 4 {
            self.0.shortage.notify_waiters();
        }
        Err(Reason::MemoryFull.because(format!(
            "The server's {} MiB for requests and unread replies have no room for this call's \
             {size} bytes. Nothing ran; try again shortly.",
            total >> 20
        )))
    }
}

impl Reservation {
    /// Adds bytes if there is room.
    pub fn grow(&self, bytes: usize) -> Result<(), Error> {
        self.budget.take(bytes, self.bytes() + bytes)?;
        self.bytes.fetch_add(bytes, Relaxed);
        if self.is_held_until_read {
            self.budget.0.unread.fetch_add(bytes, Relaxed);
        }
        Ok(())
    }

    /// Sets the size, whether or not there is room.
    pub fn set(&self, bytes: usize) {
        let before = self.bytes.swap(bytes, Relaxed);
        let account = &self.budget.0;
        replace_term(&account.used, before, bytes);
        if self.is_held_until_read {
            replace_term(&account.unread, before, bytes);
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}

fn replace_term(sum: &AtomicUsize, old: usize, new: usize) {
    if new > old {
        sum.fetch_add(new - old, Relaxed);
    } else {
        sum.fetch_sub(old - new, Relaxed);
    }
}

/// Makes `guard` live for as long as the returned bytes or any part of them.
pub fn attach(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Guarded<G> {
        bytes: Bytes,
        _guard: G,
    }

    impl<G> AsRef<[u8]> for Guarded<G> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    Bytes::from_owner(Guarded {
        bytes,
        _guard: guard,
    })
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    fn fill(budget: &Budget, size: usize) -> Vec<Reservation> {
        std::iter::from_fn(|| budget.reserve(size).ok()).collect()
    }

    #[test]
    fn however_many_large_reservations_come_smaller_ones_still_fit() {
        let budget = Budget::new(128 * MIB);
        let mut held = Vec::new();
        for size in [32 * MIB, 128 << 10, 16 << 10, 1 << 10] {
            let reservations = fill(&budget, size);
            assert!(!reservations.is_empty(), "{size}");
            held.push(reservations);
        }
        assert_eq!(held[0].len(), 3);
        assert!(budget.used() <= budget.total());
        drop(held);
        assert_eq!(budget.used(), 0);
    }

    fn refusal_is_a_shortage(budget: &Budget, bytes: usize) -> bool {
        let mut shortage = pin!(budget.until_shortage());
        assert!(shortage.as_mut().now_or_never().is_none());
        let refusal = budget.reserve(bytes).err().unwrap();
        assert_eq!(refusal.reason, Reason::MemoryFull);
        shortage.now_or_never().is_some()
    }

    #[test]
    fn the_refusal_of_a_small_reservation_is_always_a_shortage() {
        let budget = Budget::new(MIB);
        let _overdraft = budget.charge(2 * MIB);
        assert!(refusal_is_a_shortage(&budget, 1));
    }

    #[test]
    fn the_refusal_of_a_large_reservation_is_a_shortage_only_while_much_is_unread() {
        let budget = Budget::new(128 * MIB);
        let _requests = budget.reserve(64 * MIB).unwrap();
        let unread = budget.charge_until_read(32 * MIB);
        assert!(!refusal_is_a_shortage(&budget, 32 * MIB));

        let call = budget.charge_until_read(0);
        call.grow(1).unwrap();
        assert!(refusal_is_a_shortage(&budget, 32 * MIB));

        unread.set(MIB);
        assert!(!refusal_is_a_shortage(&budget, 32 * MIB));
    }

    #[test]
    fn attached_bytes_count_until_their_last_part_is_dropped() {
        let budget = Budget::new(MIB);
        let whole = attach(Bytes::from_static(b"abc"), budget.charge(3));
        let part = whole.slice(1..);
        drop(whole);
        assert_eq!(budget.used(), 3);
        drop(part);
        assert_eq!(budget.used(), 0);
    }
}
