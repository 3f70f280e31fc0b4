//! The `TMPDIR` of sandboxed commands: private to one server, and gone when it exits.

use std::{
    env,
    fs::{self, File},
    io,
    path::Path,
    time::Duration,
};

use tempfile::TempDir;

use crate::config::about;

const PREFIX: &str = "terminald-commands-";
/// A younger folder may belong to a server that has not locked it yet.
const MIN_ABANDONED_AGE: Duration = Duration::from_secs(1);

/// The sticky bit. A folder that was deleted and made again lacks it, and lacks the lock though its server lives.
#[cfg(unix)]
const LOCKED_MARK: u32 = 0o1000;

pub struct Temporary {
    folder: TempDir,
    /// Held for the server's life. A folder with no lock was left by one that was killed.
    _lock: File,
}

impl Temporary {
    pub fn make() -> io::Result<Self> {
        let system = env::temp_dir()
            .canonicalize()
            .map_err(|error| about(&env::temp_dir(), error))?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(
            0o700 | LOCKED_MARK,
        ));
        let folder = builder.prefix(PREFIX).tempdir_in(&system)?;
        let lock = File::open(&folder)?;
        lock.try_lock()?;
        std::thread::Builder::new().spawn(move || remove_abandoned(&system))?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(self.path());
    }
}

fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        // Go, for one, leaves read-only folders.
        #[cfg(target_os = "linux")]
        crate::sandbox::unlock_all(folder);
        _ = fs::remove_dir_all(folder);
    }
}

fn remove_abandoned(system: &Path) {
    let could_be_abandoned = |it: fs::Metadata| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&it) & LOCKED_MARK == 0 {
            return false;
        }
        it.is_dir()
            && it
                .modified()
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age > MIN_ABANDONED_AGE))
    };
    for entry in fs::read_dir(system).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(could_be_abandoned)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            remove(&entry.path());
        }
    }
}
