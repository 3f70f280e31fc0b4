//! Reading and watching file descriptors, and keeping them from children.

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
    let (filled, _rest) = rustix::io::read(source, buffer.spare_capacity_mut())?;
    let count = filled.len();
    // SAFETY: the read has initialised that many bytes after the old length.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

/// Marks every descriptor above standard error close-on-exec, as those that this process has
/// inherited are not. It closes none, since something may own them.
pub fn keep_descriptors_from_children() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        let number = entry?.file_name().to_string_lossy().parse::<RawFd>();
        if let Ok(descriptor @ 3..) = number {
            // SAFETY: the call takes no pointer, and leaves the descriptor as usable as it was.
            // It fails only for one that another thread has closed meanwhile.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}
