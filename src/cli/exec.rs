//! `terminald exec`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Args;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{
    CliResult, Failure,
    client::{ClientOptions, Clients},
    print_error,
    request::RequestOptions,
};
use crate::{
    caller::Role,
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
    let clients = options.client.connect(Role::Agent).await?;
    match follow(clients, request).await {
        Err(Failure::Call(status)) if is_refusal(&status) => {
            print_error(status.message());
            Ok(REFUSED.into())
        }
        result => result,
    }
}

fn is_refusal(status: &Status) -> bool {
    status.get_details_error_info().is_some()
        && !matches!(status.code(), Code::Unauthenticated | Code::Unavailable)
}

/// The first Ctrl-C goes to the command. The second ends this program, and with the call, the
/// command.
async fn follow(mut clients: Clients, request: pb::ExecuteRequest) -> CliResult {
    let mut events = clients.terminal.execute_stream(request).await?.into_inner();
    let mut interrupt = Box::pin(tokio::signal::ctrl_c());
    // The command's id, from its start until the first Ctrl-C.
    let mut interruptible = None;
    loop {
        let message = tokio::select! {
            biased;
            Ok(()) = &mut interrupt => {
                let Some(job_id) = interruptible.take() else {
                    return Ok(INTERRUPTED.into());
                };
                interrupt = Box::pin(tokio::signal::ctrl_c());
                send_interrupt(&mut clients, job_id).await;
                continue;
            }
            message = events.message() => message?,
        };
        let Some(message) = message else {
            return Err(Status::unknown("the service sent no result").into());
        };
        match message.event {
            Some(Event::Started(started)) => interruptible = Some(started.execution_id),
            Some(Event::StdoutBytes(bytes)) => print_output(&bytes, &[])?,
            Some(Event::StderrBytes(bytes)) => print_output(&[], &bytes)?,
            Some(Event::Result(result)) => return Ok(report_result(&result)),
            _ => {}
        }
    }
}

async fn send_interrupt(clients: &mut Clients, job_id: String) {
    let signal = "INT".to_owned();
    let request = pb::SignalJobRequest { job_id, signal };
    // If the command has ended meanwhile, its result is on the way.
    _ = clients.jobs.signal_job(request).await;
}

pub fn print_output(stdout: &[u8], stderr: &[u8]) -> io::Result<()> {
    io::stdout().write_all(stdout)?;
    io::stdout().flush()?;
    io::stderr().write_all(stderr)
}

/// Prints what the exit code alone does not say, and returns the code to exit with.
pub fn report_result(result: &pb::ExecuteResponse) -> ExitCode {
    for note in &result.notes {
        print_error(note);
    }
    let outcome = result.outcome();
    if matches!(outcome, pb::Outcome::Exited | pb::Outcome::Signaled) {
        return shell_exit_code(result).into();
    }
    print_error(format!("the command ended as: {}", outcome_name(outcome)));
    if outcome == pb::Outcome::TimedOut {
        return TIMED_OUT.into();
    }
    shell_exit_code(result).max(1).into()
}

/// What a shell would report for the command.
fn shell_exit_code(result: &pb::ExecuteResponse) -> u8 {
    let code = match result.exit_code {
        Some(code) => code,
        None if result.signal != 0 => 128 + result.signal,
        None => return FAILED,
    };
    u8::try_from(code).unwrap_or(1)
}

pub fn outcome_name(outcome: pb::Outcome) -> String {
    outcome
        .as_str_name()
        .trim_start_matches("OUTCOME_")
        .replace('_', " ")
        .to_lowercase()
}
