//! Finds, measures and signals the descendants of this process.
//!
//! The caller is a child subreaper, so a process that detaches is adopted and stays a descendant. Following parent ids
//! therefore finds every process of a command, and no other.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::DirEntryExt,
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use rustc_hash::FxHashMap;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

/// One process, as `/proc/PID/stat` showed it.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    group: Option<Pid>,
    state: u8,
    /// In clock ticks since boot. With the pid, it names a process for good.
    pub start_time: u64,
    /// Its own, and that of the children that it has reaped.
    pub processor_time: Duration,
    pub resident_bytes: u64,
    pub threads: u32,
    pub has_reaped_children: bool,
    /// The kernel then reaps its children itself, and adds their time to nobody's.
    pub ignores_children: bool,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        let mut process = Self::parse(pid, format!("/proc/{pid}/stat").into())?;
        // Once its first thread has exited, a process looks like an empty zombie, and only the others show it as it is.
        if process.is_zombie() && process.threads > 1 {
            let threads = fs::read_dir(format!("/proc/{pid}/task"))
                .into_iter()
                .flatten()
                .flatten();
            if let Some(live) = threads
                .filter_map(|it| Self::parse(pid, it.path().join("stat")))
                .find(|it| !it.is_zombie())
            {
                (process.state, process.resident_bytes) = (live.state, live.resident_bytes);
            }
        }
        Some(process)
    }

    fn parse(pid: Pid, stat: PathBuf) -> Option<Self> {
        let mut buffer = [0; 1024];
        let length = File::open(stat).ok()?.read(&mut buffer).ok()?;
        // The name before these fields is the process's to choose, and may hold anything.
        let after_name = memchr::memrchr(b')', &buffer[..length])? + 1;
        let fields: Vec<_> = str::from_utf8(&buffer[after_name..length])
            .ok()?
            .split_ascii_whitespace()
            .collect();
        // By their numbers in proc_pid_stat(5).
        fn field<T: FromStr>(fields: &[&str], number: usize) -> Option<T> {
            fields.get(number - 3)?.parse().ok()
        }
        let pid_in = |number| Pid::from_raw(field::<i32>(&fields, number)?.max(0));
        let ticks = (14..=17)
            .map(|number| field::<u64>(&fields, number))
            .sum::<Option<u64>>()?;
        Some(Self {
            pid,
            parent: pid_in(4),
            group: pid_in(5),
            state: *fields.first()?.as_bytes().first()?,
            start_time: field(&fields, 22)?,
            processor_time: Duration::from_millis(
                ticks * 1000 / rustix::param::clock_ticks_per_second(),
            ),
            resident_bytes: field::<u64>(&fields, 24)? * rustix::param::page_size() as u64,
            threads: field(&fields, 20)?,
            ignores_children: field::<u64>(&fields, 33)? & (1 << (libc::SIGCHLD - 1)) != 0,
            has_reaped_children: field::<u64>(&fields, 11)? > 0,
        })
    }

    pub fn is_zombie(&self) -> bool {
        self.state == b'Z'
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.state, b'R' | b'D')
    }

    /// Resident memory with shared pages divided among their users, and without files, whose pages the kernel can
    /// take back. Slow, as the kernel walks the page tables.
    pub fn held_bytes(&self) -> u64 {
        let rollup =
            fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid)).unwrap_or_default();
        let kib = |name| {
            rollup.lines().find_map(|line| {
                line.strip_prefix(name)?
                    .split_whitespace()
                    .next()?
                    .parse::<u64>()
                    .ok()
            })
        };
        let held: Option<u64> = ["Pss_Anon:", "Pss_Shmem:"].into_iter().map(kib).sum();
        // One that has ended since it was seen holds nothing; one that hides its maps is taken at its word.
        held.map_or_else(
            || Self::read(self.pid).map_or(0, |now| now.resident_bytes),
            |kib| kib * 1024,
        )
    }

    /// Signals it, unless its pid has passed to another process.
    pub fn signal(&self, signal: Signal) {
        if !self.pid.is_init()
            && Self::read(self.pid).is_some_and(|now| now.start_time == self.start_time)
        {
            _ = rustix::process::kill_process(self.pid, signal);
        }
    }

    /// Kills it and, if it is our child, its group: that is one step for the kernel, so no fork can outrun it.
    ///
    /// Only we can reap our child, so its group id cannot have been reused. And a command has a session of its own,
    /// so it cannot have joined anyone else's group.
    pub fn kill(&self) {
        let this = rustix::process::getpid();
        if self.parent == Some(this)
            && let Some(group) = self.group.filter(|group| !group.is_init())
            && Self::read(this).is_some_and(|this| this.group != Some(group))
        {
            _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
        self.signal(Signal::KILL);
    }
}

