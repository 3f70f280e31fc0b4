//! A folder of this server's in a place that all users share, such as `/tmp`.
//!
//! The server locks the folder, and only then marks it with the sticky bit. So a marked folder that
//! nobody has locked was left by a server that was killed, and its owner's next server removes it.
//!
//! The name is fixed for the server's life, but the folder is not: a full disk delays it, and a
//! command or a cleaner of `/tmp` can delete it. So it is checked before each command.

use std::{
    fs::{File, Metadata, Permissions},
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use rustix::{
    fs::{AtFlags, Mode},
    io::Errno,
    process::geteuid,
};

use super::{
    error::{SetupError, Step},
    folders::open_or_make,
    open::{OWNER_ACCESS, Opened, open_resolved},
    removal::{remove_tree, unused_name},
};

const LOCKED_MARK: u32 = 0o1000;
const MODE: u32 = LOCKED_MARK | OWNER_ACCESS;
/// The set-group-id bit is left out, because a folder inherits it.
const COMPARED_MODE_BITS: u32 = 0o1777;

/// The folders that this process keeps. A plan is plain data, and finds them here by their paths.
static KEPT: Mutex<Vec<Weak<LockedFolder>>> = Mutex::new(Vec::new());

/// Dropping it removes the folder and all that is in it.
pub struct LockedFolder {
    path: PathBuf,
    /// `None` until there has been room for the folder.
    lock: Mutex<Option<Lock>>,
}

struct Lock {
    /// While this is open, no other folder can get its inode number.
    folder: File,
    /// From just after the folder was marked.
    metadata: Metadata,
}

impl Lock {
    fn is_on(&self, device: u64, inode: u64) -> bool {
        self.metadata.dev() == device && self.metadata.ino() == inode
    }
}

#[derive(Debug, thiserror::Error)]
enum ClaimError {
    #[error("another user has taken its name. Restart the server, which then picks a new one")]
    Taken,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Errno> for ClaimError {
    fn from(errno: Errno) -> Self {
        Self::Io(errno.into())
    }
}

impl LockedFolder {
    /// Makes a folder in the resolved path `parent`, with a name that cannot be guessed. On a full
    /// disk it is made later, for the first command that finds room.
    pub fn make(parent: &Path, prefix: &str) -> io::Result<Arc<Self>> {
        let folder = Arc::new(Self {
            path: parent.join(unused_name(prefix)?),
            lock: Mutex::default(),
        });
        match folder.claim() {
            Ok(()) => {}
            Err(ClaimError::Io(error)) if is_out_of_room(&error) => {
                let path = folder.path.display();
                tracing::warn!(%error, %path, "commands have no TMPDIR until there is room for it");
            }
            Err(ClaimError::Io(error)) => return Err(folder.failure(error).into()),
            Err(taken) => return Err(folder.failure(taken).into()),
        }
        KEPT.lock().push(Arc::downgrade(&folder));
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn find(path: &Path) -> Option<Arc<Self>> {
        let kept = KEPT.lock();
        let mut folders = kept.iter().filter_map(Weak::upgrade);
        folders.find(|folder| folder.path == path)
    }

    /// Whether `found`, which is at our path, is the folder just as we locked it.
    pub(super) fn is_intact(&self, found: &Metadata) -> bool {
        self.lock.lock().as_ref().is_some_and(|lock| {
            lock.is_on(found.dev(), found.ino())
                && found.uid() == lock.metadata.uid()
                && found.mode() == lock.metadata.mode()
        })
    }

    /// A command can run without this folder, but not with someone else's in its place.
    pub(super) fn restore(&self) -> Result<(), SetupError> {
        match self.claim() {
            Ok(()) => Ok(()),
            Err(ClaimError::Io(error)) => {
                tracing::debug!(%error, path = %self.path.display(), "cannot restore a folder");
                Ok(())
            }
            Err(taken) => Err(self.failure(taken)),
        }
    }

    fn failure(&self, error: impl std::error::Error + 'static) -> SetupError {
        Step::MakeTemporary.failed_at(&self.path, error)
    }

    /// Sees to it that a private, locked and marked folder of ours is at the path.
    fn claim(&self) -> Result<(), ClaimError> {
        let mut lock = self.lock.lock();
        let (parent, name) = split(&self.path)?;
        let parent = open_or_make(parent)?;
        let parent = parent.descriptor.as_fd();

        let opened = match Opened::subfolder(parent, name) {
            Ok(opened) if is_ours(&opened, lock.as_ref()) => opened,
            Ok(_) | Err(Errno::XDEV) => {
                // Only root may move another user's folder, which is not ours to delete.
                let aside = unused_name("terminald-displaced-")?;
                rustix::fs::renameat(parent, name, parent, aside).or(Err(ClaimError::Taken))?;
                make_subfolder(parent, name)?
            }
            Err(Errno::LOOP | Errno::NOTDIR) => {
                rustix::fs::unlinkat(parent, name, AtFlags::empty()).or(Err(ClaimError::Taken))?;
                make_subfolder(parent, name)?
            }
            Err(Errno::NOENT) => make_subfolder(parent, name)?,
            Err(errno) => return Err(errno.into()),
        };
        opened.give_owner_access()?;

        let folder = match lock.as_ref() {
            Some(held) if held.is_on(opened.status.st_dev, opened.status.st_ino) => {
                held.folder.try_clone()?
            }
            _ => lock_folder(&opened)?,
        };
        make_private_and_mark(&folder)?;
        let metadata = folder.metadata()?;
        *lock = Some(Lock { folder, metadata });
        Ok(())
    }

    fn remove(&self) -> io::Result<()> {
        let (parent, name) = split(&self.path)?;
        let Some(parent) = open_resolved(parent)? else {
            return Ok(());
        };
        let parent = parent.descriptor.as_fd();
        match Opened::subfolder(parent, name) {
            Ok(opened) if is_ours(&opened, self.lock.lock().as_ref()) => {
                remove_tree(parent, name, &opened)
            }
            Ok(_) | Err(Errno::NOENT | Errno::XDEV) => Ok(()),
            Err(Errno::LOOP | Errno::NOTDIR) => {
                Ok(rustix::fs::unlinkat(parent, name, AtFlags::empty())?)
            }
            Err(errno) => Err(errno.into()),
        }
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            let path = self.path.display();
            tracing::warn!(%error, %path, "cannot remove the commands' temporary folder");
        }
    }
}

/// Removes the folder at a resolved path, if a server of this user left it when it was killed.
pub fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let (parent, name) = split(path)?;
    let parent = open_resolved(parent)?.ok_or(Errno::NOENT)?;
    let parent = parent.descriptor.as_fd();
    let opened = match Opened::subfolder(parent, name) {
        Ok(opened) => opened,
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::XDEV) => return Ok(()),
        Err(errno) => return Err(errno.into()),
    };
    if !is_ours(&opened, None) || opened.status.st_mode & LOCKED_MARK == 0 {
        return Ok(());
    }
    opened.give_owner_access()?;
    // The lock is held throughout, so that two servers do not both do the work.
    match lock_folder(&opened) {
        Ok(_lock) => remove_tree(parent, name, &opened),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
        Err(error) => Err(error),
    }
}

