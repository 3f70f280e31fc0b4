//! Why a call was refused. Except for [`Reason::StillRunning`] and [`Reason::Internal`], nothing ran.

use std::ops::Range;

use crate::{
    command::StartError,
    config::EditError,
    output::shorten,
    policy::{Refusal, RefusalKind},
    spawn::InputError,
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
    HostExhausted,
    StaleEtag,
    ConfigNotEditable,
    WrongState,
    Unsupported,
    Draining,
    StoppedBeforeStart,
    DeadlineBeforeStart,
    StillRunning,
    Internal,
}

impl Reason {
    /// As it stands in `ErrorInfo`, the audit log and metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether this is the policy's word on a well-formed request, which Check reports as a verdict.
    pub fn is_verdict(self) -> bool {
        use Reason::*;
        matches!(
            self,
            Blacklisted
                | NotAllowlisted
                | VariableRefused
                | DirectoryOutsideRoots
                | DirectoryMissing
                | Unparseable
        )
    }

    pub fn because(self, message: impl ToString) -> Error {
        let message = shorten(&message.to_string(), MAX_MESSAGE_BYTES).into_owned();
        Error {
            reason: self,
            message,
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
        match error {
            StartError::Resources(_) => Reason::HostExhausted,
            StartError::Invalid(_) => Reason::InvalidArgument,
            StartError::DirectoryReplaced(_) => Reason::DirectoryOutsideRoots,
            StartError::Setup(_) | StartError::Unsupported(_) => Reason::Unsupported,
        }
        .because(error)
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        match error {
            InputError::Full => Reason::QueueFull,
            InputError::TooLarge => Reason::InvalidArgument,
            InputError::Closed => Reason::WrongState,
        }
        .because(error)
    }
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        match error {
            EditError::Stale => Reason::StaleEtag,
            EditError::Invalid(_) => Reason::InvalidArgument,
            EditError::Broken(_) | EditError::Unwritable(_) => Reason::ConfigNotEditable,
        }
        .because(error)
    }
}
