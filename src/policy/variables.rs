//! Which environment variables a caller may set.

use super::path::matches_glob;
use super::programs::list_has;
use super::syntax::Span;
use super::trace::Flow;
use super::verdict::{Objection, Reason};
use super::{Dialect, Subject};

/// A shell runs, sources or obeys these before it reads the line, so no rule can allow them.
const RUN_CODE: &str =
    "BASH_ENV BASH_FUNC_* BASHOPTS BASH_LOADABLES_PATH PROMPT_COMMAND PS4 SHELLOPTS ZDOTDIR";
/// An interactive shell expands or sources these. A plain word, as in `ENV=production`, is
/// harmless.
const RUN_CODE_UNLESS_PLAIN: &str = "ENV PS0 PS1 PS2";
/// These choose a language, a format or a level of detail, and name no code.
const HARMLESS: &str = "CI CLICOLOR CLICOLOR_FORCE COLUMNS FORCE_COLOR LANG LANGUAGE LC_* LINES \
    NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ";
/// Lower-case names that mean something to bash or zsh even when they are not exported.
const SHELLS_OWN: &str = "auto_resume cdpath fpath histchars module_path path";

/// Whether a variable's name matches a pattern, in which each `*` stands for any text or none.
pub fn name_matches(pattern: &str, name: &str) -> bool {
    if pattern.contains('*') {
        matches_glob(pattern.split('*'), name)
    } else {
        pattern == name
    }
}

/// The variables that may be set under an allowlist, or without confirmation.
#[derive(Debug)]
pub(super) struct Variables {
    settable: Vec<String>,
    dialect: Dialect,
}

impl Variables {
    pub fn new(settable: &[String], dialect: Dialect) -> Self {
        Self {
            settable: settable.to_vec(),
            dialect,
        }
    }

    pub fn check_settable(&self, name: &str, span: Span) -> Flow {
        if self.is_settable(name) {
            return Ok(());
        }
        let name = name.to_owned();
        Err(Objection::new(Reason::NotSettable { name }, span))
    }

    /// Whether a listed program may be given this variable.
    pub fn is_settable(&self, name: &str) -> bool {
        if any_matches(RUN_CODE, name) {
            return false;
        }
        let configured = self.settable.iter().map(String::as_str);
        let mut patterns = HARMLESS.split_ascii_whitespace().chain(configured);
        patterns.any(|pattern| match self.dialect {
            Dialect::Bash | Dialect::Sh => name_matches(pattern, name),
            Dialect::Cmd => name_matches(&pattern.to_ascii_uppercase(), &name.to_ascii_uppercase()),
        })
    }
}

/// Whether this value would make a shell run code that the policy has not seen. `None` unsets.
pub(super) fn runs_code(name: &str, value: Option<&str>) -> bool {
    let value = value.unwrap_or_default();
    let is_plain = !value.contains(['$', '`', '\\', '/', '.']);
    // Older shells import any variable that looks like a function.
    let is_function = value.starts_with("() {");
    is_function
        || any_matches(RUN_CODE, name)
        || (list_has(RUN_CODE_UNLESS_PLAIN, name) && !is_plain)
}

/// Whether a variable that is not exported, such as a loop's, is sure to mean nothing to the shell.
pub(super) fn is_private(name: &str) -> bool {
    let has_lower_case = name.bytes().any(|byte| byte.is_ascii_lowercase());
    (name == "_" || has_lower_case) && !list_has(SHELLS_OWN, name)
}

/// Objects to the first of the caller's variables that would make a shell run unchecked code.
pub(super) fn check_for_code(subject: &Subject<'_>) -> Flow {
    for &name in subject.caller_variables {
        if runs_code(name, (subject.variable)(name)) {
            let name = name.to_owned();
            return Err(Objection::new(Reason::RunsCode { name }, Span::default()));
        }
    }
    Ok(())
}

/// `patterns` are separated by spaces.
fn any_matches(patterns: &str, name: &str) -> bool {
    patterns
        .split_ascii_whitespace()
        .any(|pattern| name_matches(pattern, name))
}
