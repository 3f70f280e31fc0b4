//! Between the proto's messages and a workspace's types.

use bytes::Bytes;
use tokio::time::Instant;

use crate::{
    api::{
        fields::{given, seconds},
        proto::{self as pb, execute_request::Input},
    },
    command::{Limits, MIB, Outcome, TerminalSize, milliseconds},
    error::{Error, invalid},
    policy::{Invocation, Permit},
    records::{Recent, listed},
    text::to_text,
    workspace::{
        Approval, Completed, Execution, Format, Job, Output, Reading, Request, TighterLimits,
    },
};

/// Decoded bytes are a part of the whole request's buffer, and would keep all of it in memory.
pub fn own_copy(bytes: &[u8]) -> Bytes {
    Bytes::copy_from_slice(bytes)
}

pub fn terminal_size(rows: u32, columns: u32) -> Result<TerminalSize, Error> {
    match (u16::try_from(rows), u16::try_from(columns)) {
        (Ok(rows @ 1..), Ok(columns @ 1..)) => Ok(TerminalSize { rows, columns }),
        _ => Err(invalid(format!(
            "A terminal of {rows} rows and {columns} columns: each must be from 1 to 65535."
        ))),
    }
}

impl TryFrom<pb::ExecuteRequest> for Request {
    type Error = Error;

    fn try_from(request: pb::ExecuteRequest) -> Result<Self, Error> {
        let limits = request.limits.unwrap_or_default();
        let mebibytes = |count: u32| given(u64::from(count) * MIB);
        Ok(Self {
            invocation: match (given(request.command), given(request.argv)) {
                (Some(_), Some(_)) => return Err(invalid("Set `command` or `argv`, not both.")),
                (_, Some(argv)) => Invocation::Argv(argv),
                (line, None) => Invocation::Line(line.unwrap_or_default()),
            },
            working_directory: given(request.working_directory),
            timeout: seconds("timeout_seconds", request.timeout_seconds)?,
            env: request.env,
            stdin: request.input.map(|input| match input {
                Input::Stdin(text) => text.into(),
                Input::StdinBytes(bytes) => own_copy(&bytes),
            }),
            capture_output: request.capture_output.unwrap_or(true),
            merge_stderr: request.merge_stderr,
            strip_ansi: request.strip_ansi,
            max_output_bytes: given(request.max_output_bytes as usize),
            format: match request.output_format.try_into() {
                Ok(pb::OutputFormat::Unspecified | pb::OutputFormat::Text) => Format::Text,
                Ok(pb::OutputFormat::Bytes) => Format::Bytes,
                Ok(pb::OutputFormat::Report) => Format::Report,
                Err(error) => return Err(invalid(format!("output_format: {error}."))),
            },
            limits: TighterLimits {
                memory_bytes: mebibytes(limits.memory_mb),
                processor_time: seconds("limits.cpu_seconds", limits.cpu_seconds)?,
                processes: given(limits.processes),
                file_size_bytes: mebibytes(limits.file_size_mb),
                network: limits.network,
            },
            request_id: given(request.request_id),
            session_id: given(request.session_id),
            keep_background: request.keep_background,
            terminal: match (request.tty, request.tty_size) {
                (true, Some(size)) => Some(terminal_size(size.rows, size.columns)?),
                (false, Some(_)) => return Err(invalid("tty_size needs `tty`.")),
                (true, None) => Some(TerminalSize::default()),
                (false, None) => None,
            },
        })
    }
}

fn outcome(outcome: Outcome) -> i32 {
    i32::from(match outcome {
        Outcome::Exited => pb::Outcome::Exited,
        Outcome::Signaled => pb::Outcome::Signaled,
        Outcome::TimedOut => pb::Outcome::TimedOut,
        Outcome::MemoryLimit => pb::Outcome::MemoryLimit,
        Outcome::CpuLimit => pb::Outcome::CpuLimit,
        Outcome::ProcessLimit => pb::Outcome::ProcessLimit,
        Outcome::FileSizeLimit => pb::Outcome::FileSizeLimit,
        Outcome::Stopped => pb::Outcome::Stopped,
        Outcome::Lost => pb::Outcome::Lost,
    })
}

/// A result with nothing about its output in it but the lengths.
pub fn summary(completed: &Completed) -> pb::ExecuteResponse {
    let exit = &completed.exit;
    pb::ExecuteResponse {
        command: completed.command.clone(),
        exit_code: exit.code,
        success: Some(completed.success()),
        duration_ms: milliseconds(exit.duration),
        timed_out: exit.outcome == Outcome::TimedOut,
        outcome: outcome(exit.outcome),
        signal: exit.signal.unwrap_or_default(),
        stdout_total_bytes: completed.total_bytes[0],
        stderr_total_bytes: completed.total_bytes[1],
        cpu_ms: milliseconds(exit.processor_time),
        peak_memory_bytes: exit.peak_memory,
        stopped_processes: exit.stopped_processes,
        working_directory: completed.directory.clone(),
        execution_id: completed.id.clone(),
        job_id: completed.job_id.clone().unwrap_or_default(),
        notes: completed.notes.clone(),
        ..Default::default()
    }
}

