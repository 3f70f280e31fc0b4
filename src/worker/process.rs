//! One process as `/proc` shows it: what it uses, and how to signal it and no other.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
    str::FromStr,
    time::Duration,
};

use rustix::{
    param,
    process::{Pid, Signal},
};

use crate::memory;

/// The numbers of fields in proc_pid_stat(5).
mod field {
    pub const STATE: usize = 3;
    pub const PARENT: usize = 4;
    pub const GROUP: usize = 5;
    pub const CHILDREN_PAGE_FAULTS: usize = 11;
    /// In user and system mode: its own, then its reaped children's.
    pub const TIMES: [usize; 4] = [14, 15, 16, 17];
    pub const THREADS: usize = 20;
    pub const START_TIME: usize = 22;
    pub const RESIDENT_PAGES: usize = 24;
    pub const IGNORED_SIGNALS: usize = 33;
}

/// The fields of a `stat` file from the state on.
struct Fields<'a>(Vec<&'a str>);

impl Fields<'_> {
    fn get<T: FromStr>(&self, number: usize) -> Option<T> {
        self.0.get(number - field::STATE)?.parse().ok()
    }

    fn pid(&self, number: usize) -> Option<Pid> {
        Pid::from_raw(self.get::<i32>(number)?.max(0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    group: Option<Pid>,
    state: char,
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
        let mut process = Self::parse(pid, format!("/proc/{pid}/stat"))?;
        // Once its first thread has exited, a process looks like an empty zombie, and only the
        // others show it as it is.
        if process.is_zombie()
            && process.threads > 1
            && let Some(thread) = Self::live_thread(pid)
        {
            process.state = thread.state;
            process.resident_bytes = thread.resident_bytes;
        }
        Some(process)
    }

    fn live_thread(pid: Pid) -> Option<Self> {
        let entries = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
        let mut threads = entries.filter_map(|entry| Self::parse(pid, entry.path().join("stat")));
        threads.find(|thread| !thread.is_zombie())
    }

    fn parse(pid: Pid, stat: impl AsRef<Path>) -> Option<Self> {
        let mut buffer = [0; 1024];
        let length = File::open(stat).ok()?.read(&mut buffer).ok()?;
        // The name before these fields is the process's to choose, and may hold anything.
        let after_name = memchr::memrchr(b')', &buffer[..length])? + 1;
        let text = str::from_utf8(&buffer[after_name..length]).ok()?;
        let fields = Fields(text.split_ascii_whitespace().collect());

        let mut ticks = 0;
        for number in field::TIMES {
            ticks += fields.get::<u64>(number)?;
        }
        let resident_pages: u64 = fields.get(field::RESIDENT_PAGES)?;
        let ignored_signals: u64 = fields.get(field::IGNORED_SIGNALS)?;
        Some(Self {
            pid,
            parent: fields.pid(field::PARENT),
            group: fields.pid(field::GROUP),
            state: fields.get(field::STATE)?,
            start_time: fields.get(field::START_TIME)?,
            processor_time: Duration::from_millis(ticks * 1000 / param::clock_ticks_per_second()),
            resident_bytes: resident_pages * param::page_size() as u64,
            threads: fields.get(field::THREADS)?,
            ignores_children: ignored_signals & (1 << (libc::SIGCHLD - 1)) != 0,
            has_reaped_children: fields.get::<u64>(field::CHILDREN_PAGE_FAULTS)? > 0,
        })
    }

    pub fn is_zombie(&self) -> bool {
        self.state == 'Z'
    }

    /// Whether it is running, or waits only for a core or a disk.
    pub fn is_busy(&self) -> bool {
        matches!(self.state, 'R' | 'D')
    }

    /// Resident memory with shared pages divided among their users, and without files, whose pages
    /// the kernel can take back. Slow, as the kernel walks the page tables.
    pub fn held_bytes(&self) -> u64 {
        self.sum_in("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"])
    }

    /// As [`Self::held_bytes`], but quick, and with shared pages counted in full.
    pub fn held_bytes_at_most(&self) -> u64 {
        self.sum_in("status", ["RssAnon:", "RssShmem:"])
    }

    fn sum_in(&self, file: &str, lines: [&str; 2]) -> u64 {
        let table = fs::read(format!("/proc/{}/{file}", self.pid)).unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        match lines.map(|name| memory::number_after(&table, name)) {
            [Some(private_kib), Some(shared_kib)] => (private_kib + shared_kib) * 1024,
            // One that has ended since it was seen holds nothing. One that hides its maps is
            // charged all that is resident.
            _ => Self::read(self.pid).map_or(0, |now| now.resident_bytes),
        }
    }

    /// Signals it, unless its pid has passed to another process.
    pub fn signal(&self, signal: Signal) {
        let is_same = Self::read(self.pid).is_some_and(|now| now.start_time == self.start_time);
        if is_same && !self.pid.is_init() {
            _ = rustix::process::kill_process(self.pid, signal);
        }
    }

    /// Kills it and, if it is our child, its group: that is one step for the kernel, so no fork can
    /// outrun it.
    ///
    /// Only we can reap our child, so its group id cannot have been reused. And a command has a
    /// session of its own, so it cannot have joined anyone else's group.
    pub fn kill(&self) {
        let this = rustix::process::getpid();
        if self.parent == Some(this)
            && let Some(group) = self.group
            && !group.is_init()
            && Self::read(this).is_some_and(|this| this.group != Some(group))
        {
            _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
        self.signal(Signal::KILL);
    }
}
