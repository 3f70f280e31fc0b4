//! Removes a tree that commands have written, whatever its depth and modes.
//!
//! Every step is relative to an open folder, so no path grows long, and no link is followed or
//! mount point crossed. Only [`MAX_DEPTH`] folders are open at once: one that lies deeper is moved
//! up to the root and removed from there. Each entry is thus visited once or twice. Climbing back
//! through `..` would not be linear, since in a bind mount the kernel checks each such step against
//! the whole way to the top.

use std::{
    ffi::OsStr,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Dir},
    io::Errno,
};

use super::open::Opened;

const MAX_DEPTH: usize = 16;

/// Removes `root`, which is `name` in `parent`. It removes all that it can, and then returns the
/// first error.
pub fn remove_tree(parent: BorrowedFd<'_>, name: &Path, root: &Opened) -> io::Result<()> {
    let mut removal = Removal {
        root: root.descriptor.as_fd(),
        moved_prefix: unused_name("deep-")?,
        moved: 0,
        first_error: None,
    };
    removal.remove(parent, Level::enter(name, root)?);
    // The root's listing need not show the folders that were moved there in the meantime.
    let mut next = 0;
    while next < removal.moved {
        if let Err(error) = removal.remove_moved(next) {
            removal.note(error);
        }
        next += 1;
    }
    match rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(errno) => Err(removal.first_error.unwrap_or(errno.into())),
    }
}

/// A name that nobody can have taken, by chance or on purpose.
pub fn unused_name(prefix: &str) -> io::Result<String> {
    // It is short because the path of a Unix socket in `TMPDIR` must fit in 108 bytes.
    let mut random = [0; 6];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    Ok(format!("{prefix}{}", hex::encode(random)))
}

struct Removal<'a> {
    root: BorrowedFd<'a>,
    moved_prefix: String,
    /// How many folders have been moved up to the root.
    moved: u64,
    first_error: Option<io::Error>,
}

/// A folder that is being emptied.
struct Level {
    name: PathBuf,
    entries: Dir,
}

impl Level {
    fn enter(name: &Path, folder: &Opened) -> io::Result<Self> {
        // Go, for one, leaves read-only folders.
        folder.give_owner_access()?;
        Ok(Self {
            name: name.to_owned(),
            entries: Dir::new(folder.reopen_for_reading()?)?,
        })
    }

    fn next_name(&mut self) -> Result<Option<PathBuf>, Errno> {
        for entry in &mut self.entries {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                return Ok(Some(name.into()));
            }
        }
        Ok(None)
    }
}

impl Removal<'_> {
    /// Empties `top` and removes it from `parent`.
    fn remove(&mut self, parent: BorrowedFd<'_>, top: Level) {
        let mut levels = vec![top];
        while !levels.is_empty() {
            if let Err(error) = self.step(parent, &mut levels) {
                self.note(error);
            }
        }
    }

    fn remove_moved(&mut self, number: u64) -> io::Result<()> {
        let name = self.moved_name(number);
        let folder = Opened::subfolder(self.root, &name)?;
        self.remove(self.root, Level::enter(&name, &folder)?);
        Ok(())
    }

    /// Deals with one entry of the deepest open folder, or with that folder once it has no more.
    fn step(&mut self, parent: BorrowedFd<'_>, levels: &mut Vec<Level>) -> io::Result<()> {
        let depth = levels.len();
        let deepest = &mut levels[depth - 1];
        // After an error, a listing ends.
        let Some(name) = deepest.next_name()? else {
            return remove_deepest(parent, levels);
        };
        let folder = deepest.entries.fd()?;
        match rustix::fs::unlinkat(folder, &name, AtFlags::empty()) {
            Ok(()) => return Ok(()),
            Err(Errno::ISDIR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let subfolder = Opened::subfolder(folder, &name)?;
        if depth < MAX_DEPTH {
            levels.push(Level::enter(&name, &subfolder)?);
        } else {
            // Moving a folder rewrites its `..`, which needs the right to write in it.
            subfolder.give_owner_access()?;
            rustix::fs::renameat(folder, &name, self.root, self.moved_name(self.moved))?;
            self.moved += 1;
        }
        Ok(())
    }

    fn moved_name(&self, number: u64) -> PathBuf {
        format!("{}-{number}", self.moved_prefix).into()
    }

    fn note(&mut self, error: io::Error) {
        // The first means that it is gone already. The second follows from another error, or from
        // the folders that still wait in the root.
        let is_cause = !matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty
        );
        if is_cause && self.first_error.is_none() {
            self.first_error = Some(error);
        }
    }
}

fn remove_deepest(parent: BorrowedFd<'_>, levels: &mut Vec<Level>) -> io::Result<()> {
    if let Some(emptied) = levels.pop() {
        let above = match levels.last() {
            Some(level) => level.entries.fd()?,
            None => parent,
        };
        rustix::fs::unlinkat(above, &emptied.name, AtFlags::REMOVEDIR)?;
    }
    Ok(())
}
