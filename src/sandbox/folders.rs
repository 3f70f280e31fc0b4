//! Keeps the server's own folders usable, whatever a command has done to them.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use rustix::{
    fs::{AtFlags, Mode},
    io::Errno,
};

use super::{
    LockedFolder, Plan, SetupError,
    open::{OWNER_ACCESS, Opened, open_resolved},
};

impl Plan {
    /// Restores the server's own folders. It fails only if another user has taken the name of the
    /// temporary folder.
    pub fn restore_own_folders(&self) -> Result<(), SetupError> {
        for path in &self.own {
            let found = fs::symlink_metadata(path);
            if let Some(locked) = LockedFolder::find(path) {
                if !found.is_ok_and(|found| locked.is_intact(&found)) {
                    locked.restore()?;
                }
            } else if !found.is_ok_and(|found| is_usable(&found))
                && let Err(error) = restore(path)
            {
                // The command still runs, and may be the one that makes room.
                tracing::debug!(%error, path = %path.display(), "cannot restore a folder");
            }
        }
        Ok(())
    }
}

fn is_usable(found: &Metadata) -> bool {
    found.is_dir() && found.mode() & OWNER_ACCESS == OWNER_ACCESS
}

fn restore(path: &Path) -> io::Result<()> {
    open_or_make(path)?.give_owner_access()
}

/// Opens a folder, after making it and those above it if they are missing.
pub(super) fn open_or_make(path: &Path) -> io::Result<Opened> {
    let mut missing = Vec::new();
    let mut nearest = path;
    let mut folder = loop {
        if let Some(opened) = open_resolved(nearest)? {
            break opened;
        }
        missing.push(nearest);
        nearest = nearest.parent().ok_or(Errno::NOENT)?;
    };
    while let Some(path) = missing.pop() {
        let name = path.file_name().ok_or(Errno::NOENT)?;
        // Only a link that stands in its place is removed: anything else may be someone's data.
        if rustix::fs::readlinkat(&folder.descriptor, name, Vec::new()).is_ok() {
            rustix::fs::unlinkat(&folder.descriptor, name, AtFlags::empty())?;
        }
        match rustix::fs::mkdirat(&folder.descriptor, name, Mode::RWXU) {
            // Another call may be restoring it too.
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
        folder = open_resolved(path)?.ok_or(Errno::NOENT)?;
    }
    if !folder.file_type().is_dir() {
        return Err(Errno::NOTDIR.into());
    }
    Ok(folder)
}
