//! What a caller asks for, and who the caller is, in the same form for every interface.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use super::error::{Error, invalid};
use crate::{command::TerminalSize, config::is_variable_name, policy::Invocation};

pub const MAX_COMMAND_BYTES: usize = 2 << 20;
const MAX_ID_BYTES: usize = 128;
const MAX_PATH_BYTES: usize = 4096;
/// Linux's bound on one argument or variable.
const MAX_STRING_BYTES: usize = (128 << 10) - 1;
/// The most time that is set aside for an answer to reach its caller before the deadline.
const MAX_DEADLINE_MARGIN: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Hash)]
pub struct Request {
    pub invocation: Invocation,
    pub working_directory: Option<String>,
    pub timeout: Option<Duration>,
    pub env: BTreeMap<String, String>,
    pub stdin: Option<Bytes>,
    pub capture_output: bool,
    pub merge_stderr: bool,
    pub strip_ansi: bool,
    pub max_output_bytes: Option<usize>,
    pub format: Format,
    pub limits: TighterLimits,
    pub request_id: Option<String>,
    pub session_id: Option<String>,
    pub keep_background: bool,
    pub terminal: Option<TerminalSize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    #[default]
    Text,
    Bytes,
    Report,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TighterLimits {
    pub memory_bytes: Option<u64>,
    pub processor_time: Option<Duration>,
    pub processes: Option<u32>,
    pub file_size_bytes: Option<u64>,
    pub network: Option<bool>,
}

impl Request {
    pub fn new(invocation: Invocation) -> Self {
        Self {
            invocation,
            working_directory: None,
            timeout: None,
            env: BTreeMap::new(),
            stdin: None,
            capture_output: true,
            merge_stderr: false,
            strip_ansi: false,
            max_output_bytes: None,
            format: Format::Text,
            limits: TighterLimits::default(),
            request_id: None,
            session_id: None,
            keep_background: false,
            terminal: None,
        }
    }

    /// The checks that need no configuration.
    pub(super) fn validate(&self) -> Result<(), Error> {
        let words = match &self.invocation {
            Invocation::Line(line) => std::slice::from_ref(line),
            Invocation::Argv(argv) => argv,
        };
        if words.first().is_none_or(|first| first.trim().is_empty()) {
            return Err(invalid(
                "The command is empty. Set `command` to a shell line, or `argv` to a program.",
            ));
        }
        within(
            "The command",
            words.iter().map(|word| word.len() + 1).sum::<usize>() - 1,
            MAX_COMMAND_BYTES,
        )?;
        for word in words {
            without_nul("The command", word)?;
            if let Invocation::Argv(_) = self.invocation {
                within("One argument", word.len(), MAX_STRING_BYTES)?;
            }
        }
        if self.keep_background && self.terminal.is_some() {
            return Err(invalid(
                "keep_background cannot go with tty, which hangs up when the command exits. Use StartJob.",
            ));
        }
        if let Some(directory) = &self.working_directory {
            within("working_directory", directory.len(), MAX_PATH_BYTES)?;
            without_nul("working_directory", directory)?;
        }
        for (name, value) in &self.env {
            if !is_variable_name(name) {
                return Err(invalid(format!(
                    "{name:?} is not a variable name: use letters, digits and _, no digit first."
                )));
            }
            within(
                &format!("The variable {name}"),
                name.len() + 1 + value.len(),
                MAX_STRING_BYTES,
            )?;
            without_nul(&format!("The variable {name}"), value)?;
        }
        within(
            "request_id",
            self.request_id.as_ref().map_or(0, String::len),
            MAX_ID_BYTES,
        )?;
        within(
            "session_id",
            self.session_id.as_ref().map_or(0, String::len),
            MAX_ID_BYTES,
        )
    }
}

fn within(what: &str, length: usize, limit: usize) -> Result<(), Error> {
    let unit = if limit == MAX_COMMAND_BYTES {
        " (2 MiB)"
    } else {
        ""
    };
    if length > limit {
        Err(invalid(format!(
            "{what} has {length} bytes; the limit is {limit}{unit}."
        )))
    } else {
        Ok(())
    }
}

fn without_nul(what: &str, text: &str) -> Result<(), Error> {
    text.find('\0').map_or(Ok(()), |offset| {
        Err(invalid(format!(
            "{what} has a NUL byte at offset {offset}."
        )))
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// May run commands and read the policy.
    Agent,
    /// May also change the policy and answer approvals.
    Admin,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub role: Role,
    /// "agent" or "admin" for a token, or the name in a client certificate.
    pub name: Arc<str>,
    pub peer: Arc<str>,
    pub interface: &'static str,
    pub deadline: Option<Instant>,
    /// The W3C trace headers that came with the call.
    pub trace: Vec<(String, String)>,
}

impl Caller {
    /// Someone on this machine who needs no token, because the engine runs in their own process.
    pub fn local(interface: &'static str) -> Self {
        Self {
            role: Role::Agent,
            name: "local".into(),
            peer: "stdio".into(),
            interface,
            deadline: None,
            trace: Vec::new(),
        }
    }

    /// The last moment at which an answer can still arrive in time.
    pub fn answer_by(&self) -> Option<Instant> {
        let margin = |deadline: Instant| {
            (deadline.duration_since(Instant::now()) / 8).min(MAX_DEADLINE_MARGIN)
        };
        self.deadline.map(|deadline| deadline - margin(deadline))
    }
}
