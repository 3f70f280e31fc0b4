//! The policy's answer, and the wording of a refusal.

use std::ops::Range;

use super::MAX_SCRIPT_BYTES;
use super::syntax::{MAX_DEPTH, Span};
use super::value::UNKNOWN;

/// A message quotes at most three texts of this many bytes, which keeps it well under a gRPC
/// trailer's limit.
const MAX_QUOTED_BYTES: usize = 200;

/// Whether a command may run.
#[must_use]
#[derive(Debug)]
pub enum Verdict {
    /// It may, on these terms.
    Allow(Permit),
    /// It may not.
    Refuse(Refusal),
}

/// What the executor needs to know about a command that may run.
#[derive(Debug, Default)]
pub struct Permit {
    /// The program and its arguments, if the line is one external program with literal words.
    pub direct: Option<Vec<String>>,
    /// An admin must approve it first.
    pub needs_confirmation: bool,
    /// The narrowest whitelist entries with which the line would need no confirmation; empty if
    /// there are none.
    pub whitelist_additions: Vec<String>,
    /// A shell in it would take commands from the request's standard input or terminal.
    pub shell_reads_stdin: bool,
}

/// Why a command may not run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// Which rule refused it.
    pub kind: RefusalKind,
    /// The blacklist entry that matched, as it is written.
    pub entry: Option<String>,
    /// The part at fault, in bytes of [`Invocation::text`](super::Invocation::text). `None` if it
    /// lies in the request's input or variables.
    pub span: Option<Range<usize>>,
    /// An explanation that a model can act on, under 900 bytes.
    pub message: String,
}

/// The rule behind a [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// A blacklist entry matched.
    Blacklist,
    /// A command is not on the allowlist, or cannot be known.
    Allowlist,
    /// A variable may not be set.
    Variable,
    /// The text does not parse, or is too long or too deeply nested to check.
    Syntax,
}

#[derive(Debug)]
pub(super) enum Reason {
    /// `resolved` is what matched, after quotes and variables were seen through.
    Blacklisted {
        entry: String,
        resolved: Option<String>,
    },
    NotListed {
        command: String,
    },
    Unknowable {
        why: &'static str,
    },
    NotSettable {
        name: String,
    },
    RunsCode {
        name: String,
    },
    Syntax {
        problem: String,
    },
    TooDeep,
    /// Judging the command would take more memory than one analysis may have.
    TooLarge,
    /// Typed text has gone on for too long without completing a command.
    Unfinished,
    /// The request's input would be read as code, and is longer than a script may be.
    InputTooLong,
    /// One write to a shell is longer than a script may be.
    WriteTooLong,
    /// One write to a shell would have to be judged in too many pieces.
    TooManyInterruptions,
}

impl Reason {
    fn kind(&self) -> RefusalKind {
        match self {
            Self::Blacklisted { .. } => RefusalKind::Blacklist,
            Self::NotListed { .. } | Self::Unknowable { .. } => RefusalKind::Allowlist,
            Self::NotSettable { .. } | Self::RunsCode { .. } => RefusalKind::Variable,
            Self::Syntax { .. }
            | Self::TooDeep
            | Self::TooLarge
            | Self::Unfinished
            | Self::InputTooLong
            | Self::WriteTooLong
            | Self::TooManyInterruptions => RefusalKind::Syntax,
        }
    }

