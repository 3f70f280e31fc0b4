//! Holds a running command's process tree to its limits, by sampling it.
//!
//! A sample is due only when the tree could have used up its headroom, so a short command is never
//! sampled.

use std::time::{Duration, Instant};

use super::{census::Census, process::Process};
use crate::command::{Limits, Outcome};

/// About the fastest that a command grows.
pub const BYTES_PER_SECOND: f64 = 4e9;
const PROCESSES_PER_SECOND: f64 = 5e3;
const BUSY_CORES: f64 = 16.0;
pub const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
/// Sampling takes at most about one part in this many of a core.
const REST_PER_WORK: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// The time until the next sample, given how soon a limit could be reached and how long the last
/// sample took.
pub fn interval(seconds_to_limit: f64, work: Duration) -> Duration {
    let seconds = seconds_to_limit.min(LONGEST_INTERVAL.as_secs_f64());
    let rest = (work * REST_PER_WORK).clamp(SHORTEST_INTERVAL, LONGEST_REST);
    Duration::from_secs_f64(seconds).max(rest)
}

pub struct Meter {
    limits: Limits,
    pub next_sample: Instant,
    pub peak_memory: u64,
}

#[derive(Default)]
struct Usage {
    memory_bytes: u64,
    processes: u32,
    threads: u32,
    processor_time: Duration,
}

impl Meter {
    pub fn new(limits: Limits, started: Instant) -> Self {
        let mut meter = Self {
            limits,
            next_sample: started,
            peak_memory: 0,
        };
        meter.next_sample += interval(meter.seconds_to_limit(&Usage::default()), Duration::ZERO);
        meter
    }

    /// Returns the limit that the tree has passed, if any.
    pub fn sample(&mut self, census: &mut Census<'_>) -> Option<Outcome> {
        let begun = Instant::now();
        census.refresh();
        let usage = Usage {
            memory_bytes: self.memory_of(census),
            processes: census.processes().len() as u32,
            threads: census.processes().map(|process| process.threads).sum(),
            processor_time: census.processor_time(),
        };
        self.note_memory(usage.memory_bytes);
        let pause = interval(self.seconds_to_limit(&usage), begun.elapsed());
        self.next_sample = Instant::now() + pause;
        self.passed_limit(&usage)
    }

    pub fn note_memory(&mut self, bytes: u64) {
        self.peak_memory = self.peak_memory.max(bytes);
    }

    pub fn is_past_time_limit(&self, time: Duration) -> bool {
        self.limits.processor_time.is_some_and(|limit| time > limit)
    }

    fn memory_of(&self, census: &Census<'_>) -> u64 {
        let resident = census.processes().map(|process| process.resident_bytes);
        let mut memory = resident.sum();
        // That sum has files in it, and counts a shared page once for each process. The exact one
        // is taken twice, because it too counts pages again that pass from one exiting process to
        // the next.
        for _ in 0..2 {
            if memory > self.limits.memory_bytes {
                memory = census.processes().map(Process::held_bytes).sum();
            }
        }
        memory
    }

    fn passed_limit(&self, usage: &Usage) -> Option<Outcome> {
        if usage.processes > self.limits.processes {
            Some(Outcome::ProcessLimit)
        } else if usage.memory_bytes > self.limits.memory_bytes {
            Some(Outcome::MemoryLimit)
        } else if self.is_past_time_limit(usage.processor_time) {
            Some(Outcome::CpuLimit)
        } else if usage.threads > self.limits.threads() {
            Some(Outcome::ProcessLimit)
        } else {
            None
        }
    }

    /// How soon the tree could reach its nearest limit.
    fn seconds_to_limit(&self, usage: &Usage) -> f64 {
        let bytes_left = self.limits.memory_bytes.saturating_sub(usage.memory_bytes);
        let processes_left = self.limits.processes.saturating_sub(usage.processes);
        let time_limit = self.limits.processor_time.unwrap_or(Duration::MAX);
        let time_left = time_limit.saturating_sub(usage.processor_time);
        (bytes_left as f64 / BYTES_PER_SECOND)
            .min(f64::from(processes_left) / PROCESSES_PER_SECOND)
            .min(time_left.as_secs_f64() / BUSY_CORES)
    }
}
