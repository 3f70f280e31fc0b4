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
    /// Whether it does nothing with a lone program but replace itself with it, so that the program
    /// can be started directly. Other shells may stay, and report its death in their own way.
    pub can_be_skipped: bool,
}

impl Shell {
    /// `None` if there is no such program.
    pub(super) fn find(named: Option<&str>) -> Option<Self> {
        let defaults: &[&str] = if cfg!(windows) {
            &["cmd.exe"]
        } else {
            &["/bin/bash", "bash", "/bin/sh"]
        };
        let path = match named {
            Some(name) => locate(name)?,
            None => defaults.iter().find_map(|name| locate(name))?,
        };
        // /bin/sh is a link to one or another.
        let kind = match lower_stem(&path.canonicalize().ok()?).as_str() {
            "bash" => ShellKind::Bash,
            "cmd" => ShellKind::Cmd,
            _ => ShellKind::Other,
        };
        // bash looks at the name that it is started by: as `rbash`, it refuses many programs.
        let has_plain_name = matches!(lower_stem(&path).as_str(), "bash" | "sh");
        Some(Self {
            path: path.to_str()?.to_owned(),
            kind,
            can_be_skipped: kind == ShellKind::Bash && has_plain_name,
        })
    }
}

fn lower_stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default();
    stem.to_string_lossy().to_ascii_lowercase()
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
