//! Opens a command's working directory, so that it runs in the folder that was checked.
//!
//! The path had no link when the server found it to lie under a root. If it still has none, it
//! still lies there. The worker opens it, because a descriptor from the server would lead to the
//! server's mounts, which are not read-only.

use std::{io, os::fd::OwnedFd, path::Path};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags},
    io::Errno,
};

use crate::command::{StartError, is_shortage};

const BY_PATH: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub fn open(directory: &str) -> Result<OwnedFd, StartError> {
    let flags = BY_PATH | OFlags::DIRECTORY;
    let no_links = ResolveFlags::NO_SYMLINKS;
    let opened = match rustix::fs::openat2(CWD, directory, flags, Mode::empty(), no_links) {
        // A kernel before 5.6, or a container that forbids the calls that it does not know.
        Err(Errno::NOSYS | Errno::PERM) => open_name_by_name(Path::new(directory)),
        opened => opened,
    };
    opened.map_err(|errno| match errno {
        Errno::LOOP => StartError::DirectoryReplaced(directory.to_owned()),
        _ => cannot_enter(directory, errno.into()),
    })
}

pub fn cannot_enter(directory: &str, error: io::Error) -> StartError {
    if is_shortage(&error) {
        return StartError::cannot("enter the working directory", error);
    }
    StartError::Invalid(format!(
        "Working directory '{directory}' cannot be entered: {error}."
    ))
}

fn open_name_by_name(path: &Path) -> Result<OwnedFd, Errno> {
    let mut folder = rustix::fs::open("/", BY_PATH, Mode::empty())?;
    for name in path.iter().skip(1) {
        folder = rustix::fs::openat(&folder, name, BY_PATH | OFlags::NOFOLLOW, Mode::empty())?;
        match FileType::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode) {
            FileType::Directory => {}
            FileType::Symlink => return Err(Errno::LOOP),
            _ => return Err(Errno::NOTDIR),
        }
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::MetadataExt};

    use super::*;

    #[test]
    fn both_ways_of_opening_refuse_a_link_anywhere_on_the_way() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let real = root.join("real/inner");
        fs::create_dir_all(&real).unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();

        let at_once = open(real.to_str().unwrap()).unwrap();
        for folder in [at_once, open_name_by_name(&real).unwrap()] {
            let inode = rustix::fs::fstat(folder).unwrap().st_ino;
            assert_eq!(inode, real.metadata().unwrap().ino());
        }
        for path in [root.join("link"), root.join("link/inner")] {
            let refusal = open(path.to_str().unwrap());
            assert!(matches!(refusal, Err(StartError::DirectoryReplaced(_))));
            assert_eq!(open_name_by_name(&path).err(), Some(Errno::LOOP));
        }
        let missing = open(root.join("missing").to_str().unwrap());
        assert!(matches!(missing, Err(StartError::Invalid(_))));
    }
}
