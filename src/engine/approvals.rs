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
    time::Instant,
};

use super::{
    admit::Admitted,
    error::{Error, Reason},
    execution::Execution,
    request::Request,
};

const MAX_PENDING: usize = 256;
/// The list is sent whole to each admin who watches it. This has room for the largest request.
const MAX_PENDING_BYTES: usize = 40 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    AllowOnce,
    AllowAlways,
    Reject(String),
}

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
    fn size(&self) -> usize {
        self.command.len()
            + self.stdin.len()
            + self
                .env
                .iter()
                .map(|(name, value)| name.len() + value.len())
                .sum::<usize>()
    }

    /// Returns whether the command was still waiting.
    pub(super) fn answer(&self, decision: Decision) -> bool {
        self.reply
            .lock()
            .take()
            .is_some_and(|reply| reply.send(decision).is_ok())
    }
}

#[derive(Default)]
pub struct Approvals {
    pending: watch::Sender<Vec<Arc<Approval>>>,
    is_unattended: AtomicBool,
}

/// Takes a command off the list however its wait ends.
struct Listing<'a>(&'a Approvals, &'a str);

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.0
            .pending
            .send_modify(|pending| pending.retain(|approval| approval.id != self.1));
    }
}

impl Approvals {
    pub fn subscribe(&self) -> watch::Receiver<Vec<Arc<Approval>>> {
        self.pending.subscribe()
    }

    pub fn pending(&self) -> Vec<Arc<Approval>> {
        self.pending.borrow().clone()
    }

    /// For a server that no admin can reach, where a wait could only time out.
    pub fn refuse_all(&self) {
        self.is_unattended.store(true, Relaxed);
    }

    pub(super) async fn ask(
        &self,
        execution: &Execution,
        request: &Request,
        admitted: &Admitted,
    ) -> Result<(), Error> {
        if self.is_unattended.load(Relaxed) {
            return Err(Reason::ApprovalRejected.because(
                "Command was not approved: it is not in commandWhitelist, and `terminald mcp` has no admin to ask.",
            ));
        }
        let patience = admitted.config.confirmation_timeout;
        let (reply, decision) = oneshot::channel();
        let with_value =
            |name: &String| Some((name.clone(), admitted.environment.get(name)?.to_owned()));
        let approval = Arc::new(Approval {
            id: execution.id.clone(),
            command: request.invocation.text().into_owned(),
            directory: admitted.directory.clone(),
            caller: execution.caller.name.clone(),
            env: admitted
                .caller_variables
                .iter()
                .filter_map(with_value)
                .collect(),
            stdin: request.stdin.clone().unwrap_or_default(),
            whitelist_entries: admitted.permit.whitelist_additions.clone(),
            expires: Instant::now() + patience,
            reply: Mutex::new(Some(reply)),
        });
        let expires = approval.expires;
        let is_listed = self.pending.send_if_modified(|pending| {
            let size: usize = pending.iter().chain([&approval]).map(|it| it.size()).sum();
            (pending.len() < MAX_PENDING && size <= MAX_PENDING_BYTES)
                .then(|| pending.push(approval))
                .is_some()
        });
        if !is_listed {
            let limit = format!("{MAX_PENDING} commands or {} MiB", MAX_PENDING_BYTES >> 20);
            return Err(Reason::QueueFull.because(format!(
                "Too much waits for approval; the limit is {limit}."
            )));
        }
        let _listing = Listing(self, &execution.id);
        match tokio::time::timeout_at(expires, decision).await {
            Ok(Ok(Decision::AllowOnce | Decision::AllowAlways)) => Ok(()),
            Ok(Ok(Decision::Reject(reason))) => {
                let ending = if reason.trim().is_empty() { ".".to_owned() } else { format!(": {reason}") };
                Err(Reason::ApprovalRejected.because(format!("Command was rejected by the operator{ending}")))
            }
            _ => Err(Reason::ApprovalTimedOut.because(format!(
                "Command was not approved within {} seconds (confirmationTimeoutSeconds), and did not run.",
                patience.as_secs_f64()
            ))),
        }
    }
}
