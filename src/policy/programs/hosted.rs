//! Programs that can also be started through another, as `pip` is by `python -m pip`.

use super::{Options, family_of, lists};
use crate::policy::value::Arg;

/// The host, the subcommand, and the program that the two stand for.
const PLUGINS: [(&str, &str, &str); 2] = [
    ("docker", "compose", "docker-compose"),
    ("podman", "compose", "podman-compose"),
];
const HOST_OPTIONS: &str = "-c -H -l --config --context --host --log-level";

/// The program that `host subcommand` is another name for.
pub(in crate::policy) fn plugin(host: &str, subcommand: &str) -> Option<&'static str> {
    PLUGINS
        .iter()
        .find(|row| row.0 == host && row.1.eq_ignore_ascii_case(subcommand))
        .map(|row| row.2)
}

/// The module or plug-in that a command starts, and its arguments. `args` are those after the command's name.
pub(in crate::policy) fn hosted<'a>(
    program: &str,
    args: &'a [Arg],
) -> Option<(&'a str, &'a [Arg])> {
    match args {
        [flag, module, rest @ ..]
            if flag.text == "-m" && lists("python pypy py", family_of(program)) =>
        {
            Some((&module.text, rest))
        }
        _ if PLUGINS.iter().any(|row| row.0 == program) => {
            let (subcommand, rest) = Options::parse(args, HOST_OPTIONS).operands.split_first()?;
            Some((plugin(program, &subcommand.text)?, rest))
        }
        _ => None,
    }
}
