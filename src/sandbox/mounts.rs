//! Read-only mounts, for what Landlock does not govern: modes, owners, times and extended
//! attributes.

use std::{fs, os::fd::OwnedFd, path::Path};

use rustix::{
    io::Errno,
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags},
    process::{getegid, geteuid},
};

use super::{
    Plan,
    error::{SetupError, Step},
    open::open_resolved,
    plan::is_inside,
};
use crate::sys::{self, Namespaces};

/// Gives this process a view in which only the plan's writable folders can change. After a failure
/// the process is in an unknown state, and must exit.
pub fn make_private(plan: &Plan) -> Result<(), SetupError> {
    enter_namespace()?;
    // Mounts that the host makes later still arrive, and ours never reach it.
    let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    mount::mount_change("/", one_way).map_err(|errno| Step::StopPropagation.failed(errno))?;

    let mut roots = [plan.writable.as_slice(), &plan.shared].concat();
    roots.sort();
    roots.dedup();
    let mut copies = Vec::new();
    // A folder inside another gets no mount of its own, because links and renames cannot cross
    // mounts.
    for root in roots.iter().filter(|root| !is_inside(root, &roots)) {
        if let Some(copy) = MountCopy::of(root)? {
            copies.push(copy);
        }
    }
    sys::make_all_mounts_read_only().map_err(|error| Step::MakeReadOnly.failed(error))?;
    for copy in copies {
        copy.attach()?;
    }
    mount_terminals()
}

fn enter_namespace() -> Result<(), SetupError> {
    let user = geteuid();
    let group = getegid();
    // In a user namespace, root would lose its access to files that others own.
    if user.is_root() {
        return unshare(Namespaces::Mount);
    }
    unshare(Namespaces::UserAndMount)?;
    for (file, content) in [
        ("/proc/self/setgroups", "deny".to_owned()),
        ("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw())),
        ("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw())),
    ] {
        let file = Path::new(file);
        fs::write(file, content).map_err(|error| Step::MapUser.failed_at(file, error))?;
    }
    Ok(())
}

fn unshare(namespaces: Namespaces) -> Result<(), SetupError> {
    sys::unshare_mounts(namespaces).map_err(|error| Step::Unshare.failed(error))
}

/// A detached copy of a folder's mounts, which stays writable when the originals no longer are.
struct MountCopy<'a> {
    path: &'a Path,
    folder: OwnedFd,
    copy: OwnedFd,
}

impl<'a> MountCopy<'a> {
    fn of(path: &'a Path) -> Result<Option<Self>, SetupError> {
        let Some(opened) = open_resolved(path)? else {
            return Ok(None);
        };
        let folder = opened.descriptor;
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_EMPTY_PATH;
        match mount::open_tree(&folder, "", flags) {
            Ok(copy) => Ok(Some(Self { path, folder, copy })),
            Err(errno) => Err(Step::CopyMount.failed_at(path, errno)),
        }
    }

    fn attach(self) -> Result<(), SetupError> {
        let by_descriptor =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        match mount::move_mount(self.copy, "", self.folder, "", by_descriptor) {
            // The folder may have been deleted since it was opened.
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(Step::AttachMount.failed_at(self.path, errno)),
        }
    }
}

/// With terminals of their own, commands can be granted all of /dev/pts.
fn mount_terminals() -> Result<(), SetupError> {
    let place = Path::new("/dev/pts");
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    let options = c"newinstance,ptmxmode=0666,mode=0600";
    match mount::mount("devpts", place, "devpts", flags, options) {
        // A host without that folder has no terminals to keep from commands.
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(errno) => Err(Step::MountTerminals.failed_at(place, errno)),
    }
}
