//! The life of one command in a worker. Exit, time-out, limit, stop and a dead server all end in [`Supervisor::stop`],
//! which returns when the worker has no child left, or has one that not even KILL ends.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    time::{Duration, Instant, SystemTime},
};

use rustc_hash::FxHashSet;
use rustix::process::{Pid, Signal};

use super::{
    file_size,
    link::{Event, Link},
    meter::Meter,
    protocol::Report,
    tree::{self, Process, Scanner},
};
use crate::{
    command::{Command, Control, Exit, Outcome},
    sys::{self, Children},
};

/// How long busy leftovers may go on, so that the `tee` of `exec > >(tee log)` can pass on the last bytes.
const SETTLE_TIME: Duration = Duration::from_millis(200);
/// The grace when the caller is not waiting for those processes, or the server is gone.
const SHORT_GRACE: Duration = Duration::from_millis(100);
/// A process that KILL has not ended by then is stuck in the kernel.
const KILL_PATIENCE: Duration = Duration::from_secs(3);
const RESCAN_INTERVAL: Duration = Duration::from_millis(10);
/// A shell's exit code when its child was killed for writing too large a file.
const CHILD_PASSED_FILE_SIZE: i32 = 128 + libc::SIGXFSZ;

pub struct Supervisor<'a> {
    link: &'a mut Link,
    command: &'a Command,
    meter: Meter<'a>,
    first: Pid,
    started: Instant,
    status: Option<ExitStatus>,
    /// A limit that showed in how a process ended.
    passed_limit: Option<Outcome>,
    childless: bool,
    stopped: FxHashSet<Pid>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        link: &'a mut Link,
        scanner: &'a mut Scanner,
        command: &'a Command,
        first: Pid,
        started: Instant,
    ) -> Self {
        let meter = Meter::new(scanner, first, command.limits, started);
        let stopped = FxHashSet::default();
        Self {
            link,
            command,
            meter,
            first,
            started,
            status: None,
            passed_limit: None,
            childless: false,
            stopped,
        }
    }

    pub fn run(mut self) -> Report {
        let mut cause = self.wait(self.started + self.command.timeout, |it| {
            it.status.is_some()
        });
        if cause.is_none() && !self.childless {
            cause = self.settle();
        }
        if let (None, false, Some(timeout)) = (cause, self.childless, self.command.keep_background)
        {
            self.link.report(&Report::Detached(self.exit(None)), &[]);
            cause = self.wait(Instant::now() + timeout, |it| it.childless);
        }
        self.stop(match cause {
            Some(Outcome::TimedOut | Outcome::Stopped) if self.link.is_open() => self.command.grace,
            None | Some(Outcome::TimedOut | Outcome::Stopped) => {
                SHORT_GRACE.min(self.command.grace)
            }
            Some(_) => Duration::ZERO,
        });
        Report::Ended {
            exit: self.exit(cause),
            reusable: self.childless,
        }
    }

    /// Waits until `done`, or returns why the command must be stopped.
    fn wait(&mut self, deadline: Instant, done: impl Fn(&Self) -> bool) -> Option<Outcome> {
        while !done(self) {
            let now = Instant::now();
            if now >= deadline {
                return Some(Outcome::TimedOut);
            }
            if now >= self.meter.next_sample
                && let Some(limit) = self.meter.sample()
            {
                return Some(limit);
            }
            match self.link.next_event(deadline.min(self.meter.next_sample)) {
                Event::Child => self.reap(),
                Event::Control(Control::Stop) | Event::Closed => return Some(Outcome::Stopped),
                Event::Control(Control::Signal(signal)) => {
                    self.meter
                        .scan()
                        .iter()
                        .for_each(|process| process.signal(signal.into()));
                }
                Event::Control(Control::Resize(_)) | Event::Timeout => {}
            }
        }
        None
    }

    /// Waits until the leftovers are all asleep or gone.
    fn settle(&mut self) -> Option<Outcome> {
        let deadline = (Instant::now() + SETTLE_TIME).min(self.started + self.command.timeout);
        let mut pause = Duration::from_micros(200);
        while (self.meter.refresh() || self.meter.processes().any(Process::is_busy))
            && Instant::now() < deadline
        {
            match self.wait(Instant::now() + pause, |it| it.childless) {
                Some(Outcome::TimedOut) => pause = (pause * 2).min(RESCAN_INTERVAL),
                ended => return ended,
            }
        }
        self.meter.sample()
    }

    fn stop(&mut self, grace: Duration) {
        if !self.childless && !grace.is_zero() {
            self.meter.refresh();
            for process in self.count_as_stopped(self.meter.processes().copied().collect()) {
                process.signal(Signal::TERM);
                if self.command.terminal.is_some() {
                    // An interactive shell ignores TERM.
                    process.signal(Signal::HUP);
                }
                // A suspended process handles nothing until it is resumed.
                process.signal(Signal::CONT);
            }
            self.wait_until_childless(Instant::now() + grace);
        }
        let give_up = Instant::now() + KILL_PATIENCE;
        while !self.childless && Instant::now() < give_up {
            let remaining = self.meter.scan();
            if remaining.is_empty() {
                self.kill_hidden_children(give_up);
            }
            self.count_as_stopped(remaining)
                .iter()
                .for_each(Process::kill);
            self.wait_until_childless(Instant::now() + RESCAN_INTERVAL);
        }
    }

    fn kill_hidden_children(&mut self, give_up: Instant) {
        for child in tree::children_from(self.first) {
            // Only we can reap it, so the pid is still its own.
            _ = rustix::process::kill_process(child, Signal::KILL);
            self.stopped
                .extend(Some(child).filter(|&pid| pid != self.first));
            self.wait_until_childless(Instant::now() + RESCAN_INTERVAL);
            if self.childless || Instant::now() > give_up {
                return;
            }
        }
    }

    fn count_as_stopped(&mut self, processes: Vec<Process>) -> Vec<Process> {
        self.stopped.extend(
            processes
                .iter()
                .filter(|it| !it.is_zombie() && it.pid != self.first)
                .map(|it| it.pid),
        );
        processes
    }

    fn wait_until_childless(&mut self, deadline: Instant) {
        while !self.childless && Instant::now() < deadline {
            if let Event::Child = self.link.next_event(deadline) {
                self.reap();
            }
        }
    }

    fn reap(&mut self) {
        loop {
            let (pid, exit_code) = match sys::peek_child() {
                Children::Ended { pid, exit_code } => (pid, exit_code),
                Children::Running => return,
                Children::None => return self.childless = true,
            };
            // A shell that had no child, as in `exit 153`, is not reporting one.
            let child_passed_file_size = exit_code == Some(CHILD_PASSED_FILE_SIZE)
                && Process::read(pid).is_some_and(|shell| shell.has_reaped_children);
            let Ok(reaped) = sys::reap(pid) else { return };
            self.meter.reaped_time += reaped.processor_time;
            self.meter.peak_memory = self.meter.peak_memory.max(reaped.peak_memory);
            // Only a failure after that much writing is worth a search, so other commands pay nothing.
            let failed_at_file_size = pid == self.first
                && exit_code.is_some_and(|code| code != 0)
                && reaped.written_bytes >= self.command.limits.file_size_bytes
                && file_size::was_reached(self.command, SystemTime::now() - self.started.elapsed());
            if child_passed_file_size
                || failed_at_file_size
                || reaped.status.signal() == Some(libc::SIGXFSZ)
            {
                self.passed_limit = Some(Outcome::FileSizeLimit);
            }
            if pid == self.first && self.status.is_none() {
                self.status = Some(reaped.status);
            }
        }
    }

    fn exit(&self, cause: Option<Outcome>) -> Exit {
        let Meter {
            peak_memory,
            reaped_time,
            ..
        } = self.meter;
        let signal = self.status.and_then(|status| status.signal());
        // Time that was used since the last sample still counts. The kernel's peak of memory does not: it has files in it.
        let outcome = cause
            .or(self.passed_limit)
            .or(self.meter.passed_time_limit(reaped_time));
        Exit {
            outcome: outcome.unwrap_or(if signal.is_some() {
                Outcome::Signaled
            } else {
                Outcome::Exited
            }),
            code: self.status.and_then(|status| status.code()),
            signal,
            duration: self.started.elapsed(),
            processor_time: reaped_time,
            peak_memory,
            stopped_processes: self.stopped.len() as u32,
        }
    }
}
