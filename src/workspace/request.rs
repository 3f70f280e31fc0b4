//! What a caller asks for, in the same form for every interface, and the checks of it that need no
//! configuration.

use std::{collections::BTreeMap, ops::Deref, time::Duration};

use bytes::Bytes;

use crate::{
    command::TerminalSize,
    error::{Error, invalid},
    policy::{Invocation, MAX_SCRIPT_BYTES, is_variable_name},
};

const MAX_ID_BYTES: usize = 128;
const MAX_PATH_BYTES: usize = 4096;
/// Linux's bound on one argument or variable.
const MAX_STRING_BYTES: usize = (128 << 10) - 1;
const MAX_VARIABLES: usize = 10_000;
/// Linux starts no program with more, whatever its limits.
const MAX_ENV_BYTES: usize = 6 << 20;
/// The memory that a word or a variable takes beyond its text.
pub const ITEM_OVERHEAD: usize = 64;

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

    /// About the memory that it takes, apart from `stdin`.
    pub(super) fn text_bytes(&self) -> usize {
        let words = self.words().iter().map(String::len);
        let variables = self
            .env
            .iter()
            .map(|(name, value)| name.len() + value.len());
        words
            .chain(variables)
            .map(|bytes| bytes + ITEM_OVERHEAD)
            .sum()
    }

    /// About the memory that it takes.
    pub(super) fn size(&self) -> usize {
        self.text_bytes() + self.stdin.as_ref().map_or(0, Bytes::len)
    }

    fn words(&self) -> &[String] {
        match &self.invocation {
            Invocation::Line(line) => std::slice::from_ref(line),
            Invocation::Argv(argv) => argv,
        }
    }

    pub(super) fn validate(self) -> Result<ValidRequest, Error> {
        self.check_command()?;
        if self.keep_background && self.terminal.is_some() {
            return Err(invalid(
                "keep_background cannot go with tty, which hangs up when the command exits. \
                 Use StartJob.",
            ));
        }
        if let Some(directory) = &self.working_directory {
            check_length("working_directory", directory.len(), MAX_PATH_BYTES)?;
            check_no_nul("working_directory", directory)?;
        }
        self.check_variables()?;
        if let Some(id) = &self.request_id {
            check_id("request_id", id)?;
        }
        if let Some(id) = &self.session_id {
            check_id("session_id", id)?;
        }
        Ok(ValidRequest(self))
    }

    fn check_command(&self) -> Result<(), Error> {
        let words = self.words();
        if words.first().is_none_or(|first| first.trim().is_empty()) {
            return Err(invalid(
                "The command is empty. Set `command` to a shell line, or `argv` to a program.",
            ));
        }
        let spaces = words.len() - 1;
        let length = words.iter().map(String::len).sum::<usize>() + spaces;
        check_length("The command", length, MAX_SCRIPT_BYTES)?;
        for word in words {
            check_no_nul("The command", word)?;
            if let Invocation::Argv(_) = self.invocation {
                check_length("One argument", word.len(), MAX_STRING_BYTES)?;
            }
        }
        Ok(())
    }

    fn check_variables(&self) -> Result<(), Error> {
        let count = self.env.len();
        if count > MAX_VARIABLES {
            return Err(invalid(format!(
                "env has {count} variables; the limit is {MAX_VARIABLES}."
            )));
        }
        let mut total = 0;
        for (name, value) in &self.env {
            if !is_variable_name(name) {
                return Err(invalid(format!(
                    "{name:.200?} is not a variable name: use letters, digits and _, \
                     no digit first."
                )));
            }
            let what = format!("The variable {name:.200}");
            let length = name.len() + "=".len() + value.len();
            check_length(&what, length, MAX_STRING_BYTES)?;
            check_no_nul(&what, value)?;
            total += length;
        }
        check_length("env", total, MAX_ENV_BYTES)
    }
}

/// A request that has passed [`Request::validate`]. Nothing else is judged or run.
pub struct ValidRequest(Request);

impl ValidRequest {
    pub fn take_stdin(&mut self) -> Option<Bytes> {
        self.0.stdin.take()
    }
}

impl Deref for ValidRequest {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.0
    }
}

pub fn check_id(field: &str, id: &str) -> Result<(), Error> {
    check_length(field, id.len(), MAX_ID_BYTES)
}

fn check_length(what: &str, length: usize, limit: usize) -> Result<(), Error> {
    if length <= limit {
        return Ok(());
    }
    let in_mib = match limit >> 20 {
        0 => String::new(),
        mib => format!(" ({mib} MiB)"),
    };
    Err(invalid(format!(
        "{what} has {length} bytes; the limit is {limit}{in_mib}."
    )))
}

fn check_no_nul(what: &str, text: &str) -> Result<(), Error> {
    match text.find('\0') {
        Some(offset) => Err(invalid(format!(
            "{what} has a NUL byte at offset {offset}."
        ))),
        None => Ok(()),
    }
}
