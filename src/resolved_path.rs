//! Where a path leads, and by which way. Unlike `canonicalize`, this works for a path that does not exist yet, and
//! tells which folders could redirect it.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// The kernel's own bound, which also ends a loop of links.
const MAX_LINKS: usize = 40;

/// The way that an absolute path takes through the file system.
#[derive(Debug, Default)]
pub struct ResolvedPath {
    /// Where it ends, with no symbolic link left in it.
    pub target: PathBuf,
    /// Every entry that is looked up on the way, the last included.
    pub steps: Vec<PathBuf>,
    /// The steps that are symbolic links.
    pub links: Vec<PathBuf>,
}

impl ResolvedPath {
    pub fn of(path: &Path) -> Self {
        let mut route = Self::default();
        route.follow(path);
        route
    }

    /// Whether someone who may write in `folder` could change the target, or send the path elsewhere.
    pub fn enters(&self, folder: &Path) -> bool {
        self.target.starts_with(folder)
            || self
                .steps
                .iter()
                .any(|step| step != folder && step.starts_with(folder))
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.target.pop(),
                Component::Prefix(_) | Component::RootDir => self.target.push(component),
                Component::Normal(name) => {
                    self.target.push(name);
                    self.steps.push(self.target.clone());
                    if self.links.len() < MAX_LINKS
                        && let Ok(destination) = fs::read_link(&self.target)
                    {
                        self.links.push(self.target.clone());
                        self.target.pop();
                        self.follow(dunce::simplified(&destination));
                    }
                }
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_on_the_way_counts_even_when_the_target_is_elsewhere() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("open")).unwrap();
        symlink("../safe", root.join("open/link")).unwrap();

        let route = ResolvedPath::of(&root.join("open/link/missing"));
        assert_eq!(route.target, root.join("safe/missing"));
        assert!(route.enters(&root.join("open")));
        assert!(!ResolvedPath::of(&root.join("open/../safe")).enters(&root.join("open")));
    }

    #[test]
    fn a_loop_of_links_ends() {
        let folder = tempfile::tempdir().unwrap();
        symlink("loop", folder.path().join("loop")).unwrap();
        assert!(ResolvedPath::of(&folder.path().join("loop")).links.len() == MAX_LINKS);
    }
}
