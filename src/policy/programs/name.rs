//! The different names that one program goes by.

use std::borrow::Cow;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::grammar::Grammar;
use super::table::{by_name, list_has};

const EXECUTABLE_SUFFIXES: [&str; 2] = [".exe", ".com"];

/// Programs that do the same job, and the name that stands for all of them.
const FAMILIES: &[(&str, &str)] = &[
    ("del erase", "del"),
    ("rd rmdir", "rd"),
    ("awk gawk mawk nawk", "awk"),
    ("nc ncat netcat", "nc"),
    ("node nodejs", "node"),
    ("powershell pwsh", "powershell"),
    ("sudo sudo-rs", "sudo"),
    ("vi vim", "vi"),
];
/// Programs that are installed under names such as `python3.12`.
const VERSIONED: &str = "python pip perl ruby php lua pypy";
/// Programs that come in one variant for each file system, such as `mkfs.ext4`.
const DOTTED: &str = "mkfs. fsck. mount.";
/// `mkfs.sh` is somebody's script, not one of the `mkfs.` programs.
const SOURCE_SUFFIXES: &str = "sh bash py pl rb js ts ps1 bat cmd";

static FAMILY_BY_NAME: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| by_name(FAMILIES));

/// The name by which tables and entries know a program: lower case, without directory or `.exe`.
pub(in crate::policy) fn name_of(written: &str, grammar: Grammar) -> Cow<'_, str> {
    let is_windows_path = || grammar == Grammar::Cmd || written.contains(':');
    let is_separator = |character| character == '/' || (character == '\\' && is_windows_path());
    let file_name = written.rsplit(is_separator).next().unwrap_or(written);
    let name = lower_case(file_name);
    for suffix in EXECUTABLE_SUFFIXES {
        if let Some(stem) = name.strip_suffix(suffix) {
            return stem.to_owned().into();
        }
    }
    name
}

/// Unlike `str::to_lowercase`, this treats a letter the same wherever it stands, so that a
/// substring stays one.
pub(in crate::policy) fn lower_case(text: &str) -> Cow<'_, str> {
    let may_change = |byte: u8| byte.is_ascii_uppercase() || !byte.is_ascii();
    if !text.bytes().any(may_change) {
        Cow::Borrowed(text)
    } else if text.is_ascii() {
        Cow::Owned(text.to_ascii_lowercase())
    } else {
        Cow::Owned(text.chars().flat_map(char::to_lowercase).collect())
    }
}

/// The general name of a program: `mkfs` for `mkfs.ext4`, `python` for `python3.12`, `del` for
/// `erase`.
pub(in crate::policy) fn family_of(program: &str) -> &str {
    if let Some(family) = FAMILY_BY_NAME.get(program) {
        return family;
    }
    let is_in_version = |character: char| character.is_ascii_digit() || character == '.';
    let unversioned = program.trim_end_matches(is_in_version);
    if unversioned.len() < program.len() && list_has(VERSIONED, unversioned) {
        return unversioned;
    }
    match dotted_prefix(program) {
        Some(prefix) if list_has(DOTTED, prefix) => prefix.trim_end_matches('.'),
        _ => program,
    }
}

/// The `mkfs.` of `mkfs.ext4`.
pub(in crate::policy) fn dotted_prefix(program: &str) -> Option<&str> {
    let dot = program.find('.')?;
    let (prefix, suffix) = program.split_at(dot + 1);
    (dot > 0 && !list_has(SOURCE_SUFFIXES, suffix)).then_some(prefix)
}