    /// `at_fault` is the part of `line` that is objected to, and may be empty.
    fn message(&self, line: &str, at_fault: Range<usize>) -> String {
        const MAX_SCRIPT_MIB: usize = MAX_SCRIPT_BYTES >> 20;
        let part = line.get(at_fault.clone()).unwrap_or_default();
        match self {
            Self::Blacklisted { entry, resolved } => format!(
                "Command is not allowed by terminal blacklist: the entry '{}' matches {}. Nothing \
                 was run. Do the task without that part, or ask the user.",
                excerpt(entry),
                describe_match(part, resolved.as_deref())
            ),
            Self::NotListed { command } => format!(
                "Command '{}' is not allowed. Every command in the line must be on the allowlist.",
                excerpt(command)
            ),
            Self::Unknowable { why } => format!(
                "Command '{}' is not allowed. The allowlist refuses what cannot be known, and here \
                 {why}. Write the commands out in plain words.",
                excerpt(if part.is_empty() { line } else { part })
            ),
            Self::NotSettable { name } => format!(
                "Variable '{}' is not allowed. Under an allowlist only a few harmless names and \
                 those in env.settable may be set.",
                excerpt(name)
            ),
            Self::RunsCode { name } => format!(
                "Variable '{}' is not allowed. It would make the shell run code that the policy \
                 has not checked.",
                excerpt(name)
            ),
            Self::Syntax { problem } if part.is_empty() => {
                format!("Command does not parse in its input: {}.", excerpt(problem))
            }
            Self::Syntax { problem } => format!(
                "Command does not parse at {}: {}.",
                position(line, at_fault.start),
                excerpt(problem)
            ),
            Self::TooDeep => format!(
                "Command is too deeply nested to check: the limit is {MAX_DEPTH} levels, and \
                 nested scripts may add up to a few times the line's length. Split it into simpler \
                 commands."
            ),
            Self::TooLarge => "Command is too large to check: it has more than about 100,000 \
                 arguments, variables or parts of one compound command. Split it into smaller \
                 commands, or write the data to a file."
                .to_owned(),
            Self::Unfinished => "The unfinished command in this shell is too long to check. Close \
                 the open quote or block, or send Ctrl-C to discard it."
                .to_owned(),
            Self::InputTooLong => format!(
                "The command would run its input as code, and the input is too long to check: the \
                 limit is {MAX_SCRIPT_MIB} MiB. Send it in smaller parts, or write it to a file \
                 with 'cat > FILE' and use that file."
            ),
            Self::WriteTooLong => format!(
                "The text for this shell is too long to check: the limit for one write is \
                 {MAX_SCRIPT_MIB} MiB. Send it in smaller parts, or write it to a file with a \
                 command of its own."
            ),
            Self::TooManyInterruptions => "The text for this shell has too many Ctrl-C and Ctrl-D \
                 keys to check at once. Send it in smaller parts."
                .to_owned(),
        }
    }
}

/// A refusal before it is put into words.
#[derive(Debug)]
pub(super) struct Objection {
    reason: Reason,
    span: Span,
}

impl Objection {
    pub fn new(reason: Reason, span: Span) -> Box<Self> {
        Box::new(Self { reason, span })
    }

    /// `line` is the text that the span refers to.
    pub fn explain(&self, line: &str) -> Refusal {
        let range =
            line.floor_char_boundary(self.span.start)..line.ceil_char_boundary(self.span.end);
        let entry = match &self.reason {
            Reason::Blacklisted { entry, .. } => Some(entry.clone()),
            _ => None,
        };
        Refusal {
            kind: self.reason.kind(),
            entry,
            message: self.reason.message(line, range.clone()),
            span: (!range.is_empty()).then_some(range),
        }
    }
}

/// Says what a blacklist entry matched. `part` is empty if that is not in the line.
fn describe_match(part: &str, resolved: Option<&str>) -> String {
    match resolved {
        None if part.is_empty() => "the command's input".to_owned(),
        Some(resolved) if part.is_empty() => {
            format!("'{}' in the command's input", excerpt(resolved))
        }
        Some(resolved) if !part.to_lowercase().contains(&resolved.to_lowercase()) => {
            format!(
                "'{}', which amounts to '{}'",
                excerpt(part),
                excerpt(resolved)
            )
        }
        _ => format!("'{}'", excerpt(part)),
    }
}

/// The line and column of the byte `at`, both counted from 1.
fn position(text: &str, at: usize) -> String {
    let before = text.get(..at).unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    let column = last_line.chars().count() + 1;
    format!("line {line}, column {column}")
}

/// `text` on one line, cut to length, with `…` for what is cut or unknown.
fn excerpt(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if shown.len() >= MAX_QUOTED_BYTES {
            return shown + "…";
        }
        match character {
            UNKNOWN => shown.push('…'),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
