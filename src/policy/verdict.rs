//! The policy's answer, and the wording of a refusal.

use std::ops::Range;

use super::syntax::{MAX_DEPTH, Span};
use super::value::UNKNOWN;

/// A message quotes at most three texts of this many bytes, which keeps it well under a gRPC trailer's limit.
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
    /// The program and its arguments, if the line is exactly one external program with literal words.
    pub direct: Option<Vec<String>>,
    /// An admin must approve it first.
    pub needs_confirmation: bool,
    /// The narrowest whitelist entries with which the line would need no confirmation; empty if there are none.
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
    /// The part at fault, in bytes of [`Invocation::text`](super::Invocation::text). `None` if it lies in the
    /// request's input or variables.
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
    /// The line does not parse, or nests too deeply.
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
    /// Typed text has gone on for too long without completing a command.
    Unfinished,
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
        let part = line.get(range.clone()).unwrap_or_default();
        let (kind, message) = match &self.reason {
            Reason::Blacklisted { entry, resolved } => {
                let matched = match resolved.as_deref() {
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
                    _ if part.is_empty() => "the command's input".to_owned(),
                    _ => format!("'{}'", excerpt(part)),
                };
                let entry = excerpt(entry);
                let message = format!(
                    "Command is not allowed by terminal blacklist: the entry '{entry}' matches {matched}. Nothing was \
                     run. Do the task without that part, or ask the user."
                );
                (RefusalKind::Blacklist, message)
            }
            Reason::NotListed { command } => {
                let advice = "Every command in the line must be on the allowlist.";
                (
                    RefusalKind::Allowlist,
                    format!("Command '{}' is not allowed. {advice}", excerpt(command)),
                )
            }
            Reason::Unknowable { why } => {
                let message = format!(
                    "Command '{}' is not allowed. The allowlist refuses what cannot be known, and here {why}. Write \
                     the commands out in plain words.",
                    excerpt(if part.is_empty() { line } else { part })
                );
                (RefusalKind::Allowlist, message)
            }
            Reason::NotSettable { name } => {
                let message = format!(
                    "Variable '{}' is not allowed. Under an allowlist only a few harmless names and those in \
                     env.settable may be set.",
                    excerpt(name)
                );
                (RefusalKind::Variable, message)
            }
            Reason::RunsCode { name } => {
                let why = "It would make the shell run code that the policy has not checked.";
                (
                    RefusalKind::Variable,
                    format!("Variable '{}' is not allowed. {why}", excerpt(name)),
                )
            }
            Reason::Syntax { problem } => {
                let place = if part.is_empty() {
                    "in its input".to_owned()
                } else {
                    position(line, range.start)
                };
                (
                    RefusalKind::Syntax,
                    format!("Command does not parse {place}: {}.", excerpt(problem)),
                )
            }
            Reason::TooDeep => {
                let message = format!(
                    "Command is too deeply nested to check: the limit is {MAX_DEPTH} levels, and nested scripts may \
                     add up to a few times the line's length. Split it into simpler commands."
                );
                (RefusalKind::Syntax, message)
            }
            Reason::Unfinished => {
                let advice = "Close the open quote or block, or send Ctrl-C to discard it.";
                (
                    RefusalKind::Syntax,
                    format!("The unfinished command in this shell is too long to check. {advice}"),
                )
            }
        };
        let entry = if let Reason::Blacklisted { entry, .. } = &self.reason {
            Some(entry.clone())
        } else {
            None
        };
        Refusal {
            kind,
            entry,
            span: Some(range).filter(|range| !range.is_empty()),
            message,
        }
    }
}

fn position(text: &str, at: usize) -> String {
    let before = text.get(..at).unwrap_or_default();
    let column = before
        .chars()
        .rev()
        .take_while(|&character| character != '\n')
        .count()
        + 1;
    format!(
        "at line {}, column {column}",
        before.matches('\n').count() + 1
    )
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
