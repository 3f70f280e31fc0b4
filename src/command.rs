//! The words that the engine, the spawners and the workers share: what to run, and how it ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

pub const MIB: u64 = 1 << 20;

/// As results and records show a time: to the microsecond.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// One command, ready to start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    /// The program is looked up in the command's own `PATH`.
    pub argv: Vec<String>,
    /// A simple command to try before `argv`, which is then the bash that would have run it.
    pub shortcut: Option<Vec<String>>,
    /// `NAME=value`, each followed by a NUL.
    pub environment: String,
    pub directory: String,
    pub timeout: Duration,
    /// Between TERM and KILL.
    pub grace: Duration,
    pub limits: Limits,
    pub terminal: Option<TerminalSize>,
    /// If set, processes that outlive the first one go on for this long instead of being stopped.
    pub keep_background: Option<Duration>,
}

impl Command {
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.environment
            .split_terminator('\0')
            .filter_map(|variable| variable.split_once('='))
    }
}

/// What a command's whole process tree may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub memory_bytes: u64,
    pub processor_time: Option<Duration>,
    pub processes: u32,
    pub file_size_bytes: u64,
    pub network: bool,
}

impl Limits {
    /// Threads use up the host's process ids too. Runtimes start one for each core, so a few hundred are always allowed.
    pub fn threads(&self) -> u32 {
        self.processes.saturating_mul(8).max(512)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

impl Default for TerminalSize {
    fn default() -> Self {
        Self {
            rows: 24,
            columns: 80,
        }
    }
}

/// An instruction for a running command.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Control {
    Stop,
    Signal(Signal),
    Resize(TerminalSize),
}

/// The signals that a caller may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Signal {
    Hup,
    Int,
    Quit,
    Kill,
    Usr1,
    Usr2,
    Term,
    Cont,
    Stop,
}

impl Signal {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let name = name.strip_prefix("SIG").unwrap_or(&name);
        Self::iter().find(|signal| signal.name() == name)
    }
}

#[cfg(unix)]
impl From<Signal> for rustix::process::Signal {
    fn from(signal: Signal) -> Self {
        match signal {
            Signal::Hup => Self::HUP,
            Signal::Int => Self::INT,
            Signal::Quit => Self::QUIT,
            Signal::Kill => Self::KILL,
            Signal::Usr1 => Self::USR1,
            Signal::Usr2 => Self::USR2,
            Signal::Term => Self::TERM,
            Signal::Cont => Self::CONT,
            Signal::Stop => Self::STOP,
        }
    }
}

/// Why a command ended.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, EnumIter, IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    #[default]
    Exited,
    Signaled,
    TimedOut,
    MemoryLimit,
    CpuLimit,
    ProcessLimit,
    FileSizeLimit,
    Stopped,
    Lost,
}

impl Outcome {
    /// As it stands in the audit log and in metrics.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// How a command ended, and what it used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Exit {
    pub outcome: Outcome,
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub duration: Duration,
    pub processor_time: Duration,
    pub peak_memory: u64,
    /// Not counting the first process.
    pub stopped_processes: u32,
}

impl Exit {
    /// The end of a program that could not be loaded, with the message and exit code that a shell gives.
    pub fn not_executed(command: &Command, error: &std::io::Error) -> (Self, String) {
        let program = command.argv.first().map_or("", String::as_str);
        let is_there = program.contains('/')
            && std::path::Path::new(&command.directory)
                .join(program)
                .is_file();
        let (code, cause) = match error.kind() {
            std::io::ErrorKind::NotFound if is_there => (
                127,
                "its #! line names no interpreter that exists, or ends in CRLF".to_owned(),
            ),
            std::io::ErrorKind::NotFound => (127, "command not found".to_owned()),
            _ => (126, error.to_string()),
        };
        (
            Self {
                code: Some(code),
                ..Self::default()
            },
            format!("terminald: {program:.1024}: {cause}\n"),
        )
    }
}

/// Why nothing ran.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum StartError {
    #[error("The command could not be started: {0}. Try again shortly.")]
    Resources(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0} needs a Linux server.")]
    Unsupported(String),
}

impl From<std::io::Error> for StartError {
    fn from(error: std::io::Error) -> Self {
        Self::Resources(error.to_string())
    }
}
