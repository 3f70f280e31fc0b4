//! Holds a running command's process tree to its limits, by sampling it.
//!
//! A sample is due only when the tree could have used up its headroom, so a short command is never sampled.

use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::Pid;

use super::tree::{Process, Scanner};
use crate::{
    command::{Limits, Outcome},
    sys,
};

/// About the fastest that a command grows.
const BYTES_PER_SECOND: f64 = 4e9;
const PROCESSES_PER_SECOND: f64 = 5e3;
const BUSY_CORES: f64 = 16.0;
const SHORTEST_INTERVAL: f64 = 0.01;
const LONGEST_INTERVAL: f64 = 0.25;
/// Sampling takes at most about one part in this many of a core.
const REST_PER_WORK: u32 = 10;

pub struct Meter<'a> {
    scanner: &'a mut Scanner,
    first: Pid,
    limits: Limits,
    /// The tree at the last scan, with each process's clock as read just before it.
    seen: Vec<(Process, Option<Duration>)>,
    pub next_sample: Instant,
    /// Of the processes that the worker or the kernel has reaped.
    pub reaped_time: Duration,
    pub peak_memory: u64,
}

impl<'a> Meter<'a> {
    pub fn new(scanner: &'a mut Scanner, first: Pid, limits: Limits, now: Instant) -> Self {
        let mut meter = Self {
            scanner,
            first,
            limits,
            seen: Vec::new(),
            next_sample: now,
            reaped_time: Duration::ZERO,
            peak_memory: 0,
        };
        meter.next_sample += meter.interval(0, 0, Duration::ZERO);
        meter
    }

    pub fn scan(&mut self) -> Vec<Process> {
        self.scanner.descendants(|_| true)
    }

    /// Brings `seen` up to date. Returns false, without a scan, if no process has run since the last one: a tree that
    /// has not run cannot have forked or grown.
    pub fn refresh(&mut self) -> bool {
        let clocks: Vec<_> = self
            .seen
            .iter()
            .map(|(process, _)| sys::processor_time(process.pid))
            .collect();
        let unchanged =
            |((_, then), now): (&(_, Option<_>), &Option<_>)| then.is_some() && then == now;
        if !self.seen.is_empty() && self.seen.iter().zip(&clocks).all(unchanged) {
            return false;
        }
        let earlier = self
            .seen
            .drain(..)
            .zip(clocks)
            .map(|((process, _), clock)| (process.pid, (process, clock)));
        let mut earlier: FxHashMap<_, _> = earlier.collect();
        let careless: FxHashSet<_> = earlier
            .values()
            .filter(|(it, _)| it.ignores_children)
            .map(|(it, _)| it.pid)
            .collect();
        // With this, a lone process that waits is scanned for only once.
        let first = (self.first, sys::processor_time(self.first));
        let mut clock = |pid| {
            earlier
                .remove(&pid)
                .map_or(first.1.filter(|_| pid == first.0), |(_, clock)| clock)
        };
        self.seen = self
            .scan()
            .into_iter()
            .map(|it| (it, clock(it.pid)))
            .collect();
        let unaccounted = earlier
            .into_values()
            .filter(|(gone, _)| gone.parent.is_some_and(|it| careless.contains(&it)));
        self.reaped_time += unaccounted
            .map(|(gone, _)| gone.processor_time)
            .sum::<Duration>();
        true
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.seen.iter().map(|(process, _)| process)
    }

    /// Returns the limit that the tree has passed, if any.
    pub fn sample(&mut self) -> Option<Outcome> {
        let begun = Instant::now();
        self.refresh();
        let mut memory = self.processes().map(|it| it.resident_bytes).sum();
        // That sum has files in it, and counts a shared page once for each process. The exact one is taken twice,
        // because it too counts pages again that pass from one exiting process to the next.
        for _ in 0..2 {
            if memory > self.limits.memory_bytes {
                memory = self.processes().map(Process::held_bytes).sum();
            }
        }
        self.peak_memory = self.peak_memory.max(memory);
        let time = self.reaped_time
            + self
                .processes()
                .map(|it| it.processor_time)
                .sum::<Duration>();
        let count = self.seen.len() as u32;
        let rest = (begun.elapsed() * REST_PER_WORK).min(Duration::from_secs(1));
        self.next_sample = Instant::now() + self.interval(memory, count, time).max(rest);
        let threads: u32 = self.processes().map(|it| it.threads).sum();
        self.passed_limit(memory, count, time)
            .or((threads > self.limits.threads()).then_some(Outcome::ProcessLimit))
    }

    fn passed_limit(&self, memory: u64, count: u32, time: Duration) -> Option<Outcome> {
        if count > self.limits.processes {
            Some(Outcome::ProcessLimit)
        } else if memory > self.limits.memory_bytes {
            Some(Outcome::MemoryLimit)
        } else {
            self.passed_time_limit(time)
        }
    }

    pub fn passed_time_limit(&self, time: Duration) -> Option<Outcome> {
        self.limits
            .processor_time
            .filter(|&limit| time > limit)
            .map(|_| Outcome::CpuLimit)
    }

    fn interval(&self, memory: u64, count: u32, time: Duration) -> Duration {
        let limits = &self.limits;
        let seconds = [
            limits.memory_bytes.saturating_sub(memory) as f64 / BYTES_PER_SECOND,
            f64::from(limits.processes.saturating_sub(count)) / PROCESSES_PER_SECOND,
            limits.processor_time.map_or(f64::MAX, |limit| {
                limit.saturating_sub(time).as_secs_f64() / BUSY_CORES
            }),
        ];
        Duration::from_secs_f64(
            seconds
                .into_iter()
                .fold(LONGEST_INTERVAL, f64::min)
                .max(SHORTEST_INTERVAL),
        )
    }
}
