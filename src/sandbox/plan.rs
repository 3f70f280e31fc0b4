//! Which paths a command may write and read, and the layout rule that keeps the policy out of its reach.
//!
//! Landlock only grants, and a grant covers a whole subtree. So nothing inside a writable folder can be protected, and
//! a layout that asks for it is refused.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::credentials;
use crate::resolved_path::ResolvedPath;

/// Folders that every program expects to write in.
const SHARED_TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// What the operator asked for. All paths are absolute, and those that are granted are resolved.
#[derive(Debug, Default)]
pub struct Grants {
    /// The server's own folders for commands, which are made again if they vanish.
    pub own: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// What governs commands, each with the flag that moves it. None may be written.
    pub guarded: Vec<(PathBuf, &'static str)>,
    /// The state folder, tokens and keys. None may be read either.
    pub secrets: Vec<(PathBuf, &'static str)>,
    /// The links that led to the granted paths.
    pub links: Vec<PathBuf>,
    /// Where commands could write under the plans before this one.
    pub open: Vec<PathBuf>,
}

/// What a worker enforces. All paths but the hidden ones are resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub own: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Writable too, but other people's Unix sockets in them stay out of reach.
    pub shared: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Resolved anew for each ruleset, because a mounted secret moves when it is rotated.
    pub hidden: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(
        "{} is inside {}, where commands may write. Move it out with {flag}, or choose another folder with --workspace, \
         allowedDirectories or sandbox.writable",
        .path.display(), .folder.display()
    )]
    Exposed {
        path: PathBuf,
        folder: PathBuf,
        flag: &'static str,
    },
    #[error(
        "{} cannot be hidden, because it is inside {}, where commands may write. Move it, or take it out of \
         sandbox.hidden; a built-in one is given back by sandbox.readable",
        .path.display(), .folder.display()
    )]
    Unhideable { path: PathBuf, folder: PathBuf },
    #[error("sandbox.readable cannot give back {}: the state folder, tokens and keys are never readable", .0.display())]
    Secret(PathBuf),
    #[error("the link {} is in a folder where commands could redirect it. Name its target instead", .0.display())]
    Redirectable(PathBuf),
}

impl Grants {
    /// The layout rule alone, which also holds with no sandbox.
    pub fn check_layout(&self) -> Result<(), PlanError> {
        let folders = [&self.own[..], &self.writable].concat();
        for (path, flag) in self.guarded.iter().chain(&self.secrets) {
            if let Some(folder) = entered(path, &folders) {
                return Err(PlanError::Exposed {
                    path: path.clone(),
                    folder,
                    flag,
                });
            }
        }
        Ok(())
    }

    pub fn plan(&self) -> Result<Plan, PlanError> {
        self.check_layout()?;
        let (writable, readable) = (
            [&self.own[..], &self.writable].concat(),
            self.readable.clone(),
        );
        let secrets: Vec<_> = self
            .secrets
            .iter()
            .map(|(path, _)| with_its_volume(path))
            .collect();
        if let Some(path) = readable
            .iter()
            .find(|path| targets(&secrets).iter().any(|it| path.starts_with(it)))
        {
            return Err(PlanError::Secret(path.clone()));
        }

        // A built-in path must not rule out a folder if it does not exist, or if a command may have made it there.
        let is_not_given_back = |path: &PathBuf| {
            readable.is_empty() || !readable.contains(&ResolvedPath::of(path).target)
        };
        let stores = credentials::stores().filter(is_not_given_back);
        let (present, absent): (Vec<_>, Vec<_>) =
            stores.partition(|path| path.exists() && entered(path, &self.open).is_none());
        let mut hidden = [secrets, self.hidden.clone(), present].concat();
        if let Some((path, folder)) = hidden
            .iter()
            .find_map(|path| Some((path, entered(path, &writable)?)))
        {
            return Err(PlanError::Unhideable {
                path: path.clone(),
                folder,
            });
        }

        let protected: Vec<_> = hidden
            .iter()
            .chain(self.guarded.iter().map(|(path, _)| path))
            .map(|path| ResolvedPath::of(path))
            .collect();
        let mut shared = targets(SHARED_TEMPORARY);
        shared.retain(|folder| {
            folder.is_dir() && !protected.iter().any(|route| route.enters(folder))
        });

        let open = [writable.clone(), shared.clone()].concat();
        if let Some(link) = self
            .links
            .iter()
            .find(|link| is_inside(link, &open) || is_inside(link, &self.open))
        {
            return Err(PlanError::Redirectable(link.clone()));
        }
        let optional = absent
            .into_iter()
            .chain(credentials::histories().filter(is_not_given_back));
        hidden.extend(optional.filter(|path| entered(path, &open).is_none()));
        Ok(Plan {
            own: self.own.clone(),
            writable,
            shared,
            readable,
            hidden,
        })
    }
}

/// A Kubernetes volume writes the next version of a secret beside the present one, so the whole volume is hidden.
fn with_its_volume(secret: &Path) -> PathBuf {
    secret
        .parent()
        .filter(|folder| folder.join("..data").is_symlink())
        .unwrap_or(secret)
        .to_owned()
}

fn targets(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<PathBuf> {
    paths
        .into_iter()
        .map(|path| ResolvedPath::of(path.as_ref()).target)
        .collect()
}

fn entered(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let route = ResolvedPath::of(path);
    folders.iter().find(|folder| route.enters(folder)).cloned()
}

/// Whether `path` is strictly beneath one of `folders`.
pub fn is_inside(path: &Path, folders: &[PathBuf]) -> bool {
    folders
        .iter()
        .any(|folder| path != folder && path.starts_with(folder))
}
