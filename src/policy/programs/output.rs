//! Programs whose output follows from their arguments and input.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::table::by_name;

/// What a program writes to standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum Output {
    Nothing,
    /// Its arguments, as `echo` writes them.
    Arguments,
    /// Its arguments, as `printf` formats them.
    Format,
    /// The working directory.
    Directory,
    /// The path of the program that its last argument names.
    Location,
    /// Its last argument, as an absolute path.
    Path,
    /// The directory that holds its last argument.
    Parent,
    /// The names in a directory.
    Listing,
    /// The paths that `find` finds.
    Found,
    /// Its input, unchanged.
    Input,
    /// Its files, or else its input.
    Files,
    /// Some selection or rewriting of its input.
    Selection,
    Unknown,
}

#[rustfmt::skip]
const OUTPUTS: &[(&str, Output)] = &[
    (": true false cd export local declare set unset shift test [ sleep read", Output::Nothing),
    ("echo yes", Output::Arguments),
    ("printf", Output::Format),
    ("pwd", Output::Directory),
    ("which command", Output::Location),
    ("realpath readlink", Output::Path),
    ("dirname", Output::Parent),
    ("ls", Output::Listing),
    ("find gfind", Output::Found),
    ("tee pv", Output::Input),
    ("cat", Output::Files),
    ("awk gawk cut egrep envsubst fgrep grep head rg sed", Output::Selection),
    ("shuf sort tac tail tr uniq", Output::Selection),
];

static BY_NAME: LazyLock<FxHashMap<&str, Output>> = LazyLock::new(|| by_name(OUTPUTS));

pub(in crate::policy) fn output_of(program: &str) -> Output {
    BY_NAME.get(program).copied().unwrap_or(Output::Unknown)
}
