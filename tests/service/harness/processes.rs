//! What `/proc` says about a server and its commands.

use std::fs;

use rustix::process::{Pid, Signal};

use super::Server;

fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The number in one line of `/proc/PID/status`.
pub fn status_field(pid: u32, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| {
        line.strip_prefix(name)?
            .strip_prefix(':')?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

pub fn children_of(parent: u32) -> Vec<u32> {
    all()
        .filter(|&pid| status_field(pid, "PPid") == Some(parent.into()))
        .collect()
}

/// Only for a process that the test started, or that its server did.
pub fn signal(pid: u32, signal: Signal) {
    assert!(pid > 1);
    _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

impl Server {
    /// Zombies included.
    pub fn workers(&self) -> Vec<u32> {
        children_of(self.pid)
    }

    /// Every process whose directory is in the workspace, whoever its parent is by now.
    pub fn commands(&self) -> Vec<u32> {
        let is_inside = |pid: &u32| {
            fs::read_link(format!("/proc/{pid}/cwd"))
                .is_ok_and(|it| it.starts_with(self.path("workspace")))
        };
        all().filter(is_inside).collect()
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
