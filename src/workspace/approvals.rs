//! Commands that wait for an admin. They hold no worker meanwhile.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, timeout_at},
};

use super::{execution::Execution, judge::Allowed, request::Request};
use crate::{
    error::{Error, Reason},
    records::Decision,
};

const MAX_PENDING: usize = 256;
/// The list is sent whole to each admin who watches it. This has room for the largest request.
const MAX_PENDING_BYTES: usize = 40 << 20;

/// All that an admin needs in order to decide, unshortened.
pub struct Approval {
    pub id: String,
    pub command: String,
    pub directory: String,
    pub caller: Arc<str>,
    pub env: BTreeMap<String, String>,
    pub stdin: Bytes,
    pub whitelist_entries: Vec<String>,
    pub expires: Instant,
    reply: Mutex<Option<oneshot::Sender<Decision>>>,
}

impl Approval {
    pub fn size(&self) -> usize {
        let variables = self
            .env
            .iter()
            .map(|(name, value)| name.len() + value.len());
        self.command.len() + self.stdin.len() + variables.sum::<usize>()
    }

    pub fn answer(&self, decision: Decision) -> Result<(), Error> {
        let reply = self.reply.lock().take().ok_or_else(no_longer_waits)?;
        reply.send(decision).map_err(|_| no_longer_waits())
    }
}

fn no_longer_waits() -> Error {
    Reason::NotFound.because("That command no longer waits for approval.")
}

#[derive(Default)]
pub struct Approvals {
    pending: watch::Sender<Vec<Arc<Approval>>>,
    is_unattended: AtomicBool,
}

/// Takes a command off the list however its wait ends.
struct Listed<'a> {
    approvals: &'a Approvals,
    id: String,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let list = &self.approvals.pending;
        list.send_modify(|pending| pending.retain(|approval| approval.id != self.id));
    }
}

impl Approvals {
    pub fn subscribe(&self) -> watch::Receiver<Vec<Arc<Approval>>> {
        self.pending.subscribe()
    }

    pub fn pending(&self) -> Vec<Arc<Approval>> {
        self.pending.borrow().clone()
    }

    pub fn find(&self, id: &str) -> Result<Arc<Approval>, Error> {
        let pending = self.pending.borrow();
        let found = pending.iter().find(|approval| approval.id == id);
        found.cloned().ok_or_else(no_longer_waits)
    }

    /// For a server that no admin can reach, where a wait could only time out.
    pub fn refuse_all(&self) {
        self.is_unattended.store(true, Relaxed);
    }

    pub(super) async fn ask(
        &self,
        execution: &Execution,
        request: &Request,
        allowed: &Allowed,
    ) -> Result<(), Error> {
        if self.is_unattended.load(Relaxed) {
            return Err(Reason::ApprovalRejected.because(
                "Command was not approved: it is not in commandWhitelist, and `terminald mcp` has \
                 no admin to ask.",
            ));
        }
        let mut env = BTreeMap::new();
        for name in &allowed.caller_variables {
            if let Some(value) = allowed.environment.get(name) {
                env.insert(name.clone(), value.to_owned());
            }
        }
        let patience = allowed.profile.config.confirmation_timeout;
        let expires = Instant::now() + patience;
        let (reply, decision) = oneshot::channel();
        let _listed = self.list(Approval {
            id: execution.id().to_owned(),
            command: request.invocation.text().into_owned(),
            directory: allowed.directory.clone(),
            caller: execution.caller.name.clone(),
            env,
            stdin: request.stdin.clone().unwrap_or_default(),
            whitelist_entries: allowed.permit.whitelist_additions.clone(),
            expires,
            reply: Mutex::new(Some(reply)),
        })?;

        match timeout_at(expires, decision).await {
            Ok(Ok(Decision::AllowOnce | Decision::AllowAlways)) => Ok(()),
            Ok(Ok(Decision::Reject(reason))) => Err(rejected(&reason)),
            Ok(Err(_)) | Err(_) => Err(Reason::ApprovalTimedOut.because(format!(
                "Command was not approved within {} seconds (confirmationTimeoutSeconds), and did \
                 not run.",
                patience.as_secs_f64()
            ))),
        }
    }

    fn list(&self, approval: Approval) -> Result<Listed<'_>, Error> {
        let id = approval.id.clone();
        let is_listed = self.pending.send_if_modified(|pending| {
            let pending_bytes: usize = pending.iter().map(|other| other.size()).sum();
            let has_room =
                pending.len() < MAX_PENDING && pending_bytes + approval.size() <= MAX_PENDING_BYTES;
            if has_room {
                pending.push(Arc::new(approval));
            }
            has_room
        });
        if !is_listed {
            return Err(Reason::QueueFull.because(format!(
                "Too much waits for approval; the limit is {MAX_PENDING} commands or {} MiB.",
                MAX_PENDING_BYTES >> 20
            )));
        }
        Ok(Listed {
            approvals: self,
            id,
        })
    }
}

fn rejected(reason: &str) -> Error {
    let message = if reason.trim().is_empty() {
        "Command was rejected by the operator.".to_owned()
    } else {
        format!("Command was rejected by the operator: {reason}")
    };
    Reason::ApprovalRejected.because(message)
}
