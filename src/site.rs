//! Where things are: all that the command line fixes for the life of the server.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use crate::{error::with_path, resolved_path::ResolvedPath};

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
    /// Where the config file's path leads now.
    pub fn config_target(&self) -> PathBuf {
        ResolvedPath::of(&self.config).target
    }

    /// The config file's path, for the operator.
    pub fn describe_config(&self) -> String {
        let path = self.config.display();
        if self.config.exists() {
            path.to_string()
        } else {
            format!("{path} (not there, so the defaults apply)")
        }
    }

    /// Makes the state folder and the workspace.
    pub fn make_folders(&self) -> io::Result<()> {
        let mut private = fs::DirBuilder::new();
        private.recursive(true);
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private
            .create(&self.state)
            .map_err(|error| with_path(&self.state, error))?;
        fs::create_dir_all(&self.workspace).map_err(|error| with_path(&self.workspace, error))
    }
}

/// The lock through which the servers that share a config file take turns to edit it.
pub fn lock_path(config: &Path) -> PathBuf {
    hidden_sibling(config, ".lock")
}

/// Where the next version of a config file is written before it takes the file's place.
pub fn draft_path(config: &Path) -> PathBuf {
    hidden_sibling(config, ".new")
}

fn hidden_sibling(file: &Path, extension: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(file.file_name().unwrap_or_default());
    name.push(extension);
    file.with_file_name(name)
}

/// Options that create a file which only this user can read.
pub fn private_file() -> fs::OpenOptions {
    let mut options = fs::File::options();
    options.read(true).create(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
