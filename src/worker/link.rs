//! What a worker waits on: its socket to the server, and news of its children.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    time::Instant,
};

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::{Serialize, de::DeserializeOwned};

use super::protocol::{self, Inbox, Order, Outgoing};
use crate::command::Control;

pub enum Event {
    Child,
    Control(Control),
    MemoryShortage {
        held_bytes: u64,
    },
    /// The server has died, or has let this worker go.
    Closed,
    Timeout,
}

pub struct Link {
    socket: BorrowedFd<'static>,
    inbox: Inbox,
    child_signals: OwnedFd,
    is_open: bool,
}

impl Link {
    /// The socket is standard input.
    pub fn new(child_signals: OwnedFd) -> Self {
        Self {
            socket: rustix::stdio::stdin(),
            inbox: Inbox::default(),
            child_signals,
            is_open: true,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Blocks until a frame arrives. `None` once the socket has closed.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        while self.is_open {
            match self.inbox.take() {
                Ok(Some(message)) => return Some(message),
                Ok(None) => {
                    // A blocked read would also be woken, for nothing, when the server takes our
                    // last report.
                    _ = rustix::event::poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], None);
                    self.is_open = self.inbox.fill(self.socket).is_ok();
                }
                Err(_) => self.is_open = false,
            }
        }
        None
    }

    /// Call only for a frame that has some: one read can also bring an earlier frame that has none.
    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        self.inbox.take_descriptors()
    }

    /// A failure is not returned: the next read finds the socket closed, and that is handled in one
    /// place.
    pub fn report(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) {
        _ = self.send(message, descriptors);
    }

    fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let frame = protocol::encode(message)?;
        let mut outgoing = Outgoing::new(&frame, descriptors);
        while !outgoing.is_sent() {
            outgoing.send_part(self.socket)?;
        }
        Ok(())
    }

    /// For while a command runs. An order comes before news of a child.
    pub fn next_event(&mut self, deadline: Instant) -> Event {
        if self.is_open && self.inbox.has_frame() {
            return self.next_order();
        }
        let mut sources = [
            PollFd::new(&self.child_signals, PollFlags::IN),
            PollFd::new(&self.socket, PollFlags::IN),
        ];
        let watched = if self.is_open { 2 } else { 1 };
        let timeout = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
        _ = rustix::event::poll(&mut sources[..watched], timeout.as_ref());

        let [has_news, has_order] = sources.map(|source| !source.revents().is_empty());
        if has_order {
            self.next_order()
        } else if has_news {
            let mut signal = [0; size_of::<libc::signalfd_siginfo>()];
            _ = rustix::io::read(&self.child_signals, &mut signal);
            Event::Child
        } else {
            Event::Timeout
        }
    }

    fn next_order(&mut self) -> Event {
        match self.receive() {
            Some(Order::Control(control)) => Event::Control(control),
            Some(Order::MemoryShortage { held_bytes }) => Event::MemoryShortage { held_bytes },
            Some(Order::Run(_)) | None => {
                self.is_open = false;
                Event::Closed
            }
        }
    }
}
