//! Finds a command's program, and puts its arguments and variables in the form that `execve` takes.

use std::{
    ffi::{CStr, CString},
    io,
    os::{fd::BorrowedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::fs::{Access, AtFlags, FileType};

use crate::command::Command;

pub struct Program<'a> {
    pub path: CString,
    arguments: Vec<CString>,
    command: &'a Command,
    added_variables: Vec<CString>,
}

impl<'a> Program<'a> {
    pub fn find(
        argv: &[String],
        command: &'a Command,
        directory: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        let name = argv.first().map_or("", String::as_str);
        let path = search(name, command.variable("PATH"), directory)?;
        let arguments = argv.iter().map(|word| CString::new(word.as_str()));
        Ok(Self {
            path: CString::new(path.as_os_str().as_bytes())?,
            arguments: arguments.collect::<Result<_, _>>()?,
            command,
            added_variables: Vec::new(),
        })
    }

    /// Adds the two variables that bash exports to a program.
    pub fn with_variables_of_bash(mut self) -> io::Result<Self> {
        let underscore = CString::new([b"_=", self.path.as_bytes()].concat())?;
        self.added_variables = vec![c"SHLVL=0".to_owned(), underscore];
        Ok(self)
    }

    pub fn arguments(&self) -> Vec<&CStr> {
        self.arguments.iter().map(CString::as_c_str).collect()
    }

    pub fn environment(&self) -> Vec<&CStr> {
        let block = self.command.environment.as_bytes();
        let given = block
            .split_inclusive(|&byte| byte == 0)
            .filter_map(|variable| CStr::from_bytes_with_nul(variable).ok());
        let added = self.added_variables.iter().map(CString::as_c_str);
        given.chain(added).collect()
    }
}

/// Searches as a shell does: the first executable file, else the first file, so that the error
/// says why.
fn search(name: &str, path: Option<&str>, directory: BorrowedFd<'_>) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let mut unusable = None;
    for folder in path.into_iter().flat_map(|path| path.split(':')) {
        let folder = if folder.is_empty() { "." } else { folder };
        let candidate = Path::new(folder).join(name);
        let is_file = rustix::fs::statat(directory, &candidate, AtFlags::empty())
            .is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_file());
        if !is_file {
            continue;
        }
        if rustix::fs::accessat(directory, &candidate, Access::EXEC_OK, AtFlags::empty()).is_ok() {
            return Ok(candidate);
        }
        unusable.get_or_insert(candidate);
    }
    unusable.ok_or_else(|| io::ErrorKind::NotFound.into())
}
