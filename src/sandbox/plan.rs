//! Which paths a command may write and read, and the layout rule that keeps the policy out of its
//! reach.
//!
//! Landlock only grants, and a grant covers a whole subtree. So nothing inside a writable folder
//! can be protected, and a layout that asks for it is refused.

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
        "{path} is inside {folder}, where commands may write. Move it out with {flag}, or choose \
         another folder with --workspace, allowedDirectories or sandbox.writable"
    )]
    Exposed {
        path: PathBuf,
        folder: PathBuf,
        flag: &'static str,
    },
    #[error(
        "{path} cannot be hidden, because it is inside {folder}, where commands may write. Move \
         it, or take it out of sandbox.hidden; a built-in one is given back by sandbox.readable"
    )]
    Unhideable { path: PathBuf, folder: PathBuf },
    #[error(
        "sandbox.readable cannot give back {0}: the state folder, tokens and keys are never \
         readable"
    )]
    Secret(PathBuf),
    #[error(
        "the link {0} is in a folder where commands could redirect it. Name its target instead"
    )]
    Redirectable(PathBuf),
}

impl Grants {
    /// The layout rule alone, which also holds with no sandbox.
    pub fn check_layout(&self) -> Result<(), PlanError> {
        let writable = self.all_writable();
        for (path, flag) in self.guarded.iter().chain(&self.secrets) {
            if let Some(folder) = first_entered(path, &writable) {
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
        let writable = self.all_writable();

        let mut hidden = self.secret_places()?;
        hidden.extend_from_slice(&self.hidden);
        let mut hidden_if_possible = Vec::new();
        for store in self.not_given_back(credentials::stores()) {
            // A built-in path must not rule out a folder if it does not exist, or if a command may
            // have made it there.
            if store.exists() && first_entered(&store, &self.open).is_none() {
                hidden.push(store);
            } else {
                hidden_if_possible.push(store);
            }
        }
        hidden_if_possible.extend(self.not_given_back(credentials::histories()));
        check_hideable(&hidden, &writable)?;

        let shared = self.shared_folders(&hidden);
        let open_now = [writable.as_slice(), &shared].concat();
        self.check_links(&open_now)?;
        hidden_if_possible.retain(|path| first_entered(path, &open_now).is_none());
        hidden.extend(hidden_if_possible);
        Ok(Plan {
            own: self.own.clone(),
            writable,
            shared,
            readable: self.readable.clone(),
            hidden,
        })
    }

    fn all_writable(&self) -> Vec<PathBuf> {
        [self.own.as_slice(), &self.writable].concat()
    }

    /// What must be hidden for the server's own secrets, none of which may be given back.
    fn secret_places(&self) -> Result<Vec<PathBuf>, PlanError> {
        let secrets = self.secrets.iter();
        let places: Vec<_> = secrets.map(|(path, _)| with_its_volume(path)).collect();
        let targets = targets(&places);
        for path in &self.readable {
            if targets.iter().any(|secret| path.starts_with(secret)) {
                return Err(PlanError::Secret(path.clone()));
            }
        }
        Ok(places)
    }

    fn not_given_back(&self, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
        if !self.readable.is_empty() {
            paths.retain(|path| !self.readable.contains(&ResolvedPath::of(path).target));
        }
        paths
    }

    /// The shared temporary folders that hold nothing hidden or guarded.
    fn shared_folders(&self, hidden: &[PathBuf]) -> Vec<PathBuf> {
        let guarded = self.guarded.iter().map(|(path, _)| path);
        let mut shared = targets(SHARED_TEMPORARY);
        shared.retain(|folder| folder.is_dir());
        for path in hidden.iter().chain(guarded) {
            let protected = ResolvedPath::of(path);
            shared.retain(|folder| !protected.enters(folder));
        }
        shared
    }

    fn check_links(&self, open_now: &[PathBuf]) -> Result<(), PlanError> {
        for link in &self.links {
            if is_inside(link, open_now) || is_inside(link, &self.open) {
                return Err(PlanError::Redirectable(link.clone()));
            }
        }
        Ok(())
    }
}

fn check_hideable(hidden: &[PathBuf], writable: &[PathBuf]) -> Result<(), PlanError> {
    for path in hidden {
        if let Some(folder) = first_entered(path, writable) {
            let path = path.clone();
            return Err(PlanError::Unhideable { path, folder });
        }
    }
    Ok(())
}

/// A Kubernetes volume writes the next version of a secret beside the present one, so the whole
/// volume is hidden.
fn with_its_volume(secret: &Path) -> PathBuf {
    match secret.parent() {
        Some(volume) if volume.join("..data").is_symlink() => volume.to_owned(),
        _ => secret.to_owned(),
    }
}

fn targets(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<PathBuf> {
    paths
        .into_iter()
        .map(|path| ResolvedPath::of(path.as_ref()).target)
        .collect()
}

/// The first of `folders` from which `path` could be changed or redirected.
fn first_entered(path: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let resolved = ResolvedPath::of(path);
    folders
        .iter()
        .find(|folder| resolved.enters(folder))
        .cloned()
}

/// Whether `path` is strictly beneath one of `folders`.
pub fn is_inside(path: &Path, folders: &[PathBuf]) -> bool {
    folders
        .iter()
        .any(|folder| path != folder && path.starts_with(folder))
}