/// Scans `/proc`, and remembers who is no descendant so as to read each stranger only once.
#[derive(Default)]
pub struct Scanner {
    /// Each with the inode number of its `/proc` entry, which changes if the pid is reused.
    strangers: FxHashMap<Pid, u64>,
    mark: Option<u64>,
}

impl Scanner {
    /// If every descendant is sure to have `mark`, the others' files need not be read at all, which is most of the cost.
    pub fn only_marked(mark: Option<u64>) -> Self {
        Self {
            mark,
            ..Self::default()
        }
    }

    /// Every descendant, zombies included, except in the subtrees of the children that `is_ours` turns down.
    pub fn descendants(&mut self, is_ours: impl Fn(&Process) -> bool) -> Vec<Process> {
        let this = rustix::process::getpid();
        let known = std::mem::take(&mut self.strangers);
        let mut children: FxHashMap<Option<Pid>, Vec<(Process, u64)>> = FxHashMap::default();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let pid = entry
                .file_name()
                .to_str()
                .and_then(|name| Pid::from_raw(name.parse().ok()?));
            let Some(pid) = pid.filter(|&pid| pid != this) else {
                continue;
            };
            if known.get(&pid) == Some(&entry.ino())
                || (self.mark.is_some() && super::mark::of(pid) != self.mark)
            {
                self.strangers.insert(pid, entry.ino());
            } else if let Some(process) = Process::read(pid) {
                children
                    .entry(process.parent)
                    .or_default()
                    .push((process, entry.ino()));
            }
        }

        let mut ours = children.remove(&Some(this)).unwrap_or_default();
        ours.retain(|(child, _)| is_ours(child));
        add_descendants(&mut ours, &mut children);

        // One whose parent vanished during the scan is neither, and is read again next time.
        let roots = self.strangers.keys().copied().map(Some).chain([None]);
        let mut strangers = roots
            .filter_map(|parent| children.remove(&parent))
            .flatten()
            .collect();
        add_descendants(&mut strangers, &mut children);
        self.strangers.extend(
            strangers
                .into_iter()
                .map(|(process, inode)| (process.pid, inode)),
        );
        ours.into_iter().map(|(process, _)| process).collect()
    }
}

/// Finds our children without `/proc`, which with `hidepid` leaves out programs such as `ssh-agent`. It asks about
/// every pid from `first` on, so it is a last resort.
pub fn children_from(first: Pid) -> impl Iterator<Item = Pid> {
    const PID_LIMIT: i32 = 1 << 22;
    let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let pids = (first.as_raw_pid()..PID_LIMIT)
        .chain(2..first.as_raw_pid())
        .filter_map(Pid::from_raw);
    pids.filter(move |&pid| rustix::process::waitid(WaitId::Pid(pid), look).is_ok())
}

fn add_descendants(
    found: &mut Vec<(Process, u64)>,
    children: &mut FxHashMap<Option<Pid>, Vec<(Process, u64)>>,
) {
    let mut next = 0;
    while let Some((parent, _)) = found.get(next) {
        found.extend(children.remove(&Some(parent.pid)).unwrap_or_default());
        next += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_found_without_proc_and_is_not_reaped() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let pid = Pid::from_child(&child);
        assert_eq!(
            children_from(Pid::from_raw(pid.as_raw_pid() - 1).unwrap()).next(),
            Some(pid)
        );
        assert!(child.wait().unwrap().success());
    }
}
