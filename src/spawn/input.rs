//! A command's standard input: a bounded queue, so that a writer never waits for a command that does not read.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
};

/// Bytes that may wait for a command to read them.
const MAX_QUEUED: usize = 16 << 20;
/// What a queue entry costs beyond its bytes.
const ENTRY_OVERHEAD: usize = 64;
const END_OF_FILE_KEY: u8 = 4;
const END_OF_FILE_INTERVAL: Duration = Duration::from_millis(250);

pub struct Input {
    first: Bytes,
    more: Option<mpsc::UnboundedReceiver<(Bytes, OwnedSemaphorePermit)>>,
}

/// Dropping it ends the input.
pub struct InputWriter {
    queue: mpsc::UnboundedSender<(Bytes, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum InputError {
    #[error("The job has not yet read its earlier input, and at most {} MiB can wait.", MAX_QUEUED >> 20)]
    Full,
    #[error("One write must be smaller than {} MiB.", MAX_QUEUED >> 20)]
    TooLarge,
    #[error("The job's input is closed.")]
    Closed,
}

impl Input {
    pub fn closed_after(first: Bytes) -> Self {
        Self { first, more: None }
    }

    pub fn open_after(first: Bytes) -> (Self, InputWriter) {
        let (queue, more) = mpsc::unbounded_channel();
        (
            Self {
                first,
                more: Some(more),
            },
            InputWriter {
                queue,
                room: Arc::new(Semaphore::new(MAX_QUEUED)),
            },
        )
    }

    /// Copies the input to the command and closes it. A command need not read it all, so a failure only ends the copy.
    pub(super) async fn feed(
        mut self,
        mut destination: impl AsyncWrite + Unpin,
        is_terminal: bool,
    ) {
        _ = async {
            destination
                .write_all(&std::mem::take(&mut self.first))
                .await?;
            if let Some(more) = &mut self.more {
                while let Some((bytes, _room)) = more.recv().await {
                    destination.write_all(&bytes).await?;
                }
            }
            // A terminal cannot be half closed, and Ctrl-D ends only one read, so it is typed again and again.
            if is_terminal {
                loop {
                    destination.write_all(&[END_OF_FILE_KEY]).await?;
                    tokio::time::sleep(END_OF_FILE_INTERVAL).await;
                }
            }
            destination.flush().await
        }
        .await;
    }
}

impl InputWriter {
    /// Queues `bytes` if there is room and `admit` agrees. `admit` is asked last, so that it may record them as sent.
    pub fn write<E: From<InputError>>(
        &self,
        bytes: Bytes,
        admit: impl FnOnce(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if bytes.is_empty() {
            return admit(&bytes);
        }
        let cost = Some(bytes.len() + ENTRY_OVERHEAD)
            .filter(|&cost| cost <= MAX_QUEUED)
            .ok_or(InputError::TooLarge)? as u32;
        let room = self
            .room
            .clone()
            .try_acquire_many_owned(cost)
            .map_err(|_| InputError::Full)?;
        admit(&bytes)?;
        Ok(self
            .queue
            .send((bytes, room))
            .map_err(|_| InputError::Closed)?)
    }
}
