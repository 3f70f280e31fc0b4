//! Which environment variables a caller may set.

use super::programs::lists;
use super::syntax::Span;
use super::trace::Flow;
use super::verdict::{Objection, Reason};
use super::{Dialect, Subject};

/// A shell runs, sources or obeys these before it reads the line, so no rule can allow them.
const RUN_CODE: &str =
    "BASH_ENV BASH_FUNC_* BASHOPTS BASH_LOADABLES_PATH PROMPT_COMMAND PS4 SHELLOPTS ZDOTDIR";
/// An interactive shell expands or sources these. A plain word, as in `ENV=production`, is harmless.
const RUN_CODE_UNLESS_PLAIN: &str = "ENV PS0 PS1 PS2";
/// These choose a language, a format or a level of detail, and name no code.
const HARMLESS: &str = "CI CLICOLOR CLICOLOR_FORCE COLUMNS FORCE_COLOR LANG LANGUAGE LC_* LINES NO_COLOR \
    PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ";
/// Lower-case names that mean something to bash or zsh even when they are not exported.
const SHELLS_OWN: &str = "auto_resume cdpath fpath histchars module_path path";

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
            Ok(())
        } else {
            Err(Objection::new(
                Reason::NotSettable {
                    name: name.to_owned(),
                },
                span,
            ))
        }
    }

    /// Whether a listed program may be given this variable.
    pub fn is_settable(&self, name: &str) -> bool {
        let matches = |pattern: &str| match self.dialect {
            Dialect::Bash | Dialect::Sh => matches(pattern, name),
            Dialect::Cmd => matches(&pattern.to_ascii_uppercase(), &name.to_ascii_uppercase()),
        };
        !is_listed(RUN_CODE, name)
            && HARMLESS
                .split_ascii_whitespace()
                .chain(self.settable.iter().map(String::as_str))
                .any(matches)
    }
}

/// Whether this value would make a shell run code that the policy has not seen. `None` unsets.
pub(super) fn runs_code(name: &str, value: Option<&str>) -> bool {
    let is_plain = value.is_none_or(|value| !value.contains(['$', '`', '\\', '/', '.']));
    // Older shells import any variable that looks like a function.
    is_listed(RUN_CODE, name)
        || (lists(RUN_CODE_UNLESS_PLAIN, name) && !is_plain)
        || value.is_some_and(|value| value.starts_with("() {"))
}

/// Whether a variable that is not exported, such as a loop's, is sure to mean nothing to the shell.
pub(super) fn is_private(name: &str) -> bool {
    (name == "_" || name.bytes().any(|byte| byte.is_ascii_lowercase())) && !lists(SHELLS_OWN, name)
}

/// Objects to the first of the caller's variables that would make a shell run unchecked code.
pub(super) fn check_for_code(subject: &Subject<'_>) -> Flow {
    match subject
        .caller_variables
        .iter()
        .find(|name| runs_code(name, (subject.variable)(name)))
    {
        Some(name) => Err(Objection::new(
            Reason::RunsCode {
                name: (*name).to_owned(),
            },
            Span::default(),
        )),
        None => Ok(()),
    }
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|pattern| matches(pattern, name))
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == name, |prefix| name.starts_with(prefix))
}
