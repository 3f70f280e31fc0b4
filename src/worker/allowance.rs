//! A short time that a command is given to do something, of which a busy machine cannot rob it.
//!
//! The time passes while the command's processes run or sleep, and not while they wait for a core
//! or a disk.

use std::time::{Duration, Instant};

/// However little the processes get to run, the wait ends after this.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// A command's processes at one moment.
#[derive(Clone, Copy)]
pub struct Look {
    pub at: Instant,
    pub is_busy: bool,
    pub processor_time: Duration,
}

pub struct Allowance {
    length: Duration,
    first: Look,
    last: Look,
    asleep: Duration,
}

impl Allowance {
    pub fn new(length: Duration, first: Look) -> Self {
        Self {
            length,
            first,
            last: first,
            asleep: Duration::ZERO,
        }
    }

    pub fn record(&mut self, look: Look) {
        if !self.last.is_busy && !look.is_busy {
            self.asleep += look.at - self.last.at;
        }
        self.last = look;
    }

    pub fn is_spent(&self) -> bool {
        let (first, last) = (&self.first, &self.last);
        let elapsed = last.at - first.at;
        let running = last.processor_time.saturating_sub(first.processor_time);
        // Work on several cores at once does not shorten it.
        let used = (self.asleep + running).min(elapsed);
        used >= self.length || elapsed >= LONGEST_WAIT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many milliseconds an allowance of 200 lasts for processes with this share of a core.
    fn lasts(is_busy: bool, percent_of_core: u32) -> u128 {
        let start = Instant::now();
        let look = |elapsed: Duration| Look {
            at: start + elapsed,
            is_busy,
            processor_time: elapsed * percent_of_core / 100,
        };
        let mut elapsed = Duration::ZERO;
        let mut allowance = Allowance::new(Duration::from_millis(200), look(elapsed));
        while !allowance.is_spent() {
            elapsed += Duration::from_millis(10);
            allowance.record(look(elapsed));
        }
        elapsed.as_millis()
    }

    #[test]
    fn running_and_sleeping_use_it_up() {
        assert_eq!(lasts(true, 100), 200);
        assert_eq!(lasts(true, 800), 200);
        assert_eq!(lasts(false, 0), 200);
    }

    #[test]
    fn waiting_for_a_core_does_not_but_has_a_bound() {
        assert_eq!(lasts(true, 20), 1000);
        assert_eq!(lasts(true, 0), LONGEST_WAIT.as_millis());
    }
}
