//! Who is calling, in the same form for every interface.

use std::{future::pending, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Reason};

/// The most time that is set aside for an answer to reach its caller before the deadline.
const MAX_DEADLINE_MARGIN: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// May run commands and read the policy.
    Agent,
    /// May also change the policy and answer approvals.
    Admin,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub role: Role,
    /// "agent" or "admin" for a token, "page" for a sign-in, or the name in a client certificate.
    pub name: Arc<str>,
    pub peer: Arc<str>,
    pub interface: &'static str,
    pub validity: Validity,
    pub deadline: Option<Instant>,
    /// The W3C trace headers that came with the call.
    pub trace: Vec<(String, String)>,
}

impl Caller {
    /// Someone on this machine who needs no token, because the host runs in their own process.
    pub fn local(interface: &'static str) -> Self {
        Self {
            role: Role::Agent,
            name: "local".into(),
            peer: "stdio".into(),
            interface,
            validity: Validity::default(),
            deadline: None,
            trace: Vec::new(),
        }
    }

    /// The last moment at which an answer can still arrive in time.
    pub fn answer_by(&self) -> Option<Instant> {
        let deadline = self.deadline?;
        let time_left = deadline.duration_since(Instant::now());
        Some(deadline - MAX_DEADLINE_MARGIN.min(time_left / 8))
    }
}

/// How long a credential is good. What it began must not go on receiving or waiting after that.
#[derive(Clone, Debug, Default)]
pub struct Validity {
    revoked: CancellationToken,
    expires: Option<Instant>,
}

impl Validity {
    /// The validity of a credential that was got with this one, and so ends with it at the latest.
    pub fn derive(&self, life: Duration) -> Self {
        Self {
            revoked: self.revoked.child_token(),
            expires: Some(Instant::now() + life),
        }
    }

    pub fn revoke(&self) {
        self.revoked.cancel();
    }

    pub fn has_ended(&self) -> bool {
        self.revoked.is_cancelled() || self.expires.is_some_and(|end| Instant::now() >= end)
    }

    /// Waits for the end, and returns what to tell the caller.
    pub async fn ended(&self) -> Error {
        tokio::select! {
            () = self.revoked.cancelled() => {}
            () = until(self.expires) => {}
        }
        Reason::Unauthenticated.because("The token that began this call is no longer valid.")
    }
}

/// Never ready if there is no such moment.
pub async fn until(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => pending().await,
    }
}
