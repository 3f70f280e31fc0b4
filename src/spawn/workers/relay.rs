//! One command on one worker: sends the order, then moves input, output and control messages until
//! the worker reports.

use std::{
    borrow::Cow,
    future::poll_fn,
    io,
    os::fd::{AsFd, OwnedFd, RawFd},
    pin::pin,
    time::Duration,
};

use futures_util::{FutureExt, future::Fuse};
use libc::{STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO};
use tokio::{
    net::unix::pipe,
    time::{Instant, sleep_until},
};

use super::{handle::Worker, memory_guard::Guarded, outlets::Outlets};
use crate::{
    command::{Control, Exit, Outcome, StartError},
    output::Stream,
    spawn::{Launch, Observer, Routing},
    worker::{
        protocol::{Condition, Order, Report, Run},
        terminal,
    },
};

/// A worker that is this late with a report is taken for lost, so that no call can hang on it.
const REPORT_PATIENCE: Duration = Duration::from_secs(10);

/// A launch, and the worker that is asked to take it.
pub struct Attempt<'a> {
    pub worker: &'a mut Worker,
    pub guarded: Guarded<'a>,
    pub check_folders: bool,
    pub launch: &'a mut Launch,
    /// What was sent before any worker had taken the order. The next one must hear it too.
    pub early_controls: &'a mut Vec<Control>,
}

pub enum Relayed {
    Finished {
        result: Result<Exit, StartError>,
        condition: Condition,
    },
    Lost(Exit),
    /// The worker was stale, or dead before it read the order, so another can take it.
    NotTaken,
}

/// An error means that the order was not sent.
pub async fn run(attempt: Attempt<'_>, observer: &mut dyn Observer) -> Result<Relayed, StartError> {
    let mut relay = Relay {
        awaits_start: attempt.launch.announce,
        attempt,
        observer,
        outlets: Outlets::default(),
        inlet: None,
        terminal: None,
        sent: Instant::now(),
        is_taken: false,
        may_have_run: false,
    };
    let pipes = relay.make_pipes();
    let pipes = pipes.map_err(|error| StartError::cannot("make its pipes", error))?;
    if relay.send_order(pipes).await.is_err() {
        return Ok(Relayed::NotTaken);
    }
    let relayed = relay.follow().await;
    relay.outlets.drain(relay.observer);
    Ok(relayed)
}

struct Relay<'a, 'o> {
    attempt: Attempt<'a>,
    observer: &'o mut dyn Observer,
    outlets: Outlets,
    /// Where the command's input goes, until the feeding begins.
    inlet: Option<pipe::Sender>,
    /// The master side.
    terminal: Option<OwnedFd>,
    sent: Instant,
    /// The command can write before the worker has said that it started.
    awaits_start: bool,
    /// Whether the worker has reported on the command.
    is_taken: bool,
    /// A reset means that the worker died with something unread. Until more than the order has
    /// passed between us, that proves that nothing ran.
    may_have_run: bool,
}

/// The command's end of a pipe, with the numbers that it has there.
struct PipeEnd {
    descriptor: OwnedFd,
    targets: &'static [RawFd],
}

impl Relay<'_, '_> {
    fn make_pipes(&mut self) -> io::Result<Vec<PipeEnd>> {
        let launch = &*self.attempt.launch;
        let mut ends = Vec::new();
        if launch.command.terminal.is_some() {
            // The terminal's descriptors arrive after the start, when it is too late to refuse for
            // want of room.
            let _room = [io::pipe()?, io::pipe()?];
            return Ok(ends);
        }
        let outputs: &[(Stream, &[RawFd])] = match launch.routing {
            Routing::Separate => &[
                (Stream::Stdout, &[STDOUT_FILENO]),
                (Stream::Stderr, &[STDERR_FILENO]),
            ],
            Routing::Merged => &[(Stream::Stdout, &[STDOUT_FILENO, STDERR_FILENO])],
            Routing::Discarded => &[],
        };
        for &(stream, targets) in outputs {
            let (reader, writer) = io::pipe()?;
            self.outlets.add(reader.into(), stream)?;
            ends.push(PipeEnd {
                descriptor: writer.into(),
                targets,
            });
        }
        if launch.input.is_some() {
            let (reader, writer) = io::pipe()?;
            self.inlet = Some(inlet(writer.into())?);
            ends.push(PipeEnd {
                descriptor: reader.into(),
                targets: &[STDIN_FILENO],
            });
        }
        Ok(ends)
    }

    async fn send_order(&mut self, pipes: Vec<PipeEnd>) -> io::Result<()> {
        let launch = &*self.attempt.launch;
        let mut descriptors = Vec::new();
        let mut targets = Vec::new();
        for pipe in &pipes {
            for &target in pipe.targets {
                descriptors.push(pipe.descriptor.as_fd());
                targets.push(target);
            }
        }
        for (file, target) in &launch.files {
            descriptors.push(file.as_fd());
            targets.push(*target);
        }
        // Input is held back until the start, so that it is still whole if another worker has to
        // take the order.
        let needs_start = launch.input.is_some() || launch.command.terminal.is_some();
        let order = Order::Run(Run {
            command: Cow::Borrowed(&launch.command),
            targets,
            announce: launch.announce || needs_start,
            check_folders: self.attempt.check_folders,
        });
        self.attempt.worker.send(&order, &descriptors).await?;
        self.sent = Instant::now();
        Ok(())
    }

