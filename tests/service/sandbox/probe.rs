//! What this host can enforce, found out without the product.

use std::process::{Command, Stdio};

use super::pair::{EACCES, EROFS};
use crate::harness::*;

#[derive(Clone, Copy, Debug)]
pub struct Host {
    /// The Landlock ABI version.
    pub landlock: u32,
    /// Whether the server's user can make mounts in a namespace.
    pub mounts: bool,
    /// Whether the server's user is root.
    pub root: bool,
    /// Whether that user may trace a process that is not its descendant. Yama can forbid it.
    pub tracing: bool,
}

impl Host {
    /// As the server of `setup` would find it, if this thread started it.
    pub fn probe(setup: &Setup) -> Self {
        let root = finish(setup.program("id").arg("-u")).1 == "0\n";
        let unshare = mount_namespace(root);
        let mounts = succeeds(
            setup
                .program(unshare[0])
                .args(&unshare[1..])
                .args(["mount", "-t", "tmpfs", "none", "home"]),
        );
        let open_parents_memory = "(true </proc/$$/mem); exit $?";
        Self {
            landlock: landlock_abi(),
            mounts,
            root,
            tracing: succeeds(setup.program("bash").args(["-c", open_parents_memory])),
        }
    }

    /// Why a write outside fails. A read-only mount refuses it before Landlock is asked.
    pub fn write_denial(self) -> &'static str {
        if self.mounts { EROFS } else { EACCES }
    }

    /// The words that run a program in a mount namespace of its own, where it may mount.
    pub fn mount_namespace(self) -> &'static [&'static str] {
        mount_namespace(self.root)
    }
}

fn mount_namespace(root: bool) -> &'static [&'static str] {
    if root {
        &["unshare", "--mount"]
    } else {
        &["unshare", "--mount", "--map-root-user"]
    }
}

fn succeeds(command: &mut Command) -> bool {
    command.stderr(Stdio::null()).status().unwrap().success()
}

#[expect(unsafe_code, reason = "the call has no safe wrapper")]
fn landlock_abi() -> u32 {
    const LANDLOCK_CREATE_RULESET_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and changes nothing.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            0usize,
            0usize,
            LANDLOCK_CREATE_RULESET_VERSION,
        )
    };
    u32::try_from(version).expect("these tests need a kernel with Landlock")
}
