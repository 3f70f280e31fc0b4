//! What callers do to commands that have started: read, write, signal, resize and stop.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use strum::IntoEnumIterator;
use tokio::time::{Instant, sleep_until};

use super::{
    Workspace,
    execution::Execution,
    jobs::{Cursor, Job},
    result::Completed,
};
use crate::{
    blocking::{leave_lane, on_disk},
    caller::Caller,
    command::{Control, Signal, TerminalSize},
    error::{Error, Reason, invalid},
};

const MAX_READ_WAIT: Duration = Duration::from_secs(300);

impl Workspace {
    pub fn job(&self, id: &str) -> Result<Arc<Job>, Error> {
        self.jobs.get(id).ok_or_else(|| {
            let cause = if self.shared.has_made(id) {
                "it has ended and expired"
            } else {
                "this server did not start it. It may be from before a restart, which ends all \
                 jobs, or from another replica"
            };
            Reason::NotFound.because(format!("There is no job {id:.64?}: {cause}."))
        })
    }

    /// Oldest first.
    pub fn jobs(&self) -> Vec<Arc<Job>> {
        self.jobs.list()
    }

    /// A job, or a streamed command, whose id only its caller has.
    fn running(&self, id: &str) -> Result<Arc<Execution>, Error> {
        if let Some(execution) = self.executions.get(id) {
            return Ok(execution);
        }
        self.job(id)?;
        Err(has_ended())
    }

    /// Waits up to `wait` for the job to end or to have output after `cursor`.
    pub async fn wait_for_job(
        &self,
        job: &Job,
        cursor: Cursor,
        wait: Duration,
        caller: &Caller,
    ) -> Result<(), Error> {
        if wait > MAX_READ_WAIT {
            let limit = MAX_READ_WAIT.as_secs();
            return Err(invalid(format!("wait_seconds can be at most {limit}.")));
        }
        // A timer would round a wait of zero up.
        if wait.is_zero() {
            return Ok(());
        }
        let asked = Instant::now() + wait;
        let give_up = caller.answer_by().map_or(asked, |moment| moment.min(asked));
        tokio::select! {
            biased;
            error = caller.validity.ended() => Err(error),
            () = job.until_news(cursor) => Ok(()),
            () = sleep_until(give_up) => Ok(()),
        }
    }

    pub async fn write_job(
        &self,
        id: &str,
        bytes: Bytes,
        close: bool,
        caller: &Caller,
    ) -> Result<(), Error> {
        let job = self.job(id)?;
        if job.result().is_some() {
            return Err(has_ended());
        }
        // Now, because a caller who left between the write and its record would leave no trace.
        leave_lane().await;
        let length = bytes.len();
        let profile = self.profile();
        let written = job.write(bytes, close, &profile.policy, &self.shared).await;
        let records = &self.shared.records;
        on_disk(|| match &written {
            Ok(()) => records.controlled(caller, id, "write", Some(length)),
            Err(error) => records.action_refused(caller, "write", Some(id), error),
        })
        .await;
        written
    }

    pub async fn signal_job(&self, id: &str, name: &str, caller: &Caller) -> Result<(), Error> {
        let Some(signal) = Signal::named(name) else {
            let known: Vec<_> = Signal::iter().map(Signal::name).collect();
            let known = known.join(", ");
            return Err(invalid(format!("{name:.32?} is not one of {known}.")));
        };
        let execution = self.running(id)?;
        let action = format!("SIG{}", signal.name());
        on_disk(|| {
            execution.control(Control::Signal(signal));
            self.shared.records.controlled(caller, id, &action, None);
        })
        .await;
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
        let Some(execution) = self.executions.get(id) else {
            return Ok(self.job(id)?.result());
        };
        on_disk(|| self.shared.records.controlled(caller, id, "stop", None)).await;
        execution.control(Control::Stop);
        execution.finished().await;
        Ok(self.jobs.get(id).and_then(|job| job.result()))
    }
}

fn has_ended() -> Error {
    Reason::WrongState.because("The job has ended.")
}