/// A result with all but the text or bytes of its two streams.
pub fn without_streams(completed: &Completed) -> pb::ExecuteResponse {
    let mut response = summary(completed);
    response.truncated = completed.output.is_truncated();
    response.invalid_utf8 = completed.output.has_invalid_utf8();
    response.output_dropped = matches!(completed.output, Output::Dropped);
    if completed.format == Format::Report {
        response.report = completed.report();
    }
    response
}

impl From<&Completed> for pb::ExecuteResponse {
    fn from(completed: &Completed) -> Self {
        let mut response = without_streams(completed);
        match &completed.output {
            Output::Bytes([stdout, stderr]) => {
                response.stdout_bytes = stdout.content.clone();
                response.stderr_bytes = stderr.content.clone();
            }
            Output::Text([stdout, stderr]) if completed.format == Format::Text => {
                response.stdout = stdout.content.clone();
                response.stderr = stderr.content.clone();
            }
            Output::Text(_) | Output::Elsewhere | Output::Dropped => {}
        }
        response
    }
}

pub fn reading(reading: Reading, format: Format) -> pb::ReadJobResponse {
    let mut response = pb::ReadJobResponse {
        cursor: reading.cursor.to_string(),
        result: reading.result.as_deref().map(summary),
        dropped_bytes: reading.dropped_bytes,
        ..Default::default()
    };
    let [stdout, stderr] = reading.streams;
    if format == Format::Bytes {
        response.stdout_bytes = stdout.into();
        response.stderr_bytes = stderr.into();
    } else {
        let (stdout, stdout_is_invalid) = to_text(&stdout);
        let (stderr, stderr_is_invalid) = to_text(&stderr);
        response.stdout = stdout;
        response.stderr = stderr;
        response.invalid_utf8 = stdout_is_invalid || stderr_is_invalid;
    }
    response
}

/// An error that is no verdict stays an error.
pub fn verdict(judged: Result<Permit, Error>) -> Result<pb::CheckResponse, Error> {
    match judged {
        Ok(permit) => Ok(pb::CheckResponse {
            allowed: Some(true),
            needs_confirmation: permit.needs_confirmation,
            ..Default::default()
        }),
        Err(error) if error.reason.is_verdict() => {
            let span = error.span.unwrap_or_default();
            Ok(pb::CheckResponse {
                allowed: Some(false),
                reason: error.message,
                entry: error.entry.unwrap_or_default(),
                needs_confirmation: false,
                match_start: span.start as u32,
                match_end: span.end as u32,
            })
        }
        Err(error) => Err(error),
    }
}

impl From<Limits> for pb::Limits {
    fn from(limits: Limits) -> Self {
        Self {
            memory_mb: limits.memory_mib().unwrap_or(0),
            cpu_seconds: limits.processor_time.unwrap_or_default().as_secs_f64(),
            processes: limits.processes,
            file_size_mb: (limits.file_size_bytes / MIB) as u32,
            network: Some(limits.network),
        }
    }
}

impl From<&Job> for pb::Job {
    fn from(job: &Job) -> Self {
        let exit = job.result().map(|result| result.exit);
        Self {
            job_id: job.execution.id().to_owned(),
            command: listed(job.execution.command()),
            running: Some(exit.is_none()),
            age_seconds: job.created.elapsed().as_secs_f64(),
            outcome: exit.map_or(0, |exit| outcome(exit.outcome)),
            exit_code: exit.and_then(|exit| exit.code),
        }
    }
}

impl From<&Approval> for pb::Approval {
    fn from(approval: &Approval) -> Self {
        Self {
            approval_id: approval.id.clone(),
            command: approval.command.clone(),
            working_directory: approval.directory.clone(),
            caller: approval.caller.to_string(),
            env: approval.env.clone(),
            stdin: to_text(&approval.stdin).0,
            whitelist_entries: approval.whitelist_entries.clone(),
            expires_in_seconds: approval
                .expires
                .duration_since(Instant::now())
                .as_secs_f64(),
        }
    }
}

/// `None` for one that still waits.
pub fn running(execution: &Execution) -> Option<pb::Activity> {
    Some(pb::Activity {
        age_seconds: execution.started.get()?.elapsed().as_secs_f64(),
        execution_id: execution.id().to_owned(),
        command: listed(execution.command()),
        caller: execution.caller.name.to_string(),
        job: execution.is_job(),
        ..Default::default()
    })
}

impl From<Recent> for pb::Activity {
    fn from(recent: Recent) -> Self {
        let exit = recent.result.as_ref().ok();
        Self {
            execution_id: recent.id,
            command: recent.command,
            caller: recent.caller.to_string(),
            job: recent.is_job,
            age_seconds: recent.at.elapsed().as_secs_f64(),
            outcome: exit.map_or(0, |exit| outcome(exit.outcome)),
            exit_code: exit.and_then(|exit| exit.code),
            duration_ms: exit.map_or(0.0, |exit| milliseconds(exit.duration)),
            refusal: recent.result.err().unwrap_or_default(),
        }
    }
}
