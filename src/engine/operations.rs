//! What callers do besides starting commands: steering jobs, editing the policy, and answering approvals.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use strum::IntoEnumIterator;
use tokio::task::block_in_place;

use super::{
    Caller, Completed, Decision, Engine, Error, Execution, Job, Portion, Reading, Reason, invalid,
    without_stalling,
};
use crate::{
    command::{Control, Signal, TerminalSize},
    config::{BlacklistEdit, Change, Config, EditError},
};

const MAX_READ_WAIT: Duration = Duration::from_secs(300);

impl Engine {
    pub fn job(&self, id: &str) -> Result<Arc<Job>, Error> {
        self.jobs.get(id).ok_or_else(|| self.no_such_job(id))
    }

    fn no_such_job(&self, id: &str) -> Error {
        let cause = if id.starts_with(&self.instance) {
            "it has ended and expired"
        } else {
            "this server did not start it. It may be from before a restart, which ends all jobs, or from another replica"
        };
        Reason::NotFound.because(format!("There is no job {id:.64?}: {cause}."))
    }

    /// A job, or a streamed command, whose id only its caller has.
    fn running(&self, id: &str) -> Result<Arc<Execution>, Error> {
        match self.registry.get(id) {
            Some(execution) => Ok(execution),
            None => Err(self
                .job(id)
                .map(|_| Reason::WrongState.because("The job has ended."))?),
        }
    }

    pub async fn read_job(
        &self,
        job: &Job,
        cursor: &str,
        wait: Duration,
        portion: Portion,
        caller: &Caller,
    ) -> Result<Reading, Error> {
        if wait > MAX_READ_WAIT {
            return Err(invalid(format!(
                "wait_seconds can be at most {}.",
                MAX_READ_WAIT.as_secs()
            )));
        }
        let asked = tokio::time::Instant::now() + wait;
        let until = caller.answer_by().map_or(asked, |moment| moment.min(asked));
        // A timer would round a wait of zero up.
        let waited = async {
            if !wait.is_zero() {
                tokio::time::sleep_until(until).await
            }
        };
        job.read(cursor.parse()?, portion, waited).await
    }

    pub fn write_job(
        &self,
        id: &str,
        bytes: Bytes,
        close: bool,
        caller: &Caller,
    ) -> Result<(), Error> {
        let (job, length) = (self.job(id)?, bytes.len());
        if job.result().is_some() {
            return Err(Reason::WrongState.because("The job has ended."));
        }
        without_stalling(length, || {
            job.write(bytes, close, &self.store.config().policy)
        })
        .inspect(|()| self.records.acted(caller, id, "write", Some(length)))
        .inspect_err(|error| {
            self.records
                .refused_action(caller, "write", Some(id), error)
        })
    }

    pub fn signal_job(&self, id: &str, name: &str, caller: &Caller) -> Result<(), Error> {
        let known = || {
            Signal::iter()
                .map(Signal::name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let signal = Signal::named(name)
            .ok_or_else(|| invalid(format!("{name:.32?} is not one of {}.", known())))?;
        self.running(id)?.control(Control::Signal(signal));
        self.records
            .acted(caller, id, &format!("SIG{}", signal.name()), None);
        Ok(())
    }

    pub fn resize_job(&self, id: &str, size: TerminalSize) -> Result<(), Error> {
        let execution = self.running(id)?;
        if !execution.has_terminal {
            return Err(Reason::WrongState.because("The job has no terminal. Start it with `tty`."));
        }
        execution.control(Control::Resize(size));
        Ok(())
    }

    /// Returns when no process of it is left, with the result if it is a job.
    pub async fn stop(&self, id: &str, caller: &Caller) -> Result<Option<Arc<Completed>>, Error> {
        let Some(execution) = self.registry.get(id) else {
            return Ok(self.job(id)?.result());
        };
        self.records.acted(caller, id, "stop", None);
        execution.stop().await;
        Ok(self.jobs.get(id).and_then(|job| job.result()))
    }

    /// Reads `terminal.json` again, if it has changed.
    pub fn reload(&self) {
        let reloaded = self.store.reload();
        self.resize_pools();
        self.records.reloaded(&reloaded);
    }

    fn resize_pools(&self) {
        let config = self.store.config();
        self.worker_slots.resize(config.workers);
        self.job_slots.resize(config.jobs);
    }

    pub fn edit_blacklist(
        &self,
        edit: &BlacklistEdit,
        etag: Option<&str>,
        caller: &Caller,
    ) -> Result<Arc<Config>, Error> {
        self.edit(caller, || self.store.edit_blacklist(edit, etag))
    }

    fn edit(
        &self,
        caller: &Caller,
        save: impl FnOnce() -> Result<Change, EditError>,
    ) -> Result<Arc<Config>, Error> {
        block_in_place(|| {
            // A change by hand that is not yet loaded must not be put down to this caller.
            self.reload();
            let Change { before, after } = save()?;
            self.resize_pools();
            self.records.policy_changed(Some(caller), &before, &after);
            Ok(after)
        })
    }

    pub fn decide(&self, id: &str, decision: Decision, caller: &Caller) -> Result<(), Error> {
        let gone = || Reason::NotFound.because("That command no longer waits for approval.");
        let approval = self
            .approvals
            .pending()
            .into_iter()
            .find(|approval| approval.id == id)
            .ok_or_else(gone)?;
        if decision == Decision::AllowAlways {
            if approval.whitelist_entries.is_empty() {
                return Err(Reason::WrongState.because(
                    "No commandWhitelist entry is narrow enough for this command. Allow it once.",
                ));
            }
            self.edit(caller, || {
                self.store.extend_whitelist(&approval.whitelist_entries)
            })?;
        }
        approval
            .answer(decision.clone())
            .then(|| self.records.decided(caller, &approval, &decision))
            .ok_or_else(gone)
    }

    pub fn render_metrics(&self) -> String {
        let (snapshot, workers) = (self.store.snapshot(), self.worker_slots.usage());
        self.records.render_metrics(&[
            (
                "workers_busy",
                "Workers that are running a command.",
                workers.busy,
            ),
            (
                "workers_limit",
                "The configured number of workers.",
                snapshot.config.workers.slots,
            ),
            (
                "queue_depth",
                "Commands that wait for a worker.",
                workers.queued,
            ),
            (
                "queue_limit",
                "The configured length of the queue.",
                snapshot.config.workers.queue,
            ),
            (
                "jobs_running",
                "Job slots in use.",
                self.job_slots.usage().busy,
            ),
            (
                "jobs_limit",
                "The configured number of job slots.",
                snapshot.config.jobs.slots,
            ),
            (
                "approvals_pending",
                "Commands that wait for an admin.",
                self.approvals.pending().len(),
            ),
            (
                "config_valid",
                "1 if terminal.json as it is now is in force, else 0.",
                snapshot.error.is_none().into(),
            ),
        ])
    }
}
