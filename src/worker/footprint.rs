//! The worker's own peak of memory, which the kernel also charges to each command.
//!
//! A command's first process starts on the worker's memory, and keeps that peak as the floor of its
//! own. A large request or a large tree raises it for good, so a worker that has grown is replaced.

use std::fs;

use crate::{command::MIB, memory, sys};

/// Code that is paged in by the first commands stays within this.
const ALLOWED_GROWTH: u64 = 4 * MIB;
/// The kernel counts resident pages in batches, so two readings of one peak can differ.
const READING_ERROR: u64 = MIB;

pub struct Footprint {
    at_start: u64,
    peak: u64,
    /// As of the reading of `peak`. This is much cheaper to ask for.
    page_faults: u64,
}

impl Footprint {
    pub fn measure() -> Self {
        let peak = read_peak().unwrap_or(u64::MAX);
        Self {
            at_start: peak,
            peak,
            page_faults: sys::own_page_faults(),
        }
    }

    pub fn has_grown(&mut self) -> bool {
        let page_faults = sys::own_page_faults();
        if page_faults != self.page_faults
            && let Some(peak) = read_peak()
        {
            self.page_faults = page_faults;
            self.peak = peak;
        }
        self.peak.saturating_sub(self.at_start) > ALLOWED_GROWTH
    }

    /// Corrects the kernel's peak for a first process, if all that it shows is the worker's growth.
    pub fn discount(&mut self, reported: u64) -> u64 {
        if self.has_grown() && reported <= self.peak + READING_ERROR {
            reported.min(self.at_start)
        } else {
            reported
        }
    }
}

/// `getrusage` would not do: its peak includes the server's, inherited in the same way.
fn read_peak() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(memory::number_after(&status, "VmHWM:")? * 1024)
}
