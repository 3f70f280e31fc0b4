//! One worker process, as the server holds it. Dropping it closes the socket, at which the worker
//! cleans up and exits.

use std::{
    env, io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use rustix::process::Pid;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{io::unix::AsyncFd, net::unix::pipe, time::timeout};

use super::reaper::Reaper;
use crate::{
    command::StartError,
    sys,
    worker::{
        self,
        protocol::{self, Inbox, Outgoing, Remainder, Setup, SetupFailure},
    },
};

/// Generous, because hundreds of workers may be starting at once.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// The one variable that a worker gets, so that coverage builds can measure it.
const COVERAGE_VARIABLE: &str = "LLVM_PROFILE_FILE";

pub struct Worker {
    /// Registered only for reading: otherwise each frame that the worker takes would wake the
    /// server.
    socket: AsyncFd<Arc<OwnedFd>>,
    inbox: Inbox,
    pid: Pid,
}

impl Worker {
    pub async fn start(reaper: &Reaper, setup: &Setup) -> Result<Self, SetupFailure> {
        let spawned = Self::spawn(reaper).await;
        let mut worker = spawned.map_err(|error| StartError::cannot("start a worker", error))?;
        let cause = match timeout(START_PATIENCE, worker.set_up(setup)).await {
            Ok(Ok(None)) => return Ok(worker),
            Ok(Ok(Some(failure))) => return Err(failure),
            // A worker says why it fails, unless it is killed or too starved to get that far.
            Ok(Err(error)) => format!("its worker died while starting ({error})"),
            Err(_elapsed) => "its worker took too long to start".to_owned(),
        };
        Err(StartError::Resources(cause).into())
    }

    async fn spawn(reaper: &Reaper) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = sys::watch_readable(Arc::new(ours.into()))?;
        // This path still names our own code after the binary is replaced on disk.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("terminald").arg(worker::ARGUMENT).env_clear();
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        if let Some(value) = env::var_os(COVERAGE_VARIABLE) {
            command.env(COVERAGE_VARIABLE, value);
        }
        Ok(Self {
            socket,
            inbox: Inbox::default(),
            pid: reaper.spawn_worker(command).await?,
        })
    }

    async fn set_up(&mut self, setup: &Setup) -> io::Result<Option<SetupFailure>> {
        self.send(setup, &[]).await?;
        self.receive().await
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub async fn send(
        &mut self,
        message: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let frame = protocol::encode(message)?;
        let mut outgoing = Outgoing::new(&frame, descriptors);
        while !outgoing.is_sent() {
            match outgoing.send_part(self.socket.as_fd()) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.writable().await?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Registers a copy of the socket for writing, only for as long as it waits.
    async fn writable(&self) -> io::Result<()> {
        let copy = self.socket.as_fd().try_clone_to_owned()?;
        let copy = pipe::Sender::from_owned_fd_unchecked(copy)?;
        timeout(START_PATIENCE, copy.writable()).await?
    }

    /// Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.inbox.take()? {
                return Ok(message);
            }
            let mut readable = self.socket.readable().await?;
            match self.inbox.fill(self.socket.as_fd()) {
                Ok(Remainder::Unknown) => {}
                // Telling the reactor that the socket is empty saves a fruitless read.
                Ok(Remainder::Nothing) => readable.clear_ready(),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => readable.clear_ready(),
                Err(error) => return Err(error),
            }
        }
    }

    pub fn take_descriptor(&mut self) -> Option<OwnedFd> {
        self.inbox.take_descriptors().pop()
    }
}
