//! The server as a child subreaper: it starts workers, reaps all of its children, also as PID 1,
//! and cleans up after a dead worker.
//!
//! One thread does all of that. So a pid that it knows as a worker's is always still ours, and the
//! runtime waits neither for the binary to be loaded nor for `/proc`.

use std::{
    io,
    process::Command,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustc_hash::FxHashSet;
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use crate::worker::{mark, process::Process, tree::Scanner};

const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(3);
const RESCAN_INTERVAL: Duration = Duration::from_millis(2);

type Task = Box<dyn FnOnce(&mut Children) + Send>;

#[derive(Clone)]
pub struct Reaper {
    tasks: mpsc::Sender<Task>,
}

impl Reaper {
    pub fn start() -> io::Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let mut child_signals = signal(SignalKind::child())?;
        let (tasks, queue) = mpsc::channel::<Task>();
        let serve = move || {
            let mut children = Children::default();
            for task in queue {
                task(&mut children);
            }
        };
        let name = "terminald-reap".to_owned();
        thread::Builder::new().name(name).spawn(serve)?;

        let reaper = Self { tasks };
        let in_task = reaper.clone();
        tokio::spawn(async move {
            while child_signals.recv().await.is_some() {
                _ = in_task.on_thread(Children::reap).await;
            }
        });
        Ok(reaper)
    }

    pub async fn spawn_worker(&self, command: Command) -> io::Result<Pid> {
        self.on_thread(|children| children.spawn_worker(command))
            .await?
    }

    /// Kills a failed worker and what it leaves behind. Returns how many processes it left.
    pub async fn kill_with_orphans(&self, worker: Pid) -> u32 {
        let kill_worker = move |children: &mut Children| children.kill_worker(worker);
        _ = self.on_thread(kill_worker).await;

        let give_up = Instant::now() + CLEAN_UP_PATIENCE;
        let mut killed = FxHashSet::default();
        let kill_orphans = move |children: &mut Children| children.kill_orphans_of(worker);
        while Instant::now() < give_up {
            let Ok(Sweep::Unfinished { killed: more }) = self.on_thread(kill_orphans).await else {
                break;
            };
            killed.extend(more);
            tokio::time::sleep(RESCAN_INTERVAL).await;
        }
        killed.len() as u32
    }

    /// Fails only if the thread has panicked.
    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Children) -> T + Send + 'static,
    ) -> io::Result<T> {
        let (sender, answer) = oneshot::channel();
        let task = move |children: &mut Children| {
            let result = work(children);
            _ = sender.send(result);
        };
        _ = self.tasks.send(Box::new(task));
        answer.await.map_err(io::Error::other)
    }
}

#[derive(Default)]
struct Children {
    /// Those that are not yet reaped.
    workers: FxHashSet<Pid>,
    scanner: Scanner,
}

enum Sweep {
    NothingLeft,
    Unfinished { killed: Vec<Pid> },
}

impl Children {
    fn spawn_worker(&mut self, mut command: Command) -> io::Result<Pid> {
        let pid = Pid::from_child(&command.spawn()?);
        self.workers.insert(pid);
        Ok(pid)
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, _status))) = process::wait(WaitOptions::NOHANG) {
            self.workers.remove(&pid);
        }
    }

    fn kill_worker(&self, worker: Pid) {
        if self.workers.contains(&worker) {
            _ = process::kill_process(worker, Signal::KILL);
        }
    }

    fn kill_orphans_of(&mut self, worker: Pid) -> Sweep {
        // Its children are ours only once it has ended.
        let has_ended = !self.workers.contains(&worker);
        let server_start = Process::read(process::getpid()).map_or(0, |server| server.start_time);
        // A container's `exec` sessions and a start-up script's children are adopted too, and are
        // not ours to kill.
        let is_orphan = |child: &Process| {
            !self.workers.contains(&child.pid)
                && child.start_time >= server_start
                && mark::of(child.pid).is_some()
        };
        let orphans = self.scanner.descendants(is_orphan);
        if has_ended && orphans.is_empty() {
            return Sweep::NothingLeft;
        }
        let mut killed = Vec::new();
        for orphan in orphans {
            orphan.kill();
            if !orphan.is_zombie() {
                killed.push(orphan.pid);
            }
        }
        Sweep::Unfinished { killed }
    }
}
