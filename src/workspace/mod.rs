//! Where commands run: a folder, with the sessions, jobs, retries and approvals that belong to it.
//!
//! Every interface is an adapter over [`Workspace`]. A command comes in through `submit.rs`, and
//! `run.rs` takes it from there to its end.

mod approvals;
mod check;
mod control;
mod directory;
mod environment;
mod execution;
#[cfg(test)]
#[cfg(unix)]
mod fake;
mod interruptions;
mod jobs;
mod judge;
#[cfg(test)]
#[cfg(unix)]
mod orderings;
mod profile;
mod program;
mod request;
mod result;
mod retries;
mod run;
mod sessions;
mod shared;
mod sink;
mod submit;

use std::{
    path::Path,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

pub use approvals::{Approval, Approvals};
pub use check::check_offline;
use execution::{Answer, Registry};
pub use execution::{Execution, Ticket};
use jobs::Jobs;
pub use jobs::{Job, Portion, Reading};
pub use profile::{Profile, ProfileError, copy_toolchain_settings};
pub use request::{Format, Request, TighterLimits};
pub use result::{Completed, Output};
use retries::Retries;
use sessions::Sessions;
pub use shared::Shared;
use tokio::sync::watch;

use crate::{blocking::on_disk, command::Control, error::Error, spawn::Spawner};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(10);

/// The profile in force.
#[derive(Clone)]
pub struct Snapshot {
    pub profile: Arc<Profile>,
    /// Why `terminal.json` as it is now was not loaded.
    pub error: Option<Arc<str>>,
}

pub struct Workspace {
    id: String,
    snapshots: watch::Receiver<Snapshot>,
    spawner: Arc<dyn Spawner>,
    shared: Arc<Shared>,
    executions: Registry,
    sessions: Sessions,
    retries: Retries,
    approvals: Approvals,
    jobs: Jobs,
}

impl Workspace {
    /// `state` is a folder for its own records, out of its commands' reach.
    pub fn start(
        id: &str,
        state: &Path,
        snapshots: watch::Receiver<Snapshot>,
        spawner: Arc<dyn Spawner>,
        shared: Arc<Shared>,
    ) -> Arc<Self> {
        let workspace = Arc::new(Self {
            id: id.to_owned(),
            snapshots,
            spawner,
            executions: Registry::default(),
            sessions: Sessions::new(state),
            retries: Retries::default(),
            approvals: Approvals::default(),
            jobs: Jobs::new(shared.spool_space.clone()),
            shared,
        });
        tokio::spawn(expire_until_dropped(Arc::downgrade(&workspace)));
        workspace
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn profile(&self) -> Arc<Profile> {
        self.snapshots.borrow().profile.clone()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshots.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Snapshot> {
        self.snapshots.clone()
    }

    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// The commands that wait or run.
    pub fn executions(&self) -> Vec<Arc<Execution>> {
        self.executions.all()
    }

    pub fn stop_all(&self) {
        for execution in self.executions.all() {
            execution.control(Control::Stop);
        }
    }

    pub async fn until_idle(&self) {
        self.executions.until_empty().await;
    }

    /// Only a command's first answer counts.
    fn answer(&self, execution: &Execution, answer: Answer) {
        if execution.is_answered() {
            return;
        }
        if let Some(id) = &execution.record.request_id {
            self.retries.settle(id, &answer);
        }
        execution.answer(answer);
    }

    /// Forgets a session once the calls that came before have ended. It does not wait for them.
    pub async fn close_session(&self, id: &str) -> Result<(), Error> {
        request::check_id("session_id", id)?;
        let mut turn = self.sessions.join(id)?;
        let is_busy = turn.is_waiting();
        let closing = async move {
            turn.wait().await;
            on_disk(|| turn.close()).await;
        };
        if is_busy {
            tokio::spawn(closing);
        } else {
            closing.await;
        }
        Ok(())
    }
}

async fn expire_until_dropped(workspace: Weak<Workspace>) {
    loop {
        tokio::time::sleep(EXPIRY_INTERVAL).await;
        let Some(workspace) = workspace.upgrade() else {
            return;
        };
        let now = Instant::now();
        workspace.sessions.expire(now);
        workspace.retries.expire(now);
        if workspace.jobs.has_expired(now) {
            on_disk(|| workspace.jobs.expire(now)).await;
        }
    }
}
