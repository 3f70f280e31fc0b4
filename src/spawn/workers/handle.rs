//! One worker process, as the server holds it. Dropping it closes the socket, at which the worker cleans up and exits.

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
use tokio::{io::unix::AsyncFd, net::unix::pipe};

use super::reaper::Reaper;
use crate::{
    sys,
    worker::{
        self,
        protocol::{self, Inbox, Setup},
    },
};

/// Generous, because hundreds of workers may be starting at once.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// The one variable that a worker gets, so that coverage builds can measure it.
const COVERAGE_VARIABLE: &str = "LLVM_PROFILE_FILE";

pub struct Worker {
    /// Registered only for reading: otherwise each frame that the worker takes would wake the server.
    socket: AsyncFd<Arc<OwnedFd>>,
    inbox: Inbox,
    pid: Pid,
    reaper: Arc<Reaper>,
}

impl Worker {
    pub async fn start(reaper: &Arc<Reaper>, setup: &Setup) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = sys::watch_readable(Arc::new(ours.into()))?;
        // This path still names our own code after the binary is replaced on disk.
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("terminald")
            .arg(worker::ARGUMENT)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null());
        command
            .env_clear()
            .envs(env::var_os(COVERAGE_VARIABLE).map(|value| (COVERAGE_VARIABLE, value)));
        let pid = reaper.spawn_worker(command)?;

        let mut worker = Self {
            socket,
            inbox: Inbox::default(),
            pid,
            reaper: reaper.clone(),
        };
        let greeting = tokio::time::timeout(START_PATIENCE, async {
            worker.send(setup, &[]).await?;
            worker
                .receive::<Result<(), String>>()
                .await?
                .map_err(io::Error::other)
        });
        greeting.await??;
        Ok(worker)
    }

    pub async fn send(
        &mut self,
        message: &impl Serialize,
        mut descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let frame = protocol::encode(message)?;
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            match protocol::send_part(self.socket.as_fd(), &mut rest, &mut descriptors) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let copy = pipe::Sender::from_owned_fd_unchecked(
                        self.socket.as_fd().try_clone_to_owned()?,
                    )?;
                    tokio::time::timeout(START_PATIENCE, copy.writable()).await??;
                }
                sent => sent?,
            }
        }
        Ok(())
    }

    /// Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(message) = self.inbox.take()? {
                return Ok(message);
            }
            let mut readable = self.socket.readable().await?;
            match self.inbox.fill(self.socket.as_fd()) {
                Ok(false) => {}
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                // Telling the reactor that the socket is empty saves a read that would find nothing.
                Ok(true) | Err(_) => readable.clear_ready(),
            }
        }
    }

    pub fn take_descriptor(&mut self) -> Option<OwnedFd> {
        self.inbox.take_descriptors().pop()
    }

    /// Makes sure that a worker which has failed is dead, and returns its pid.
    pub fn kill(self) -> Pid {
        self.reaper.kill_worker(self.pid);
        self.pid
    }
}
