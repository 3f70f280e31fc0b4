//! Finds the descendants of this process.
//!
//! The caller is a child subreaper, so a process that detaches is adopted and stays a descendant.
//! Following parent ids therefore finds every process of a command, and no other.

use std::{fs, mem, os::unix::fs::DirEntryExt};

use rustc_hash::FxHashMap;
use rustix::process::{Pid, WaitId, WaitIdOptions};

use super::{mark, process::Process};

/// Scans `/proc`, and remembers who is no descendant so as to read each stranger only once.
#[derive(Default)]
pub struct Scanner {
    /// Each with the inode number of its `/proc` entry, which changes if the pid is reused.
    strangers: FxHashMap<Pid, u64>,
    mark: Option<u64>,
}

struct Entry {
    process: Process,
    inode: u64,
}

/// Processes by their parent.
#[derive(Default)]
struct Families(FxHashMap<Option<Pid>, Vec<Entry>>);

impl Scanner {
    /// If every descendant is sure to have `mark`, the others' files need not be read at all, which
    /// is most of the cost.
    pub fn only_marked(mark: Option<u64>) -> Self {
        Self {
            mark,
            ..Self::default()
        }
    }

    /// Every descendant, zombies included, except in the subtrees of the children that `is_ours`
    /// turns down. A parent comes before its children.
    pub fn descendants(&mut self, is_ours: impl Fn(&Process) -> bool) -> Vec<Process> {
        let this = rustix::process::getpid();
        let mut families = self.read_all_but_strangers(this);

        let mut ours = families.take_children(Some(this));
        ours.retain(|child| is_ours(&child.process));
        families.move_descendants_into(&mut ours);

        // One whose parent vanished during the scan is neither, and is read again next time.
        let mut new_strangers = families.take_children(None);
        for &stranger in self.strangers.keys() {
            new_strangers.extend(families.take_children(Some(stranger)));
        }
        families.move_descendants_into(&mut new_strangers);
        for Entry { process, inode } in new_strangers {
            self.strangers.insert(process.pid, inode);
        }

        ours.into_iter().map(|entry| entry.process).collect()
    }

    /// Also forgets the strangers that have ended.
    fn read_all_but_strangers(&mut self, this: Pid) -> Families {
        let known = mem::take(&mut self.strangers);
        let mut families = Families::default();
        for (pid, inode) in list_processes() {
            if pid == this {
                continue;
            }
            if known.get(&pid) == Some(&inode) || self.lacks_mark(pid) {
                self.strangers.insert(pid, inode);
            } else if let Some(process) = Process::read(pid) {
                families.add(Entry { process, inode });
            }
        }
        families
    }

    fn lacks_mark(&self, pid: Pid) -> bool {
        self.mark.is_some() && mark::of(pid) != self.mark
    }
}

impl Families {
    fn add(&mut self, entry: Entry) {
        self.0.entry(entry.process.parent).or_default().push(entry);
    }

    fn take_children(&mut self, parent: Option<Pid>) -> Vec<Entry> {
        self.0.remove(&parent).unwrap_or_default()
    }

    fn move_descendants_into(&mut self, found: &mut Vec<Entry>) {
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            let children = self.take_children(Some(parent.process.pid));
            found.extend(children);
            next += 1;
        }
    }
}

/// Each with the inode number of its entry.
fn list_processes() -> impl Iterator<Item = (Pid, u64)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let number = entry.file_name().to_str()?.parse().ok()?;
        Some((Pid::from_raw(number)?, entry.ino()))
    })
}

/// Finds our children without `/proc`, which with `hidepid` leaves out programs such as
/// `ssh-agent`. It asks about every pid from `first` on, so it is a last resort.
pub fn children_from(first: Pid) -> impl Iterator<Item = Pid> {
    const PID_LIMIT: i32 = 1 << 22;
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let first = first.as_raw_pid();
    let numbers = (first..PID_LIMIT).chain(2..first);
    numbers
        .filter_map(Pid::from_raw)
        .filter(move |&pid| rustix::process::waitid(WaitId::Pid(pid), only_look).is_ok())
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
