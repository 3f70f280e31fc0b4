//! Why a call was refused. Unless [`Reason::may_have_run`] says otherwise, nothing ran.

use std::{io, ops::Range, path::Path};

use crate::{
    command::StartError,
    policy::{Refusal, RefusalKind},
    text::shorten,
};

/// Clients drop long trailers.
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_ENTRY_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    Blacklisted,
    NotAllowlisted,
    VariableRefused,
    DirectoryOutsideRoots,
    ApprovalRejected,
    ApprovalTimedOut,
    WrongRole,
    ForeignOrigin,
    Unauthenticated,
    InvalidArgument,
    Unparseable,
    DirectoryMissing,
    RequestIdReused,
    NotFound,
    QueueFull,
    JobsFull,
    TableFull,
    MemoryFull,
    HostExhausted,
    StaleEtag,
    ConfigNotEditable,
    WrongState,
    Unsupported,
    SetupFailed,
    Draining,
    StoppedBeforeStart,
    DeadlineBeforeStart,
    StillRunning,
    /// The caller's credential ended while it read a command's output.
    SignedOut,
    Internal,
}

impl Reason {
    /// As it stands in `ErrorInfo`, the audit log and metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn may_have_run(self) -> bool {
        matches!(self, Self::StillRunning | Self::SignedOut | Self::Internal)
    }

    /// Whether this is the policy's word on a well-formed request, which Check reports as a
    /// verdict.
    pub fn is_verdict(self) -> bool {
        matches!(
            self,
            Self::Blacklisted
                | Self::NotAllowlisted
                | Self::VariableRefused
                | Self::DirectoryOutsideRoots
                | Self::DirectoryMissing
                | Self::Unparseable
        )
    }

    pub fn because(self, message: impl ToString) -> Error {
        Error {
            reason: self,
            message: shorten(&message.to_string(), MAX_MESSAGE_BYTES).into_owned(),
            entry: None,
            span: None,
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
    /// The blacklist entry that matched.
    pub entry: Option<String>,
    /// The part of the command that it matched.
    pub span: Option<Range<usize>>,
}

pub fn invalid(message: impl ToString) -> Error {
    Reason::InvalidArgument.because(message)
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let reason = match refusal.kind {
            RefusalKind::Blacklist => Reason::Blacklisted,
            RefusalKind::Allowlist => Reason::NotAllowlisted,
            RefusalKind::Variable => Reason::VariableRefused,
            RefusalKind::Syntax => Reason::Unparseable,
        };
        let entry = refusal
            .entry
            .map(|entry| shorten(&entry, MAX_ENTRY_BYTES).into_owned());
        Self {
            entry,
            span: refusal.span,
            ..reason.because(refusal.message)
        }
    }
}

impl From<StartError> for Error {
    fn from(error: StartError) -> Self {
        let reason = match error {
            StartError::Resources(_) => Reason::HostExhausted,
            StartError::Invalid(_) => Reason::InvalidArgument,
            StartError::DirectoryReplaced(_) => Reason::DirectoryOutsideRoots,
            StartError::Setup(_) => Reason::SetupFailed,
            StartError::Unsupported(_) => Reason::Unsupported,
        };
        reason.because(error)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{context}: {source}")]
struct InContext {
    context: String,
    source: io::Error,
}

/// Says what was being done when an error came. Its kind and cause are kept.
pub fn with_context(context: impl ToString, source: io::Error) -> io::Error {
    let context = context.to_string();
    io::Error::new(source.kind(), InContext { context, source })
}

/// Says which file an error is about.
pub fn with_path(path: &Path, source: io::Error) -> io::Error {
    with_context(path.display(), source)
}

pub fn is_disk_full(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}
