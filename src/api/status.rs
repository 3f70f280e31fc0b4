//! The one place where a refusal becomes a gRPC status.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::{Error, Reason};

const DOMAIN: &str = "terminald";
const RETRY_DELAY: Duration = Duration::from_millis(250);

fn code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        Blacklisted | NotAllowlisted | VariableRefused | DirectoryOutsideRoots => {
            Code::PermissionDenied
        }
        ApprovalRejected | ApprovalTimedOut | WrongRole | ForeignOrigin => Code::PermissionDenied,
        Unauthenticated | SignedOut => Code::Unauthenticated,
        InvalidArgument | Unparseable | DirectoryMissing | RequestIdReused => Code::InvalidArgument,
        NotFound => Code::NotFound,
        QueueFull | JobsFull | TableFull | MemoryFull | HostExhausted => Code::ResourceExhausted,
        // Not CANCELLED, which a mesh would retry.
        StaleEtag | StoppedBeforeStart => Code::Aborted,
        ConfigNotEditable | WrongState | Unsupported | SetupFailed => Code::FailedPrecondition,
        Draining => Code::Unavailable,
        DeadlineBeforeStart | StillRunning => Code::DeadlineExceeded,
        Internal => Code::Internal,
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = code(error.reason);
        // An ErrorInfo promises that nothing ran.
        if error.reason.may_have_run() {
            let mut status = Self::new(code, &error.message);
            status.set_source(Arc::new(error));
            return status;
        }
        let mut metadata = HashMap::new();
        if let Some(entry) = error.entry {
            metadata.insert("entry".to_owned(), entry);
        }
        let mut details = ErrorDetails::with_error_info(error.reason.name(), DOMAIN, metadata);
        if code == Code::ResourceExhausted {
            details.set_retry_info(Some(RETRY_DELAY));
        }
        Self::with_error_details(code, error.message, details)
    }
}
