//! Entries, and parts of entries, that are redirections.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::policy::path;
use crate::policy::programs::lower_case;
use crate::policy::trace::{OpenFile, Place};

/// How many components from its end a relative entry is looked for in a path.
const MAX_TAILS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

impl Access {
    pub fn of(file: &OpenFile) -> Self {
        if file.writes { Self::Write } else { Self::Read }
    }
}

/// A redirection in an entry.
#[derive(Debug)]
pub(super) struct FilePattern {
    access: Access,
    /// What the path begins with, in lower case.
    prefix: String,
}

impl FilePattern {
    pub fn new(written: &str, access: Access) -> Self {
        let text = lower_case(written.trim_end_matches('*'));
        let mut prefix = path::normalise(&text);
        if text.ends_with('/') && !prefix.ends_with('/') {
            prefix.push('/');
        }
        Self { access, prefix }
    }

    pub fn matches(&self, file: &OpenFile, place: Place<'_>) -> bool {
        if Access::of(file) != self.access {
            return false;
        }
        let forms = forms(&file.path, place);
        forms.iter().any(|form| form.starts_with(&self.prefix))
    }

    pub fn describe(&self) -> String {
        let action = match self.access {
            Access::Read => "reading from",
            Access::Write => "writing to",
        };
        format!("{action} a path that begins with '{}'", self.prefix)
    }
}

/// The entries that are only a redirection.
#[derive(Debug, Default)]
pub(super) struct FileIndex {
    read: Prefixes,
    written: Prefixes,
}

impl FileIndex {
    pub fn add(&mut self, entry: usize, pattern: FilePattern) {
        let prefixes = match pattern.access {
            Access::Read => &mut self.read,
            Access::Write => &mut self.written,
        };
        prefixes.lengths.insert(pattern.prefix.len());
        prefixes.entries.entry(pattern.prefix).or_insert(entry);
    }

    /// The entry that forbids this access to `path`.
    pub fn find(&self, path: &str, access: Access, place: Place<'_>) -> Option<usize> {
        let prefixes = match access {
            Access::Read => &self.read,
            Access::Write => &self.written,
        };
        if prefixes.entries.is_empty() {
            return None;
        }
        let forms = forms(path, place);
        forms.iter().find_map(|form| prefixes.find(form))
    }
}

/// Path prefixes, looked up once for each length that occurs.
#[derive(Debug, Default)]
struct Prefixes {
    entries: FxHashMap<String, usize>,
    lengths: BTreeSet<usize>,
}

impl Prefixes {
    fn find(&self, path: &str) -> Option<usize> {
        let lengths = self.lengths.range(..=path.len());
        lengths
            .filter_map(|&length| path.get(..length))
            .find_map(|prefix| self.entries.get(prefix).copied())
    }
}

/// The forms of an opened path that a prefix may begin: each relative tail, from `~`, and absolute.
fn forms(path: &str, place: Place<'_>) -> Vec<String> {
    let path = lower_case(path).into_owned();
    let mut forms = Vec::new();
    for (slash, _) in path.rmatch_indices('/').take(MAX_TAILS) {
        forms.push(path[slash + 1..].to_owned());
    }
    forms.extend(path::abbreviate(&path, place.home));
    forms.push(path);
    forms
}
