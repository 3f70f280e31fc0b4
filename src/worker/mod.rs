//! The worker process: this binary again, single-threaded, running one command at a time.
//!
//! It is a child subreaper, so every descendant belongs to its present command, and can be counted, limited and killed
//! without root, cgroups or namespaces. When its socket closes it stops that command and exits.

mod file_size;
mod launch;
mod link;
pub(crate) mod mark;
mod meter;
pub(crate) mod protocol;
mod supervise;
pub(crate) mod tree;

use std::{fs, io, os::fd::AsFd, time::Instant};

pub(crate) use launch::resize_terminal;
use launch::{Launched, Launcher};
use link::Link;
use protocol::{Order, Report, Setup};
use rustix::process::{self, Resource, Rlimit};
use supervise::Supervisor;
use tree::Scanner;

use crate::{command::StartError, sandbox::Confinement, sys};

/// The first argument that makes the binary a worker.
pub(crate) const ARGUMENT: &str = "--worker";

/// Serves the socket on standard input until it closes.
pub(crate) fn serve() -> io::Result<()> {
    sys::close_inherited_descriptors()?;
    let mut link = Link::new(sys::take_over_signals()?);
    let Some(setup) = link.receive::<Setup>() else {
        return Ok(());
    };
    // Without the sandbox, a command could shed the mark.
    let mut scanner = Scanner::only_marked(mark::set().filter(|_| setup.plan.is_some()));
    let launcher = set_up(setup);
    link.report(
        &launcher.as_ref().map(drop).map_err(ToString::to_string),
        &[],
    );
    let Ok(mut launcher) = launcher else {
        return Ok(());
    };

    while let Some(order) = link.receive() {
        // A control message can cross the report of its command's end.
        let Order::Run {
            command,
            targets,
            announce,
        } = order
        else {
            continue;
        };
        let (started, descriptors) = (Instant::now(), link.take_descriptors());
        let launched = if descriptors.len() == targets.len() {
            launcher.launch(&command, descriptors.into_iter().zip(targets).collect())
        } else {
            Err(StartError::Resources(
                "the worker is out of file descriptors".to_owned(),
            ))
        };
        match launched {
            Ok(Launched {
                process,
                terminal,
                outputs,
            }) => {
                if announce {
                    link.report(
                        &Report::Started,
                        terminal.as_ref().map(AsFd::as_fd).as_slice(),
                    );
                }
                let report = match process {
                    Ok(first) => {
                        Supervisor::new(&mut link, &mut scanner, &command, first, started).run()
                    }
                    Err(exit) => Report::Ended {
                        exit,
                        reusable: true,
                    },
                };
                link.report(&report, &[]);
                drop(outputs);
            }
            Err(error) => link.report(&Report::NotStarted(error), &[]),
        }
        launcher.prepare();
    }
    Ok(())
}

fn set_up(setup: Setup) -> io::Result<Launcher> {
    // Out of the server's session, a Ctrl-C or a signal to its group cannot take the worker before it has cleaned up.
    process::setsid()?;
    process::set_child_subreaper(Some(process::getpid()))?;
    rustix::thread::set_name(c"terminald-work")?;
    // Commands inherit this, and so are the kernel's first choice when memory runs out. Not every /proc allows it.
    _ = fs::write("/proc/self/oom_score_adj", "1000");
    let open_files = process::getrlimit(Resource::Nofile);
    let current = [setup.open_files, open_files.maximum]
        .into_iter()
        .flatten()
        .min();
    process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current,
            ..open_files
        },
    )?;
    Launcher::new(
        setup
            .plan
            .map(|plan| Confinement::enter(plan, setup.support))
            .transpose()?,
    )
}
