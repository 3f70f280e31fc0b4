//! The `TMPDIR` of sandboxed commands: private to one server, and gone when it exits.

#[cfg(target_os = "linux")]
pub use linux::Temporary;
#[cfg(not(target_os = "linux"))]
pub use unsupported::Temporary;

#[cfg(target_os = "linux")]
mod linux {
    use std::{env, fs, io, path::Path, sync::Arc, thread};

    use crate::{
        error::with_path,
        sandbox::{LockedFolder, remove_if_abandoned},
    };

    const PREFIX: &str = "terminald-commands-";

    pub struct Temporary(Arc<LockedFolder>);

    impl Temporary {
        /// Succeeds on a full disk too. The folder then appears once there is room for it.
        pub fn make() -> io::Result<Self> {
            let system = env::temp_dir();
            let system = system
                .canonicalize()
                .map_err(|error| with_path(&system, error))?;
            let folder = LockedFolder::make(&system, PREFIX)?;
            // What a killed server has left can be of any size, so the start does not wait.
            thread::Builder::new()
                .name("terminald-clean".to_owned())
                .spawn(move || remove_abandoned(&system))?;
            Ok(Self(folder))
        }

        pub fn path(&self) -> &Path {
            self.0.path()
        }
    }

    fn remove_abandoned(system: &Path) {
        // Some hosts let nobody list their temporary folder.
        let Ok(entries) = fs::read_dir(system) else {
            return;
        };
        for entry in entries.flatten() {
            if !entry.file_name().to_string_lossy().starts_with(PREFIX) {
                continue;
            }
            let path = entry.path();
            if let Err(error) = remove_if_abandoned(&path) {
                let path = path.display();
                tracing::warn!(%error, %path, "cannot remove an earlier server's temporary folder");
            }
        }
        tracing::debug!("looked for the temporary folders of earlier servers");
    }
}

/// Only Linux has the sandbox.
#[cfg(not(target_os = "linux"))]
mod unsupported {
    use std::{io, path::Path};

    pub enum Temporary {}

    impl Temporary {
        pub fn make() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn path(&self) -> &Path {
            match *self {}
        }
    }
}
