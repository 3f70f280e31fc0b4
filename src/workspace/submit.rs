//! The three ways in for a command, and the task that each new one is given.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::{sync::oneshot, task::block_in_place};

use super::{
    Workspace,
    execution::{Controls, Execution, Mode, Ticket},
    request::{Request, ValidRequest},
};
use crate::{
    blocking::on_disk,
    caller::Caller,
    error::Error,
    output::{self, FeedReader},
};

impl Workspace {
    /// Dropping the ticket stops the command, unless it has a `request_id`. The command's worker is
    /// free only when the ticket is dropped.
    pub async fn execute(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Result<Ticket, Error> {
        let (sender, worker_slot) = oneshot::channel();
        let mut ticket = self.submit(request, caller, Mode::Call(sender)).await?;
        ticket.worker_slot = Some(worker_slot);
        Ok(ticket)
    }

    /// The feed ends before the ticket has its answer. For a repeat it is empty, and the answer
    /// holds the output.
    pub async fn stream(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Result<(Ticket, FeedReader), Error> {
        let (writer, reader) = output::feed(&self.shared.budget);
        let ticket = self.submit(request, caller, Mode::Stream(writer)).await?;
        Ok((ticket, reader))
    }

    /// Returns the job's id once it runs.
    pub async fn start_job(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Result<String, Error> {
        let mut ticket = self.submit(request, caller, Mode::Job).await?;
        ticket.started().await?;
        ticket.let_go();
        Ok(ticket.id.clone())
    }

    /// Validates a request and, unless it repeats an earlier one, gives it a task of its own.
    async fn submit(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
        mode: Mode,
    ) -> Result<Ticket, Error> {
        let is_small = self.shared.request_lanes.is_small(request.size());
        let accept = || {
            let (execution, controls) =
                Execution::new(self.shared.new_id(), &request, caller, &mode);
            let accepted = self.accept(request, &execution, mode, controls);
            accepted.map_err(|error| (error, execution))
        };
        // A long request is hashed and searched. It waits for no lane, which would lose it its
        // place in its session.
        let accepted = if is_small {
            accept()
        } else {
            block_in_place(accept)
        };
        match accepted {
            Ok(ticket) => Ok(ticket),
            Err((error, execution)) => {
                self.record_refusal(&execution, &error).await;
                Err(error)
            }
        }
    }

    fn accept(
        self: &Arc<Self>,
        request: Request,
        execution: &Arc<Execution>,
        mode: Mode,
        controls: Controls,
    ) -> Result<Ticket, Error> {
        let request = request.validate()?;
        let mut ticket = None;
        let mut give_up = None;
        if let Some(id) = &request.request_id {
            ticket = self.retries.claim(id, &request, execution)?;
            give_up = execution.caller.answer_by();
        }
        let mut ticket = ticket.unwrap_or_else(|| Ticket::first(execution));
        ticket.give_up = give_up;
        if !ticket.is_repeat {
            let task = Task::register(self, execution).run(request, mode, controls);
            // New tasks start in no fixed order. So this one runs here up to its first wait, by
            // which it has its place in its session or in the queue.
            let mut task = Box::pin(task);
            if task.as_mut().now_or_never().is_none() {
                tokio::spawn(task);
            }
        }
        Ok(ticket)
    }

    async fn record_refusal(&self, execution: &Execution, error: &Error) {
        let records = &self.shared.records;
        on_disk(|| records.command_refused(&execution.caller, &execution.record, error)).await;
    }
}

/// An execution's place among those that have not finished.
struct Task {
    workspace: Arc<Workspace>,
    execution: Arc<Execution>,
}

impl Task {
    fn register(workspace: &Arc<Workspace>, execution: &Arc<Execution>) -> Self {
        workspace.executions.insert(execution.clone());
        Self {
            workspace: workspace.clone(),
            execution: execution.clone(),
        }
    }

    async fn run(self, request: ValidRequest, mode: Mode, controls: Controls) {
        let (workspace, execution) = (&self.workspace, &self.execution);
        let records = &workspace.shared.records;
        let span = records.begin_span(execution.id(), &execution.caller);
        let ran = workspace
            .run(execution, request, mode, controls, &span)
            .await;
        if let Err(error) = &ran {
            workspace.record_refusal(execution, error).await;
        }
        span.end(ran.as_ref().map(|completed| &completed.exit));
        // First, so that a caller who has the answer does not find the command still listed.
        workspace.executions.remove(execution.id());
        workspace.answer(execution, ran);
    }
}

/// After a panic, a `request_id` keeps pointing at that failure, and so cannot run again.
impl Drop for Task {
    fn drop(&mut self) {
        self.execution.finish();
        self.workspace.executions.remove(self.execution.id());
    }
}
