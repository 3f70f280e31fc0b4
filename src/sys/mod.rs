//! The Linux calls that have no safe wrapper. All of the crate's `unsafe` is here.
#![allow(unsafe_code, reason = "this module fences it")]

#[cfg(target_env = "gnu")]
mod allocator;
mod child;
mod descriptors;
mod isolation;
mod processes;
mod signals;

use std::io;

#[cfg(target_env = "gnu")]
pub use allocator::use_one_heap;
pub use child::{Child, Exec, Failure, Step};
pub use descriptors::{keep_descriptors_from_children, read_into, watch_readable};
pub use isolation::{Namespaces, landlock_abi, make_all_mounts_read_only, unshare_mounts};
pub use processes::{
    Children, Reaped, hard_limit_on_locks, own_page_faults, peek_child, processor_time, reap,
};
pub use signals::{SoleThread, ignores_hangup};

/// Turns the C convention of -1 and `errno` into a result.
fn checked<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
