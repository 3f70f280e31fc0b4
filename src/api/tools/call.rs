//! Runs a tool call in a workspace, and words the result for a model.

use std::{fmt::Display, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::arguments;
use crate::{
    api::fields::{given, seconds},
    blocking::on_disk,
    caller::Caller,
    command::{Outcome, TerminalSize},
    error::{Error, Reason, invalid},
    policy::Invocation,
    text::shorten,
    workspace::{Format, Job, Portion, Request, Workspace},
};

/// Per stream: some four thousand tokens.
const OUTPUT_BYTES: usize = 16 << 10;
const LISTED_JOBS: usize = 100;
const LISTED_COMMAND_BYTES: usize = 120;

pub struct ToolCall<'a> {
    pub workspace: &'a Arc<Workspace>,
    pub caller: &'a Caller,
    pub request_id: Option<String>,
}

pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

impl ToolResult {
    fn success(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            is_error: false,
        }
    }
}

impl From<Error> for ToolResult {
    fn from(error: Error) -> Self {
        Self {
            text: format!("Error: {error}"),
            is_error: true,
        }
    }
}

pub fn invalid_arguments(cause: impl Display) -> Error {
    invalid(format!("Invalid arguments: {cause:.2000}."))
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(arguments).map_err(invalid_arguments)
}

impl ToolCall<'_> {
    pub async fn run(self, name: &str, arguments: Value) -> Result<ToolResult, Error> {
        match name {
            "ExecuteCommand" => self.execute_command(parse(arguments)?).await,
            "StartJob" => self.start_job(parse(arguments)?).await,
            "ReadJob" => self.read_job(parse(arguments)?).await,
            "WriteJob" => self.write_job(parse(arguments)?).await,
            "SignalJob" => self.signal_job(parse(arguments)?).await,
            "StopJob" => self.stop_job(parse(arguments)?).await,
            "ListJobs" => {
                let arguments::ListJobs {} = parse(arguments)?;
                Ok(ToolResult::success(list_jobs(self.workspace.jobs())))
            }
            _ => self.run_listed_command(name, arguments).await,
        }
    }

    async fn execute_command(self, asked: arguments::ExecuteCommand) -> Result<ToolResult, Error> {
        let line = Invocation::Line(asked.command);
        let request = Request {
            timeout: seconds("timeoutSeconds", asked.timeout_seconds.unwrap_or_default())?,
            stdin: asked.stdin.map(Into::into),
            keep_background: asked.keep_background.unwrap_or_default(),
            ..self.request(line, asked.working_directory, asked.session_id)
        };
        self.execute(request).await
    }

    async fn run_listed_command(self, name: &str, arguments: Value) -> Result<ToolResult, Error> {
        let tools = super::list(&self.workspace.profile());
        let Some(tool) = tools.into_iter().find(|tool| tool.name == name) else {
            return Err(Reason::NotFound.because(format!("There is no tool {name:.100?}.")));
        };
        let asked: arguments::Listed = parse(arguments)?;
        let mut argv = tool.argv;
        argv.extend(asked.args.unwrap_or_default());
        let request = self.request(Invocation::Argv(argv), asked.working_directory, None);
        self.execute(request).await
    }

    async fn execute(self, request: Request) -> Result<ToolResult, Error> {
        let mut ticket = self.workspace.execute(request, self.caller.clone()).await?;
        let completed = ticket.answer().await?;
        Ok(ToolResult {
            text: completed.report(),
            is_error: completed.failure().is_some(),
        })
    }

    async fn start_job(self, asked: arguments::StartJob) -> Result<ToolResult, Error> {
        let line = Invocation::Line(asked.command);
        let request = Request {
            terminal: asked.tty.unwrap_or_default().then(TerminalSize::default),
            ..self.request(line, asked.working_directory, asked.session_id)
        };
        let id = self
            .workspace
            .start_job(request, self.caller.clone())
            .await?;
        Ok(ToolResult::success(format!(
            "Started job {id}. Use ReadJob to see its output."
        )))
    }

    async fn read_job(self, asked: arguments::ReadJob) -> Result<ToolResult, Error> {
        let wait = seconds("waitSeconds", asked.wait_seconds.unwrap_or_default())?;
        let job = self.workspace.job(&asked.job_id)?;
        let cursor = asked.cursor.unwrap_or_default().parse()?;
        self.workspace
            .wait_for_job(&job, cursor, wait.unwrap_or_default(), self.caller)
            .await?;
        let reading = on_disk(|| job.read(cursor, Portion::Skim(OUTPUT_BYTES))).await?;
        Ok(ToolResult::success(reading.report()))
    }

    async fn write_job(self, asked: arguments::WriteJob) -> Result<ToolResult, Error> {
        let text = asked.stdin.unwrap_or_default();
        let close = asked.close_stdin.unwrap_or_default();
        self.workspace
            .write_job(&asked.job_id, text.into(), close, self.caller)
            .await?;
        Ok(ToolResult::success(
            "Written. Use ReadJob to see what the job does with it.",
        ))
    }

    async fn signal_job(self, asked: arguments::SignalJob) -> Result<ToolResult, Error> {
        self.workspace
            .signal_job(&asked.job_id, &asked.signal, self.caller)
            .await?;
        Ok(ToolResult::success("Sent."))
    }

    async fn stop_job(self, asked: arguments::StopJob) -> Result<ToolResult, Error> {
        self.workspace.stop(&asked.job_id, self.caller).await?;
        Ok(ToolResult::success(
            "The job has ended. Its output can still be read.",
        ))
    }

    fn request(
        &self,
        invocation: Invocation,
        working_directory: Option<String>,
        session_id: Option<String>,
    ) -> Request {
        let configured_bytes = self.workspace.profile().config.max_output_bytes;
        Request {
            // Models often send an empty string for an option that they do not use.
            working_directory: working_directory.and_then(given),
            session_id: session_id.and_then(given),
            request_id: self.request_id.clone(),
            strip_ansi: true,
            format: Format::Report,
            max_output_bytes: Some(OUTPUT_BYTES.min(configured_bytes)),
            ..Request::new(invocation)
        }
    }
}

/// Running jobs first, then the newest.
fn list_jobs(mut jobs: Vec<Arc<Job>>) -> String {
    if jobs.is_empty() {
        return "There are no jobs.".to_owned();
    }
    jobs.reverse();
    jobs.sort_by_cached_key(|job| job.result().is_some());
    let mut lines = Vec::new();
    for job in jobs.iter().take(LISTED_JOBS) {
        let id = job.execution.id();
        let command = shorten(job.execution.command(), LISTED_COMMAND_BYTES);
        lines.push(format!("{id} {} {command:?}", state_of(job)));
    }
    lines.join("\n")
}

fn state_of(job: &Job) -> String {
    let Some(result) = job.result() else {
        return "running".to_owned();
    };
    match (result.exit.outcome, result.exit.code) {
        (Outcome::Exited, Some(code)) => format!("exited with {code}"),
        (outcome, _) => outcome.name().to_owned(),
    }
}
