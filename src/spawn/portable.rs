//! The spawner for systems without workers: a process group on Unix, a job object on Windows.
//!
//! It has no sandbox and no limits. On Unix a process that leaves its group escapes it, and nothing
//! cleans up after a server that was killed.

use std::{
    future::poll_fn,
    io::{self, PipeReader, PipeWriter, Read},
    pin::pin,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use bytes::BytesMut;
use futures_util::future::{BoxFuture, Fuse, FutureExt};
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::{
    process::Command,
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{Launch, Observer, Routing, Spawner};
use crate::{
    command::{Control, Exit, NotExecuted, Outcome, Signal, StartError, is_shortage},
    output::Stream,
};

const READ_SIZE: usize = 64 << 10;
/// After the group is dead, only a process that escaped it can keep a pipe open this long.
const ESCAPEE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Portable;

struct Chunk {
    stream: Stream,
    bytes: BytesMut,
}

impl Spawner for Portable {
    fn run<'a>(
        &'a self,
        launch: Launch,
        observer: &'a mut dyn Observer,
    ) -> BoxFuture<'a, Result<Exit, StartError>> {
        Box::pin(run(launch, observer))
    }
}

async fn run(mut launch: Launch, observer: &mut dyn Observer) -> Result<Exit, StartError> {
    if let Some(feature) = unsupported_feature(&launch) {
        return Err(StartError::Unsupported(feature.to_owned()));
    }
    let started = Instant::now();
    let (chunks, mut output) = mpsc::channel(2);
    let spawned = prepare(&launch, chunks)?.spawn();
    let mut child = match spawned {
        Ok(child) => child,
        Err(error) if is_shortage(&error) => {
            return Err(StartError::cannot("make a process", error));
        }
        Err(error) => return Ok(report_not_executed(&launch, &error, observer)),
    };
    observer.started();

    let mut exit = supervise(child.as_mut(), &mut launch, &mut output, observer).await;
    exit.duration = started.elapsed();
    _ = child.start_kill();
    let forward_the_rest = async {
        while let Some(mut chunk) = output.recv().await {
            observer.output(chunk.stream, &mut chunk.bytes);
        }
    };
    _ = timeout(ESCAPEE_PATIENCE, forward_the_rest).await;
    Ok(exit)
}

fn unsupported_feature(launch: &Launch) -> Option<&'static str> {
    let command = &launch.command;
    if command.terminal.is_some() {
        Some("tty")
    } else if command.keep_background.is_some() {
        Some("keep_background")
    } else if !command.limits.network {
        Some("Turning the network off")
    } else {
        None
    }
}

fn report_not_executed(launch: &Launch, error: &io::Error, observer: &mut dyn Observer) -> Exit {
    let NotExecuted { exit, message } = NotExecuted::new(&launch.command, error);
    let stream = match launch.routing {
        Routing::Merged => Stream::Stdout,
        Routing::Separate | Routing::Discarded => Stream::Stderr,
    };
    observer.started();
    observer.output(stream, &mut message.as_str().into());
    exit
}

/// Moves input, output and signals until the first process has ended.
async fn supervise(
    child: &mut dyn ChildWrapper,
    launch: &mut Launch,
    output: &mut mpsc::Receiver<Chunk>,
    observer: &mut dyn Observer,
) -> Exit {
    let mut feeding = pin!(Fuse::terminated());
    if let Some(input) = launch.input.take()
        && let Some(pipe) = child.stdin().take()
    {
        feeding.set(input.feed(pipe, false).fuse());
    }
    let mut alarm = pin!(sleep(launch.command.timeout));
    let mut interruption = None;
    loop {
        let next_chunk = async {
            poll_fn(|context| observer.poll_ready(context)).await;
            output.recv().await
        };
        let cause = tokio::select! {
            // The wrapper's own wait would also wait for the leftovers.
            status = child.inner_mut().wait() => return exit_of(status, interruption),
            Some(mut chunk) = next_chunk => {
                observer.output(chunk.stream, &mut chunk.bytes);
                continue;
            }
            () = &mut feeding => continue,
            Some(control) = launch.controls.recv() => match control {
                Control::Stop if interruption.is_none() => Outcome::Stopped,
                Control::Signal(signal) => {
                    send(child, signal);
                    continue;
                }
                Control::Stop | Control::Resize(_) => continue,
            },
            () = &mut alarm => Outcome::TimedOut,
        };
        if interruption.is_none() {
            interruption = Some(cause);
            send(child, Signal::Term);
        } else {
            send(child, Signal::Kill);
        }
        alarm.set(sleep(launch.command.grace));
    }
}