fn split(path: &Path) -> Result<(&Path, &Path), Errno> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok((parent, Path::new(name))),
        _ => Err(Errno::INVAL),
    }
}

/// Under root, a command can give the locked folder another owner, as unpacking an archive does.
fn is_ours(opened: &Opened, lock: Option<&Lock>) -> bool {
    let status = &opened.status;
    status.st_uid == geteuid().as_raw()
        || lock.is_some_and(|lock| lock.is_on(status.st_dev, status.st_ino))
}

fn make_subfolder(parent: BorrowedFd<'_>, name: &Path) -> Result<Opened, ClaimError> {
    match rustix::fs::mkdirat(parent, name, Mode::RWXU) {
        Ok(()) => Ok(Opened::subfolder(parent, name)?),
        // It was not there a moment ago, so a running command or a stranger has just made it.
        Err(Errno::EXIST) => match Opened::subfolder(parent, name) {
            Ok(opened) if is_ours(&opened, None) => Ok(opened),
            _ => Err(ClaimError::Taken),
        },
        Err(errno) => Err(errno.into()),
    }
}

fn lock_folder(opened: &Opened) -> io::Result<File> {
    let folder = File::from(opened.reopen_for_reading()?);
    folder.try_lock()?;
    Ok(folder)
}

fn make_private_and_mark(folder: &File) -> io::Result<()> {
    let metadata = folder.metadata()?;
    let user = geteuid().as_raw();
    // Some file systems keep no owners or modes. The folder is still of use there.
    if metadata.uid() != user {
        _ = std::os::unix::fs::fchown(folder, Some(user), None);
    }
    if metadata.mode() & COMPARED_MODE_BITS != MODE {
        _ = folder.set_permissions(Permissions::from_mode(MODE));
    }
    Ok(())
}

fn is_out_of_room(error: &io::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull, TooManyLinks};
    matches!(error.kind(), StorageFull | QuotaExceeded | TooManyLinks)
}
