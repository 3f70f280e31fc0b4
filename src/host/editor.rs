//! Saves `terminal.json` atomically, in turn with the other servers that share it.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use crate::{
    error::with_context,
    site::{draft_path, lock_path},
};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// Whether [`Editor::open`] would be turned away.
pub fn is_read_only(file: &Path) -> bool {
    // Windows marks folders read-only for other purposes.
    forbids_writing(file) || (cfg!(unix) && file.parent().is_some_and(forbids_writing))
}

fn forbids_writing(path: &Path) -> bool {
    #[cfg(unix)]
    if let Err(error) = rustix::fs::access(path, rustix::fs::Access::WRITE_OK) {
        return error != rustix::io::Errno::NOENT;
    }
    // Root may write to anything, but a mode without write bits says what the operator wants.
    fs::metadata(path).is_ok_and(|metadata| metadata.permissions().readonly())
}

/// The sole right to write a file, among all the servers that share it.
pub struct Editor {
    file: PathBuf,
    _lock: File,
}

impl Editor {
    /// `file` is resolved, so that a link to it stays a link.
    pub fn open(file: PathBuf) -> io::Result<Self> {
        if is_read_only(&file) {
            let path = file.display().to_string();
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, path));
        }
        if let Some(folder) = file.parent() {
            fs::create_dir_all(folder)?;
        }
        let lock = File::options()
            .create(true)
            .append(true)
            .open(lock_path(&file))?;
        let give_up = Instant::now() + LOCK_PATIENCE;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { file, _lock: lock }),
                Err(TryLockError::WouldBlock) if Instant::now() < give_up => {
                    thread::sleep(LOCK_RETRY_INTERVAL);
                }
                Err(error) => return Err(with_context("its lock cannot be taken", error.into())),
            }
        }
    }

    /// After a crash at any point, the file is whole: old or new.
    pub fn save(&self, text: &str) -> io::Result<()> {
        // The lock makes a fixed name safe, and the next save then clears what a crash left.
        let draft = draft_path(&self.file);
        _ = fs::remove_file(&draft);
        let saved = self
            .write_draft(&draft, text)
            .and_then(|()| fs::rename(&draft, &self.file));
        if let Err(error) = saved {
            _ = fs::remove_file(&draft);
            return Err(error);
        }
        // The new file is in place, so a folder that cannot be synced is no reason to fail.
        if let Some(Ok(folder)) = self.file.parent().map(File::open) {
            _ = folder.sync_all();
        }
        Ok(())
    }

    fn write_draft(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut draft = File::create_new(path)?;
        if let Ok(old) = fs::metadata(&self.file) {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away.
                _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
            }
            draft.set_permissions(old.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        draft.sync_all()
    }
}
