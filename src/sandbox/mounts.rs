//! Read-only mounts, for what Landlock does not govern: modes, owners, times and extended attributes.

use std::{fs, io};

use rustix::{
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags},
    process::{getegid, geteuid},
};

use super::{Plan, files::open_resolved, plan::is_inside};
use crate::sys;

/// Gives this process a view in which only the plan's writable folders can change. After a failure the process is in
/// an unknown state, and must exit.
pub fn make_private(plan: &Plan) -> io::Result<()> {
    enter_namespace()?;
    // Mounts that the host makes later still arrive, and ours never reach it.
    mount::mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;

    let mut roots = [plan.writable.as_slice(), &plan.shared].concat();
    roots.sort();
    roots.dedup();
    let mut copies = Vec::new();
    // A folder inside another gets no mount of its own, because links and renames cannot cross mounts.
    for root in roots.iter().filter(|root| !is_inside(root, &roots)) {
        if let Some(place) = open_resolved(root)? {
            let copy = OpenTreeFlags::OPEN_TREE_CLONE
                | OpenTreeFlags::OPEN_TREE_CLOEXEC
                | OpenTreeFlags::AT_RECURSIVE;
            copies.push((
                mount::open_tree(&place, "", copy | OpenTreeFlags::AT_EMPTY_PATH)?,
                place,
            ));
        }
    }
    sys::make_all_mounts_read_only()?;
    for (copy, place) in copies {
        let by_descriptor =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        mount::move_mount(copy, "", place, "", by_descriptor)?;
    }
    // With terminals of their own, commands can be granted all of /dev/pts.
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    Ok(mount::mount(
        "devpts",
        "/dev/pts",
        "devpts",
        flags,
        c"newinstance,ptmxmode=0666,mode=0600",
    )?)
}

fn enter_namespace() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    // In a user namespace, root would lose its access to files that others own.
    sys::unshare_mounts(!user.is_root())?;
    if !user.is_root() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))?;
    }
    Ok(())
}
