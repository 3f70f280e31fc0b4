//! Runs a tool call on the engine, and words the result for a model.

use std::{fmt::Display, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::arguments;
use crate::{
    api::grpc::seconds,
    engine::{Caller, Engine, Error, Format, Job, Portion, Reason, Request, invalid},
    output::shorten,
    policy::Invocation,
};

/// Per stream: some four thousand tokens.
const OUTPUT_BUDGET: usize = 16 << 10;
const LISTED_JOBS: usize = 100;
const LISTED_COMMAND_BYTES: usize = 120;

pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: serde_json::Result<Value>,
    pub request_id: Option<String>,
    pub caller: Caller,
}

pub struct Said {
    pub text: String,
    pub is_error: bool,
}

impl From<Error> for Said {
    fn from(error: Error) -> Self {
        Self {
            text: format!("Error: {error}"),
            is_error: true,
        }
    }
}

fn parse<T: DeserializeOwned>(arguments: serde_json::Result<Value>) -> Result<T, Error> {
    let refusal = |cause: &dyn Display| invalid(format!("Invalid arguments: {cause}."));
    serde_path_to_error::deserialize(arguments.map_err(|error| refusal(&error))?)
        .map_err(|error| refusal(&error))
}

impl Call<'_> {
    pub async fn run(self, engine: &Arc<Engine>) -> Result<Said, Error> {
        let Self {
            name,
            arguments,
            request_id,
            caller,
        } = self;
        let config = engine.store.config();
        // Models often send an empty string for an option that they do not use.
        let named = |text: Option<String>| text.filter(|text| !text.is_empty());
        let request = |invocation, working_directory, session_id| Request {
            working_directory: named(working_directory),
            session_id: named(session_id),
            request_id,
            strip_ansi: true,
            format: Format::Report,
            max_output_bytes: Some(OUTPUT_BUDGET.min(config.max_output_bytes)),
            ..Request::new(invocation)
        };
        let execute = async |request| {
            let completed = engine.execute(request, caller.clone()).await?;
            Ok(Said {
                text: completed.report(),
                is_error: completed.failure().is_some(),
            })
        };
        let text = match name {
            "ExecuteCommand" => {
                let it: arguments::ExecuteCommand = parse(arguments)?;
                return execute(Request {
                    timeout: seconds("timeoutSeconds", it.timeout_seconds.unwrap_or_default())?,
                    stdin: it.stdin.map(Into::into),
                    keep_background: it.keep_background.unwrap_or_default(),
                    ..request(
                        Invocation::Line(it.command),
                        it.working_directory,
                        it.session_id,
                    )
                })
                .await;
            }
            "StartJob" => {
                let it: arguments::StartJob = parse(arguments)?;
                let terminal = it.tty.unwrap_or_default().then(Default::default);
                let request = Request {
                    terminal,
                    ..request(
                        Invocation::Line(it.command),
                        it.working_directory,
                        it.session_id,
                    )
                };
                format!(
                    "Started job {}. Use ReadJob to see its output.",
                    engine.start_job(request, caller).await?
                )
            }
            "ReadJob" => {
                let it: arguments::ReadJob = parse(arguments)?;
                let wait = seconds("waitSeconds", it.wait_seconds.unwrap_or_default())?
                    .unwrap_or_default();
                let (job, cursor) = (engine.job(&it.job_id)?, it.cursor.unwrap_or_default());
                engine
                    .read_job(&job, &cursor, wait, Portion::Skim(OUTPUT_BUDGET), &caller)
                    .await?
                    .report()
            }
            "WriteJob" => {
                let it: arguments::WriteJob = parse(arguments)?;
                engine.write_job(
                    &it.job_id,
                    it.stdin.unwrap_or_default().into(),
                    it.close_stdin.unwrap_or_default(),
                    &caller,
                )?;
                "Written. Use ReadJob to see what the job does with it.".to_owned()
            }
            "SignalJob" => {
                let it: arguments::SignalJob = parse(arguments)?;
                engine
                    .signal_job(&it.job_id, &it.signal, &caller)
                    .map(|()| "Sent.".to_owned())?
            }
            "StopJob" => {
                engine
                    .stop(&parse::<arguments::StopJob>(arguments)?.job_id, &caller)
                    .await?;
                "The job has ended. Its output can still be read.".to_owned()
            }
            "ListJobs" => {
                parse(arguments).map(|arguments::ListJobs {}| list_jobs(engine.jobs.list()))?
            }
            _ => {
                let unknown =
                    || Reason::NotFound.because(format!("There is no tool {name:.100?}."));
                let tool = super::list(&config)
                    .into_iter()
                    .find(|tool| tool.name == name)
                    .ok_or_else(unknown)?;
                let it: arguments::Listed = parse(arguments)?;
                let argv = [tool.argv, it.args.unwrap_or_default()].concat();
                return execute(request(Invocation::Argv(argv), it.working_directory, None)).await;
            }
        };
        Ok(Said {
            text,
            is_error: false,
        })
    }
}

/// Running jobs first, then the newest.
fn list_jobs(mut jobs: Vec<Arc<Job>>) -> String {
    jobs.reverse();
    jobs.sort_by_cached_key(|job| job.result().is_some());
    let line = |job: &Arc<Job>| {
        let state = job.result().map_or("running".to_owned(), |result| {
            result
                .exit
                .code
                .filter(|_| result.failure().is_none())
                .map_or(result.exit.outcome.name().to_owned(), |code| {
                    format!("exited with {code}")
                })
        });
        format!(
            "{} {state} {:?}",
            job.execution.id,
            shorten(&job.execution.command, LISTED_COMMAND_BYTES)
        )
    };
    let lines: Vec<_> = jobs.iter().take(LISTED_JOBS).map(line).collect();
    if lines.is_empty() {
        "There are no jobs.".to_owned()
    } else {
        lines.join("\n")
    }
}
