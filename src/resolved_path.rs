//! Where a path leads, and by which way. Unlike `canonicalize`, this works for a path that does not
//! exist yet, and tells which folders could redirect it.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// The kernel's own bound, which also ends a loop of links.
const MAX_LINKS: usize = 40;
/// Each step is a whole path, so links that a command has chained could add up to gigabytes. This
/// is enough for the deepest path that the kernel takes. Past it, as past [`MAX_LINKS`], nothing
/// more is looked up.
const MAX_STEP_BYTES: usize = 4 << 20;

/// The way that an absolute path takes through the file system.
#[derive(Debug, Default)]
pub struct ResolvedPath {
    /// Where it ends, with no symbolic link left in it.
    pub target: PathBuf,
    /// Every entry that is looked up on the way, the last included.
    pub steps: Vec<PathBuf>,
    /// The steps that are symbolic links.
    pub links: Vec<PathBuf>,
    step_bytes: usize,
}

impl ResolvedPath {
    pub fn of(path: &Path) -> Self {
        let mut resolved = Self::default();
        resolved.follow(path);
        resolved
    }

    /// Whether someone who may write in `folder` could change the target, or send the path
    /// elsewhere.
    pub fn enters(&self, folder: &Path) -> bool {
        let is_beneath = |step: &PathBuf| step != folder && step.starts_with(folder);
        self.target.starts_with(folder) || self.steps.iter().any(is_beneath)
    }

    /// This calls itself once for each link, so at most [`MAX_LINKS`] deep.
    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    self.target.pop();
                }
                Component::Prefix(_) | Component::RootDir => self.target.push(component),
                Component::Normal(name) => {
                    self.target.push(name);
                    if let Some(destination) = self.look_up_target() {
                        self.target.pop();
                        self.follow(dunce::simplified(&destination));
                    }
                }
            }
        }
    }

    /// Records the target so far as a step. If that is a link, returns where it points.
    fn look_up_target(&mut self) -> Option<PathBuf> {
        if self.step_bytes > MAX_STEP_BYTES {
            return None;
        }
        self.step_bytes += self.target.as_os_str().len();
        self.steps.push(self.target.clone());
        if self.links.len() == MAX_LINKS {
            return None;
        }
        let destination = fs::read_link(&self.target).ok()?;
        self.links.push(self.target.clone());
        Some(destination)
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

        let resolved = ResolvedPath::of(&root.join("open/link/missing"));
        assert_eq!(resolved.target, root.join("safe/missing"));
        assert!(resolved.enters(&root.join("open")));
        assert!(!ResolvedPath::of(&root.join("open/../safe")).enters(&root.join("open")));
    }

    #[test]
    fn a_loop_of_links_ends() {
        let folder = tempfile::tempdir().unwrap();
        symlink("loop", folder.path().join("loop")).unwrap();
        assert!(ResolvedPath::of(&folder.path().join("loop")).links.len() == MAX_LINKS);
    }

    #[test]
    fn chained_links_with_long_tails_take_bounded_memory() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for number in 0..4 {
            let destination = format!("link{}{}", number + 1, "/a".repeat(2000));
            symlink(destination, root.join(format!("link{number}"))).unwrap();
        }

        let resolved = ResolvedPath::of(&root.join("link0"));
        let bytes: usize = resolved
            .steps
            .iter()
            .map(|step| step.as_os_str().len())
            .sum();
        assert!(bytes < 2 * MAX_STEP_BYTES, "{bytes}");
        assert_eq!(
            resolved.target,
            root.join(format!("link4{}", "/a".repeat(8000)))
        );
        assert!(resolved.enters(&root));
    }
}
