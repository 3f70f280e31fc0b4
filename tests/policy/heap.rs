//! Counts what the current thread allocates, which unlike a clock gives the same figures every run.

#![allow(unsafe_code, reason = "an allocator can only be written with it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// What some work took from the heap.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub allocations: usize,
    /// All allocations together, freed or not.
    pub total_bytes: usize,
    /// The most that was held at one time.
    pub peak_bytes: usize,
    held_bytes: usize,
}

const UNUSED: Usage = Usage {
    allocations: 0,
    total_bytes: 0,
    peak_bytes: 0,
    held_bytes: 0,
};

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(UNUSED) };
}

pub fn measure(work: impl FnOnce()) -> Usage {
    USAGE.set(UNUSED);
    work();
    USAGE.get()
}

/// What glibc's allocator takes for a request: a header, rounded up, and never under 32 bytes.
fn chunk_bytes(requested: usize) -> usize {
    (requested + 8).next_multiple_of(16).max(32)
}

fn count_allocation(requested: usize) {
    let mut usage = USAGE.get();
    usage.allocations += 1;
    usage.total_bytes += chunk_bytes(requested);
    usage.held_bytes += chunk_bytes(requested);
    usage.peak_bytes = usage.peak_bytes.max(usage.held_bytes);
    USAGE.set(usage);
}

fn count_release(requested: usize) {
    let mut usage = USAGE.get();
    usage.held_bytes = usage.held_bytes.saturating_sub(chunk_bytes(requested));
    USAGE.set(usage);
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged, and counting never allocates.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count_allocation(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count_release(layout.size());
        // SAFETY: the caller keeps the same contract, and `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count_release(layout.size());
        count_allocation(new_size);
        // SAFETY: the caller keeps the same contract, and `block` came from `System`.
        unsafe { System.realloc(block, layout, new_size) }
    }
}
