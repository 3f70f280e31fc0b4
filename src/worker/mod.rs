//! The worker process: this binary again, single-threaded, running one command at a time.
//!
//! It is a child subreaper, so every descendant belongs to its present command, and can be counted,
//! limited and killed without root, cgroups or namespaces. When its socket closes it stops that
//! command and exits.

mod allowance;
mod census;
mod directory;
mod file_size;
pub(crate) mod folders;
mod footprint;
mod launch;
mod link;
pub(crate) mod mark;
pub(crate) mod meter;
pub(crate) mod process;
mod program;
pub(crate) mod protocol;
mod supervise;
pub(crate) mod terminal;
pub(crate) mod tree;

use std::{fs, io, os::fd::AsFd, time::Instant};

use folders::FolderWatch;
use footprint::Footprint;
use launch::{First, Launcher};
use link::Link;
use protocol::{Condition, Order, Report, Run, Setup, SetupFailure};
use rustix::process::{Resource, Rlimit};
use supervise::Supervisor;
use tree::Scanner;

use crate::{
    command::{Exit, StartError},
    sandbox::{Confinement, SetupError},
    sys::{self, SoleThread},
};

/// The first argument that makes the binary a worker.
pub(crate) const ARGUMENT: &str = "--worker";

/// Serves the socket on standard input until it closes.
pub(crate) fn serve() -> io::Result<()> {
    sys::keep_descriptors_from_children()?;
    let thread = SoleThread::claim()?;
    let mut link = Link::new(thread.watch_children()?);
    let Some(setup) = link.receive() else {
        return Ok(());
    };
    let mut worker = match Worker::set_up(thread, setup) {
        Ok(worker) => worker,
        Err(failure) => {
            link.report(&Some(failure), &[]);
            return Ok(());
        }
    };
    link.report(&None::<SetupFailure>, &[]);

    while let Some(order) = link.receive() {
        // Any other order has crossed the report of its command's end.
        if let Order::Run(run) = order {
            worker.run(&mut link, &run);
        }
    }
    Ok(())
}

struct Worker {
    launcher: Launcher,
    scanner: Scanner,
    /// `None` without a sandbox.
    folders: Option<FolderWatch>,
    footprint: Footprint,
}

impl Worker {
    fn set_up(thread: SoleThread, setup: Setup) -> Result<Self, SetupFailure> {
        let mark = mark::set();
        become_supervisor(setup.open_files)
            .map_err(|error| StartError::cannot("set up a worker", error))?;

        // Without the sandbox, a command could shed the mark.
        let mut scanner = Scanner::default();
        let mut folders = None;
        let mut confinement = None;
        if let Some(plan) = setup.plan {
            scanner = Scanner::only_marked(mark);
            folders = Some(FolderWatch::new(setup.folders, setup.support)?);
            confinement = Some(Confinement::enter(plan, setup.support)?);
        }

        let mut launcher = Launcher::new(thread, confinement)?;
        if setup.rehearse {
            launcher.rehearse()?;
        }
        Ok(Self {
            launcher,
            scanner,
            folders,
            footprint: Footprint::measure(),
        })
    }

    fn run(&mut self, link: &mut Link, run: &Run<'_>) {
        let started = Instant::now();
        let descriptors = link.take_descriptors();
        if run.check_folders && self.folders.as_mut().is_some_and(FolderWatch::is_stale) {
            link.report(&Report::Stale, &[]);
            return;
        }
        match self.launcher.launch(run, descriptors) {
            Ok(launched) => {
                if run.announce {
                    let terminal = launched.terminal.as_ref().map(AsFd::as_fd);
                    link.report(&Report::Started, terminal.as_slice());
                }
                let report = match launched.first {
                    First::Running(pid) => {
                        let (scanner, footprint) = (&mut self.scanner, &mut self.footprint);
                        Supervisor::new(link, scanner, footprint, &run.command, pid, started).run()
                    }
                    First::NotExecuted(exit) => self.nothing_ran(Ok(exit)),
                };
                link.report(&report, &[]);
                drop(launched.outputs);
            }
            Err(error) => link.report(&self.nothing_ran(Err(error)), &[]),
        }
        self.launcher.prepare();
    }

    fn nothing_ran(&mut self, result: Result<Exit, StartError>) -> Report {
        let condition = if self.footprint.has_grown() {
            Condition::Grown
        } else {
            Condition::Reusable
        };
        Report::Finished { result, condition }
    }
}

fn become_supervisor(open_files: Option<u64>) -> io::Result<()> {
    // Out of the server's session, a Ctrl-C or a signal to its group cannot take the worker before
    // it has cleaned up.
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"terminald-work")?;
    // Commands inherit this, and so are the kernel's first choice when memory runs out. Not every
    // /proc allows it.
    _ = fs::write("/proc/self/oom_score_adj", "1000");

    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let current = [open_files, maximum].into_iter().flatten().min();
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum })?;
    Ok(())
}

impl From<SetupError> for StartError {
    fn from(error: SetupError) -> Self {
        match error.raw_os_error() {
            Some(errno) => Self::classify(&io::Error::from_raw_os_error(errno), error.to_string()),
            None => Self::Setup(error.to_string()),
        }
    }
}
