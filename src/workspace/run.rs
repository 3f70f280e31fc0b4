//! The one path of every command, whichever interface it came through.
//!
//! A command has one task, which owns it and runs [`Workspace::run`]. All that it holds is freed by
//! being dropped, so any step can refuse it with `?`.

use std::{
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{
    Workspace, directory,
    execution::{Controls, Execution, Mode},
    interruptions::{Interruptions, fit_to_deadline},
    jobs::JobInput,
    judge::{Allowed, Case},
    program::Program,
    request::{Request, ValidRequest},
    result::{Completed, Output},
    sessions::{Ran, SessionTurn, StateCapture},
    sink::{Collected, Sink},
};
use crate::{
    blocking::on_disk,
    budget::attach,
    command::Command,
    error::Error,
    records::{CommandRecord, Span, listed_names},
    slots::Slot,
    spawn::{Input, Launch, Routing},
};

/// A command's text and variables are in its request, its verdict, and its approval or launch.
const COPIES: usize = 3;
/// About the memory of a command's task and its entries in tables.
const TASK_BYTES: usize = 8 << 10;

/// What a command holds until its caller is answered.
#[derive(Default)]
struct Held {
    session: Option<SessionTurn>,
    shell_state: Option<StateCapture>,
    worker_slot: Option<Slot>,
    notes: Vec<String>,
}

impl Workspace {
    /// An error means that nothing ran.
    pub(super) async fn run(
        &self,
        execution: &Arc<Execution>,
        mut request: ValidRequest,
        mode: Mode,
        mut controls: Controls,
        span: &Span,
    ) -> Result<Arc<Completed>, Error> {
        let shared = &*self.shared;
        let caller = &execution.caller;
        let is_job = matches!(mode, Mode::Job);
        // With a `request_id`, a command outlives its call's deadline.
        let answer_by = caller.answer_by().filter(|_| request.request_id.is_none());
        let mut interruptions = Interruptions {
            controls: &mut controls,
            draining: &shared.draining,
            validity: &caller.validity,
            answer_by,
        };
        let mut ready_since = Instant::now();
        let mut held = Held::default();

        // Reserve its memory. That of its input is free again once the command has read it.
        let budget = &shared.budget;
        let memory = budget.reserve(TASK_BYTES + COPIES * request.text_bytes())?;
        let stdin_memory = budget.reserve(request.stdin.as_ref().map_or(0, Bytes::len))?;

        // Wait for its session. Nothing above awaits, so calls get their turns as they arrive.
        let mut state = Arc::default();
        if let Some(id) = &request.session_id {
            let turn = held.session.insert(self.sessions.join(id)?);
            state = interruptions.guard(async { Ok(turn.wait().await) }).await?;
            memory.grow(COPIES * state.size())?;
        }

        // Judge it, have it approved, and queue it. If the policy changes meanwhile, do so again.
        let mut approved_directory: Option<String> = None;
        let mut job_slot = None;
        let mut allowed = loop {
            let profile = self.profile();
            let judging = async {
                let directory = self
                    .directory_for(&profile, &request, &state, held.session.as_ref())
                    .await?;
                self.judge(Case {
                    profile: &profile,
                    policy: &profile.policy,
                    request: &request,
                    session: &state,
                    directory,
                    is_job,
                })
                .await
            };
            let allowed = interruptions.guard(judging).await?;

            match &approved_directory {
                Some(approved) if *approved != allowed.directory => {
                    return Err(directory::replaced(approved));
                }
                None if allowed.permit.needs_confirmation => {
                    held.worker_slot = None;
                    job_slot = None;
                    // Boxed, so that other commands do not carry this future's size.
                    let approval = Box::pin(self.approvals.ask(execution, &request, &allowed));
                    interruptions.guard(approval).await?;
                    approved_directory = Some(allowed.directory.clone());
                    ready_since = Instant::now();
                }
                Some(_) | None => {}
            }

            if job_slot.is_none() && (is_job || request.keep_background) {
                job_slot = Some(shared.take_job_slot()?);
            }
            if held.worker_slot.is_none() && !is_job {
                let slot = interruptions.guard(shared.wait_for_worker_slot()).await?;
                held.worker_slot = Some(slot);
            }
            if Arc::ptr_eq(&profile, &self.profile()) {
                break allowed;
            }
        };
        // Its output cannot be refused later, so it does not start while there is no room at all.
        budget.refuse_if_overdrawn()?;
        // A job answers as soon as it runs. Any other command needs time left to run in.
        let end_by = answer_by.filter(|_| !is_job);
        fit_to_deadline(allowed.timeout, end_by)?;

        // Prepare it, and record it before it starts.
        for (name, value) in span.variables() {
            allowed.environment.set(&name, value);
        }
        let preparing = on_disk(|| {
            prepare_directory(&allowed)?;
            if let Some(turn) = &held.session {
                held.notes.extend(turn.note_if_lost());
            }
            // A job starts from its session's state, and neither changes it nor holds it up.
            if is_job {
                held.session = None;
            }
            let program = Program::choose(&request.invocation, &allowed, held.session.is_some())?;
            let record = CommandRecord {
                directory: Some(allowed.directory.clone()),
                variables: listed_names(&allowed.caller_variables),
                ..execution.record.clone()
            };
            let waited = ready_since.elapsed();
            shared.records.command_starting(caller, &record, waited);
            Ok(program)
        });
        let program = interruptions.guard(preparing).await?;
        interruptions.check().await?;

        // Launch it, with the time that is left now.
        let (timeout, grace) = fit_to_deadline(allowed.timeout, end_by)?;
        allowed.timeout = timeout;
        held.shell_state = program.state;
        let stdin = request
            .take_stdin()
            .map(|bytes| attach(bytes, stdin_memory));
        let (input, job_input) = self.input(stdin, &request, &mut allowed, is_job);
        let launch = Launch {
            command: command(program.argv, program.shortcut, &request, &allowed, grace),
            sandbox: allowed.profile.sandbox.clone(),
            input,
            routing: routing(&request),
            files: program.files,
            announce: !matches!(mode, Mode::Call(_)),
            controls,
        };
        let (on_detach, detached) = oneshot::channel();
        let mut sink = Sink::new(
            execution,
            &request,
            &self.jobs,
            mode,
            allowed.max_output_bytes,
        );
        sink.job_input = job_input;
        sink.on_detach = Some(on_detach);
        execution.started.get_or_init(Instant::now);
        let running = async move {
            let exit = self.spawner.run(launch, &mut sink).await?;
            Ok::<_, Error>(sink.collect(exit))
        };

        // With `keep_background`, answer when the first process exits.
        let answering_early = async {
            if let Ok(first) = detached.await {
                let completing = || self.complete(execution, &request, &allowed, &mut held, first);
                self.answer(execution, Ok(on_disk(completing).await));
            }
        };
        let (ended, ()) = tokio::join!(running, answering_early);
        let ended = ended?;

        // Record its end.
        if let Some(job) = &ended.job {
            job.close_input().await;
        }
        drop(job_slot);
        let completed = on_disk(|| {
            shared.records.command_ended(
                caller,
                &execution.record,
                execution.is_job(),
                &ended.exit,
                ended.total_bytes,
            );
            let job = ended.job.clone();
            let completed = self.complete(execution, &request, &allowed, &mut held, ended);
            if let Some(job) = job {
                self.jobs.end(job, completed.clone());
            }
            completed
        });
        Ok(completed.await)
    }

    /// A job's input stays open, and can be written to through the second part.
    fn input(
        &self,
        stdin: Option<Bytes>,
        request: &Request,
        allowed: &mut Allowed,
        is_job: bool,
    ) -> (Option<Input>, Option<JobInput>) {
        if !is_job {
            let has_input = stdin.is_some() || request.terminal.is_some();
            let input = has_input.then(|| Input::closed_after(stdin.unwrap_or_default()));
            return (input, None);
        }
        let (input, writer) = Input::open_after(stdin.unwrap_or_default());
        let shell = allowed.shell_input.take();
        let job_input = JobInput::new(writer, shell, &allowed.directory, &self.shared.budget);
        (Some(input), Some(job_input))
    }

    /// Makes the result, and passes the session and the worker on.
    fn complete(
        &self,
        execution: &Execution,
        request: &Request,
        allowed: &Allowed,
        held: &mut Held,
        collected: Collected,
    ) -> Arc<Completed> {
        let id = execution.id();
        let mut held = std::mem::take(held);
        if let Some(turn) = held.session {
            held.notes.extend(turn.advance(&Ran {
                profile: &allowed.profile,
                directory: &allowed.directory,
                environment: &allowed.environment,
                exit: &collected.exit,
                shell_state: held.shell_state.as_ref(),
            }));
        }
        if collected.job.is_some() && !matches!(collected.mode, Mode::Job) {
            held.notes.push(format!(
                "Its background processes go on as job {id}. End them with StopJob, not `kill`."
            ));
        }
        let completed = Arc::new(Completed {
            id: id.to_owned(),
            command: execution.command().to_owned(),
            directory: allowed.directory.clone(),
            exit: collected.exit,
            format: request.format,
            output: Output::of(collected.captures, request.format),
            total_bytes: collected.total_bytes,
            job_id: collected.job.is_some().then(|| id.to_owned()),
            timeout: if collected.is_background {
                allowed.profile.config.max_timeout
            } else {
                allowed.timeout
            },
            limits: allowed.limits,
            notes: held.notes,
        });
        match (collected.mode, held.worker_slot) {
            (Mode::Call(to_caller), Some(slot)) => _ = to_caller.send(slot),
            (Mode::Stream(feed), _) => {
                feed.finish(self.shared.budget.charge_until_read(completed.size()))
            }
            (Mode::Call(_) | Mode::Job, _) => {}
        }
        completed
    }
}

fn prepare_directory(allowed: &Allowed) -> Result<(), Error> {
    let profile = &allowed.profile;
    directory::check_unchanged(&allowed.directory, &profile.roots)?;
    // A sandbox repairs its own folders.
    if profile.sandbox.is_none() && !profile.folder().is_dir() {
        // If this fails, so does entering it, and that error names it.
        _ = fs::create_dir_all(profile.folder());
    }
    Ok(())
}

fn command(
    argv: Vec<String>,
    shortcut: Option<Vec<String>>,
    request: &Request,
    allowed: &Allowed,
    grace: Duration,
) -> Command {
    let max_timeout = allowed.profile.config.max_timeout;
    Command {
        argv,
        shortcut,
        environment: allowed.environment.to_block(),
        directory: allowed.directory.clone(),
        timeout: allowed.timeout,
        grace,
        limits: allowed.limits,
        terminal: request.terminal,
        keep_background: request.keep_background.then_some(max_timeout),
    }
}

fn routing(request: &Request) -> Routing {
    if !request.capture_output {
        Routing::Discarded
    } else if request.merge_stderr {
        Routing::Merged
    } else {
        Routing::Separate
    }
}
