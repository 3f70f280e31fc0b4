//! Which shell runs command lines.

use std::{
    env,
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShellKind {
    Bash,
    Cmd,
    /// Anything else that takes `-c LINE`.
    Other,
}

#[derive(Clone, Debug)]
pub struct Shell {
    pub path: String,
    pub kind: ShellKind,
}

impl Shell {
    /// `None` if there is no such program.
    pub(super) fn find(named: Option<&str>) -> Option<Self> {
        let defaults: &[&str] = if cfg!(windows) {
            &["cmd.exe"]
        } else {
            &["/bin/bash", "bash", "/bin/sh"]
        };
        let path = named.map_or_else(|| defaults.iter().find_map(|name| locate(name)), locate)?;
        // /bin/sh is a link to one or another.
        let kind = match path
            .canonicalize()
            .ok()?
            .file_stem()?
            .to_ascii_lowercase()
            .to_str()
        {
            Some("bash") => ShellKind::Bash,
            Some("cmd") => ShellKind::Cmd,
            _ => ShellKind::Other,
        };
        Some(Self {
            path: path.to_str()?.to_owned(),
            kind,
        })
    }
}

fn locate(name: &str) -> Option<PathBuf> {
    let name = Path::new(name);
    if name.components().count() > 1 {
        return std::path::absolute(name).ok().filter(|path| path.is_file());
    }
    let search = env::var_os("PATH")?;
    let folders = env::split_paths(&search).filter(|folder| folder.is_absolute());
    let spellings = |path: PathBuf| [path.with_added_extension(env::consts::EXE_EXTENSION), path];
    folders
        .flat_map(|folder| spellings(folder.join(name)))
        .find(|path| path.is_file())
}
