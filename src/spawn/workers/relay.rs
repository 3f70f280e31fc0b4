//! One command on one worker: sends the order, then moves input, output and control messages until the worker reports.

use std::{
    borrow::Cow,
    future::poll_fn,
    io,
    os::fd::{AsFd, OwnedFd},
    pin::pin,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{Fuse, OptionFuture},
};
use tokio::{
    net::unix::pipe,
    time::{Instant, sleep_until, timeout},
};

use super::{
    handle::Worker,
    outlets::{self, Outlets},
};
use crate::{
    command::{Control, Exit, Outcome, StartError},
    output::Stream,
    spawn::{Launch, Observer, Routing},
    worker::{
        self,
        protocol::{Order, Report},
    },
};

/// A worker that is this late with a report is taken for lost, so that no call can hang on it.
const REPORT_PATIENCE: Duration = Duration::from_secs(10);
/// A password prompt throws away what was typed before it, so typing waits this long for a first output.
const PROMPT_PATIENCE: Duration = Duration::from_millis(250);

pub enum Relayed {
    Finished {
        result: Result<Exit, StartError>,
        reusable: bool,
    },
    Lost(Exit),
    /// The worker was dead before it read the order, so another can take it.
    NotDelivered,
}

/// An error means that the order was not sent.
pub async fn run(
    worker: &mut Worker,
    launch: &mut Launch,
    observer: &mut dyn Observer,
) -> io::Result<Relayed> {
    let mut outlets = Outlets::default();
    let Ok(mut inlet) = send_order(worker, launch, &mut outlets).await? else {
        return Ok(Relayed::NotDelivered);
    };

    let sent = Instant::now();
    let patience = launch.command.grace + REPORT_PATIENCE;
    let mut overdue = pin!(sleep_until(sent + launch.command.timeout + patience));
    let mut feeding = pin!(Fuse::terminated());
    let mut terminal = None;
    // The command can write before the worker has said that it started.
    let mut awaits_start = launch.announce;
    // A reset means that the worker died with something unread. It can only be the order while this holds.
    let mut only_the_order_was_sent = true;
    loop {
        let report = tokio::select! {
            biased;
            report = worker.receive() => report,
            Some(control) = launch.controls.recv() => {
                match (control, &terminal) {
                    (Control::Resize(size), Some(master)) => _ = worker::resize_terminal(OwnedFd::as_fd(master), size),
                    _ => _ = worker.send(&Order::Control(control), &[]).await,
                }
                if let Control::Stop = control {
                    let deadline = overdue.deadline().min(Instant::now() + patience);
                    overdue.as_mut().reset(deadline);
                }
                only_the_order_was_sent = false;
                continue;
            }
            () = &mut overdue => Err(io::ErrorKind::TimedOut.into()),
            () = &mut feeding => continue,
            () = poll_fn(|context| outlets.poll_forward(context, observer)), if !awaits_start => continue,
        };
        let relayed = match report {
            Ok(Report::Started) => {
                if launch.command.terminal.is_some() {
                    (terminal, inlet) = attach_terminal(worker, &mut outlets).unzip();
                    if terminal.is_none() {
                        observer.started();
                        return Ok(Relayed::Lost(Exit {
                            outcome: Outcome::Lost,
                            ..Exit::default()
                        }));
                    }
                }
                if let (Some(input), Some(destination)) = (launch.input.take(), inlet.take()) {
                    let prompt = terminal
                        .as_ref()
                        .map(|_| timeout(PROMPT_PATIENCE, outlets.first_output()));
                    let is_terminal = prompt.is_some();
                    feeding.set(
                        OptionFuture::from(prompt)
                            .then(move |_| input.feed(destination, is_terminal))
                            .fuse(),
                    );
                }
                observer.started();
                awaits_start = false;
                continue;
            }
            Ok(Report::Detached(exit)) => {
                outlets.drain(observer);
                overdue.as_mut().reset(
                    Instant::now() + launch.command.keep_background.unwrap_or_default() + patience,
                );
                observer.detached(exit);
                continue;
            }
            Ok(Report::Ended { exit, reusable }) => Relayed::Finished {
                result: Ok(exit),
                reusable,
            },
            Ok(Report::NotStarted(error)) => Relayed::Finished {
                result: Err(error),
                reusable: true,
            },
            Err(error)
                if error.kind() == io::ErrorKind::ConnectionReset && only_the_order_was_sent =>
            {
                return Ok(Relayed::NotDelivered);
            }
            Err(_) => {
                if awaits_start {
                    observer.started();
                }
                Relayed::Lost(Exit {
                    outcome: Outcome::Lost,
                    duration: sent.elapsed(),
                    ..Exit::default()
                })
            }
        };
        outlets.drain(observer);
        return Ok(relayed);
    }
}

/// The outer error is ours, the inner one the worker's. Returns the pipe to the command's input, if it has one.
async fn send_order(
    worker: &mut Worker,
    launch: &Launch,
    outlets: &mut Outlets,
) -> io::Result<io::Result<Option<pipe::Sender>>> {
    let mut theirs: Vec<(OwnedFd, &[i32])> = Vec::new();
    let mut inlet = None;
    if launch.command.terminal.is_some() {
        // The terminal's descriptors arrive after the start, when it is too late to refuse for want of room.
        drop((io::pipe()?, io::pipe()?));
    } else {
        let outputs: &[(Stream, &[i32])] = match launch.routing {
            Routing::Separate => &[(Stream::Stdout, &[1]), (Stream::Stderr, &[2])],
            Routing::Merged => &[(Stream::Stdout, &[1, 2])],
            Routing::Discarded => &[],
        };
        for &(stream, targets) in outputs {
            let (reader, writer) = io::pipe()?;
            outlets.add(reader.into(), stream)?;
            theirs.push((writer.into(), targets));
        }
        if launch.input.is_some() {
            let (reader, writer) = io::pipe()?;
            inlet = Some(outlets::inlet(writer.into())?);
            theirs.push((reader.into(), &[0]));
        }
    }
    let pipes = theirs
        .iter()
        .flat_map(|(pipe, targets)| targets.iter().map(|target| (pipe.as_fd(), *target)));
    let files = launch
        .files
        .iter()
        .map(|(file, target)| (file.as_fd(), *target));
    let (descriptors, targets): (Vec<_>, _) =
        pipes.chain(files).collect::<Vec<_>>().into_iter().unzip();
    // Input is held back until the start, so that it is still whole if another worker has to take the order.
    let announce = launch.announce || launch.input.is_some() || launch.command.terminal.is_some();
    let order = Order::Run {
        command: Cow::Borrowed(&launch.command),
        targets,
        announce,
    };
    Ok(worker.send(&order, &descriptors).await.map(|()| inlet))
}

fn attach_terminal(worker: &mut Worker, outlets: &mut Outlets) -> Option<(OwnedFd, pipe::Sender)> {
    let master = worker.take_descriptor()?;
    outlets.add(master.try_clone().ok()?, Stream::Stdout).ok()?;
    let inlet = outlets::inlet(master.try_clone().ok()?).ok()?;
    Some((master, inlet))
}
