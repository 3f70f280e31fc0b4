//! The server's ends of a command's pipes or terminal. Output comes straight from the command, with no relay.

use std::{
    io,
    os::fd::OwnedFd,
    task::{Context, Poll, ready},
};

use bytes::BytesMut;
use tokio::{net::unix::pipe, sync::oneshot};

use super::source::Source;
use crate::{output::Stream, spawn::Observer};

#[derive(Default)]
pub struct Outlets {
    open: Vec<(Source, Stream)>,
    buffer: BytesMut,
    silence: Option<oneshot::Sender<()>>,
}

impl Outlets {
    /// `source` is a pipe or a terminal.
    pub fn add(&mut self, source: OwnedFd, stream: Stream) -> io::Result<()> {
        self.open.push((Source::new(source)?, stream));
        Ok(())
    }

    /// Ready once the command has written something.
    pub fn first_output(&mut self) -> oneshot::Receiver<()> {
        let (silence, broken) = oneshot::channel();
        self.silence = Some(silence);
        broken
    }

    /// Hands output to the observer for as long as there is some and it wants more. Never ready.
    pub fn poll_forward(
        &mut self,
        context: &mut Context<'_>,
        observer: &mut dyn Observer,
    ) -> Poll<()> {
        loop {
            let mut progressed = false;
            for index in (0..self.open.len()).rev() {
                ready!(observer.poll_ready(context));
                // Gives way to other tasks, which a command that never pauses would starve.
                let turn = ready!(tokio::task::coop::poll_proceed(context));
                let (source, stream) = &mut self.open[index];
                let Poll::Ready(read) = source.poll_read(context, &mut self.buffer) else {
                    continue;
                };
                turn.made_progress();
                progressed = true;
                if let Ok(1..) = read {
                    self.silence = None;
                    observer.output(*stream, &mut self.buffer);
                } else {
                    self.open.remove(index);
                }
            }
            if !progressed {
                return Poll::Pending;
            }
        }
    }

    /// Hands over all that has been written so far.
    pub fn drain(&mut self, observer: &mut dyn Observer) {
        for (source, stream) in &self.open {
            source.drain(&mut self.buffer);
            if !self.buffer.is_empty() {
                observer.output(*stream, &mut self.buffer);
            }
        }
    }
}

/// The writing side of a pipe or a terminal.
pub fn inlet(destination: OwnedFd) -> io::Result<pipe::Sender> {
    rustix::io::ioctl_fionbio(&destination, true)?;
    pipe::Sender::from_owned_fd_unchecked(destination)
}
