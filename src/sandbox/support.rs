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
        let with_landlock = |version, needs, name| Protection {
            name,
            enforced: self.landlock >= version,
            needs,
        };
        let with_any_landlock = |name| with_landlock(1, "Landlock, Linux 5.13", name);
        let with_mounts = |name| Protection {
            name,
            enforced: self.mounts,
            needs: "Landlock, and mount or user namespaces",
        };
        [
            with_any_landlock("writes stay in the writable folders"),
            with_any_landlock("secrets are unreadable"),
            with_any_landlock("no new privileges, tracing, or changing another process's limits"),
            with_landlock(
                2,
                "Landlock ABI 2, Linux 5.19",
                "links and renames work within a writable root",
            ),
            Protection {
                name: "other files cannot be truncated",
                enforced: self.landlock >= 3 || self.mounts,
                needs: "Landlock ABI 3, Linux 6.2",
            },
            with_landlock(5, "Landlock ABI 5, Linux 6.10", "devices take no ioctl"),
            with_landlock(
                6,
                "Landlock ABI 6, Linux 6.12",
                "signals and abstract sockets stay in the command",
            ),
            with_landlock(9, "Landlock ABI 9", "outside Unix sockets are unreachable"),
            with_mounts("other files keep their mode, owner and times"),
            with_mounts("commands can open terminals of their own"),
        ]
    }

    /// One line that names whatever is missing.
    pub fn summary(self) -> String {
        let abi = self.landlock;
        if abi == 0 {
            return "off: commands can do whatever this user can".to_owned();
        }
        let mut missing = Vec::new();
        for protection in self.protections() {
            if !protection.enforced {
                missing.push(protection.name);
            }
        }
        if missing.is_empty() {
            return format!("full (Landlock ABI {abi}, seccomp, read-only mounts)");
        }
        let missing = missing.join("; ");
        format!("partial (Landlock ABI {abi}, seccomp). NOT enforced: {missing}")
    }
}
