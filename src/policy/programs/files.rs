//! Arguments that do what a redirection does.

use super::table::list_has;
use crate::policy::value::Arg;

/// Which arguments name a file that the program overwrites, as a redirection would.
#[derive(Clone, Copy)]
enum Written {
    Operands,
    LastOperand,
    /// What follows this text in an operand.
    After(&'static str),
}

const WRITERS: [(&str, Written); 3] = [
    ("tee", Written::Operands),
    ("cp", Written::LastOperand),
    ("dd", Written::After("of=")),
];

/// Programs to which `< FILE` and the operand `FILE` are the same.
const READERS: &str = "\
    awk base64 cat cut egrep grep head hexdump less more nl od rg sed sort strings tac tail wc \
    xxd";

pub(in crate::policy) fn reads_input_as_operand(program: &str) -> bool {
    list_has(READERS, program)
}

/// The files that a command overwrites. `args` are those after its name.
pub(in crate::policy) fn written_files<'a>(program: &str, args: &'a [Arg]) -> Vec<&'a str> {
    let Some(&(_, written)) = WRITERS.iter().find(|(writer, _)| *writer == program) else {
        return Vec::new();
    };
    let words = args.iter().map(|arg| arg.text.as_str());
    let operands = words.filter(|text| !text.starts_with('-'));
    match written {
        Written::Operands => operands.collect(),
        Written::LastOperand => operands.rev().take(1).collect(),
        Written::After(key) => operands.filter_map(|text| text.strip_prefix(key)).collect(),
    }
}
