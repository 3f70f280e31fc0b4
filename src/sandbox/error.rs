//! Why the sandbox could not be set up, in a form that a worker can send to the server.

use std::{error::Error, fmt, io, path::Path};

use serde::{Deserialize, Serialize};

/// A step of setting up the sandbox that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetupError {
    step: Step,
    /// As text, because a path that is not UTF-8 cannot be serialized.
    path: Option<String>,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Step {
    Unshare,
    MapUser,
    StopPropagation,
    CopyMount,
    MakeReadOnly,
    AttachMount,
    MountTerminals,
    Open,
    List,
    DropPrivileges,
    CompileFilter,
    InstallFilter,
    CreateRuleset,
    AddRule,
    MakeTemporary,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Cause {
    Errno(i32),
    /// A library's own complaint, with no failed system call behind it.
    Message(String),
}

impl Step {
    pub(super) fn failed(self, error: impl Error + 'static) -> SetupError {
        let cause = match errno_of(&error) {
            Some(errno) => Cause::Errno(errno),
            None => Cause::Message(error.to_string()),
        };
        SetupError {
            step: self,
            path: None,
            cause,
        }
    }

    pub(super) fn failed_at(self, path: &Path, error: impl Error + 'static) -> SetupError {
        SetupError {
            path: Some(path.display().to_string()),
            ..self.failed(error)
        }
    }

    /// Worded so that a path can follow.
    fn action(self) -> &'static str {
        match self {
            Self::Unshare => "enter a mount namespace",
            Self::MapUser => "map the user into its namespace through",
            Self::StopPropagation => "keep new mounts from reaching the host",
            Self::CopyMount => "copy the mount of",
            Self::MakeReadOnly => "make the mounts read-only",
            Self::AttachMount => "make a writable mount at",
            Self::MountTerminals => "mount new terminals at",
            Self::Open => "open",
            Self::List => "list",
            Self::DropPrivileges => "drop privileges",
            Self::CompileFilter => "compile a seccomp filter",
            Self::InstallFilter => "install a seccomp filter",
            Self::CreateRuleset => "create a Landlock ruleset",
            Self::AddRule => "add a Landlock rule for",
            Self::MakeTemporary => "make the commands' temporary folder",
        }
    }
}

/// The libraries wrap the kernel's answer in errors of their own, several deep.
fn errno_of(error: &(dyn Error + 'static)) -> Option<i32> {
    let mut next = Some(error);
    while let Some(error) = next {
        if let Some(errno) = error.downcast_ref::<rustix::io::Errno>() {
            return Some(errno.raw_os_error());
        }
        if let Some(error) = error.downcast_ref::<io::Error>() {
            return error.raw_os_error();
        }
        next = error.source();
    }
    None
}

impl SetupError {
    /// The errno, if a system call failed.
    pub fn raw_os_error(&self) -> Option<i32> {
        match self.cause {
            Cause::Errno(errno) => Some(errno),
            Cause::Message(_) => None,
        }
    }

    /// Whether this host forbids a worker mounts of its own. That is the only failure after which
    /// it is right to go on without them.
    pub fn is_not_allowed(&self) -> bool {
        let errno = self.raw_os_error();
        let is_forbidden = matches!(errno, Some(libc::EPERM | libc::EACCES | libc::ENOSYS));
        match self.step {
            // These three are a kernel built without such namespaces, and a limit on their number.
            Step::Unshare => {
                is_forbidden || matches!(errno, Some(libc::EINVAL | libc::ENOSPC | libc::EUSERS))
            }
            // In a chroot, the root may be no mount, and nothing can be done with it.
            Step::StopPropagation => is_forbidden || errno == Some(libc::EINVAL),
            Step::MapUser
            | Step::CopyMount
            | Step::MakeReadOnly
            | Step::AttachMount
            | Step::MountTerminals => is_forbidden,
            Step::Open
            | Step::List
            | Step::DropPrivileges
            | Step::CompileFilter
            | Step::InstallFilter
            | Step::CreateRuleset
            | Step::AddRule
            | Step::MakeTemporary => false,
        }
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "cannot {}", self.step.action())?;
        if let Some(path) = &self.path {
            write!(formatter, " {path}")?;
        }
        match &self.cause {
            Cause::Errno(errno) => write!(formatter, ": {}", io::Error::from_raw_os_error(*errno)),
            Cause::Message(message) => write!(formatter, ": {message}"),
        }
    }
}

impl Error for SetupError {}

impl From<SetupError> for io::Error {
    fn from(error: SetupError) -> Self {
        let kind = match error.raw_os_error() {
            Some(errno) => io::Error::from_raw_os_error(errno).kind(),
            None => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

#[cfg(test)]
mod tests {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    use rustix::io::Errno;

    use super::*;
    use crate::sandbox::{Plan, Support, files::Rules, syscalls::fail_on_this_thread};

    #[test]
    fn only_a_forbidden_mount_or_namespace_is_not_allowed() {
        for (step, errno, expected) in [
            (Step::Unshare, Errno::PERM, true),
            (Step::Unshare, Errno::INVAL, true),
            (Step::Unshare, Errno::NOSPC, true),
            (Step::Unshare, Errno::USERS, true),
            (Step::Unshare, Errno::NOMEM, false),
            (Step::MapUser, Errno::ACCESS, true),
            (Step::MakeReadOnly, Errno::NOSYS, true),
            (Step::MakeReadOnly, Errno::INVAL, false),
            (Step::AttachMount, Errno::NOSPC, false),
            (Step::CopyMount, Errno::IO, false),
            (Step::Open, Errno::PERM, false),
            (Step::AddRule, Errno::PERM, false),
            (Step::InstallFilter, Errno::NOSYS, false),
        ] {
            let error = step.failed(errno);
            assert_eq!(error.is_not_allowed(), expected, "{error}");
        }
    }

    #[test]
    fn the_step_path_and_errno_survive_the_trip_to_the_server() {
        let path = Path::new(OsStr::from_bytes(b"/a\xff"));
        let sent = postcard::to_stdvec(&Step::CopyMount.failed_at(path, Errno::IO)).unwrap();
        let error: SetupError = postcard::from_bytes(&sent).unwrap();
        assert_eq!(error.raw_os_error(), Some(libc::EIO));
        let expected = "cannot copy the mount of /a\u{fffd}: ";
        assert!(error.to_string().starts_with(expected), "{error}");
        assert!(error.to_string().ends_with("(os error 5)"), "{error}");
    }

    #[test]
    fn the_errno_is_taken_out_of_a_seccomp_error() {
        let refusal = seccompiler::Error::Seccomp(Errno::NOMEM.into());
        let error = Step::InstallFilter.failed(refusal);
        assert_eq!(error.raw_os_error(), Some(libc::ENOMEM));
    }

    #[test]
    fn a_failed_call_fails_the_ruleset_with_its_step_and_errno() {
        let support = Support {
            landlock: 1,
            mounts: false,
        };
        assert!(Rules::build(&Plan::default(), support, None).is_ok());
        for (call, errno, step) in [
            (libc::SYS_landlock_add_rule, libc::EIO, Step::AddRule),
            (libc::SYS_openat2, libc::EIO, Step::Open),
            (libc::SYS_openat2, libc::EPERM, Step::Open),
            (libc::SYS_getdents64, libc::EIO, Step::List),
        ] {
            let building = std::thread::spawn(move || {
                fail_on_this_thread(call, errno);
                Rules::build(&Plan::default(), support, None).err()
            });
            let error = building.join().unwrap().expect("the failure was ignored");
            assert_eq!((error.step, error.raw_os_error()), (step, Some(errno)));
        }
    }
}