fn exit_of(status: io::Result<ExitStatus>, interruption: Option<Outcome>) -> Exit {
    let mut exit = Exit::default();
    match status {
        Ok(status) => {
            exit.code = status.code();
            exit.signal = killing_signal(status);
            if exit.signal.is_some() {
                exit.outcome = Outcome::Signaled;
            }
        }
        Err(error) => {
            tracing::warn!(%error, "cannot wait for a command");
            exit.outcome = Outcome::Lost;
        }
    }
    exit.outcome = interruption.unwrap_or(exit.outcome);
    exit
}

fn prepare(launch: &Launch, chunks: mpsc::Sender<Chunk>) -> Result<CommandWrap, StartError> {
    let mut command = Command::new(&launch.command.argv[0]);
    command.env_clear().envs(launch.command.variables());
    command.current_dir(&launch.command.directory);
    command.stdin(match launch.input {
        Some(_) => Stdio::piped(),
        None => Stdio::null(),
    });
    match launch.routing {
        Routing::Separate => {
            command.stdout(output_pipe(Stream::Stdout, chunks.clone())?);
            command.stderr(output_pipe(Stream::Stderr, chunks)?);
        }
        Routing::Merged => {
            let writer = output_pipe(Stream::Stdout, chunks)?;
            command.stdout(writer.try_clone()?).stderr(writer);
        }
        Routing::Discarded => {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
    }
    let mut wrapped = contain(command, launch)?;
    wrapped.wrap(KillOnDrop);
    Ok(wrapped)
}

/// A thread reads it, because Windows has no asynchronous anonymous pipes.
fn output_pipe(stream: Stream, chunks: mpsc::Sender<Chunk>) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || read_to_end(reader, stream, &chunks))?;
    Ok(writer)
}

fn read_to_end(mut pipe: PipeReader, stream: Stream, chunks: &mpsc::Sender<Chunk>) {
    let mut buffer = vec![0; READ_SIZE];
    while let Ok(count @ 1..) = pipe.read(&mut buffer) {
        let bytes = buffer[..count].into();
        if chunks.blocking_send(Chunk { stream, bytes }).is_err() {
            return;
        }
    }
}

#[cfg(unix)]
fn contain(mut command: Command, launch: &Launch) -> io::Result<CommandWrap> {
    use command_fds::{CommandFdExt, FdMapping};
    let mut mappings = Vec::new();
    for (file, target) in &launch.files {
        mappings.push(FdMapping {
            parent_fd: file.try_clone()?.into(),
            child_fd: *target,
        });
    }
    command.args(&launch.command.argv[1..]);
    command.fd_mappings(mappings).map_err(io::Error::other)?;
    let mut wrapped = CommandWrap::from(command);
    // A new session is a new group that also has no controlling terminal.
    wrapped.wrap(process_wrap::tokio::ProcessSession);
    Ok(wrapped)
}

#[cfg(windows)]
fn contain(mut command: Command, launch: &Launch) -> Result<CommandWrap, StartError> {
    use process_wrap::tokio::{CreationFlags, JobObject};
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    if !launch.files.is_empty() {
        return Err(StartError::Unsupported(
            "session_id, or a line this long,".to_owned(),
        ));
    }
    match &launch.command.argv[1..] {
        // cmd.exe does not undo the usual quoting. With /s it drops the outer quotes and runs the
        // rest as it stands.
        [flags @ .., line] if flags == super::CMD_FLAGS => {
            command.args(flags).raw_arg(format!("\"{line}\""))
        }
        arguments => command.args(arguments),
    };
    let mut wrapped = CommandWrap::from(command);
    wrapped
        .wrap(CreationFlags(CREATE_NO_WINDOW))
        .wrap(JobObject);
    Ok(wrapped)
}

#[cfg(unix)]
fn send(child: &mut dyn ChildWrapper, signal: Signal) {
    _ = child.signal(rustix::process::Signal::from(signal).as_raw());
}

/// Windows has no signals, so those that ask a process to end do end it.
#[cfg(windows)]
fn send(child: &mut dyn ChildWrapper, signal: Signal) {
    if matches!(
        signal,
        Signal::Hup | Signal::Int | Signal::Quit | Signal::Term | Signal::Kill
    ) {
        _ = child.start_kill();
    }
}

#[cfg(unix)]
fn killing_signal(status: ExitStatus) -> Option<i32> {
    std::os::unix::process::ExitStatusExt::signal(&status)
}

#[cfg(windows)]
fn killing_signal(_: ExitStatus) -> Option<i32> {
    None
}
