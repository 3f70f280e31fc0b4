//! The Linux calls that have no safe wrapper. All of the crate's `unsafe` is here.
#![allow(unsafe_code, reason = "this module fences it")]

mod child;
mod descriptors;
mod isolation;
mod processes;
mod signals;

use std::io;

pub use child::{Child, Exec, Step};
pub use descriptors::{close_inherited_descriptors, read_into, watch_readable};
pub use isolation::{Namespaces, landlock_abi, make_all_mounts_read_only, unshare_mounts};
pub use processes::{Children, hard_limit_on_locks, peek_child, processor_time, reap};
pub use signals::{ignores_hangup, take_over_signals};

fn checked<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
