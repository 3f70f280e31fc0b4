//! Where things are: all that the command line fixes for the life of the server.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{edit, places::Places, toolchains};
use crate::{resolved_path::ResolvedPath, sandbox::Grants};

/// How much of a command the server can govern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Containment {
    /// Worker processes in the kernel's sandbox.
    Sandbox,
    /// Worker processes, so limits and clean-up, but no sandbox.
    Workers,
    /// The portable spawner.
    Group,
}

/// All paths are absolute.
#[derive(Clone, Debug)]
pub struct Site {
    pub config: PathBuf,
    pub state: PathBuf,
    pub workspace: PathBuf,
    pub cache: PathBuf,
    /// The `TMPDIR` of sandboxed commands.
    pub temporary: Option<PathBuf>,
    /// Token and key files, each with the flag that names it.
    pub secrets: Vec<(PathBuf, &'static str)>,
    /// Certificates and sockets, each with the flag that names it.
    pub guarded: Vec<(PathBuf, &'static str)>,
    pub containment: Containment,
}

impl Site {
    /// The grants that do not come from `terminal.json`.
    pub(super) fn grants(&self, places: &mut Places<'_>) -> Grants {
        let mut own = vec![self.workspace.clone()];
        if self.containment == Containment::Sandbox {
            own.extend(
                toolchains::folders(&self.cache)
                    .into_iter()
                    .chain(self.temporary.clone()),
            );
        }
        // A command that could open the lock could hold it, and so block edits of the policy.
        let lock = edit::lock_path(&ResolvedPath::of(&self.config).target);
        Grants {
            own: own.iter().map(|path| places.resolve(path)).collect(),
            guarded: [&[(self.config.clone(), "--config")], &self.guarded[..]].concat(),
            secrets: [
                &[(self.state.clone(), "--state"), (lock, "--config")],
                &self.secrets[..],
            ]
            .concat(),
            ..Grants::default()
        }
    }

    /// The config file's path, for the operator.
    pub fn describe_config(&self) -> String {
        let missing = if self.config.exists() {
            ""
        } else {
            " (not there, so the defaults apply)"
        };
        format!("{}{missing}", self.config.display())
    }

    /// Makes the state folder and the workspace.
    pub fn make_folders(&self) -> io::Result<()> {
        let mut private = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private
            .recursive(true)
            .create(&self.state)
            .map_err(|error| about(&self.state, error))?;
        fs::create_dir_all(&self.workspace).map_err(|error| about(&self.workspace, error))
    }
}

/// Adds the path to an error's message.
pub fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
