//! One pipe or terminal that a command writes to, and when to read it.
//!
//! Usually that is as soon as something is written. But most programs write a line or a few KiB at
//! a time, and in a flood a wake-up and a message for each would cost more than the bytes. So a
//! flooded pipe is read by the clock.

use std::{
    io,
    os::fd::OwnedFd,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::BytesMut;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::io::unix::AsyncFd;

use crate::sys;

const USUAL_READ: usize = 16 << 10;
/// What a pipe grows to in a flood. Pipes count against a quota of the user's, so it is no larger.
const FLOODED_PIPE: usize = 256 << 10;
/// The longest that output waits in a flood. Tokio's timers are too coarse for it.
const PAUSE: Duration = Duration::from_micros(120);
/// This many reads within [`FLOOD_TIME`] are a flood.
const FLOOD_READS: u32 = 8;
const FLOOD_TIME: Duration = Duration::from_millis(1);
/// More than a pipe can hold, so that a drain gets all that was written before it and still ends.
const DRAIN_BUDGET: usize = 2 << 20;

pub struct Source {
    descriptor: Arc<OwnedFd>,
    /// Readable when a read is due: the descriptor itself, or in a flood a timer.
    alarm: AsyncFd<Arc<OwnedFd>>,
    flow: Flow,
}

#[derive(Clone, Copy)]
enum Flow {
    Calm { since: Instant, reads: u32 },
    Flood { has_paused: bool },
}

impl Flow {
    fn calm() -> Self {
        Self::Calm {
            since: Instant::now(),
            reads: 0,
        }
    }
}

impl Source {
    pub fn new(descriptor: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&descriptor, true)?;
        let descriptor = Arc::new(descriptor);
        Ok(Self {
            alarm: sys::watch_readable(descriptor.clone())?,
            descriptor,
            flow: Flow::calm(),
        })
    }

    /// Adds to `buffer`, and returns how much. Zero or an error is the end.
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut BytesMut,
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut due = ready!(self.alarm.poll_read_ready(context))?;
            buffer.reserve(match self.flow {
                Flow::Calm { .. } => USUAL_READ,
                Flow::Flood { .. } => FLOODED_PIPE,
            });
            let count = match sys::read_into(&*self.descriptor, buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
                Ok(count @ 1..) => count,
                ended => return Poll::Ready(ended),
            };
            match self.flow {
                Flow::Calm { .. } if count == 0 => due.clear_ready(),
                Flow::Calm { since, reads } if reads < FLOOD_READS => {
                    let reads = reads + 1;
                    self.flow = Flow::Calm { since, reads };
                }
                Flow::Calm { since, .. } => {
                    self.flow = Flow::calm();
                    if since.elapsed() <= FLOOD_TIME || count >= USUAL_READ {
                        // If it fails, reading stays as it was.
                        _ = self.begin_flood();
                    }
                }
                // The writer is so fast that a pause would fill the pipe.
                Flow::Flood { .. } if count >= FLOODED_PIPE / 2 => {
                    self.flow = Flow::Flood { has_paused: false };
                }
                Flow::Flood { has_paused: true } if count == 0 => {
                    due.clear_ready();
                    if self.end_flood().is_err() {
                        self.pause()?;
                    }
                }
                Flow::Flood { .. } => {
                    due.clear_ready();
                    self.pause()?;
                }
            }
            if count > 0 {
                return Poll::Ready(Ok(count));
            }
        }
    }

    /// Adds all that has been written so far. It asks the kernel, not the reactor, which may not
    /// know yet.
    pub fn drain(&self, buffer: &mut BytesMut) {
        while buffer.len() < DRAIN_BUDGET {
            buffer.reserve(USUAL_READ);
            let Ok(1..) = sys::read_into(&*self.descriptor, buffer) else {
                break;
            };
        }
    }

    /// Fails for a terminal, which holds too little to wait.
    fn begin_flood(&mut self) -> io::Result<()> {
        rustix::pipe::fcntl_setpipe_size(&self.descriptor, FLOODED_PIPE)?;
        let timer = time::timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?;
        self.alarm = sys::watch_readable(timer.into())?;
        self.pause()
    }

    fn end_flood(&mut self) -> io::Result<()> {
        self.alarm = sys::watch_readable(self.descriptor.clone())?;
        self.flow = Flow::calm();
        Ok(())
    }

    fn pause(&mut self) -> io::Result<()> {
        let once = Itimerspec {
            it_value: Timespec {
                tv_sec: 0,
                tv_nsec: PAUSE.subsec_nanos().into(),
            },
            it_interval: Timespec::default(),
        };
        time::timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &once)?;
        self.flow = Flow::Flood { has_paused: true };
        Ok(())
    }
}
