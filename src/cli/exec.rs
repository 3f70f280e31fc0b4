//! `terminald exec`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Args;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{
    CliResult,
    client::{ClientOptions, Clients},
    print_error,
    request::RequestOptions,
};
use crate::{
    engine::Role,
    proto::{self as pb, execute_stream_response::Event},
};

const TIMED_OUT: u8 = 124;
pub const FAILED: u8 = 125;
const REFUSED: u8 = 126;
const INTERRUPTED: u8 = 130;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    request: RequestOptions,
    /// Keep background processes as a job
    #[arg(long)]
    keep_background: bool,
    #[command(flatten)]
    client: ClientOptions,
}

pub async fn run(options: Options) -> CliResult {
    let request = pb::ExecuteRequest {
        output_format: pb::OutputFormat::Bytes.into(),
        keep_background: options.keep_background,
        ..options.request.into_request()?
    };
    match follow(options.client.connect(Role::Agent).await?, request).await {
        Err(super::Failure::Call(status)) if is_refusal(&status) => {
            print_error(status.message());
            Ok(REFUSED.into())
        }
        ending => ending,
    }
}

fn is_refusal(status: &Status) -> bool {
    status.get_details_error_info().is_some()
        && !matches!(status.code(), Code::Unauthenticated | Code::Unavailable)
}

/// The first Ctrl-C goes to the command. The second ends this program, and with the call, the command.
async fn follow(mut clients: Clients, request: pb::ExecuteRequest) -> CliResult {
    let mut events = clients.terminal.execute_stream(request).await?.into_inner();
    let mut interrupt = Box::pin(tokio::signal::ctrl_c());
    let mut interruptible = None;
    loop {
        let message = tokio::select! {
            biased;
            Ok(()) = &mut interrupt => {
                let Some(job_id) = interruptible.take() else { return Ok(INTERRUPTED.into()) };
                interrupt = Box::pin(tokio::signal::ctrl_c());
                _ = clients.jobs.signal_job(pb::SignalJobRequest { job_id, signal: "INT".to_owned() }).await;
                continue;
            }
            message = events.message() => message?,
        };
        match message
            .ok_or_else(|| Status::unknown("the service sent no result"))?
            .event
        {
            Some(Event::Started(started)) => interruptible = Some(started.execution_id),
            Some(Event::StdoutBytes(bytes)) => print_output(&bytes, &[])?,
            Some(Event::StderrBytes(bytes)) => print_output(&[], &bytes)?,
            Some(Event::Result(result)) => return Ok(conclude(&result)),
            _ => {}
        }
    }
}

pub fn print_output(stdout: &[u8], stderr: &[u8]) -> io::Result<()> {
    io::stdout()
        .write_all(stdout)
        .and_then(|()| io::stdout().flush())?;
    io::stderr().write_all(stderr)
}

/// Says what the exit code alone does not.
pub fn conclude(result: &pb::ExecuteResponse) -> ExitCode {
    result.notes.iter().for_each(print_error);
    let signaled = (result.signal != 0).then_some(128 + result.signal);
    let code = result
        .exit_code
        .or(signaled)
        .map_or(FAILED, |code| u8::try_from(code).unwrap_or(1));
    match result.outcome() {
        pb::Outcome::Exited | pb::Outcome::Signaled => code.into(),
        outcome => {
            print_error(format!("the command ended as: {}", outcome_name(outcome)));
            if outcome == pb::Outcome::TimedOut {
                TIMED_OUT
            } else {
                code.max(1)
            }
            .into()
        }
    }
}

pub fn outcome_name(outcome: pb::Outcome) -> String {
    outcome
        .as_str_name()
        .trim_start_matches("OUTCOME_")
        .replace('_', " ")
        .to_lowercase()
}
