//! What the server and a worker say to each other: length-prefixed frames on a Unix socket, with
//! descriptors attached. Both ends are the same binary, so there are no versions.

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

use super::folders::Folder;
use crate::{
    command::{Command, Control, Exit, StartError},
    sandbox::{Plan, SetupError, Support},
};

/// Three standard streams, a script and a session's state.
const MAX_DESCRIPTORS: usize = 5;
const ANCILLARY_SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
const HEADER: usize = size_of::<u32>();
const SMALL_READ: usize = 8192;

/// The first frame that a worker gets. It answers with an `Option<SetupFailure>`.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub plan: Option<Plan>,
    /// The plan's writable folders.
    pub folders: Vec<Folder>,
    pub support: Support,
    /// The soft limit on descriptors that the server had before it raised its own.
    pub open_files: Option<u64>,
    /// Whether to find out at once if a command could be started.
    pub rehearse: bool,
}

/// Why there is no worker.
#[derive(Serialize, Deserialize)]
pub enum SetupFailure {
    Sandbox(SetupError),
    Other(StartError),
}

impl From<SetupError> for SetupFailure {
    fn from(error: SetupError) -> Self {
        Self::Sandbox(error)
    }
}

impl From<StartError> for SetupFailure {
    fn from(error: StartError) -> Self {
        Self::Other(error)
    }
}

impl From<SetupFailure> for StartError {
    fn from(failure: SetupFailure) -> Self {
        match failure {
            SetupFailure::Sandbox(error) => error.into(),
            SetupFailure::Other(error) => error,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[expect(
    clippy::large_enum_variant,
    reason = "orders are never stored, and the large one is the usual one"
)]
pub enum Order<'a> {
    Run(Run<'a>),
    Control(Control),
    /// Kill the command at once: the machine is short of memory, and it holds the most.
    MemoryShortage {
        held_bytes: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Run<'a> {
    pub command: Cow<'a, Command>,
    /// The number that each attached descriptor has in the command. A standard stream with none is
    /// the terminal, or else `/dev/null`.
    pub targets: Vec<RawFd>,
    /// Whether to send [`Report::Started`].
    pub announce: bool,
    /// False if the worker was started for this very command, so that no other could do better.
    pub check_folders: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Nothing ran, because the sandbox's folders have changed. A new worker must take the order.
    Stale,
    /// Sent only if asked for, since it costs a wake-up. A terminal's master side is attached.
    Started,
    /// A command on a terminal has had its time to show a prompt.
    PromptTimeOver,
    /// The first process has exited and the rest go on.
    Detached(Exit),
    /// An error means that nothing ran.
    Finished {
        result: Result<Exit, StartError>,
        condition: Condition,
    },
}

/// The state of a worker after a command.
#[derive(Serialize, Deserialize)]
pub enum Condition {
    Reusable,
    /// Its own memory has grown, which would be charged to later commands.
    Grown,
    /// A process of the command is left, which not even KILL ends.
    Stuck,
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(4096);
    frame.extend([0; HEADER]);
    let mut frame = postcard::to_extend(message, frame).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - HEADER).map_err(io::Error::other)?;
    frame[..HEADER].copy_from_slice(&length.to_ne_bytes());
    Ok(frame)
}

/// What is still to send of a frame.
pub struct Outgoing<'a> {
    bytes: &'a [u8],
    descriptors: &'a [BorrowedFd<'a>],
}

impl<'a> Outgoing<'a> {
    pub fn new(bytes: &'a [u8], descriptors: &'a [BorrowedFd<'a>]) -> Self {
        Self { bytes, descriptors }
    }

    pub fn is_sent(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Sends as much as the socket takes. The descriptors go with the first part.
    pub fn send_part(&mut self, socket: BorrowedFd<'_>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !self.descriptors.is_empty() {
            let fits = ancillary.push(SendAncillaryMessage::ScmRights(self.descriptors));
            if !fits {
                return Err(io::Error::other("too many descriptors for one frame"));
            }
        }
        let buffers = [IoSlice::new(self.bytes)];
        let sent = rustix::net::sendmsg(socket, &buffers, &mut ancillary, SendFlags::NOSIGNAL)?;
        self.bytes = &self.bytes[sent..];
        self.descriptors = &[];
        Ok(())
    }
}

/// What a read left in the socket.
pub enum Remainder {
    Nothing,
    Unknown,
}

/// Bytes and descriptors that have arrived and are not yet taken.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Inbox {
    /// Reads once.
    pub fn fill(&mut self, socket: BorrowedFd<'_>) -> io::Result<Remainder> {
        let had = self.bytes.len();
        let missing = self.frame_length().unwrap_or(0).saturating_sub(had);
        let wanted = missing.max(SMALL_READ);
        self.bytes.resize(had + wanted, 0);

        let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut self.bytes[had..])];
        let received =
            rustix::net::recvmsg(socket, buffers, &mut ancillary, RecvFlags::CMSG_CLOEXEC)
                .map(|message| message.bytes);
        self.bytes.truncate(had + received.unwrap_or(0));
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors.extend(descriptors);
            }
        }
        match received? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            // A read also stops short at attached descriptors.
            count if count < wanted && self.descriptors.is_empty() => Ok(Remainder::Nothing),
            _ => Ok(Remainder::Unknown),
        }
    }

    pub fn has_frame(&self) -> bool {
        self.whole_frame_length().is_some()
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some(length) = self.whole_frame_length() else {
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
        let header = self.bytes.first_chunk()?;
        Some(HEADER + u32::from_ne_bytes(*header) as usize)
    }

    fn whole_frame_length(&self) -> Option<usize> {
        self.frame_length()
            .filter(|&length| length <= self.bytes.len())
    }
}
