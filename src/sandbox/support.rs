//! What this host can enforce, in words for the operator.

use serde::{Deserialize, Serialize};

/// The kernel features in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Support {
    /// The Landlock ABI version. Zero: there is no sandbox.
    pub landlock: u32,
    /// Whether workers can have mounts of their own.
    pub mounts: bool,
}

/// One promise of the sandbox.
pub struct Protection {
    pub name: &'static str,
    pub enforced: bool,
    /// What the host must have for it.
    pub needs: &'static str,
}

impl Support {
    pub fn protections(self) -> [Protection; 10] {
        let protection = |name, enforced, needs| Protection {
            name,
            enforced,
            needs,
        };
        let since = |version| self.landlock >= version;
        const ANY: &str = "Landlock, Linux 5.13";
        const NAMESPACES: &str = "Landlock, and mount or user namespaces";
        [
            protection("writes stay in the writable folders", since(1), ANY),
            protection("secrets are unreadable", since(1), ANY),
            protection(
                "no new privileges, tracing, or changing another process's limits",
                since(1),
                ANY,
            ),
            protection(
                "links and renames work within a writable root",
                since(2),
                "Landlock ABI 2, Linux 5.19",
            ),
            protection(
                "other files cannot be truncated",
                since(3) || self.mounts,
                "Landlock ABI 3, Linux 6.2",
            ),
            protection(
                "devices take no ioctl",
                since(5),
                "Landlock ABI 5, Linux 6.10",
            ),
            protection(
                "signals and abstract sockets stay in the command",
                since(6),
                "Landlock ABI 6, Linux 6.12",
            ),
            protection(
                "outside Unix sockets are unreachable",
                since(9),
                "Landlock ABI 9",
            ),
            protection(
                "other files keep their mode, owner and times",
                self.mounts,
                NAMESPACES,
            ),
            protection(
                "commands can open terminals of their own",
                self.mounts,
                NAMESPACES,
            ),
        ]
    }

    /// One line that names whatever is missing.
    pub fn summary(self) -> String {
        if self.landlock == 0 {
            return "off: commands can do whatever this user can".to_owned();
        }
        let missing: Vec<_> = self
            .protections()
            .iter()
            .filter(|it| !it.enforced)
            .map(|it| it.name)
            .collect();
        if missing.is_empty() {
            format!(
                "full (Landlock ABI {}, seccomp, read-only mounts)",
                self.landlock
            )
        } else {
            format!(
                "partial (Landlock ABI {}, seccomp). NOT enforced: {}",
                self.landlock,
                missing.join("; ")
            )
        }
    }
}
