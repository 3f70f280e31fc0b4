//! Turns the paths that the operator names into the ones that are granted.
//!
//! A command can delete a path that lies in a writable folder, or swap it for a link at any moment.
//! So each path is resolved exactly once for a profile, and such a path is not resolved again on a
//! reload: a command can then neither redirect a grant nor make a reload fail.

use std::{
    collections::{BTreeSet, HashMap},
    env,
    path::{Path, PathBuf},
};

use crate::{
    resolved_path::ResolvedPath,
    sandbox::{Plan, is_inside},
};

#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("{key}: {text:?} does not exist, or is not a folder")]
    Missing { key: &'static str, text: String },
    #[error("{key}: {text:?} is not a plain path; only a leading ~/ is expanded")]
    NotPlain { key: &'static str, text: String },
}

#[derive(Debug, Default)]
pub struct Places {
    /// Where commands can write, or could since the server started. What they planted there is
    /// still there.
    pub open: Vec<PathBuf>,
    /// The links that were followed.
    pub links: Vec<PathBuf>,
    /// Where the paths that lie in `open` led before this reload.
    pinned: HashMap<PathBuf, PathBuf>,
    resolved: HashMap<PathBuf, PathBuf>,
}

impl Places {
    /// The places of the next profile, given the plan that was made from these.
    pub fn next(&self, plan: Option<&Plan>) -> Self {
        let mut open: BTreeSet<_> = self.open.iter().collect();
        if let Some(plan) = plan {
            open.extend(&plan.writable);
            open.extend(&plan.shared);
        }
        let open: Vec<_> = open.into_iter().cloned().collect();
        let mut pinned = self.resolved.clone();
        pinned.retain(|_, target| is_inside(target, &open));
        Self {
            open,
            pinned,
            ..Self::default()
        }
    }

    pub fn resolve(&mut self, path: &Path) -> PathBuf {
        let known = self.resolved.get(path).or(self.pinned.get(path));
        let target = match known {
            Some(target) => target.clone(),
            None => {
                let resolved = ResolvedPath::of(path);
                self.links.extend(resolved.links);
                resolved.target
            }
        };
        self.resolved.insert(path.to_owned(), target.clone());
        target
    }

    /// Resolves the paths under one key. Each that is new must pass `exists`.
    pub fn resolve_all(
        &mut self,
        key: &'static str,
        texts: &[String],
        exists: fn(&Path) -> bool,
    ) -> Result<Vec<PathBuf>, PathError> {
        let mut targets = Vec::new();
        for text in texts {
            let path = expand(key, text)?;
            if !self.pinned.contains_key(&path) && !exists(&path) {
                let text = text.clone();
                return Err(PathError::Missing { key, text });
            }
            targets.push(self.resolve(&path));
        }
        Ok(targets)
    }
}

/// Makes a path absolute, with `~` as the home folder.
pub fn expand(key: &'static str, text: &str) -> Result<PathBuf, PathError> {
    let not_plain = || PathError::NotPlain {
        key,
        text: text.to_owned(),
    };
    if text.contains(['*', '\0']) {
        return Err(not_plain());
    }
    let path = match Path::new(text).strip_prefix("~") {
        Ok(rest) => env::home_dir().ok_or_else(not_plain)?.join(rest),
        Err(_) if text.starts_with(['$', '~']) => return Err(not_plain()),
        Err(_) => text.into(),
    };
    // This fails only for an empty path.
    std::path::absolute(path).map_err(|_| not_plain())
}
