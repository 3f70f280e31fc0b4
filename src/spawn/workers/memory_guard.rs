//! Bounds the memory of all commands together, which their own limits do not.
//!
//! While any command runs, a thread reads how much memory is left, more often the less there is.
//! Only when that falls into a reserve does it measure the commands, and have the largest stopped.
//! Otherwise the kernel would choose, and in a container it may kill the server too.

use std::{
    future, io,
    num::NonZero,
    sync::{Arc, Weak},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::process::Pid;
use tokio::sync::oneshot;

use crate::{
    command::MIB,
    memory::{Bound, Gauge},
    worker::{meter, process::Process, tree::Scanner},
};

const SMALLEST_RESERVE: u64 = 64 * MIB;
const LARGEST_RESERVE: u64 = 512 * MIB;
/// Counting more would have a small container on a large host read its memory without pause.
const MAX_GROWING_CORES: usize = 8;

pub struct MemoryGuard {
    running: Arc<Mutex<Running>>,
    thread: Thread,
}

#[derive(Default)]
struct Running {
    commands: FxHashMap<CommandId, Entry>,
    next_id: CommandId,
}

/// A worker's pid would not do, since its next command has the same.
type CommandId = u64;

struct Entry {
    worker: Pid,
    /// Takes the bytes that the command holds. `None` once it has been chosen.
    stop: Option<oneshot::Sender<u64>>,
}

/// A command that the guard may choose, until this is dropped.
pub struct Guarded<'a> {
    guard: &'a MemoryGuard,
    id: CommandId,
    stop: oneshot::Receiver<u64>,
}

impl MemoryGuard {
    pub fn start() -> io::Result<Self> {
        let running = Arc::default();
        let in_thread = Arc::downgrade(&running);
        let name = "terminald-memory".to_owned();
        let builder = thread::Builder::new().name(name);
        let handle = builder.spawn(move || guard_memory(&in_thread))?;
        Ok(Self {
            running,
            thread: handle.thread().clone(),
        })
    }

    pub fn watch(&self, worker: Pid) -> Guarded<'_> {
        let (sender, stop) = oneshot::channel();
        let mut running = self.running.lock();
        let id = running.next_id;
        running.next_id += 1;
        let entry = Entry {
            worker,
            stop: Some(sender),
        };
        running.commands.insert(id, entry);
        drop(running);
        // This makes no system call unless the thread is parked.
        self.thread.unpark();
        Guarded {
            guard: self,
            id,
            stop,
        }
    }
}

impl Drop for MemoryGuard {
    fn drop(&mut self) {
        self.thread.unpark();
    }
}

impl Guarded<'_> {
    /// Ready once, if the command must be stopped, with the bytes that it holds. Cancel-safe.
    pub async fn chosen(&mut self) -> u64 {
        if !self.stop.is_terminated()
            && let Ok(held_bytes) = (&mut self.stop).await
        {
            return held_bytes;
        }
        future::pending().await
    }
}

impl Drop for Guarded<'_> {
    fn drop(&mut self) {
        self.guard.running.lock().commands.remove(&self.id);
    }
}

fn guard_memory(running: &Weak<Mutex<Running>>) {
    let mut watcher = Watcher::new();
    let mut pause = meter::SHORTEST_INTERVAL;
    loop {
        thread::sleep(pause);
        let Some(running) = running.upgrade() else {
            return;
        };
        if running.lock().commands.is_empty() {
            drop(running);
            thread::park();
            // The pause before the first reading leaves a short command the machine to itself.
            pause = meter::SHORTEST_INTERVAL;
        } else {
            pause = watcher.check(&running);
        }
    }
}

struct Watcher {
    gauge: Option<Gauge>,
    scanner: Scanner,
    /// How fast all commands together can grow.
    bytes_per_second: f64,
    available_at_last_stop: u64,
}

impl Watcher {
    fn new() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            gauge: Gauge::of_this_process(),
            scanner: Scanner::default(),
            bytes_per_second: meter::BYTES_PER_SECOND * cores.min(MAX_GROWING_CORES) as f64,
            available_at_last_stop: 0,
        }
    }

    /// Returns the time until the next check.
    fn check(&mut self, running: &Mutex<Running>) -> Duration {
        // Asked before memory is read, or a reading from before its end could cost another command.
        let is_stopping = running.lock().is_stopping_one();
        let Some(bound) = self.tightest_bound() else {
            return meter::interval(f64::MAX, Duration::ZERO);
        };
        let mut fruitless_work = Duration::ZERO;
        if must_act(bound, is_stopping.then_some(self.available_at_last_stop)) {
            let begun = Instant::now();
            let candidates = running.lock().candidates();
            let sizes = self.measure(&candidates);
            match choose(&sizes, bound) {
                Some(largest) => self.stop_if_still_short(running, largest),
                None => fruitless_work = begun.elapsed(),
            }
        }
        let headroom = bound.available.saturating_sub(reserve(bound));
        meter::interval(headroom as f64 / self.bytes_per_second, fruitless_work)
    }

    fn tightest_bound(&self) -> Option<Bound> {
        let headroom = |bound: &Bound| i128::from(bound.available) - i128::from(reserve(*bound));
        self.gauge
            .as_ref()?
            .bounds()
            .into_iter()
            .min_by_key(headroom)
    }

    /// `candidates` are commands by their workers.
    fn measure(&mut self, candidates: &FxHashMap<Pid, CommandId>) -> Vec<Size> {
        let is_candidate = |child: &Process| candidates.contains_key(&child.pid);
        let mut owners = candidates.clone();
        let mut trees: FxHashMap<CommandId, Vec<Process>> = FxHashMap::default();
        for process in self.scanner.descendants(is_candidate) {
            // A worker's own parent is the server, so it is left out.
            if let Some(&id) = process.parent.and_then(|parent| owners.get(&parent)) {
                owners.insert(process.pid, id);
                trees.entry(id).or_default().push(process);
            }
        }
        let size = |(id, tree): (CommandId, Vec<Process>)| Size {
            id,
            bytes: held_by(&tree),
        };
        trees.into_iter().map(size).collect()
    }

    /// Measuring takes time, in which a large command may have ended by itself.
    fn stop_if_still_short(&mut self, running: &Mutex<Running>, largest: Size) {
        let Some(bound) = self.tightest_bound().filter(|&bound| is_short(bound)) else {
            return;
        };
        let Some(stop) = running.lock().take_stop(largest.id) else {
            return;
        };
        _ = stop.send(largest.bytes);
        self.available_at_last_stop = bound.available;
        tracing::warn!(
            available_mib = bound.available / MIB,
            total_mib = bound.total / MIB,
            command_mib = largest.bytes / MIB,
            "memory is short; stopping the largest command"
        );
    }
}

