//! What is known of one connection, to its calls and to the task that serves it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    budget::Budget,
    slots::{Bounds, Slots},
};

/// Health watches and reflection streams that one connection may hold with no token.
const ANONYMOUS_CALLS: Bounds = Bounds {
    slots: 16,
    queue: 0,
};
/// How long a peer may leave a reply unread while others are refused for want of its memory.
const UNREAD_PATIENCE: Duration = Duration::from_secs(30);
const UNREAD_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Connection {
    pub peer: Arc<str>,
    /// The names in its verified client certificate.
    pub certificate_names: OnceLock<Vec<String>>,
    pub(super) has_called: AtomicBool,
    pub(super) is_authenticated: AtomicBool,
    /// Calls that run a command and whose answer may not have left yet.
    pub(super) answers_owed: AtomicUsize,
    pub(super) anonymous_calls: Slots,
    unsent: Mutex<UnsentFrames>,
}

#[derive(Default)]
struct UnsentFrames {
    next_number: u64,
    /// When each was ready, oldest first.
    since: BTreeMap<u64, Instant>,
}

/// Stands for a part of a reply until the peer has been sent it.
pub struct UnsentFrame {
    connection: Arc<Connection>,
    number: u64,
}

impl Connection {
    pub fn new(peer: String) -> Self {
        Self {
            peer: peer.into(),
            certificate_names: OnceLock::new(),
            has_called: AtomicBool::new(false),
            is_authenticated: AtomicBool::new(false),
            answers_owed: AtomicUsize::new(0),
            anonymous_calls: Slots::new(ANONYMOUS_CALLS),
            unsent: Mutex::default(),
        }
    }

    pub fn has_called(&self) -> bool {
        self.has_called.load(Relaxed)
    }

    pub fn is_authenticated(&self) -> bool {
        self.is_authenticated.load(Relaxed)
    }

    pub fn is_owed_an_answer(&self) -> bool {
        self.answers_owed.load(Relaxed) > 0
    }

    pub(super) fn unsent_frame(self: &Arc<Self>) -> UnsentFrame {
        let mut unsent = self.unsent.lock();
        let number = unsent.next_number;
        unsent.next_number += 1;
        unsent.since.insert(number, Instant::now());
        UnsentFrame {
            connection: self.clone(),
            number,
        }
    }

    /// Returns when the budget is short and this peer has stopped reading. Nothing but closing the
    /// connection then frees what its replies hold.
    pub async fn until_in_the_way(&self, budget: &Budget) {
        loop {
            budget.until_shortage().await;
            if self.has_stopped_reading(Instant::now()) {
                return;
            }
            tokio::time::sleep(UNREAD_CHECK_INTERVAL).await;
        }
    }

    fn has_stopped_reading(&self, now: Instant) -> bool {
        let unsent = self.unsent.lock();
        let oldest = unsent.since.values().next();
        oldest.is_some_and(|since| now.duration_since(*since) >= UNREAD_PATIENCE)
    }
}

impl Drop for UnsentFrame {
    fn drop(&mut self) {
        self.connection.unsent.lock().since.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stalled_reply_counts_although_others_get_through() {
        let connection = Arc::new(Connection::new("peer".to_owned()));
        let stalled = connection.unsent_frame();
        drop(connection.unsent_frame());
        let later = Instant::now() + UNREAD_PATIENCE;
        assert!(!connection.has_stopped_reading(Instant::now()));
        assert!(connection.has_stopped_reading(later));
        drop(stalled);
        assert!(!connection.has_stopped_reading(later));
    }
}
