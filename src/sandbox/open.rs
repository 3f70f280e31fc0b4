//! Opens paths in places where a command may have planted a link.

use std::{
    fs, io,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::fs::PermissionsExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags, Stat},
    io::Errno,
};

use super::error::{SetupError, Step};

pub const OWNER_ACCESS: u32 = 0o700;

/// What a path led to. Its descriptor only names it, and can neither read nor write.
pub struct Opened {
    pub descriptor: OwnedFd,
    pub status: Stat,
}

impl Opened {
    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.status.st_mode)
    }

    fn at(parent: BorrowedFd<'_>, path: &Path, resolve: ResolveFlags) -> Result<Self, Errno> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let resolve = resolve | ResolveFlags::NO_SYMLINKS;
        let descriptor = rustix::fs::openat2(parent, path, flags, Mode::empty(), resolve)?;
        let status = rustix::fs::fstat(&descriptor)?;
        Ok(Self { descriptor, status })
    }

    /// Opens the folder `name` in `parent`, unless it is a link or a mount point.
    pub fn subfolder(parent: BorrowedFd<'_>, name: &Path) -> Result<Self, Errno> {
        let opened = Self::at(parent, name, ResolveFlags::NO_XDEV | ResolveFlags::BENEATH)?;
        if !opened.file_type().is_dir() {
            return Err(Errno::NOTDIR);
        }
        Ok(opened)
    }

    /// Lets the owner list, enter and change this folder.
    pub fn give_owner_access(&self) -> io::Result<()> {
        if self.status.st_mode & OWNER_ACCESS == OWNER_ACCESS {
            return Ok(());
        }
        // `fchmod` refuses this kind of descriptor, and no link can redirect this path.
        let path = PathBuf::from(format!("/proc/self/fd/{}", self.descriptor.as_raw_fd()));
        let mode = self.status.st_mode | OWNER_ACCESS;
        fs::set_permissions(path, fs::Permissions::from_mode(mode))
    }

    /// Opens this folder again, to list it or to lock it.
    pub fn reopen_for_reading(&self) -> Result<OwnedFd, Errno> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        rustix::fs::openat(&self.descriptor, c".", flags, Mode::empty())
    }
}

/// Opens a resolved path for use in a rule or a mount. `None` if it is gone, out of reach or now
/// leads through a link, since a command may have planted that link.
pub fn open_resolved(path: &Path) -> Result<Option<Opened>, SetupError> {
    match Opened::at(CWD, path, ResolveFlags::empty()) {
        Ok(opened) => Ok(Some(opened)),
        Err(errno) if means_absent(errno) => Ok(None),
        Err(errno) => Err(Step::Open.failed_at(path, errno)),
    }
}

/// Whether an error says that a path is gone, out of reach or a link. Any other error must be
/// reported, or a grant would be dropped in silence.
pub fn means_absent(errno: Errno) -> bool {
    let is_gone = matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::STALE);
    // The last two come from a FUSE or network mount whose server has left.
    let is_out_of_reach = matches!(
        errno,
        Errno::ACCESS | Errno::NAMETOOLONG | Errno::NOTCONN | Errno::HOSTDOWN
    );
    is_gone || is_out_of_reach || errno == Errno::LOOP
}
