//! Tells a worker that the folders under its sandbox have changed.
//!
//! Mounts and rules hold inodes, so a folder that was deleted and made again needs a new worker.
//! The worker looks before each command, which keeps a slow disk from holding up the server.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::{Deserialize, Serialize};

use crate::{
    command::StartError,
    sandbox::{Plan, SetupError, Support},
};

/// A writable folder, as it was when a worker was started.
#[derive(Serialize, Deserialize)]
pub struct Folder {
    path: PathBuf,
    /// Whether the server makes it again if it is missing.
    is_own: bool,
    state: Option<State>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct State {
    device: u64,
    inode: u64,
    mode: u32,
    /// Only root can change an owner, and only root's workers see owners as the server does.
    owner: Option<u32>,
}

impl Folder {
    /// Restores the server's own folders, and describes all that are writable. It runs in the
    /// server, and waits for the disk.
    pub fn prepare_all(plan: &Plan) -> Result<Vec<Self>, SetupError> {
        plan.restore_own_folders()?;
        let describe = |path: &PathBuf| Self {
            path: path.clone(),
            is_own: plan.own.contains(path),
            state: State::of(path, is_root()),
        };
        let folders = plan.writable.iter().map(describe).collect();
        // A running command may just have damaged one, and that must not become the state to keep.
        plan.restore_own_folders()?;
        Ok(folders)
    }
}

impl State {
    fn of(path: &Path, with_owner: bool) -> Option<Self> {
        let found = fs::symlink_metadata(path).ok()?;
        Some(Self {
            device: found.dev(),
            inode: found.ino(),
            mode: found.mode(),
            owner: with_owner.then_some(found.uid()),
        })
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub struct FolderWatch {
    folders: Vec<Folder>,
    is_root: bool,
    /// A worker with mounts of its own would not see a volume that is mounted over a folder.
    server_mounts: Option<File>,
}

impl FolderWatch {
    /// Call before the worker leaves the server's mount namespace.
    pub fn new(folders: Vec<Folder>, support: Support) -> Result<Self, StartError> {
        let mut server_mounts = None;
        if support.mounts {
            let table = File::open("/proc/self/mountinfo")
                .map_err(|error| StartError::cannot("watch the mounts", error))?;
            server_mounts = Some(table);
        }
        Ok(Self {
            folders,
            is_root: is_root(),
            server_mounts,
        })
    }

    /// A change of mounts is told only once, so the worker must then run nothing more.
    pub fn is_stale(&mut self) -> bool {
        let needs_server = |folder: &Folder| match State::of(&folder.path, self.is_root) {
            None if folder.is_own => true,
            state => state != folder.state,
        };
        self.folders.iter().any(needs_server)
            || self.server_mounts.as_ref().is_some_and(has_changed)
    }
}

fn has_changed(mount_table: &File) -> bool {
    let mut sources = [PollFd::new(mount_table, PollFlags::PRI)];
    rustix::event::poll(&mut sources, Some(&Timespec::default())) == Ok(1)
}
