//! `terminald jobs`.

use std::{process::ExitCode, time::Duration};

use clap::{Args, Subcommand};

use super::{
    CliResult,
    client::{ClientOptions, Clients},
    escape_controls,
    exec::{conclude, outcome_name, print_output},
    print_error, print_line,
    request::RequestOptions,
};
use crate::{engine::Role, proto as pb};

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

pub async fn run(options: Options) -> CliResult {
    let mut clients = options.client.connect(Role::Agent).await?;
    match options.action {
        Action::List => {
            for job in clients
                .jobs
                .list_jobs(pb::ListJobsRequest {})
                .await?
                .into_inner()
                .jobs
            {
                let state = match (job.running(), job.outcome()) {
                    (true, _) => "running".to_owned(),
                    (false, pb::Outcome::Exited) => format!("exited {}", job.exit_code()),
                    (false, outcome) => outcome_name(outcome),
                };
                let age = humantime::format_duration(Duration::from_secs(job.age_seconds as u64))
                    .to_string();
                print_line(format!(
                    "{}  {state:<12}  {age:<10}  {}",
                    job.job_id,
                    escape_controls(&job.command)
                ))?;
            }
        }
        Action::Start(options) => {
            let request = options.into_request()?;
            let close_stdin = request.input.is_some();
            let job_id = clients.jobs.start_job(request).await?.into_inner().job_id;
            print_line(&job_id)?;
            if close_stdin {
                // This fails only if the job has ended already.
                _ = clients
                    .jobs
                    .write_job(pb::WriteJobRequest {
                        job_id,
                        close_stdin,
                        input: None,
                    })
                    .await;
            }
        }
        Action::Logs { job, follow } => return logs(clients, job, follow).await,
        Action::Stop { job } => {
            _ = clients
                .jobs
                .stop_job(pb::StopJobRequest { job_id: job })
                .await?
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn logs(mut clients: Clients, job_id: String, follow: bool) -> CliResult {
    let wait_seconds = if follow { FOLLOW_WAIT_SECONDS } else { 0.0 };
    let mut request = pb::ReadJobRequest {
        job_id,
        wait_seconds,
        ..Default::default()
    };
    loop {
        let piece = clients.jobs.read_job(request.clone()).await?.into_inner();
        if piece.dropped_bytes > 0 {
            print_error(format!(
                "{} bytes were too old to keep",
                piece.dropped_bytes
            ));
        }
        let has_moved = request.cursor != piece.cursor;
        // Which fields are filled depends on the format that the job was started with.
        print_output(piece.stdout.as_bytes(), piece.stderr.as_bytes())?;
        print_output(&piece.stdout_bytes, &piece.stderr_bytes)?;
        match piece.result {
            Some(result) => {
                return Ok(if follow {
                    conclude(&result)
                } else {
                    ExitCode::SUCCESS
                });
            }
            None if !follow && !has_moved => return Ok(ExitCode::SUCCESS),
            None => request.cursor = piece.cursor,
        }
    }
}
