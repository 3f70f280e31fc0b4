//! The processes of the running command as they were last seen, and the time that they have used.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::Pid;

use super::{process::Process, tree::Scanner};
use crate::sys;

pub struct Census<'a> {
    scanner: &'a mut Scanner,
    /// The process that the worker started.
    pub first: Pid,
    seen: Vec<Seen>,
    /// Of the processes that the worker or the kernel has reaped.
    pub reaped_time: Duration,
}

struct Seen {
    process: Process,
    /// Its processor time, as read just before the scan. `None` if it was not known by then.
    clock: Option<Duration>,
}

/// Whether any process has run since the last look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Possible,
    None,
}

impl<'a> Census<'a> {
    pub fn new(scanner: &'a mut Scanner, first: Pid) -> Self {
        Self {
            scanner,
            first,
            seen: Vec::new(),
            reaped_time: Duration::ZERO,
        }
    }

    /// The processes as they are now. It leaves the census as it was.
    pub fn scan(&mut self) -> Vec<Process> {
        self.scanner.descendants(|_| true)
    }

    /// Brings the census up to date. A tree that has not run cannot have forked or grown, and so
    /// is not scanned.
    pub fn refresh(&mut self) -> Change {
        let mut clocks = FxHashMap::default();
        let mut has_run = self.seen.is_empty();
        for Seen { process, clock } in &self.seen {
            let now = sys::processor_time(process.pid);
            has_run |= now.is_none() || now != *clock;
            clocks.insert(process.pid, now);
        }
        if !has_run {
            return Change::None;
        }
        // With this, a lone process that waits is scanned for only once.
        clocks.insert(self.first, sys::processor_time(self.first));

        let present = self.scan();
        self.reaped_time += self.time_reaped_by_kernel(&present);
        self.seen.clear();
        for process in present {
            let clock = clocks.get(&process.pid).copied().flatten();
            self.seen.push(Seen { process, clock });
        }
        Change::Possible
    }

    /// The last known time of the processes that are gone, and whose parents ignore SIGCHLD.
    fn time_reaped_by_kernel(&self, present: &[Process]) -> Duration {
        let present: FxHashSet<_> = present.iter().map(|process| process.pid).collect();
        let ignoring: FxHashSet<_> = self
            .processes()
            .filter(|process| process.ignores_children)
            .map(|process| Some(process.pid))
            .collect();
        self.processes()
            .filter(|process| !present.contains(&process.pid) && ignoring.contains(&process.parent))
            .map(|process| process.processor_time)
            .sum()
    }

    pub fn processes(&self) -> impl ExactSizeIterator<Item = &Process> {
        self.seen.iter().map(|seen| &seen.process)
    }

    pub fn is_busy(&self) -> bool {
        self.processes().any(Process::is_busy)
    }

    /// Of the living and the reaped together.
    pub fn processor_time(&self) -> Duration {
        let living = self.processes().map(|process| process.processor_time);
        self.reaped_time + living.sum::<Duration>()
    }
}
