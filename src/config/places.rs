//! Turns the paths that the operator names into the ones that are granted.
//!
//! A command can delete a path that lies in a writable folder, or swap it for a link at any moment. So each path is
//! resolved exactly once for a configuration, and such a path is not resolved again on a reload: a command can then
//! neither redirect a grant nor make a reload fail.

use std::{
    collections::{BTreeSet, HashMap},
    env,
    path::{Path, PathBuf},
};

use super::{Config, ConfigError};
use crate::{resolved_path::ResolvedPath, sandbox::is_inside};

#[derive(Default)]
pub struct Places<'a> {
    earlier: Option<&'a HashMap<PathBuf, PathBuf>>,
    /// Where commands can write, or could since the server started. What they planted there is still there.
    pub open: Vec<PathBuf>,
    pub resolved: HashMap<PathBuf, PathBuf>,
    /// The links that were followed.
    pub links: Vec<PathBuf>,
}

impl<'a> Places<'a> {
    pub fn after(previous: Option<&'a Config>) -> Self {
        let plan = previous.and_then(|config| config.sandbox.as_ref());
        let now = plan
            .iter()
            .flat_map(|plan| plan.writable.iter().chain(&plan.shared));
        let open: BTreeSet<_> = now
            .chain(previous.iter().flat_map(|config| &config.once_open))
            .collect();
        let open = open.into_iter().cloned().collect();
        Self {
            earlier: previous.map(|config| &config.resolved),
            open,
            ..Self::default()
        }
    }

    fn pinned(&self, path: &Path) -> Option<&'a PathBuf> {
        self.earlier?
            .get(path)
            .filter(|target| is_inside(target, &self.open))
    }

    pub fn resolve(&mut self, path: &Path) -> PathBuf {
        let pinned = self.pinned(path).cloned();
        let follow = || {
            let route = ResolvedPath::of(path);
            self.links.extend(route.links);
            route.target
        };
        self.resolved
            .entry(path.to_owned())
            .or_insert_with(|| pinned.unwrap_or_else(follow))
            .clone()
    }

    /// Resolves the paths under one key. Each that is new must pass `exists`.
    pub fn resolve_all(
        &mut self,
        key: &str,
        texts: &[String],
        exists: fn(&Path) -> bool,
    ) -> Result<Vec<PathBuf>, ConfigError> {
        let resolve = |text: &String| match expand(key, text)? {
            path if self.pinned(&path).is_some() || exists(&path) => Ok(self.resolve(&path)),
            _ => Err(ConfigError::Invalid(format!(
                "{key}: {text:?} does not exist, or is not a folder"
            ))),
        };
        texts.iter().map(resolve).collect()
    }
}

/// Makes a path absolute, with `~` as the home folder.
pub fn expand(key: &str, text: &str) -> Result<PathBuf, ConfigError> {
    let in_home = Path::new(text)
        .strip_prefix("~")
        .ok()
        .and_then(|rest| Some(env::home_dir()?.join(rest)));
    let is_plain =
        !text.contains(['*', '\0']) && (in_home.is_some() || !text.starts_with(['$', '~']));
    let path = std::path::absolute(in_home.unwrap_or_else(|| text.into()))
        .ok()
        .filter(|_| is_plain);
    path.ok_or_else(|| {
        ConfigError::Invalid(format!(
            "{key}: {text:?} is not a plain path; only a leading ~/ is expanded"
        ))
    })
}
