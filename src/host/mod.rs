//! The machine as a whole: its workspaces, what they share, the config file, and shutting down.
//!
//! The host hands out no workspace. A handler gets its own from authentication.

mod editor;
mod store;
mod watch;

use std::{io, path::PathBuf, sync::Arc};

use opentelemetry_sdk::trace::SdkTracer;
pub use store::Store;
use store::{Change, EditError, Reloaded};
use tokio_util::sync::CancellationToken;

use crate::{
    blocking::{Lanes, on_disk},
    budget::Budget,
    caller::Caller,
    config::BlacklistEdit,
    error::{Error, Reason},
    records::{Decision, Gauge, Records},
    sandbox::Support,
    site::Site,
    slots::Usage,
    spawn::Spawner,
    workspace::{Profile, Shared, Workspace},
};

const DEFAULT_WORKSPACE: &str = "default";

pub struct Host {
    store: Store,
    support: Support,
    shared: Arc<Shared>,
    workspaces: Vec<Arc<Workspace>>,
}

impl Host {
    /// Also returns the default workspace, whose commands `spawner` runs. `open_files` is the
    /// server's limit on descriptors.
    pub fn start(
        store: Store,
        spawner: Arc<dyn Spawner>,
        support: Support,
        open_files: Option<u64>,
        tracer: Option<SdkTracer>,
    ) -> io::Result<(Arc<Self>, Arc<Workspace>)> {
        let state = &store.site().state;
        let records = Records::open(state, tracer)?;
        let shared = Arc::new(Shared::new(records, state.clone(), open_files));
        shared.resize(&store.profile().config);
        let workspace = Workspace::start(
            DEFAULT_WORKSPACE,
            state,
            store.subscribe(),
            spawner,
            shared.clone(),
        );
        let host = Self {
            store,
            support,
            shared,
            workspaces: vec![workspace.clone()],
        };
        Ok((Arc::new(host), workspace))
    }

    pub fn site(&self) -> &Site {
        self.store.site()
    }

    pub fn support(&self) -> Support {
        self.support
    }

    pub fn records(&self) -> &Records {
        &self.shared.records
    }

    /// The memory for requests and replies.
    pub fn budget(&self) -> &Budget {
        &self.shared.budget
    }

    /// Where long requests take turns to be decoded and analysed.
    pub fn request_lanes(&self) -> &Lanes {
        &self.shared.request_lanes
    }

    pub fn worker_usage(&self) -> Usage {
        self.shared.worker_slots.usage()
    }

    pub fn running_jobs(&self) -> usize {
        self.shared.job_slots.usage().busy
    }

    /// Cancelled when the server begins to shut down.
    pub fn draining(&self) -> &CancellationToken {
        &self.shared.draining
    }

    /// Refuses new and waiting commands, and lets running ones finish until `grace_over`. Then it
    /// stops them, so each still has a result.
    pub async fn drain(&self, grace_over: impl Future) {
        self.shared.draining.cancel();
        tokio::select! {
            () = self.until_idle() => {}
            _ = grace_over => {
                for workspace in &self.workspaces {
                    workspace.stop_all();
                }
            }
        }
        self.until_idle().await;
    }

    async fn until_idle(&self) {
        for workspace in &self.workspaces {
            workspace.until_idle().await;
        }
    }

    /// Reloads `terminal.json`, and calls `reload_others`, when it or one of `others` changes.
    pub fn watch(
        self: &Arc<Self>,
        mut others: Vec<PathBuf>,
        reload_others: impl Fn() + Send + 'static,
    ) -> io::Result<()> {
        let host = self.clone();
        others.push(self.site().config.clone());
        watch::watch(others, move || {
            host.reload();
            reload_others();
            host.store.error().is_none()
        })
    }

    fn reload(&self) {
        match self.store.reload() {
            Reloaded::Unchanged => {}
            Reloaded::Loaded(change) => {
                self.apply(&change, None);
                self.records().config_loaded();
            }
            Reloaded::Rejected(error) => self.records().config_rejected(&error),
        }
    }

    /// `caller` is `None` for a change that was made in the file.
    fn apply(&self, change: &Change, caller: Option<&Caller>) {
        let Change { before, after } = change;
        self.shared.resize(&after.config);
        self.records().policy_changed(
            caller,
            &before.rules,
            &after.rules,
            &after.config.blacklist_etag,
            &before.differences(after),
        );
    }

    /// This looks at the disk.
    pub fn config_is_read_only(&self) -> bool {
        self.store.is_read_only()
    }

    /// Returns the profile with the new list, which is in force by then.
    pub async fn edit_blacklist(
        &self,
        edit: &BlacklistEdit,
        etag: Option<&str>,
        caller: &Caller,
    ) -> Result<Arc<Profile>, Error> {
        on_disk(|| self.edit(caller, || self.store.edit_blacklist(edit, etag))).await
    }

    fn edit(
        &self,
        caller: &Caller,
        save: impl FnOnce() -> Result<Change, EditError>,
    ) -> Result<Arc<Profile>, Error> {
        // A change by hand that is not yet loaded must not be put down to this caller.
        self.reload();
        let change = save()?;
        self.apply(&change, Some(caller));
        Ok(change.after)
    }

    /// Answers a command that waits for approval. This is the host's, since it may edit the config.
    pub async fn decide(
        &self,
        workspace: &Workspace,
        id: &str,
        decision: Decision,
        caller: &Caller,
    ) -> Result<(), Error> {
        let approval = workspace.approvals().find(id)?;
        let entries = &approval.whitelist_entries;
        if decision == Decision::AllowAlways && entries.is_empty() {
            return Err(Reason::WrongState.because(
                "No commandWhitelist entry is narrow enough for this command. Allow it once.",
            ));
        }
        on_disk(|| {
            if decision == Decision::AllowAlways {
                self.edit(caller, || self.store.extend_whitelist(entries))?;
            }
            approval.answer(decision.clone())?;
            self.records()
                .approval_decided(caller, id, &approval.command, &decision);
            Ok(())
        })
        .await
    }

    pub fn render_metrics(&self) -> String {
        let profile = self.store.profile();
        let config = &profile.config;
        let workers = self.worker_usage();
        let approvals = self
            .workspaces
            .iter()
            .map(|workspace| workspace.approvals().pending().len());
        self.records().render_metrics(&[
            (Gauge::WorkersBusy, workers.busy),
            (Gauge::WorkersLimit, config.workers.slots),
            (Gauge::QueueDepth, workers.queued),
            (Gauge::QueueLimit, config.workers.queue),
            (Gauge::JobsRunning, self.running_jobs()),
            (Gauge::JobsLimit, config.jobs.slots),
            (Gauge::ApprovalsPending, approvals.sum()),
            (Gauge::BufferedBytes, self.budget().used()),
            (Gauge::BufferedBytesLimit, self.budget().total()),
            (Gauge::ConfigValid, self.store.error().is_none().into()),
        ])
    }
}
