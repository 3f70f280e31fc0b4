//! Shells, and the syntax that each one reads.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::table::by_name;
use crate::policy::Dialect;

/// Which syntax a shell reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::policy) enum Grammar {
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

#[rustfmt::skip]
const SHELLS: &[(&str, Grammar)] = &[
    ("bash rbash", Grammar::Bash),
    ("sh dash ash posh", Grammar::Sh),
    ("zsh ksh ksh93 mksh pdksh yash fish csh tcsh", Grammar::Foreign),
];

static BY_NAME: LazyLock<FxHashMap<&str, Grammar>> = LazyLock::new(|| by_name(SHELLS));

/// The syntax that `program` reads, if it is a Unix shell.
pub(super) fn shell_grammar(program: &str) -> Option<Grammar> {
    BY_NAME.get(program).copied()
}

/// Whether `program` is a Unix shell.
pub(in crate::policy) fn is_shell(program: &str) -> bool {
    shell_grammar(program).is_some()
}