impl Running {
    fn is_stopping_one(&self) -> bool {
        self.commands.values().any(|entry| entry.stop.is_none())
    }

    fn candidates(&self) -> FxHashMap<Pid, CommandId> {
        let commands = self.commands.iter();
        let not_chosen = commands.filter(|(_, entry)| entry.stop.is_some());
        not_chosen.map(|(&id, entry)| (entry.worker, id)).collect()
    }

    fn take_stop(&mut self, id: CommandId) -> Option<oneshot::Sender<u64>> {
        self.commands.get_mut(&id)?.stop.take()
    }
}

#[derive(Clone, Copy)]
struct Size {
    id: CommandId,
    bytes: u64,
}

fn held_by(tree: &[Process]) -> u64 {
    let upper_bounds: Vec<_> = tree.iter().map(Process::held_bytes_at_most).collect();
    let sum: u64 = upper_bounds.iter().sum();
    // If one process has most of it, little was counted twice. That spares a walk of the page
    // tables, which is slowest just when there is least time.
    if upper_bounds.iter().any(|&bytes| bytes >= sum / 8 * 7) {
        sum
    } else {
        tree.iter().map(Process::held_bytes).sum()
    }
}

/// What is kept free, for the server and for growth between two readings.
fn reserve(bound: Bound) -> u64 {
    let usual = (bound.total / 16).clamp(SMALLEST_RESERVE, LARGEST_RESERVE);
    usual.min(bound.total / 4)
}

fn is_short(bound: Bound) -> bool {
    bound.available < reserve(bound)
}

/// `pending_stop` is what was available when a command was chosen that has not ended yet.
fn must_act(bound: Bound, pending_stop: Option<u64>) -> bool {
    match pending_stop {
        // Its memory is on the way, unless the others take it faster than it comes.
        Some(available_then) => bound.available < available_then / 2,
        None => is_short(bound),
    }
}

/// The largest command, unless all of them hold so little that the shortage is someone else's.
fn choose(sizes: &[Size], bound: Bound) -> Option<Size> {
    let held: u64 = sizes.iter().map(|size| size.bytes).sum();
    if held < reserve(bound) / 2 {
        return None;
    }
    sizes.iter().copied().max_by_key(|size| size.bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its reserve is 256 MiB.
    fn four_gib_with(available_mib: u64) -> Bound {
        Bound {
            total: 4096 * MIB,
            available: available_mib * MIB,
        }
    }

    fn chosen_among(mebibytes: &[u64]) -> Option<u64> {
        let size = |(id, mib): (u64, &u64)| Size {
            id,
            bytes: mib * MIB,
        };
        let sizes: Vec<_> = (0..).zip(mebibytes).map(size).collect();
        choose(&sizes, four_gib_with(10)).map(|size| size.bytes / MIB)
    }

    #[test]
    fn the_reserve_is_a_sixteenth_within_bounds() {
        for (total, expected) in [(128, 32), (512, 64), (4096, 256), (65536, 512)] {
            let bound = Bound {
                total: total * MIB,
                available: 0,
            };
            assert_eq!(reserve(bound), expected * MIB);
        }
    }

    #[test]
    fn a_second_command_is_stopped_early_only_if_memory_keeps_falling() {
        assert!(!must_act(four_gib_with(256), None));
        assert!(must_act(four_gib_with(255), None));
        assert!(!must_act(four_gib_with(100), Some(200 * MIB)));
        assert!(must_act(four_gib_with(99), Some(200 * MIB)));
    }

    #[test]
    fn the_largest_is_chosen_unless_all_together_hold_little() {
        assert_eq!(chosen_among(&[5, 900, 300]), Some(900));
        assert_eq!(chosen_among(&[20; 100]), Some(20));
        assert_eq!(chosen_among(&[100, 27]), None);
        assert_eq!(chosen_among(&[]), None);
    }
}
