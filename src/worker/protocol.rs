//! What the server and a worker say to each other: length-prefixed frames on a Unix socket, with descriptors attached.
//! Both ends are the same binary, so there are no versions.

use std::{
    borrow::Cow,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{BorrowedFd, OwnedFd, RawFd},
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    command::{Command, Control, Exit, StartError},
    sandbox::{Plan, Support},
};

/// Three standard streams, a script and a session's state.
const MAX_DESCRIPTORS: usize = 5;
const ANCILLARY_SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
const HEADER: usize = size_of::<u32>();
const SMALL_READ: usize = 8192;

/// The first frame that a worker gets. It answers with a `Result<(), String>`.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub plan: Option<Plan>,
    pub support: Support,
    /// The soft limit on descriptors that the server had before it raised its own.
    pub open_files: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[expect(
    clippy::large_enum_variant,
    reason = "orders are never stored, and the large one is the usual one"
)]
pub enum Order<'a> {
    /// `targets` gives the number that each attached descriptor has in the command. A standard stream with none is the
    /// terminal, or else `/dev/null`.
    Run {
        command: Cow<'a, Command>,
        targets: Vec<RawFd>,
        announce: bool,
    },
    Control(Control),
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Sent only if asked for, since it costs a wake-up. A terminal's master side is attached.
    Started,
    NotStarted(StartError),
    /// The first process has exited and the rest go on.
    Detached(Exit),
    /// No process of the command is left, unless the worker says that it cannot be used again.
    Ended {
        exit: Exit,
        reusable: bool,
    },
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(4096);
    frame.extend([0; HEADER]);
    let mut frame = postcard::to_extend(message, frame).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - HEADER).map_err(io::Error::other)?;
    frame[..HEADER].copy_from_slice(&length.to_ne_bytes());
    Ok(frame)
}

/// Sends as much of `frame` as the socket takes, and leaves in both slices what is still to send.
pub fn send_part(
    socket: BorrowedFd<'_>,
    frame: &mut &[u8],
    descriptors: &mut &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one frame"));
    }
    let sent = rustix::net::sendmsg(
        socket,
        &[IoSlice::new(frame)],
        &mut ancillary,
        SendFlags::NOSIGNAL,
    )?;
    (*frame, *descriptors) = (&frame[sent..], &[]);
    Ok(())
}

/// Bytes and descriptors that have arrived and are not yet taken.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Inbox {
    /// Reads once. Returns whether the socket had less than was asked for, and so is empty now.
    pub fn fill(&mut self, socket: BorrowedFd<'_>) -> io::Result<bool> {
        let had = self.bytes.len();
        let wanted = self
            .frame_length()
            .unwrap_or(0)
            .saturating_sub(had)
            .max(SMALL_READ);
        self.bytes.resize(had + wanted, 0);
        let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut self.bytes[had..])];
        let received =
            rustix::net::recvmsg(socket, buffers, &mut ancillary, RecvFlags::CMSG_CLOEXEC)
                .map(|it| it.bytes);
        self.bytes.truncate(had + received.unwrap_or(0));
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors.extend(descriptors);
            }
        }
        match received? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            // A read also stops short at attached descriptors.
            count => Ok(count < wanted && self.descriptors.is_empty()),
        }
    }

    pub fn has_frame(&self) -> bool {
        self.frame_length()
            .is_some_and(|length| length <= self.bytes.len())
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(length) = self.frame_length().filter(|_| self.has_frame()) else {
            return Ok(None);
        };
        let message =
            postcard::from_bytes(&self.bytes[HEADER..length]).map_err(io::Error::other)?;
        self.bytes.drain(..length);
        self.bytes.shrink_to(2 * SMALL_READ);
        Ok(Some(message))
    }

    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.descriptors)
    }

    fn frame_length(&self) -> Option<usize> {
        self.bytes
            .first_chunk()
            .map(|header| HEADER + u32::from_ne_bytes(*header) as usize)
    }
}
