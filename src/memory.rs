//! How much memory this process and its children may use, and how much of it is left.
//!
//! Linux bounds it by the host's memory, and by the limit of the process's cgroup and of each
//! cgroup above that. A container or systemd's `MemoryMax=` may set any of them.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The least of all the bounds, in bytes. `None` where it is unknown, as on other systems.
pub fn total() -> Option<u64> {
    Gauge::of_this_process()?.total()
}

/// One bound on memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    pub total: u64,
    /// What is free, and what the kernel can take back from its caches.
    pub available: u64,
}

/// The files that tell the bounds. They are read anew each time, because a limit can change.
pub struct Gauge {
    meminfo: PathBuf,
    cgroups: Vec<Cgroup>,
}

impl Gauge {
    pub fn of_this_process() -> Option<Self> {
        cfg!(target_os = "linux").then(|| Self::beneath(Path::new("/")))
    }

    fn beneath(root: &Path) -> Self {
        let memberships = read(&root.join("proc/self/cgroup"));
        let mounts = read(&root.join("proc/self/mountinfo"));
        let mut cgroups = Vec::new();
        for mount in mounts.lines().filter_map(Mount::parse) {
            let Some(own) = mount.path_of(&memberships) else {
                continue;
            };
            let top = root.join(mount.place.trim_start_matches('/'));
            cgroups.extend(own.ancestors().map(|path| Cgroup {
                folder: top.join(path),
                version: mount.version,
            }));
        }
        Self {
            meminfo: root.join("proc/meminfo"),
            cgroups,
        }
    }

    /// The host's bound, and that of each cgroup with a lower limit.
    pub fn bounds(&self) -> Vec<Bound> {
        let host = host_bound(&read(&self.meminfo));
        let ceiling = host.map_or(NO_LIMIT, |host| host.total);
        let cgroups = self.cgroups.iter();
        cgroups
            .filter_map(|cgroup| cgroup.bound_below(ceiling))
            .chain(host)
            .collect()
    }

    fn total(&self) -> Option<u64> {
        self.bounds().iter().map(|bound| bound.total).min()
    }
}

/// Version 1 shows the lack of a limit as a number above this.
const NO_LIMIT: u64 = 1 << 62;

fn host_bound(meminfo: &str) -> Option<Bound> {
    let bytes = |name| number_after(meminfo, name).map(|kib| kib * 1024);
    let total = bytes("MemTotal:")?;
    // A host that can still swap is not about to run out.
    let available = bytes("MemAvailable:").unwrap_or(total) + bytes("SwapFree:").unwrap_or(0);
    Some(Bound { total, available })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    One,
    Two,
}

/// A mounted cgroup hierarchy that can limit memory.
struct Mount {
    version: Version,
    /// The cgroup that is mounted. A container may see only its own part of the hierarchy.
    cgroup: String,
    place: String,
}

impl Mount {
    /// From a line of proc_pid_mountinfo(5).
    fn parse(line: &str) -> Option<Self> {
        let (mount, filesystem) = line.split_once(" - ")?;
        let version = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::Two,
            ["cgroup", _, options] if names_memory(options) => Version::One,
            _ => return None,
        };
        let mut paths = mount.split(' ').skip(3).map(unescape);
        Some(Self {
            version,
            cgroup: paths.next()?,
            place: paths.next()?,
        })
    }

    /// The process's cgroup, relative to this mount. `memberships` is its `/proc/PID/cgroup`.
    fn path_of<'a>(&self, memberships: &'a str) -> Option<&'a Path> {
        memberships.lines().find_map(|line| {
            let (_id, rest) = line.split_once(':')?;
            let (controllers, path) = rest.split_once(':')?;
            let is_this_hierarchy = match self.version {
                Version::One => names_memory(controllers),
                Version::Two => controllers.is_empty(),
            };
            let relative = Path::new(path).strip_prefix(&self.cgroup).ok()?;
            // A cgroup outside the process's cgroup namespace cannot be seen.
            (is_this_hierarchy && !relative.starts_with("..")).then_some(relative)
        })
    }
}

fn names_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

/// systemd's names of cgroups often have a backslash.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\134", "\\")
}

struct Cgroup {
    folder: PathBuf,
    version: Version,
}

impl Cgroup {
    fn bound_below(&self, ceiling: u64) -> Option<Bound> {
        let total = self.limit().filter(|&limit| limit < ceiling)?;
        let available = total.saturating_sub(self.held().unwrap_or(0));
        Some(Bound { total, available })
    }

    fn limit(&self) -> Option<u64> {
        match self.version {
            // This one also covers the ancestors that a container cannot see.
            Version::One => number_after(&self.statistics(), "hierarchical_memory_limit")
                .or_else(|| self.number("memory.limit_in_bytes")),
            Version::Two => self.number("memory.max"),
        }
    }

