//! All that a command waits for before it runs: its session, the policy, an approval, and a worker or job slot.

use std::{sync::Arc, time::Instant};

use super::{
    Engine,
    admit::Admitted,
    error::{Error, Reason},
    execution::{Controls, Execution, until},
    lifecycle::Task,
    request::Request,
    sessions::{Session, SessionState},
};
use crate::{
    command::Control,
    slots::{Bounds, Slot},
};

/// Commands that may wait outside the queue: for their session, a long analysis or an approval.
const MAX_WAITING_ELSEWHERE: usize = 1024;

/// What a command holds while it runs. Dropping a part frees it.
pub struct Turn {
    pub arrived: Instant,
    /// `None` for a command that may outlive the caller's deadline.
    pub answer_by: Option<tokio::time::Instant>,
    pub session: Option<(Arc<Session>, Slot)>,
    pub worker_slot: Option<Slot>,
    pub job_slot: Option<Slot>,
}

impl Turn {
    /// Called as the request arrives, which is what fixes a session's order.
    pub fn take(engine: &Engine, execution: &Execution, request: &Request) -> Result<Self, Error> {
        request.validate()?;
        let config = engine.store.config();
        let limit =
            config.workers.slots + config.workers.queue + config.jobs.slots + MAX_WAITING_ELSEWHERE;
        if engine.registry.count() >= limit {
            let message = format!(
                "{limit} commands run or wait, which is the server's limit. This one did not run."
            );
            return Err(Reason::QueueFull.because(message));
        }
        Ok(Self {
            arrived: Instant::now(),
            answer_by: execution
                .caller
                .answer_by()
                .filter(|_| request.request_id.is_none()),
            session: request
                .session_id
                .as_deref()
                .map(|id| engine.sessions.join(id))
                .transpose()?,
            worker_slot: None,
            job_slot: None,
        })
    }

    pub async fn wait(
        mut self,
        task: &Task,
        controls: &mut Controls,
    ) -> Result<(Self, Admitted), Error> {
        let answer_by = self.answer_by;
        let stopped =
            async { while !matches!(controls.recv().await, Some(Control::Stop) | None) {} };
        let admitted = tokio::select! {
            // In this order, a caller who has left is noticed before a slot that has come free.
            biased;
            () = stopped => Err(Reason::StoppedBeforeStart.because("The command was cancelled before it started.")),
            () = task.engine.draining.cancelled() => {
                Err(Reason::Draining.because("The server is shutting down. The command did not run; send it again."))
            }
            admitted = self.acquire(task) => admitted,
            () = until(answer_by) => {
                Err(Reason::DeadlineBeforeStart.because("The call's deadline came while the command waited to start."))
            }
        }?;
        Ok((self, admitted))
    }

    async fn acquire(&mut self, task: &Task) -> Result<Admitted, Error> {
        let Task {
            engine,
            execution,
            request,
        } = task;
        let mut state = Arc::default();
        if let Some((session, place)) = self.session.take() {
            let place = place.granted().await;
            state = session.state();
            self.session = Some((session, place));
        }
        let mut approved = false;
        loop {
            let admitted = self.admit(task, &state).await?;
            if admitted.permit.needs_confirmation && !approved {
                (self.worker_slot, self.job_slot) = (None, None);
                Box::pin(engine.approvals.ask(execution, request, &admitted)).await?;
                approved = true;
                self.arrived = Instant::now();
            }
            if self.job_slot.is_none() && (execution.is_job() || request.keep_background) {
                self.job_slot = Some(engine.job_slots.enter().map_err(jobs_full)?);
            }
            if self.worker_slot.is_none() && !execution.is_job() {
                self.worker_slot = Some(
                    engine
                        .worker_slots
                        .enter()
                        .map_err(queue_full)?
                        .granted()
                        .await,
                );
            }
            // What was refused while the command waited does not run.
            if Arc::ptr_eq(&admitted.config, &engine.store.config()) {
                // A job starts from its session's state, and neither changes it nor holds it up.
                self.session.take_if(|_| execution.is_job());
                return Ok(admitted);
            }
        }
    }

    async fn admit(&self, task: &Task, state: &SessionState) -> Result<Admitted, Error> {
        let config = task.engine.store.config();
        let admitted = task
            .engine
            .admit(
                &config,
                &config.policy,
                &task.request,
                state,
                task.execution.is_job(),
            )
            .await;
        admitted.map_err(|error| {
            match (&self.session, error.reason, &task.request.working_directory) {
                (
                    Some((session, _)),
                    Reason::DirectoryMissing | Reason::DirectoryOutsideRoots,
                    None,
                ) => session.lose_directory(&error),
                _ => error,
            }
        })
    }
}

fn queue_full(Bounds { slots, queue }: Bounds) -> Error {
    Reason::QueueFull.because(format!(
        "All {slots} workers are busy and the queue is full (queueLength {queue}). The command did not run; try again."
    ))
}

fn jobs_full(Bounds { slots, .. }: Bounds) -> Error {
    Reason::JobsFull.because(format!(
        "The server is running its limit of {slots} jobs (maxJobs). Stop one, or try later."
    ))
}
