//! A command's standard input: a bounded queue, so that a writer never waits for a command that
//! does not read.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{Semaphore, mpsc},
};

use crate::{
    budget::{Budget, attach},
    error::{Error, Reason, invalid},
};

/// Bytes that may wait for a command to read them.
const MAX_QUEUED: usize = 16 << 20;
/// What a queue entry costs beyond its bytes.
const ENTRY_OVERHEAD: usize = 64;
const END_OF_FILE_KEY: u8 = 4;
const END_OF_FILE_INTERVAL: Duration = Duration::from_millis(250);

pub struct Input {
    first: Bytes,
    more: Option<mpsc::UnboundedReceiver<Bytes>>,
}

/// Dropping it ends the input.
pub struct InputWriter {
    queue: mpsc::UnboundedSender<Bytes>,
    room: Arc<Semaphore>,
}

impl Input {
    pub fn closed_after(first: Bytes) -> Self {
        Self { first, more: None }
    }

    pub fn open_after(first: Bytes) -> (Self, InputWriter) {
        let (queue, more) = mpsc::unbounded_channel();
        let input = Self {
            first,
            more: Some(more),
        };
        let room = Arc::new(Semaphore::new(MAX_QUEUED));
        (input, InputWriter { queue, room })
    }

    /// Copies the input to the command and closes it.
    pub(super) async fn feed(self, destination: impl AsyncWrite + Unpin, is_terminal: bool) {
        // A command need not read it all, so a failure only ends the copy.
        _ = self.copy_to(destination, is_terminal).await;
    }

    async fn copy_to(
        self,
        mut destination: impl AsyncWrite + Unpin,
        is_terminal: bool,
    ) -> io::Result<()> {
        let Self { first, more } = self;
        destination.write_all(&first).await?;
        drop(first);
        if let Some(mut more) = more {
            while let Some(bytes) = more.recv().await {
                destination.write_all(&bytes).await?;
            }
        }
        // A terminal cannot be half closed, and Ctrl-D ends only one read, so it is typed again and
        // again.
        if is_terminal {
            loop {
                destination.write_all(&[END_OF_FILE_KEY]).await?;
                tokio::time::sleep(END_OF_FILE_INTERVAL).await;
            }
        }
        destination.flush().await
    }
}

/// Input for which there is room in the queue and in the budget, until it is read or dropped.
pub struct ReservedInput(Bytes);

impl ReservedInput {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl InputWriter {
    pub fn reserve(&self, bytes: Bytes, budget: &Budget) -> Result<ReservedInput, Error> {
        let limit = MAX_QUEUED >> 20;
        let cost = bytes.len() + ENTRY_OVERHEAD;
        if cost > MAX_QUEUED {
            return Err(invalid(format!(
                "One write must be smaller than {limit} MiB."
            )));
        }
        let queued = MAX_QUEUED - self.room.available_permits();
        let Ok(room) = self.room.clone().try_acquire_many_owned(cost as u32) else {
            return Err(Reason::QueueFull.because(format!(
                "The job has not yet read its earlier input, and at most {limit} MiB can wait."
            )));
        };
        // With its backlog counted, a job that does not read is refused before one that does.
        let memory = budget.reserve_more(cost + ENTRY_OVERHEAD, queued)?;
        Ok(ReservedInput(attach(bytes, (room, memory))))
    }

    pub fn send(&self, input: ReservedInput) -> Result<(), Error> {
        self.queue.send(input.0).map_err(|_| input_closed())
    }
}

pub fn input_closed() -> Error {
    Reason::WrongState.because("The job's input is closed.")
}