    /// What it uses, less the caches that the kernel empties before it kills anything.
    fn held(&self) -> Option<u64> {
        let statistics = self.statistics();
        let statistic = |name| number_after(&statistics, name).unwrap_or(0);
        let (used, caches) = match self.version {
            Version::One => {
                let files = statistic("total_active_file") + statistic("total_inactive_file");
                // Mostly cached names of files. This version does not say how much.
                let kernel = self.number("memory.kmem.usage_in_bytes").unwrap_or(0);
                (self.number("memory.usage_in_bytes")?, files + kernel)
            }
            Version::Two => {
                let files = statistic("active_file") + statistic("inactive_file");
                let kernel = statistic("slab_reclaimable");
                (self.number("memory.current")?, files + kernel)
            }
        };
        Some(used.saturating_sub(caches))
    }

    fn statistics(&self) -> String {
        read(&self.folder.join("memory.stat"))
    }

    fn number(&self, file: &str) -> Option<u64> {
        read(&self.folder.join(file)).trim().parse().ok()
    }
}

/// A file that cannot be read tells nothing. The path of an unrelated mount need not be UTF-8.
fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The second word of the line whose first word is `name`, as the kernel lays out its tables.
pub fn number_after(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        if words.next()? == name {
            words.next()?.parse().ok()
        } else {
            None
        }
    })
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    const MEMINFO: (&str, &str) = (
        "proc/meminfo",
        "MemTotal:  1000 kB\nMemFree:  10 kB\nMemAvailable:  600 kB\nSwapFree:  100 kB\n",
    );
    const HOST: Bound = Bound {
        total: 1000 * 1024,
        available: 700 * 1024,
    };
    const VERSION_TWO: (&str, &str) = (
        "proc/self/mountinfo",
        "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /cg rw shared:9 - cgroup2 cgroup2 rw\n",
    );

    fn measure(files: &[(&str, &str)]) -> (Option<u64>, Vec<Bound>) {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let gauge = Gauge::beneath(root.path());
        (gauge.total(), gauge.bounds())
    }

    #[test]
    fn without_files_it_is_unknown_and_without_limits_it_is_the_hosts() {
        assert_eq!(measure(&[]), (None, vec![]));
        let unlimited = [
            MEMINFO,
            VERSION_TWO,
            ("proc/self/cgroup", "0::/a/b\n"),
            ("cg/a/b/memory.max", "max\n"),
            ("cg/a/memory.max", "99999999\n"),
        ];
        assert_eq!(measure(&unlimited), (Some(HOST.total), vec![HOST]));
    }

    #[test]
    fn an_ancestors_limit_counts_and_caches_are_available() {
        let (total, bounds) = measure(&[
            MEMINFO,
            VERSION_TWO,
            ("proc/self/cgroup", "0::/a.slice/b.service\n"),
            ("cg/a.slice/b.service/memory.max", "9000\n"),
            ("cg/a.slice/b.service/memory.current", "100\n"),
            ("cg/a.slice/memory.max", "5000\n"),
            ("cg/a.slice/memory.current", "4900\n"),
            (
                "cg/a.slice/memory.stat",
                "file 4000\ninactive_file 1000\nactive_file 200\nslab_reclaimable 30\n",
            ),
            ("cg/other.slice/memory.max", "1\n"),
        ]);
        assert_eq!(total, Some(5000));
        let available: Vec<_> = bounds.iter().map(|bound| bound.available).collect();
        assert_eq!(available, [8900, 1330, HOST.available]);
    }

    #[test]
    fn a_container_finds_its_limit_at_the_top_of_its_mount() {
        let limit = ("cg/memory.max", "5000\n");
        let inside = ("proc/self/cgroup", "0::/\n");
        assert_eq!(
            measure(&[MEMINFO, VERSION_TWO, inside, limit]).0,
            Some(5000)
        );
        let outside = ("proc/self/cgroup", "0::/../other\n");
        assert_eq!(
            measure(&[MEMINFO, VERSION_TWO, outside, limit]).1,
            vec![HOST]
        );
    }

    #[test]
    fn version_one_is_read_where_only_a_part_of_it_is_mounted() {
        let mounts = "2 1 0:2 /pod\\134x2d1 /cg/cpu rw - cgroup cgroup rw,cpu\n\
                      3 1 0:3 /pod\\134x2d1 /cg/memory rw - cgroup cgroup rw,memory\n";
        let statistics = "hierarchical_memory_limit 5000\ntotal_inactive_file 1000\n";
        let (total, bounds) = measure(&[
            MEMINFO,
            ("proc/self/mountinfo", mounts),
            (
                "proc/self/cgroup",
                "2:cpu:/pod\\x2d1/b\n1:memory:/pod\\x2d1/a\n0::/\n",
            ),
            ("cg/memory/a/memory.limit_in_bytes", "4000\n"),
            ("cg/memory/b/memory.limit_in_bytes", "1\n"),
            ("cg/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cg/memory/memory.stat", statistics),
            ("cg/memory/memory.usage_in_bytes", "4500\n"),
            ("cg/memory/memory.kmem.usage_in_bytes", "20\n"),
        ]);
        assert_eq!(total, Some(4000));
        let parent = Bound {
            total: 5000,
            available: 1520,
        };
        assert_eq!(bounds[1..], [parent, HOST]);
    }
}
