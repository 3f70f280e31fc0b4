//! What `/proc` says about a server and its commands.

use std::{fs, path::Path};

use rustix::process::{Pid, Signal};

use super::{Server, Setup};

fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The number in one line of `/proc/PID/status`.
pub fn status_field(pid: u32, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let prefix = format!("{name}:");
    let value = status.lines().find_map(|line| line.strip_prefix(&prefix))?;
    value.split_whitespace().next()?.parse().ok()
}

pub fn children_of(parent: u32) -> Vec<u32> {
    all()
        .filter(|&pid| status_field(pid, "PPid") == Some(parent.into()))
        .collect()
}

/// Every process whose directory is in `folder`, whoever its parent is by now.
pub fn processes_in(folder: &Path) -> Vec<u32> {
    let is_inside = |pid: &u32| {
        let directory = fs::read_link(format!("/proc/{pid}/cwd"));
        directory.is_ok_and(|directory| directory.starts_with(folder))
    };
    all().filter(is_inside).collect()
}

/// Zero for a process that is gone.
pub fn descriptors_of(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count)
}

/// Only for a process that the test started, or that its server did.
pub fn signal(pid: u32, signal: Signal) {
    assert!(pid > 1);
    _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

impl Setup {
    /// Starts the server as root of a user and a mount namespace of its own, after a shell line.
    pub fn in_mount_namespace(self, line: &str) -> Self {
        let script = format!("{line} && exec \"$@\"");
        self.through(&[
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            &script,
            "-",
        ])
    }
}

impl Server {
    /// Zombies included.
    pub fn workers(&self) -> Vec<u32> {
        children_of(self.pid)
    }

    pub fn commands(&self) -> Vec<u32> {
        processes_in(&self.path("workspace"))
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid))
            .unwrap()
            .count()
    }

    pub fn peak_memory_mib(&self) -> u64 {
        status_field(self.pid, "VmHWM").unwrap() >> 10
    }
}
