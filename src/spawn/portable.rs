//! The spawner for systems without workers: a process group on Unix, a job object on Windows.
//!
//! It has no sandbox and no limits. On Unix a process that leaves its group escapes it, and nothing cleans up after a
//! server that was killed.

use std::{
    future::poll_fn,
    io::{self, PipeReader, Read},
    pin::pin,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use bytes::BytesMut;
use futures_util::future::{BoxFuture, FutureExt, OptionFuture};
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::{process::Command, sync::mpsc, time::sleep};

use super::{Launch, Observer, Routing, Spawner};
use crate::{
    command::{Control, Exit, Outcome, Signal, StartError},
    output::Stream,
};

const READ_SIZE: usize = 64 << 10;
/// After the group is dead, only a process that escaped it can keep a pipe open this long.
const ESCAPEE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Portable;

type Chunks = mpsc::Sender<(Stream, BytesMut)>;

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
    let command = &launch.command;
    let wanted = [
        (command.terminal.is_some(), "tty"),
        (command.keep_background.is_some(), "keep_background"),
        (!command.limits.network, "Turning the network off"),
    ];
    if let Some((_, feature)) = wanted.into_iter().find(|(is_wanted, _)| *is_wanted) {
        return Err(StartError::Unsupported(feature.to_owned()));
    }

    let started = Instant::now();
    let (chunks, mut output) = mpsc::channel(2);
    let spawned = prepare(&launch, chunks)?.spawn();
    let mut child = match spawned {
        Ok(child) => child,
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory
            ) =>
        {
            return Err(error.into());
        }
        Err(error) => {
            let (exit, message) = Exit::not_executed(command, &error);
            let stream = if launch.routing == Routing::Merged {
                Stream::Stdout
            } else {
                Stream::Stderr
            };
            observer.started();
            observer.output(stream, &mut message.as_str().into());
            return Ok(exit);
        }
    };
    observer.started();

    let feeding = launch
        .input
        .take()
        .zip(child.stdin().take())
        .map(|(input, pipe)| input.feed(pipe, false));
    let mut feeding = pin!(OptionFuture::from(feeding).fuse());
    let mut alarm = pin!(sleep(command.timeout));
    let mut cause = None;
    let status = loop {
        let next_chunk = async {
            poll_fn(|context| observer.poll_ready(context)).await;
            output.recv().await
        };
        let stop = tokio::select! {
            // The wrapper's own wait would also wait for the leftovers.
            status = child.inner_mut().wait() => break status.ok(),
            Some((stream, mut bytes)) = next_chunk => {
                observer.output(stream, &mut bytes);
                continue;
            }
            _ = &mut feeding => continue,
            Some(control) = launch.controls.recv() => match control {
                Control::Stop if cause.is_none() => Outcome::Stopped,
                Control::Signal(signal) => {
                    send(child.as_mut(), signal);
                    continue;
                }
                Control::Stop | Control::Resize(_) => continue,
            },
            () = &mut alarm => Outcome::TimedOut,
        };
        send(
            child.as_mut(),
            if cause.is_none() {
                Signal::Term
            } else {
                Signal::Kill
            },
        );
        cause.get_or_insert(stop);
        alarm.set(sleep(command.grace));
    };
    let duration = started.elapsed();
    _ = child.start_kill();
    _ = tokio::time::timeout(ESCAPEE_PATIENCE, async {
        while let Some((stream, mut bytes)) = output.recv().await {
            observer.output(stream, &mut bytes);
        }
    })
    .await;

    let signal = status.and_then(killing_signal);
    let natural = status.map_or(Outcome::Lost, |_| {
        signal.map_or(Outcome::Exited, |_| Outcome::Signaled)
    });
    let code = status.and_then(|status| status.code());
    Ok(Exit {
        outcome: cause.unwrap_or(natural),
        code,
        signal,
        duration,
        ..Exit::default()
    })
}

fn prepare(launch: &Launch, chunks: Chunks) -> Result<CommandWrap, StartError> {
    let mut command = Command::new(&launch.command.argv[0]);
    command
        .env_clear()
        .envs(launch.command.variables())
        .current_dir(&launch.command.directory);
    command.stdin(if launch.input.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    });
    let pipe = |stream| {
        let (reader, writer) = io::pipe()?;
        let chunks = chunks.clone();
        std::thread::Builder::new()
            .spawn(move || read_to_end(reader, stream, &chunks))
            .map(|_| writer)
    };
    match launch.routing {
        Routing::Separate => command
            .stdout(pipe(Stream::Stdout)?)
            .stderr(pipe(Stream::Stderr)?),
        Routing::Merged => {
            let writer = pipe(Stream::Stdout)?;
            command.stdout(writer.try_clone()?).stderr(writer)
        }
        Routing::Discarded => command.stdout(Stdio::null()).stderr(Stdio::null()),
    };
    let mut wrapped = contain(command, launch)?;
    wrapped.wrap(KillOnDrop);
    Ok(wrapped)
}

/// On a thread, because Windows has no asynchronous anonymous pipes.
fn read_to_end(mut pipe: PipeReader, stream: Stream, chunks: &Chunks) {
    let mut buffer = vec![0; READ_SIZE];
    while let Ok(count @ 1..) = pipe.read(&mut buffer)
        && chunks
            .blocking_send((stream, buffer[..count].into()))
            .is_ok()
    {}
}

#[cfg(unix)]
fn contain(mut command: Command, launch: &Launch) -> io::Result<CommandWrap> {
    use command_fds::{CommandFdExt, FdMapping};
    let mapping = |(file, target): &(std::sync::Arc<std::fs::File>, i32)| {
        file.try_clone().map(|copy| FdMapping {
            parent_fd: copy.into(),
            child_fd: *target,
        })
    };
    let mappings = launch
        .files
        .iter()
        .map(mapping)
        .collect::<io::Result<_>>()?;
    command
        .args(&launch.command.argv[1..])
        .fd_mappings(mappings)
        .map_err(io::Error::other)?;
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
        // cmd.exe does not undo the usual quoting. With /s it drops the outer quotes and runs the rest as it stands.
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
