//! The command line. `serve` is the default; most of the other commands are clients of it.

mod approvals;
mod blacklist;
mod check;
mod client;
mod doctor;
mod exec;
mod health;
mod jobs;
mod request;
mod ui;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use client::ClientOptions;
use tonic::Status;

use crate::server::{self, LogOptions, ServeOptions, SiteOptions};

/// What a shell reports for a program that was killed by writing to a closed pipe.
const BROKEN_PIPE: u8 = 141;

/// Runs shell commands for AI agents, under a policy and in a kernel sandbox
#[derive(Parser)]
#[command(
    name = "terminald",
    version,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: ServeOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service. This is the default
    Serve(ServeOptions),
    /// Run a command through the service, with live output
    ///
    /// Exits with the command's code, 124 on a time-out, 126 if it was refused, and 125 if the
    /// service failed.
    Exec(exec::Options),
    /// Say whether the policy allows a command, and why not. Needs no running service
    ///
    /// Exits with 1 if a command is refused, and 2 on an error.
    Check(check::Options),
    /// Show or edit the blacklist
    Blacklist(blacklist::Options),
    /// Start, list, follow or stop jobs
    Jobs(jobs::Options),
    /// List or answer the commands that wait for approval
    Approvals(approvals::Options),
    /// Open the web page, signed in
    Ui(ui::Options),
    /// Serve MCP on standard input and output. Needs no running service
    Mcp {
        #[command(flatten)]
        site: SiteOptions,
        #[command(flatten)]
        log: LogOptions,
    },
    /// Exit with 0 if the service is serving
    Health(ClientOptions),
    /// Show what this host can enforce
    Doctor {
        #[command(flatten)]
        site: SiteOptions,
        #[command(flatten)]
        log: LogOptions,
    },
    /// Print the JSON Schema of terminal.json
    Schema,
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}", .0.message())]
    Call(#[from] Status),
}

/// How a subcommand ends: with its exit code, or with a failure that is yet to be printed.
type CliResult = Result<ExitCode, Failure>;

/// Runs the program with this process's arguments.
pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if is_worker() {
        return match crate::worker::serve() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => report_failure(error.into(), 1),
        };
    }
    let cli = Cli::parse();
    let command = cli.command.unwrap_or(Command::Serve(cli.serve));
    let failure_code = match command {
        Command::Exec(_) => exec::FAILED,
        Command::Check(_) => 2,
        _ => 1,
    };
    match run(command) {
        Ok(code) => code,
        Err(failure) => report_failure(failure, failure_code),
    }
}

#[cfg(target_os = "linux")]
fn is_worker() -> bool {
    let first = std::env::args_os().nth(1);
    first.is_some_and(|first| first == crate::worker::ARGUMENT)
}

/// Prints the failure, and returns the code to exit with.
fn report_failure(failure: Failure, failure_code: u8) -> ExitCode {
    match failure {
        Failure::Io(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            return BROKEN_PIPE.into();
        }
        // Only a status that was made on this side has a source.
        Failure::Call(status) if status.source().is_some() => print_error(format!(
            "the connection failed: {}. If the service has TLS, give --ca-cert",
            status.message()
        )),
        failure => print_error(failure),
    }
    failure_code.into()
}

fn run(command: Command) -> CliResult {
    match command {
        Command::Serve(options) => {
            let log = options.log.clone();
            server::run(&log, |tracer| server::serve(options, tracer))?;
        }
        Command::Mcp { site, log } => {
            server::run(&log, |tracer| server::serve_stdio(site, tracer))?;
        }
        Command::Doctor { site, log } => server::run(&log, |_| doctor::run(site))?,
        Command::Check(options) => return check::run(&options),
        Command::Exec(options) => return as_client(exec::run(options)),
        Command::Blacklist(options) => return as_client(blacklist::run(options)),
        Command::Jobs(options) => return as_client(jobs::run(options)),
        Command::Approvals(options) => return as_client(approvals::run(options)),
        Command::Ui(options) => return as_client(ui::run(options)),
        Command::Health(options) => return as_client(health::run(options)),
        Command::Schema => print_line(crate::config::json_schema())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "terminald", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn as_client(call: impl Future<Output = CliResult>) -> CliResult {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(call)
}

/// Unlike `println!`, this does not panic when the reader has left.
fn print_line(line: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

fn print_error(message: impl ToString) {
    let message = escape_controls(&message.to_string());
    _ = writeln!(io::stderr(), "terminald: {message}");
}

/// Text from an agent, on one line and with nothing in it that a terminal would obey or hide.
fn escape_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\'' | '"' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
