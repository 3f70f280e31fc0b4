//! The server as a child subreaper: it reaps all of its children, also as PID 1, and cleans up after a dead worker.

use std::{
    io,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

use crate::worker::{
    mark,
    tree::{Process, Scanner},
};

const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(3);
const RESCAN_INTERVAL: Duration = Duration::from_millis(2);

pub struct Reaper {
    /// The workers that are not yet reaped. The lock is held to spawn, reap or signal, so a pid here is always ours.
    workers: Mutex<FxHashSet<Pid>>,
}

impl Reaper {
    pub fn start() -> io::Result<Arc<Self>> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let mut child_signals = signal(SignalKind::child())?;
        let reaper = Arc::new(Self {
            workers: Mutex::default(),
        });
        let in_task = reaper.clone();
        tokio::spawn(async move {
            while child_signals.recv().await.is_some() {
                let mut workers = in_task.workers.lock();
                while let Ok(Some((pid, _))) = process::wait(WaitOptions::NOHANG) {
                    workers.remove(&pid);
                }
            }
        });
        Ok(reaper)
    }

    pub fn spawn_worker(&self, mut command: Command) -> io::Result<Pid> {
        let mut workers = self.workers.lock();
        let pid = Pid::from_child(&command.spawn()?);
        workers.insert(pid);
        Ok(pid)
    }

    pub fn kill_worker(&self, pid: Pid) {
        if let workers = self.workers.lock()
            && workers.contains(&pid)
        {
            _ = process::kill_process(pid, Signal::KILL);
        }
    }

    /// Kills what a dead worker left behind, and returns how many processes that was.
    pub async fn clean_up_after(self: &Arc<Self>, worker: Pid) -> u32 {
        let reaper = self.clone();
        tokio::task::spawn_blocking(move || reaper.kill_orphans(worker))
            .await
            .unwrap_or(0)
    }

    fn kill_orphans(&self, worker: Pid) -> u32 {
        let give_up = Instant::now() + CLEAN_UP_PATIENCE;
        let born = Process::read(process::getpid()).map_or(0, |server| server.start_time);
        let (mut scanner, mut killed) = (Scanner::default(), FxHashSet::default());
        while Instant::now() < give_up {
            let workers = self.workers.lock();
            // Its children are ours only once it has ended.
            let adopted = !workers.contains(&worker);
            // A container's `exec` sessions and a start-up script's children are adopted too, and are not ours to kill.
            let orphans = scanner.descendants(|it| {
                !workers.contains(&it.pid) && it.start_time >= born && mark::of(it.pid).is_some()
            });
            orphans.iter().for_each(Process::kill);
            drop(workers);
            killed.extend(orphans.iter().filter(|it| !it.is_zombie()).map(|it| it.pid));
            if adopted && orphans.is_empty() {
                break;
            }
            std::thread::sleep(RESCAN_INTERVAL);
        }
        killed.len() as u32
    }
}
