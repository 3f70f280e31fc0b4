//! The one place where a refusal becomes a gRPC status.

use std::{collections::HashMap, time::Duration};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::engine::{Error, Reason};

const DOMAIN: &str = "terminald";
const RETRY_DELAY: Duration = Duration::from_millis(250);

fn code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        Blacklisted | NotAllowlisted | VariableRefused | DirectoryOutsideRoots => {
            Code::PermissionDenied
        }
        ApprovalRejected | ApprovalTimedOut | WrongRole | ForeignOrigin => Code::PermissionDenied,
        Unauthenticated => Code::Unauthenticated,
        InvalidArgument | Unparseable | DirectoryMissing | RequestIdReused => Code::InvalidArgument,
        NotFound => Code::NotFound,
        QueueFull | JobsFull | TableFull | HostExhausted => Code::ResourceExhausted,
        // Not CANCELLED, which a mesh would retry.
        StaleEtag | StoppedBeforeStart => Code::Aborted,
        ConfigNotEditable | WrongState | Unsupported => Code::FailedPrecondition,
        Draining => Code::Unavailable,
        DeadlineBeforeStart | StillRunning => Code::DeadlineExceeded,
        Internal => Code::Internal,
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = code(error.reason);
        // An ErrorInfo promises that nothing ran.
        if matches!(error.reason, Reason::StillRunning | Reason::Internal) {
            return Self::new(code, error.message);
        }
        let metadata = HashMap::from_iter(error.entry.map(|entry| ("entry".to_owned(), entry)));
        let mut details = ErrorDetails::with_error_info(error.reason.name(), DOMAIN, metadata);
        if code == Code::ResourceExhausted {
            details.set_retry_info(Some(RETRY_DELAY));
        }
        Self::with_error_details(code, error.message, details)
    }
}
