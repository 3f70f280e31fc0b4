//! `terminald jobs`.

use std::{process::ExitCode, time::Duration};

use clap::{Args, Subcommand};

use super::{
    CliResult,
    client::{ClientOptions, Clients},
    escape_controls,
    exec::{outcome_name, print_output, report_result},
    print_error, print_line,
    request::RequestOptions,
};
use crate::{caller::Role, proto as pb};

const FOLLOW_WAIT_SECONDS: f64 = 30.0;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(Subcommand)]
enum Action {
    /// Show the running and ended jobs
    List,
    /// Start a command as a job, and print its id
    Start(RequestOptions),
    /// Print a job's output
    Logs {
        job: String,
        /// Go on until the job ends, and exit with its code
        #[arg(short, long)]
        follow: bool,
    },
    /// Stop a job
    Stop { job: String },
}

/// How far `logs` reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Until {
    Now,
    JobEnds,
}

pub async fn run(options: Options) -> CliResult {
    let clients = options.client.connect(Role::Agent).await?;
    match options.action {
        Action::List => list(clients).await,
        Action::Start(request) => start(clients, request.into_request()?).await,
        Action::Logs { job, follow: false } => logs(clients, job, Until::Now).await,
        Action::Logs { job, follow: true } => logs(clients, job, Until::JobEnds).await,
        Action::Stop { job } => stop(clients, job).await,
    }
}

async fn list(mut clients: Clients) -> CliResult {
    let listing = clients.jobs.list_jobs(pb::ListJobsRequest {}).await?;
    for job in listing.into_inner().jobs {
        let state = match job.outcome() {
            _ if job.running() => "running".to_owned(),
            pb::Outcome::Exited => format!("exited {}", job.exit_code()),
            outcome => outcome_name(outcome),
        };
        let age = Duration::from_secs(job.age_seconds as u64);
        let age = humantime::format_duration(age).to_string();
        let command = escape_controls(&job.command);
        print_line(format!("{}  {state:<12}  {age:<10}  {command}", job.job_id))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn start(mut clients: Clients, request: pb::ExecuteRequest) -> CliResult {
    let has_input = request.input.is_some();
    let job_id = clients.jobs.start_job(request).await?.into_inner().job_id;
    print_line(&job_id)?;
    if has_input {
        let close = pb::WriteJobRequest {
            job_id,
            close_stdin: true,
            input: None,
        };
        // This fails only if the job has ended already.
        _ = clients.jobs.write_job(close).await;
    }
    Ok(ExitCode::SUCCESS)
}

async fn logs(mut clients: Clients, job_id: String, until: Until) -> CliResult {
    let wait_seconds = match until {
        Until::Now => 0.0,
        Until::JobEnds => FOLLOW_WAIT_SECONDS,
    };
    let mut request = pb::ReadJobRequest {
        job_id,
        wait_seconds,
        ..Default::default()
    };
    loop {
        let piece = clients.jobs.read_job(request.clone()).await?.into_inner();
        if piece.dropped_bytes > 0 {
            let dropped = piece.dropped_bytes;
            print_error(format!("{dropped} bytes were too old to keep"));
        }
        // Which fields are filled depends on the format that the job was started with.
        print_output(piece.stdout.as_bytes(), piece.stderr.as_bytes())?;
        print_output(&piece.stdout_bytes, &piece.stderr_bytes)?;

        let has_caught_up = piece.result.is_some() || piece.cursor == request.cursor;
        if until == Until::Now && has_caught_up {
            return Ok(ExitCode::SUCCESS);
        }
        if let Some(result) = piece.result {
            return Ok(report_result(&result));
        }
        request.cursor = piece.cursor;
    }
}

async fn stop(mut clients: Clients, job_id: String) -> CliResult {
    clients.jobs.stop_job(pb::StopJobRequest { job_id }).await?;
    Ok(ExitCode::SUCCESS)
}
