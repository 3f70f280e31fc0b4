//! Reading, watching and closing file descriptors.

use std::{
    fs, io,
    os::fd::{AsFd, OwnedFd, RawFd},
    sync::Arc,
};

use bytes::BytesMut;
use tokio::io::{Interest, unix::AsyncFd};

/// Registers a descriptor with the runtime for reading only.
pub fn watch_readable(descriptor: Arc<OwnedFd>) -> io::Result<AsyncFd<Arc<OwnedFd>>> {
    // SAFETY: a shared `OwnedFd` can be neither closed nor replaced while this holds it.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}

/// Reads once into the spare capacity of `buffer`, without clearing it first.
pub fn read_into(source: impl AsFd, buffer: &mut BytesMut) -> io::Result<usize> {
    let count = rustix::io::read(source, buffer.spare_capacity_mut())?
        .0
        .len();
    // SAFETY: the read has initialised that many bytes after the old length.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

/// Closes every descriptor above standard error. Call first in a new process, before anything owns one.
pub fn close_inherited_descriptors() -> io::Result<()> {
    let open: Vec<RawFd> = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns it. The listing's own is closed already, which is harmless.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}
