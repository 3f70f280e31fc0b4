//! The types that workspaces, spawners and workers share: what to run, and how it ended.

use std::{fmt::Display, io, path::Path, time::Duration};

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
    /// Fully resolved. A worker follows no link on the way to it.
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

    #[cfg(target_os = "linux")]
    pub fn variable(&self, wanted: &str) -> Option<&str> {
        self.variables()
            .find_map(|(name, value)| (name == wanted).then_some(value))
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
    /// The default where the machine's size is unknown.
    pub const UNLIMITED_MEMORY: u64 = u32::MAX as u64 * MIB;

    /// `None` if memory is not limited.
    pub fn memory_mib(&self) -> Option<u32> {
        (self.memory_bytes < Self::UNLIMITED_MEMORY).then_some((self.memory_bytes / MIB) as u32)
    }

    /// Threads use up the host's process ids too. Runtimes start one for each core, so a few
    /// hundred are always allowed.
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
    /// With [`Outcome::MemoryLimit`]: it was stopped as the largest command when the machine ran
    /// short of memory, and not for its own limit.
    pub machine_short_of_memory: bool,
}

/// The end of a program that could not be loaded, with the exit code and message of a shell.
pub struct NotExecuted {
    pub exit: Exit,
    pub message: String,
}

impl NotExecuted {
    pub fn new(command: &Command, error: &io::Error) -> Self {
        let program = command.argv.first().map_or("", String::as_str);
        let is_missing = error.kind() == io::ErrorKind::NotFound;
        let cause = if !is_missing {
            error.to_string()
        } else if program.contains('/') && Path::new(&command.directory).join(program).is_file() {
            "its #! line names no interpreter that exists, or ends in CRLF".to_owned()
        } else {
            "command not found".to_owned()
        };
        Self {
            exit: Exit {
                code: Some(if is_missing { 127 } else { 126 }),
                ..Exit::default()
            },
            message: format!("terminald: {program:.1024}: {cause}\n"),
        }
    }
}

/// Why nothing ran.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum StartError {
    /// The machine is short of something, which may pass.
    #[error("The command could not be started: {0}. Try again shortly.")]
    Resources(String),
    /// A step failed for a reason that waiting will not change.
    #[error("The command could not be started: {0}. The server's operator has to fix this.")]
    Setup(String),
    #[error("{0}")]
    Invalid(String),
    #[error(
        "Working directory '{0}' now leads through a link, so it is not the one that was checked."
    )]
    DirectoryReplaced(String),
    #[error("{0} needs a Linux server.")]
    Unsupported(String),
}

impl StartError {
    /// `step` follows the word "cannot".
    pub fn cannot(step: impl Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        Self::classify(&error, format!("cannot {step}: {error}"))
    }

    /// Tells a shortage from a lasting fault by `error`, and says `cause` either way.
    pub fn classify(error: &io::Error, cause: String) -> Self {
        if is_shortage(error) {
            Self::Resources(cause)
        } else {
            Self::Setup(cause)
        }
    }
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::classify(&error, error.to_string())
    }
}

/// Whether the machine has run out of memory, processes, descriptors or space.
pub fn is_shortage(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull, WouldBlock};
    let has_such_kind = matches!(
        error.kind(),
        OutOfMemory | WouldBlock | StorageFull | QuotaExceeded
    );
    let code = error.raw_os_error();
    has_such_kind || code.is_some_and(|code| SHORTAGES_WITHOUT_A_KIND.contains(&code))
}

#[cfg(unix)]
const SHORTAGES_WITHOUT_A_KIND: [i32; 3] = {
    use rustix::io::Errno;
    [
        Errno::MFILE.raw_os_error(),
        Errno::NFILE.raw_os_error(),
        Errno::NOBUFS.raw_os_error(),
    ]
};

/// `ERROR_TOO_MANY_OPEN_FILES`, `ERROR_NO_SYSTEM_RESOURCES` and `ERROR_COMMITMENT_LIMIT`.
#[cfg(windows)]
const SHORTAGES_WITHOUT_A_KIND: [i32; 3] = [4, 1450, 1455];

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn only_a_shortage_is_worth_trying_again() {
        let says_try_again = |errno| {
            let message = StartError::cannot("fork", errno).to_string();
            assert!(message.contains(&format!("cannot fork: {errno}")));
            message.contains("Try again")
        };
        for errno in [Errno::NOMEM, Errno::AGAIN, Errno::MFILE, Errno::NOSPC] {
            assert!(says_try_again(errno), "{errno}");
        }
        for errno in [Errno::PERM, Errno::TOOBIG, Errno::NOSYS, Errno::INVAL] {
            assert!(!says_try_again(errno), "{errno}");
        }
    }
}
