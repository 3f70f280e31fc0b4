//! Where a command may start.

use std::path::{Path, PathBuf};

use crate::{
    error::{Error, Reason, invalid},
    resolved_path::ResolvedPath,
};

/// The folder that `asked` leads to, with no link left in its path. The first root is the
/// workspace's folder, and the default. This looks at the disk if a directory is asked for.
pub fn resolve(asked: Option<&str>, roots: &[PathBuf]) -> Result<String, Error> {
    let workspace = &roots[0];
    let target = match asked {
        Some(asked) => ResolvedPath::of(&workspace.join(asked)).target,
        None => workspace.clone(),
    };
    let asked = asked.unwrap_or_default();
    if !roots.iter().any(|root| target.starts_with(root)) {
        let roots: Vec<_> = roots.iter().map(|root| root.to_string_lossy()).collect();
        return Err(Reason::DirectoryOutsideRoots.because(format!(
            "Working directory must be under {}. '{asked}' is not.",
            roots.join(" or ")
        )));
    }
    let Some(directory) = target.to_str() else {
        return Err(invalid(format!(
            "Working directory '{asked}' leads to a name that is not UTF-8."
        )));
    };
    // A missing workspace is made when a command starts.
    if target != *workspace && !target.is_dir() {
        return Err(Reason::DirectoryMissing.because(format!(
            "Working directory '{directory}' does not exist or is no folder."
        )));
    }
    Ok(directory.to_owned())
}

/// Refuses a directory that has become a link, or has vanished, since it was resolved.
pub fn check_unchanged(directory: &str, roots: &[PathBuf]) -> Result<(), Error> {
    if Path::new(directory) == roots[0] || resolve(Some(directory), roots)? == directory {
        Ok(())
    } else {
        Err(replaced(directory))
    }
}

pub fn replaced(directory: &str) -> Error {
    Reason::DirectoryOutsideRoots.because(format!(
        "Working directory '{directory}' was replaced by a link while the command waited. \
         The command did not run."
    ))
}