    async fn follow(&mut self) -> Relayed {
        let command = &self.attempt.launch.command;
        let patience = command.grace + REPORT_PATIENCE;
        let background_time = command.keep_background.unwrap_or_default();
        let mut overdue = pin!(sleep_until(self.sent + command.timeout + patience));
        let mut feeding = pin!(Fuse::terminated());
        let mut resent = std::mem::take(self.attempt.early_controls).into_iter();
        loop {
            let event = match resent.next() {
                Some(control) => Event::Control(control),
                None => tokio::select! {
                    biased;
                    report = self.attempt.worker.receive() => Event::Report(report),
                    held_bytes = self.attempt.guarded.chosen() => Event::Chosen { held_bytes },
                    Some(control) = self.attempt.launch.controls.recv() => Event::Control(control),
                    () = &mut overdue => return self.lost(),
                    () = &mut feeding => continue,
                    () = poll_fn(|context| self.outlets.poll_forward(context, self.observer)),
                        if !self.awaits_start => Event::FirstOutput,
                },
            };

            let mut input_is_due = false;
            match event {
                Event::Report(Ok(Report::Stale)) => return Relayed::NotTaken,
                Event::Report(Ok(Report::Started)) => {
                    self.note_report();
                    if self.attempt.launch.command.terminal.is_none() {
                        input_is_due = true;
                    } else if let Err(error) = self.attach_terminal() {
                        tracing::warn!(%error, "cannot attach a command's terminal");
                        return self.lost();
                    }
                    self.observer.started();
                    self.awaits_start = false;
                }
                Event::Report(Ok(Report::PromptTimeOver)) => input_is_due = true,
                Event::Report(Ok(Report::Detached(exit))) => {
                    self.note_report();
                    self.outlets.drain(self.observer);
                    let deadline = Instant::now() + background_time + patience;
                    overdue.as_mut().reset(deadline);
                    self.observer.detached(exit);
                }
                Event::Report(Ok(Report::Finished { result, condition })) => {
                    return Relayed::Finished { result, condition };
                }
                Event::Report(Err(error)) => {
                    if error.kind() == io::ErrorKind::ConnectionReset && !self.may_have_run {
                        return Relayed::NotTaken;
                    }
                    return self.lost();
                }
                Event::FirstOutput => input_is_due = self.terminal.is_some(),
                Event::Chosen { held_bytes } => {
                    self.tell(Order::MemoryShortage { held_bytes }).await
                }
                Event::Control(control) => {
                    self.pass_on(control).await;
                    if let Control::Stop = control {
                        let deadline = overdue.deadline().min(Instant::now() + patience);
                        overdue.as_mut().reset(deadline);
                    }
                }
            }

            if input_is_due
                && let Some(inlet) = self.inlet.take()
                && let Some(input) = self.attempt.launch.input.take()
            {
                feeding.set(input.feed(inlet, self.terminal.is_some()).fuse());
            }
        }
    }

    fn note_report(&mut self) {
        self.is_taken = true;
        self.may_have_run = true;
    }

    async fn pass_on(&mut self, control: Control) {
        if !self.is_taken {
            self.attempt.early_controls.push(control);
        }
        match (control, &self.terminal) {
            (Control::Resize(size), Some(master)) => _ = terminal::resize(master, size),
            _ => self.tell(Order::Control(control)).await,
        }
    }

    /// A failure is not returned, because the next read finds the worker gone.
    async fn tell(&mut self, order: Order<'_>) {
        self.may_have_run = true;
        _ = self.attempt.worker.send(&order, &[]).await;
    }

    fn attach_terminal(&mut self) -> io::Result<()> {
        // The kernel drops a descriptor for which there is no room.
        let master = self.attempt.worker.take_descriptor();
        let master = master.ok_or(rustix::io::Errno::MFILE)?;
        self.outlets.add(master.try_clone()?, Stream::Stdout)?;
        self.inlet = Some(inlet(master.try_clone()?)?);
        self.terminal = Some(master);
        Ok(())
    }

    fn lost(&mut self) -> Relayed {
        if self.awaits_start {
            self.observer.started();
        }
        Relayed::Lost(Exit {
            outcome: Outcome::Lost,
            duration: self.sent.elapsed(),
            ..Exit::default()
        })
    }
}

enum Event {
    Report(io::Result<Report>),
    /// By the memory guard.
    Chosen {
        held_bytes: u64,
    },
    Control(Control),
    FirstOutput,
}

/// The writing side of a pipe or a terminal.
fn inlet(destination: OwnedFd) -> io::Result<pipe::Sender> {
    rustix::io::ioctl_fionbio(&destination, true)?;
    pipe::Sender::from_owned_fd_unchecked(destination)
}
