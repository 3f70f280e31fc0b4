//! The one path of every command: wait for its turn, run, answer, record. Each command has one task, which owns it.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bytes::BytesMut;

use super::{
    Engine,
    admit::Admitted,
    error::{Error, Reason},
    execution::{Answer, Controls, Execution, failed_task},
    jobs::{Job, JobInput},
    program::Program,
    request::{Format, Request},
    result::{Completed, Output},
    shell_state::StateCapture,
    turn::Turn,
};
use crate::{
    command::{Command, Exit},
    output::{Capture, FeedWriter, Stream, Stripper},
    policy::ShellInput,
    spawn::{Input, Launch, Observer, Routing},
};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(1);

/// Where a command's output goes.
pub enum Delivery {
    Result,
    Stream(FeedWriter),
    Job,
}

pub struct Task {
    pub engine: Arc<Engine>,
    pub execution: Arc<Execution>,
    pub request: Request,
}

impl Task {
    pub async fn run(self, turn: Result<Turn, Error>, delivery: Delivery, mut controls: Controls) {
        let span = self.engine.records.begin_span(&self.execution);
        let ran = async {
            let (turn, mut admitted) = turn?.wait(&self, &mut controls).await?;
            span.variables()
                .for_each(|(name, value)| admitted.environment.set(&name, value));
            Run::new(&self, turn, admitted, delivery)
                .execute(controls)
                .await
        };
        let ran = ran.await;
        if let Err(error) = &ran {
            self.engine
                .records
                .refused(&self.execution, &self.request, error);
            self.answer(Err(error.clone()));
        }
        span.end(ran);
    }

    /// Only the first answer counts.
    fn answer(&self, answer: Answer) {
        self.execution.progress.send_if_modified(|progress| {
            let is_first = progress.answer.is_none();
            if let (true, Some(id)) = (is_first, &self.request.request_id) {
                self.engine.retries.settle(id, &answer);
            }
            progress.answer.get_or_insert(answer);
            is_first
        });
    }
}

/// Also after a panic, nobody is left waiting. A `request_id` then keeps pointing at this failure, and cannot run again.
impl Drop for Task {
    fn drop(&mut self) {
        self.execution.progress.send_modify(|progress| {
            progress.answer.get_or_insert_with(|| Err(failed_task()));
            progress.finished = true;
        });
        self.engine.registry.remove(&self.execution.id);
    }
}

/// A command that has had its turn.
struct Run<'a> {
    task: &'a Task,
    turn: Turn,
    admitted: Admitted,
    filters: Option<[Stripper; 2]>,
    total_bytes: [u64; 2],
    captures: Option<[Capture; 2]>,
    feed: Option<FeedWriter>,
    state: Option<StateCapture>,
    /// Until the job is in the table.
    job_input: Option<JobInput>,
    job: Option<Arc<Job>>,
}

impl<'a> Run<'a> {
    fn new(task: &'a Task, turn: Turn, admitted: Admitted, delivery: Delivery) -> Self {
        let request = &task.request;
        let (captures, feed) = match delivery {
            Delivery::Result => (true, None),
            Delivery::Stream(feed) => (
                request.request_id.is_some() || request.format == Format::Report,
                Some(feed),
            ),
            Delivery::Job => (false, None),
        };
        Self {
            filters: request.strip_ansi.then(Default::default),
            captures: captures.then(|| [(); 2].map(|()| Capture::new(admitted.max_output_bytes))),
            total_bytes: [0; 2],
            task,
            turn,
            admitted,
            feed,
            state: None,
            job_input: None,
            job: None,
        }
    }

    async fn execute(mut self, controls: Controls) -> Result<Exit, Error> {
        let Task {
            engine,
            execution,
            request,
        } = self.task;
        let launch = self.launch(controls)?;
        engine.records.starting(
            execution,
            request,
            &self.admitted,
            self.turn.arrived.elapsed(),
        );
        execution.started.get_or_init(Instant::now);
        let exit = engine.spawner.run(launch, &mut self).await?;

        engine.records.ended(execution, &exit, self.total_bytes);
        let mut completed = self.complete(exit);
        self.turn.job_slot = None;
        completed.job_id = self.job.as_ref().map(|_| execution.id.clone());
        let completed = Arc::new(completed);
        if let Some(job) = self.job.take() {
            engine.jobs.end(job, completed.clone())
        }
        self.task.answer(Ok(completed));
        Ok(exit)
    }

