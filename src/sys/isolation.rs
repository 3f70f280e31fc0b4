//! Landlock's version, and mount namespaces.

use std::{ffi::c_void, io, mem, ptr};

use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::checked;

/// The kernel's Landlock ABI version, or 0 if it has none.
pub fn landlock_abi() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes no pointer and changes nothing.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            ptr::null::<c_void>(),
            0usize,
            ASK_VERSION,
        )
    };
    u32::try_from(version).unwrap_or(0)
}

/// The namespaces that a worker can have of its own.
#[derive(Clone, Copy)]
pub enum Namespaces {
    Mount,
    UserAndMount,
}

/// Moves this process to a mount namespace of its own, and to a user namespace too if asked.
pub fn unshare_mounts(namespaces: Namespaces) -> io::Result<()> {
    let flags = match namespaces {
        Namespaces::Mount => UnshareFlags::NEWNS,
        Namespaces::UserAndMount => UnshareFlags::NEWUSER | UnshareFlags::NEWNS,
    };
    // SAFETY: only unsharing the descriptor table is unsound, and these flags do not.
    unsafe { unshare_unsafe(flags) }?;
    Ok(())
}

/// Makes every mount of this mount namespace read-only. Call only after [`unshare_mounts`].
pub fn make_all_mounts_read_only() -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: both pointers are valid for the call, and the size is that of `change`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            c"/".as_ptr(),
            libc::AT_RECURSIVE,
            &raw const change,
            mem::size_of_val(&change),
        )
    };
    checked(result)?;
    Ok(())
}
