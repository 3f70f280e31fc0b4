//! The life of one command in a worker. Exit, time-out, limit, stop and a dead server all end in
//! [`Supervisor::stop`], which returns when the worker has no child left, or has one that not even
//! KILL ends.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    time::{Duration, Instant, SystemTime},
};

use rustc_hash::FxHashSet;
use rustix::process::{Pid, Signal};

use super::{
    allowance::{Allowance, Look},
    census::{Census, Change},
    file_size,
    footprint::Footprint,
    link::{Event, Link},
    meter::Meter,
    process::Process,
    protocol::{Condition, Report},
    tree::{self, Scanner},
};
use crate::{
    command::{Command, Control, Exit, Outcome},
    sys::{self, Children, Reaped},
};

/// How long busy leftovers may go on, so that the `tee` of `exec > >(tee log)` can pass on the last
/// bytes.
const SETTLE_TIME: Duration = Duration::from_millis(200);
/// A password prompt throws away what was typed before it, so typing waits this long for a first
/// output.
const PROMPT_TIME: Duration = Duration::from_millis(250);
/// The grace when the caller is not waiting for those processes, or the server is gone.
const SHORT_GRACE: Duration = Duration::from_millis(100);
/// A process that KILL has not ended by then is stuck in the kernel.
const KILL_PATIENCE: Duration = Duration::from_secs(3);
const FIRST_RESCAN_INTERVAL: Duration = Duration::from_micros(200);
const RESCAN_INTERVAL: Duration = Duration::from_millis(10);
/// A shell's exit code when its child was killed for writing too large a file.
const CHILD_PASSED_FILE_SIZE: i32 = 128 + libc::SIGXFSZ;

/// Why a command may not run to its own end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Interruption {
    TimedOut,
    Stopped,
    Limit(Outcome),
    MemoryShortage,
}

/// What the worker waits for.
#[derive(Clone, Copy)]
enum Goal {
    FirstEnded,
    AllEnded,
}

