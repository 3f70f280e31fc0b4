//! Landlock's version, and mount namespaces.

use std::{ffi::c_void, io, mem, ptr};

use rustix::thread::UnshareFlags;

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

/// Moves this process to a mount namespace of its own, and to a user namespace too if asked.
pub fn unshare_mounts(with_user_namespace: bool) -> io::Result<()> {
    let user = if with_user_namespace {
        UnshareFlags::NEWUSER
    } else {
        UnshareFlags::empty()
    };
    // SAFETY: only unsharing the descriptor table is unsound, and these flags do not.
    Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS | user) }?)
}

/// Makes every mount of this mount namespace read-only. Call only after [`unshare_mounts`].
pub fn make_all_mounts_read_only() -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (root, size) = (c"/".as_ptr(), mem::size_of_val(&change));
    // SAFETY: both pointers are valid for the call, and `size` is that of `change`.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            root,
            libc::AT_RECURSIVE,
            &raw const change,
            size,
        )
    })
    .map(drop)
}
