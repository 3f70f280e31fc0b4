//! What the policy is asked about.

use std::borrow::Cow;

use super::syntax::{is_keyword, is_name};

/// A command as the caller gave it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Invocation {
    /// A line for the shell.
    Line(String),
    /// A program and its arguments, run with no shell.
    Argv(Vec<String>),
}

impl Invocation {
    /// The line, or the arguments quoted and joined by spaces. Spans index this text.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Line(line) => line.into(),
            Self::Argv(argv) => {
                let mut text = String::new();
                for word in argv {
                    if !text.is_empty() {
                        text.push(' ');
                    }
                    text.push_str(&quote(word));
                }
                text.into()
            }
        }
    }
}

/// Quotes `word` so that a POSIX shell reads it back as one argument, unchanged.
pub fn quote(word: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-+.,/:@%=".contains(&byte);
    // As a line's first word, `a=b` would be an assignment and `if` a reserved word.
    let assigns = word
        .split_once('=')
        .is_some_and(|(name, _)| is_name(name.trim_end_matches('+')));
    if !word.is_empty() && !assigns && !is_keyword(word) && word.bytes().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// A command with what only its executor knows.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// What would run.
    pub invocation: &'a Invocation,
    /// What the request feeds to its standard input.
    pub stdin: Option<&'a [u8]>,
    /// The absolute working directory.
    pub directory: &'a str,
    /// Looks a name up in the environment that the command would get.
    pub variable: &'a dyn Fn(&str) -> Option<&'a str>,
    /// The names in that environment which the request or its session set.
    pub caller_variables: &'a [&'a str],
}
