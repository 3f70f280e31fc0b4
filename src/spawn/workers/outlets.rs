//! The server's ends of a command's pipes or terminal. Output comes straight from the command, and
//! does not pass through its worker.

use std::{
    io,
    os::fd::OwnedFd,
    task::{Context, Poll, ready},
};

use bytes::BytesMut;

use super::source::Source;
use crate::{output::Stream, spawn::Observer};

#[derive(Default)]
pub struct Outlets {
    open: Vec<(Source, Stream)>,
    buffer: BytesMut,
    has_had_output: bool,
}

impl Outlets {
    /// `source` is a pipe or a terminal.
    pub fn add(&mut self, source: OwnedFd, stream: Stream) -> io::Result<()> {
        self.open.push((Source::new(source)?, stream));
        Ok(())
    }

    /// Hands output to the observer for as long as there is some and it wants more. It is ready
    /// only once, after the first output.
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
                let budget = ready!(tokio::task::coop::poll_proceed(context));
                let (source, stream) = &mut self.open[index];
                let Poll::Ready(read) = source.poll_read(context, &mut self.buffer) else {
                    continue;
                };
                budget.made_progress();
                progressed = true;
                let Ok(1..) = read else {
                    self.open.remove(index);
                    continue;
                };
                observer.output(*stream, &mut self.buffer);
                if !self.has_had_output {
                    self.has_had_output = true;
                    return Poll::Ready(());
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
