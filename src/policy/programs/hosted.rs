//! Programs that can also be started through another, as `pip` is by `python -m pip`.

use super::name::family_of;
use super::options::Options;
use super::table::list_has;
use crate::policy::value::Arg;

/// A `program` that also runs as `host subcommand`.
struct Plugin {
    host: &'static str,
    subcommand: &'static str,
    program: &'static str,
}

const PLUGINS: [Plugin; 2] = [
    Plugin {
        host: "docker",
        subcommand: "compose",
        program: "docker-compose",
    },
    Plugin {
        host: "podman",
        subcommand: "compose",
        program: "podman-compose",
    },
];
/// The hosts' options that take a value.
const HOST_OPTIONS: &str = "-c -H -l --config --context --host --log-level";

/// The program that `host subcommand` is another name for.
pub(in crate::policy) fn plugin(host: &str, subcommand: &str) -> Option<&'static str> {
    PLUGINS
        .iter()
        .find(|plugin| plugin.host == host && plugin.subcommand.eq_ignore_ascii_case(subcommand))
        .map(|plugin| plugin.program)
}

/// The module or plug-in that a command starts, and its arguments. `args` are those after the
/// command's name.
pub(in crate::policy) fn hosted<'a>(
    program: &str,
    args: &'a [Arg],
) -> Option<(&'a str, &'a [Arg])> {
    if let [flag, module, rest @ ..] = args
        && flag.text == "-m"
        && list_has("python pypy py", family_of(program))
    {
        return Some((&module.text, rest));
    }
    if !PLUGINS.iter().any(|plugin| plugin.host == program) {
        return None;
    }
    let (subcommand, rest) = Options::parse(args, HOST_OPTIONS).operands.split_first()?;
    Some((plugin(program, &subcommand.text)?, rest))
}
