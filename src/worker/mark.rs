//! A number that all of a worker's descendants inherit, and that can be read with one call.
//!
//! It is the hard limit on file locks, which the kernel no longer enforces. A process can only
//! lower it, and in the sandbox cannot change it at all.

use rustix::process::{self, Pid, Resource, Rlimit};

use crate::sys;

const HIGHEST: u64 = 1 << 30;

/// Marks this process. Returns the mark, which no other worker has unless the limit was low
/// already.
pub fn set() -> Option<u64> {
    let this = process::getpid();
    let mark = HIGHEST - this.as_raw_pid() as u64;
    let limit = Rlimit {
        current: Some(mark),
        maximum: Some(mark),
    };
    _ = process::setrlimit(Resource::Locks, limit);
    of(this)
}

/// `None` for a process that descends from no worker.
pub fn of(pid: Pid) -> Option<u64> {
    sys::hard_limit_on_locks(pid).filter(|&limit| limit <= HIGHEST)
}
