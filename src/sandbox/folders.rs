//! Keeps the server's own folders usable, whatever a command has done to them.

use std::{
    fs::{self, DirBuilder, Metadata, Permissions},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use super::{Plan, files::open_resolved};

const OWNER_ACCESS: u32 = 0o700;

impl Plan {
    /// Returns the device and inode of each writable path, after mending those that are the server's own.
    pub fn identify_writable(&self) -> Vec<Option<(u64, u64)>> {
        let identify = |path| {
            let found = fs::symlink_metadata(path).ok();
            let is_usable = found
                .as_ref()
                .is_some_and(|it| it.is_dir() && it.mode() & OWNER_ACCESS == OWNER_ACCESS);
            if is_usable || !self.own.contains(path) {
                found
            } else {
                mend(path, found)
            }
            .map(|it| (it.dev(), it.ino()))
        };
        self.writable.iter().map(identify).collect()
    }
}

/// Gives the owner access to a folder and to all folders in it, so that they can be removed.
pub fn unlock_all(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(path) = folders.pop() {
        let Some(folder) = unlock(&path) else {
            continue;
        };
        let entries = fs::read_dir(by_number(&folder))
            .into_iter()
            .flatten()
            .flatten();
        folders.extend(
            entries
                .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
                .map(|it| path.join(it.file_name())),
        );
    }
}

fn unlock(path: &Path) -> Option<OwnedFd> {
    let folder = open_resolved(path).ok()??;
    let mode = fs::metadata(by_number(&folder))
        .ok()
        .filter(Metadata::is_dir)?
        .mode();
    fs::set_permissions(
        by_number(&folder),
        Permissions::from_mode(mode | OWNER_ACCESS),
    )
    .ok()
    .map(|()| folder)
}

/// A path that no command can redirect with a link.
fn by_number(opened: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", opened.as_raw_fd()).into()
}

fn mend(path: &Path, found: Option<Metadata>) -> Option<Metadata> {
    if found.is_some_and(|it| it.is_dir()) {
        unlock(path);
    } else {
        let parent = path.parent()?;
        let open_parent = || open_resolved(parent).ok().flatten();
        let parent = open_parent().or_else(|| mend(parent, None).and_then(|_| open_parent()))?;
        let place = by_number(&parent).join(path.file_name()?);
        // Only a link that stands in its place is removed: anything else may be someone's data.
        _ = fs::read_link(&place).and_then(|_| fs::remove_file(&place));
        _ = DirBuilder::new().mode(OWNER_ACCESS).create(place);
    }
    fs::symlink_metadata(path).ok()
}
