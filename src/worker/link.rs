//! A worker's senses: its socket to the server, and news of its children.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    time::Instant,
};

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::{Serialize, de::DeserializeOwned};

use super::protocol::{self, Inbox, Order};
use crate::command::Control;

pub enum Event {
    Child,
    Control(Control),
    /// The server has died, or has let this worker go.
    Closed,
    Timeout,
}

pub struct Link {
    socket: BorrowedFd<'static>,
    inbox: Inbox,
    child_signals: OwnedFd,
    open: bool,
}

impl Link {
    /// The socket is standard input.
    pub fn new(child_signals: OwnedFd) -> Self {
        Self {
            socket: rustix::stdio::stdin(),
            inbox: Inbox::default(),
            child_signals,
            open: true,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Blocks until a frame arrives. `None` once the socket has closed.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        while self.open {
            match self.inbox.take() {
                Ok(Some(message)) => return Some(message),
                Ok(None) => {
                    // A blocked read would also be woken, for nothing, when the server takes our last report.
                    _ = rustix::event::poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], None);
                    self.open = self.inbox.fill(self.socket).is_ok();
                }
                Err(_) => self.open = false,
            }
        }
        None
    }

    /// Call only for a frame that has some: one read can also bring an earlier frame that has none.
    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        self.inbox.take_descriptors()
    }

    /// A failure is not returned: the next read finds the socket closed, and that is handled in one place.
    pub fn report(&self, message: &impl Serialize, mut descriptors: &[BorrowedFd<'_>]) {
        _ = protocol::encode(message).and_then(|frame| -> io::Result<()> {
            let mut rest = frame.as_slice();
            while !rest.is_empty() {
                protocol::send_part(self.socket, &mut rest, &mut descriptors)?;
            }
            Ok(())
        });
    }

    pub fn next_event(&mut self, deadline: Instant) -> Event {
        if !(self.open && self.inbox.has_frame()) {
            let mut sources = [
                PollFd::new(&self.child_signals, PollFlags::IN),
                PollFd::new(&self.socket, PollFlags::IN),
            ];
            let watched = if self.open {
                &mut sources[..]
            } else {
                &mut sources[..1]
            };
            let timeout =
                Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
            _ = rustix::event::poll(watched, timeout.as_ref());
            let [child, order] = sources.map(|source| !source.revents().is_empty());
            if child && !order {
                _ = rustix::io::read(
                    &self.child_signals,
                    &mut [0; size_of::<libc::signalfd_siginfo>()],
                );
                return Event::Child;
            } else if !order {
                return Event::Timeout;
            }
        }
        match self.receive() {
            Some(Order::Control(control)) => Event::Control(control),
            Some(Order::Run { .. }) | None => {
                self.open = false;
                Event::Closed
            }
        }
    }
}