    fn launch(&mut self, controls: Controls) -> Result<Launch, Error> {
        let Task {
            execution, request, ..
        } = self.task;
        let program = Program::choose(
            &request.invocation,
            &mut self.admitted,
            self.turn.session.is_some(),
        )?;
        self.state = program.state;
        let grace = self.fit_to_deadline()?;
        let input = self.input()?;
        let admitted = &self.admitted;
        if admitted.config.sandbox.is_none() && !admitted.config.workspace().is_dir() {
            // A sandbox mends its own folders. If this fails, so does entering it, and that error names it.
            _ = std::fs::create_dir_all(admitted.config.workspace());
        }
        let mut environment = String::with_capacity(2048);
        admitted
            .environment
            .iter()
            .for_each(|(name, value)| environment.extend([name, "=", value, "\0"]));
        Ok(Launch {
            command: Command {
                argv: program.argv,
                shortcut: program.shortcut,
                environment,
                directory: admitted.directory.clone(),
                timeout: admitted.timeout,
                grace,
                limits: admitted.limits,
                terminal: request.terminal,
                keep_background: request
                    .keep_background
                    .then_some(admitted.config.max_timeout),
            },
            sandbox: admitted.config.sandbox.clone(),
            input,
            routing: match (request.capture_output, request.merge_stderr) {
                (false, _) => Routing::Discarded,
                (true, true) => Routing::Merged,
                (true, false) => Routing::Separate,
            },
            files: program.files,
            announce: execution.is_job() || self.feed.is_some(),
            controls,
        })
    }

    /// Shortens the time-out so that the result can still reach a caller whose deadline is nearer. Returns the grace.
    fn fit_to_deadline(&mut self) -> Result<Duration, Error> {
        let answer_by = self
            .turn
            .answer_by
            .filter(|_| !self.task.execution.is_job());
        let Some(left) = answer_by.map(|moment| moment.duration_since(tokio::time::Instant::now()))
        else {
            return Ok(GRACE);
        };
        if left.is_zero() {
            return Err(Reason::DeadlineBeforeStart
                .because("The call's deadline left no time to run the command."));
        }
        let grace = left
            .saturating_sub(self.admitted.timeout)
            .max(left / 8)
            .min(GRACE);
        self.admitted.timeout = self.admitted.timeout.min(left - grace);
        Ok(grace)
    }

    fn input(&mut self) -> Result<Option<Input>, Error> {
        let Task {
            execution, request, ..
        } = self.task;
        let first = request.stdin.clone().unwrap_or_default();
        if !execution.is_job() {
            return Ok((request.stdin.is_some() || request.terminal.is_some())
                .then(|| Input::closed_after(first)));
        }
        let Admitted {
            permit,
            directory,
            config,
            ..
        } = &self.admitted;
        let mut shell = permit
            .shell_reads_stdin
            .then(|| (ShellInput::default(), directory.clone()));
        if let Some((guard, _)) = &mut shell {
            // A later write may finish a command that begins here.
            super::without_stalling(first.len(), || {
                guard.check_write(&config.policy, directory, &first)
            })?;
        }
        let (input, writer) = Input::open_after(first);
        self.job_input = Some(JobInput { writer, shell });
        Ok(Some(input))
    }

    fn become_job(&mut self) {
        let Task {
            engine,
            execution,
            request,
        } = self.task;
        execution.is_job.store(true, Relaxed);
        self.job = Some(
            engine
                .jobs
                .add(execution.clone(), request.format, self.job_input.take()),
        );
    }

    /// Also frees the worker and the session for the next call.
    fn complete(&mut self, exit: Exit) -> Completed {
        let Task {
            execution, request, ..
        } = self.task;
        let notes = self
            .turn
            .session
            .take()
            .map(|(session, _turn)| session.advance(&self.admitted, &exit, self.state.take()));
        (self.turn.worker_slot, self.feed) = (None, None);
        Completed {
            id: execution.id.clone(),
            command: execution.command.clone(),
            directory: self.admitted.directory.clone(),
            exit,
            format: request.format,
            output: Output::of(self.captures.take(), request.format),
            total_bytes: std::mem::take(&mut self.total_bytes),
            job_id: None,
            timeout: self.admitted.timeout,
            limits: self.admitted.limits,
            notes: notes.unwrap_or_default(),
        }
    }
}

impl Observer for Run<'_> {
    fn started(&mut self) {
        if self.task.execution.is_job() {
            self.become_job();
        }
        self.task
            .execution
            .progress
            .send_modify(|progress| progress.announced = true);
    }

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.feed
            .as_ref()
            .map_or(Poll::Ready(()), |feed| feed.poll_ready(context))
    }

    fn output(&mut self, stream: Stream, bytes: &mut BytesMut) {
        // A terminal has to be read even when nobody wants its output.
        if self.task.request.capture_output {
            self.total_bytes[stream as usize] += bytes.len() as u64;
            if let Some(filters) = &mut self.filters {
                filters[stream as usize].strip(bytes);
            }
            if let Some(captures) = self.captures.as_mut() {
                captures[stream as usize].push(bytes)
            }
            self.job
                .as_ref()
                .inspect(|job| self.task.engine.jobs.append(job, stream, bytes));
            self.feed.as_ref().inspect(|feed| feed.push(stream, bytes));
        }
        bytes.clear();
    }

    fn detached(&mut self, exit: Exit) {
        if self.job.is_none() {
            let id = &self.task.execution.id;
            self.become_job();
            let mut completed = self.complete(exit);
            completed.job_id = Some(id.clone());
            completed.notes.push(format!(
                "Its background processes go on as job {id}. End them with StopJob, not `kill`."
            ));
            self.task.answer(Ok(Arc::new(completed)));
        }
        self.admitted.timeout = self.admitted.config.max_timeout;
    }
}
