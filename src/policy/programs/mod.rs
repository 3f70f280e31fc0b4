//! What the policy knows about particular programs. The knowledge is in tables; the code only reads them.
//!
//! Lists in the tables are names separated by spaces.

mod files;
mod find;
mod flags;
mod hooks;
mod hosted;
mod inline;
mod known;
mod languages;
mod launch;
mod options;
mod quiet;
mod spellings;
mod wrappers;

use std::borrow::Cow;

use rustc_hash::FxHashMap;

pub(super) use files::{reads_input_as_operand, written_files};
pub(super) use find::surely_found;
pub(super) use flags::{Argument, Arguments};
pub(super) use hooks::hooks;
pub(super) use hosted::{hosted, plugin};
pub(super) use inline::{InlineCode, inline_code, runs_input};
pub(super) use known::{
    Output, dotted_prefix, family_of, is_builtin, is_shell, is_well_known, is_windows_style,
    output_of,
};
pub(super) use launch::{Context, Launch, Payload, launch};
pub(super) use options::Options;
pub(super) use quiet::{handed_args, searches_input};

use super::Dialect;

const EXECUTABLE_SUFFIXES: [&str; 2] = [".exe", ".com"];

/// Which syntax a shell reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grammar {
    Bash,
    /// `sh`, which may or may not be bash.
    Sh,
    /// Close enough to bash for a blacklist, but not for an allowlist.
    Foreign,
    Cmd,
}

impl From<Dialect> for Grammar {
    fn from(dialect: Dialect) -> Self {
        match dialect {
            Dialect::Bash => Self::Bash,
            Dialect::Sh => Self::Sh,
            Dialect::Cmd => Self::Cmd,
        }
    }
}

/// The name by which tables and entries know a program: lower case, without directory or `.exe`.
pub(super) fn name_of(written: &str, grammar: Grammar) -> Cow<'_, str> {
    let is_separator = |character| {
        character == '/'
            || (character == '\\' && (grammar == Grammar::Cmd || written.contains(':')))
    };
    let mut name = lower_case(written.rsplit(is_separator).next().unwrap_or(written));
    if let Some(stem) = EXECUTABLE_SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
    {
        name = stem.to_owned().into();
    }
    name
}

pub(super) fn lower_case(text: &str) -> Cow<'_, str> {
    if text
        .bytes()
        .any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii())
    {
        fold(text).into()
    } else {
        text.into()
    }
}

/// Unlike `str::to_lowercase`, treats a letter the same wherever it stands, so that a substring stays one.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.chars().flat_map(char::to_lowercase).collect()
    }
}

/// Whether a table's `list` holds `name`.
pub(super) fn lists(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}

/// Indexes a table by each of the names in a row's list.
fn index<T>(
    rows: &'static [T],
    names: impl Fn(&'static T) -> &'static str,
) -> FxHashMap<&'static str, Vec<&'static T>> {
    let mut index = FxHashMap::<_, Vec<_>>::default();
    for row in rows {
        names(row)
            .split_ascii_whitespace()
            .for_each(|name| index.entry(name).or_default().push(row));
    }
    index
}
