//! The result of a command that started, and its form as a report for a model.

use std::{fmt::Write, time::Duration};

use bytes::Bytes;

use super::request::Format;
use crate::{
    command::{Exit, Limits, MIB, Outcome},
    output::{Capture, Captured},
};

#[derive(Clone, Debug, Default)]
pub struct Completed {
    pub id: String,
    /// Shortened if it is long.
    pub command: String,
    pub directory: String,
    pub exit: Exit,
    pub format: Format,
    pub output: Output,
    pub total_bytes: [u64; 2],
    pub job_id: Option<String>,
    pub timeout: Duration,
    pub limits: Limits,
    pub notes: Vec<String>,
}

/// Standard output and standard error.
#[derive(Clone, Debug, Default)]
pub enum Output {
    /// It was streamed, spooled or discarded.
    #[default]
    Elsewhere,
    Text([Captured<String>; 2]),
    Bytes([Captured<Bytes>; 2]),
    /// It was stored for a retry, and had to make way.
    Dropped,
}

impl Output {
    pub(super) fn of(captures: Option<[Capture; 2]>, format: Format) -> Self {
        match captures {
            None => Self::Elsewhere,
            Some(captures) if format == Format::Bytes => {
                Self::Bytes(captures.map(Capture::into_bytes))
            }
            Some(captures) => Self::Text(captures.map(Capture::into_text)),
        }
    }

    pub fn size(&self) -> usize {
        self.contents().iter().map(|content| content.len()).sum()
    }

    pub fn is_truncated(&self) -> bool {
        match self {
            Self::Text(streams) => streams.iter().any(|stream| stream.truncated),
            Self::Bytes(streams) => streams.iter().any(|stream| stream.truncated),
            Self::Elsewhere | Self::Dropped => false,
        }
    }

    pub fn has_invalid_utf8(&self) -> bool {
        match self {
            Self::Text(streams) => streams.iter().any(|stream| stream.invalid_utf8),
            Self::Bytes(_) | Self::Elsewhere | Self::Dropped => false,
        }
    }

    pub fn contents(&self) -> [&[u8]; 2] {
        match self {
            Self::Text(streams) => streams.each_ref().map(|stream| stream.content.as_bytes()),
            Self::Bytes(streams) => streams.each_ref().map(|stream| &*stream.content),
            Self::Elsewhere | Self::Dropped => [&[], &[]],
        }
    }
}

impl Completed {
    /// The bytes of its text and output.
    pub fn size(&self) -> usize {
        let notes: usize = self.notes.iter().map(String::len).sum();
        self.command.len() + self.directory.len() + notes + self.output.size()
    }

    pub fn success(&self) -> bool {
        self.exit.outcome == Outcome::Exited && self.exit.code == Some(0)
    }

    pub fn report(&self) -> String {
        let [stdout, stderr] = self.output.contents().map(String::from_utf8_lossy);
        self.report_with(&stdout, &stderr)
    }

    pub(super) fn report_with(&self, stdout: &str, stderr: &str) -> String {
        let mut report = String::new();
        if let Some(failure) = self.failure() {
            _ = writeln!(report, "Error: {failure}");
        }
        // As a shell would show it.
        let signal_code = self.exit.signal.map(|signal| 128 + signal);
        let code = self.exit.code.or(signal_code).unwrap_or(-1);
        _ = writeln!(report, "ExitCode: {code}");
        report += &streams_report(stdout, stderr);
        for note in self.notes.iter().chain(&self.implied_notes()) {
            _ = write!(report, "\nNote: {note}");
        }
        report
    }

    /// Why the command did not run to its own end.
    pub fn failure(&self) -> Option<String> {
        let Limits {
            memory_bytes,
            processor_time,
            processes,
            file_size_bytes,
            ..
        } = self.limits;
        let seconds = |time: Duration| time.as_millis() as f64 / 1000.0;
        let passed = |limit: String| format!("Command passed its limit of {limit}.");
        Some(match self.exit.outcome {
            Outcome::Exited => return None,
            Outcome::Signaled => format!(
                "Command was killed by signal {}.",
                self.exit.signal.unwrap_or_default()
            ),
            Outcome::TimedOut => {
                format!("Command timed out after {} seconds.", seconds(self.timeout))
            }
            Outcome::MemoryLimit if self.exit.machine_short_of_memory => format!(
                "Command was stopped because the machine was short of memory, and it was the \
                 largest command, with up to {} MiB. It had not passed its own limit.",
                self.exit.peak_memory / MIB
            ),
            Outcome::MemoryLimit => passed(format!("{} MiB of memory", memory_bytes / MIB)),
            Outcome::CpuLimit => passed(format!(
                "{} seconds of CPU time",
                seconds(processor_time.unwrap_or_default())
            )),
            Outcome::ProcessLimit => passed(format!(
                "{processes} processes or {} threads",
                self.limits.threads()
            )),
            Outcome::FileSizeLimit => passed(format!("{} MiB for one file", file_size_bytes / MIB)),
            Outcome::Stopped => "Command was stopped.".to_owned(),
            Outcome::Lost => {
                "Command lost its worker and was stopped. It may have done part of its work."
                    .to_owned()
            }
        })
    }

    /// What other formats tell in fields of their own.
    fn implied_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let stopped = self.exit.stopped_processes;
        if stopped > 0 && self.exit.outcome == Outcome::Exited {
            notes.push(format!(
                "{stopped} background process(es) were stopped when the command exited. \
                 To keep them, set keep_background."
            ));
        }
        if matches!(self.output, Output::Dropped) {
            let note = "This request_id has run before, and its output is no longer stored.";
            notes.push(note.to_owned());
        }
        notes
    }
}

pub(super) fn streams_report(stdout: &str, stderr: &str) -> String {
    format!("Stdout:\n{stdout}\nStderr:\n{stderr}")
}