pub struct Supervisor<'a> {
    link: &'a mut Link,
    footprint: &'a mut Footprint,
    command: &'a Command,
    census: Census<'a>,
    meter: Meter,
    started: Instant,
    /// Of the first process, once it has ended.
    status: Option<ExitStatus>,
    /// Whether the way that a process ended showed this.
    passed_file_size: bool,
    is_childless: bool,
    stopped: FxHashSet<Pid>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        link: &'a mut Link,
        scanner: &'a mut Scanner,
        footprint: &'a mut Footprint,
        command: &'a Command,
        first: Pid,
        started: Instant,
    ) -> Self {
        Self {
            link,
            footprint,
            command,
            census: Census::new(scanner, first),
            meter: Meter::new(command.limits, started),
            started,
            status: None,
            passed_file_size: false,
            is_childless: false,
            stopped: FxHashSet::default(),
        }
    }

    pub fn run(mut self) -> Report {
        let interruption = self.watch().err();
        self.stop(self.grace_after(interruption));
        let condition = if !self.is_childless {
            Condition::Stuck
        } else if self.footprint.has_grown() {
            Condition::Grown
        } else {
            Condition::Reusable
        };
        Report::Finished {
            result: Ok(self.exit(interruption)),
            condition,
        }
    }

    /// Returns when whatever is left of the command must be stopped.
    fn watch(&mut self) -> Result<(), Interruption> {
        let deadline = self.started + self.command.timeout;
        if self.command.terminal.is_some() {
            self.wait_for_prompt(deadline)?;
        }
        self.wait_or_time_out(Goal::FirstEnded, deadline)?;
        if !self.is_childless {
            self.settle(deadline)?;
        }
        if !self.is_childless
            && let Some(timeout) = self.command.keep_background
        {
            self.link.report(&Report::Detached(self.exit(None)), &[]);
            self.wait_or_time_out(Goal::AllEnded, Instant::now() + timeout)?;
        }
        Ok(())
    }

    fn wait_for_prompt(&mut self, deadline: Instant) -> Result<(), Interruption> {
        let just_started = Look {
            at: self.started,
            is_busy: true,
            processor_time: Duration::ZERO,
        };
        let mut allowance = Allowance::new(PROMPT_TIME, just_started);
        while !allowance.is_spent() && Instant::now() < deadline {
            self.wait(Goal::FirstEnded, Instant::now() + RESCAN_INTERVAL)?;
            if self.has_reached(Goal::FirstEnded) {
                break;
            }
            self.census.refresh();
            allowance.record(self.look());
        }
        // Processes that are kept in the background may still read the terminal.
        if !self.is_childless {
            self.link.report(&Report::PromptTimeOver, &[]);
        }
        Ok(())
    }

    /// Waits until the leftovers are all asleep or gone, or have had their time.
    fn settle(&mut self, deadline: Instant) -> Result<(), Interruption> {
        self.census.refresh();
        let mut allowance = Allowance::new(SETTLE_TIME, self.look());
        let mut pause = FIRST_RESCAN_INTERVAL;
        while !allowance.is_spent() && Instant::now() < deadline {
            self.wait(Goal::AllEnded, Instant::now() + pause)?;
            if self.is_childless {
                return Ok(());
            }
            // A scan is not one moment, and can miss work that passes between two processes.
            if self.census.refresh() == Change::None && !self.census.is_busy() {
                break;
            }
            allowance.record(self.look());
            pause = (pause * 2).min(RESCAN_INTERVAL);
        }
        self.check_limits()
    }

    fn look(&self) -> Look {
        Look {
            at: Instant::now(),
            is_busy: self.census.is_busy(),
            processor_time: self.census.processor_time(),
        }
    }

    fn wait_or_time_out(&mut self, goal: Goal, deadline: Instant) -> Result<(), Interruption> {
        self.wait(goal, deadline)?;
        if self.has_reached(goal) {
            Ok(())
        } else {
            Err(Interruption::TimedOut)
        }
    }

    /// Obeys the server and enforces the limits, until the goal is reached or the time has come.
    fn wait(&mut self, goal: Goal, until: Instant) -> Result<(), Interruption> {
        while !self.has_reached(goal) {
            let now = Instant::now();
            if now >= until {
                break;
            }
            if now >= self.meter.next_sample {
                self.check_limits()?;
            }
            match self.link.next_event(until.min(self.meter.next_sample)) {
                Event::Child => self.reap_all(),
                Event::Control(Control::Stop) | Event::Closed => return Err(Interruption::Stopped),
                Event::Control(Control::Signal(signal)) => {
                    for process in self.census.scan() {
                        process.signal(signal.into());
                    }
                }
                Event::MemoryShortage { held_bytes } => {
                    self.meter.note_memory(held_bytes);
                    return Err(Interruption::MemoryShortage);
                }
                Event::Control(Control::Resize(_)) | Event::Timeout => {}
            }
        }
        Ok(())
    }

    fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::FirstEnded => self.status.is_some(),
            Goal::AllEnded => self.is_childless,
        }
    }

    fn check_limits(&mut self) -> Result<(), Interruption> {
        match self.meter.sample(&mut self.census) {
            Some(limit) => Err(Interruption::Limit(limit)),
            None => Ok(()),
        }
    }

    fn grace_after(&self, interruption: Option<Interruption>) -> Duration {
        use Interruption::{Limit, MemoryShortage, Stopped, TimedOut};
        match interruption {
            Some(TimedOut | Stopped) if self.link.is_open() => self.command.grace,
            Some(TimedOut | Stopped) | None => SHORT_GRACE.min(self.command.grace),
            Some(Limit(_) | MemoryShortage) => Duration::ZERO,
        }
    }

    fn stop(&mut self, grace: Duration) {
        if !self.is_childless && !grace.is_zero() {
            self.ask_all_to_end();
            self.reap_until(Instant::now() + grace);
        }
        let give_up = Instant::now() + KILL_PATIENCE;
        while !self.is_childless && Instant::now() < give_up {
            let remaining = self.census.scan();
            if remaining.is_empty() {
                self.kill_hidden_children(give_up);
            }
            for process in remaining {
                self.count_as_stopped(&process);
                process.kill();
            }
            self.reap_until(Instant::now() + RESCAN_INTERVAL);
        }
    }

    fn ask_all_to_end(&mut self) {
        self.census.refresh();
        let processes: Vec<Process> = self.census.processes().copied().collect();
        for process in processes {
            self.count_as_stopped(&process);
            process.signal(Signal::TERM);
            if self.command.terminal.is_some() {
                // An interactive shell ignores TERM.
                process.signal(Signal::HUP);
            }
            // A suspended process handles nothing until it is resumed.
            process.signal(Signal::CONT);
        }
    }

    fn kill_hidden_children(&mut self, give_up: Instant) {
        for child in tree::children_from(self.census.first) {
            // Only we can reap it, so the pid is still its own.
            _ = rustix::process::kill_process(child, Signal::KILL);
            if child != self.census.first {
                self.stopped.insert(child);
            }
            self.reap_until(Instant::now() + RESCAN_INTERVAL);
            if self.is_childless || Instant::now() > give_up {
                return;
            }
        }
    }

    fn count_as_stopped(&mut self, process: &Process) {
        if !process.is_zombie() && process.pid != self.census.first {
            self.stopped.insert(process.pid);
        }
    }

    /// Returns early when no child is left, or when the machine cannot wait for its memory.
    fn reap_until(&mut self, deadline: Instant) {
        while !self.is_childless && Instant::now() < deadline {
            match self.link.next_event(deadline) {
                Event::Child => self.reap_all(),
                Event::MemoryShortage { .. } => return,
                Event::Control(_) | Event::Closed | Event::Timeout => {}
            }
        }
    }

    fn reap_all(&mut self) {
        loop {
            match sys::peek_child() {
                Children::Ended { pid, exit_code } => {
                    // A shell that had no child, as in `exit 153`, is not reporting one.
                    self.passed_file_size |= exit_code == Some(CHILD_PASSED_FILE_SIZE)
                        && Process::read(pid).is_some_and(|shell| shell.has_reaped_children);
                    let Ok(reaped) = sys::reap(pid) else { return };
                    self.account_for(pid, &reaped);
                }
                Children::Running => return,
                Children::None => {
                    self.is_childless = true;
                    return;
                }
            }
        }
    }

    fn account_for(&mut self, pid: Pid, reaped: &Reaped) {
        self.census.reaped_time += reaped.processor_time;
        self.passed_file_size |= reaped.status.signal() == Some(libc::SIGXFSZ);
        let mut peak_memory = reaped.peak_memory;
        if pid == self.census.first && self.status.is_none() {
            self.status = Some(reaped.status);
            self.passed_file_size |= self.failed_at_file_size(reaped);
            peak_memory = self.footprint.discount(peak_memory);
        }
        self.meter.note_memory(peak_memory);
    }

    fn failed_at_file_size(&self, first: &Reaped) -> bool {
        // Only a failure after that much writing is worth a search, so other commands pay nothing.
        first.status.code().is_some_and(|code| code != 0)
            && first.written_bytes >= self.command.limits.file_size_bytes
            && file_size::was_reached(self.command, SystemTime::now() - self.started.elapsed())
    }

    fn exit(&self, interruption: Option<Interruption>) -> Exit {
        let signal = self.status.and_then(|status| status.signal());
        let processor_time = self.census.reaped_time;
        let outcome = match interruption {
            Some(Interruption::TimedOut) => Outcome::TimedOut,
            Some(Interruption::Stopped) => Outcome::Stopped,
            Some(Interruption::Limit(limit)) => limit,
            Some(Interruption::MemoryShortage) => Outcome::MemoryLimit,
            None if self.passed_file_size => Outcome::FileSizeLimit,
            // Time that was used since the last sample still counts. The kernel's peak of memory
            // does not: it has files in it.
            None if self.meter.is_past_time_limit(processor_time) => Outcome::CpuLimit,
            None if signal.is_some() => Outcome::Signaled,
            None => Outcome::Exited,
        };
        Exit {
            outcome,
            code: self.status.and_then(|status| status.code()),
            signal,
            duration: self.started.elapsed(),
            processor_time,
            peak_memory: self.meter.peak_memory,
            stopped_processes: self.stopped.len() as u32,
            machine_short_of_memory: interruption == Some(Interruption::MemoryShortage),
        }
    }
}
