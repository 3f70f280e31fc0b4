//! Inline Python, Node, Perl, Ruby, PHP or awk: the commands that it starts from string literals,
//! and the text that it only mentions.
//!
//! The code is only split into tokens. That is enough to tell a call from a string or a comment
//! that mentions one.

mod commands;
mod inert;
mod languages;
mod lexer;

use self::languages::{LANGUAGES, Language, OTHER_INTERPRETERS};
use super::grammar::Grammar;
use super::launch::Payload;
use super::launchers::launch;
use super::name::family_of;
use super::options::Options;
use super::table::list_has;
use crate::policy::path;
use crate::policy::value::Arg;

/// The code that an interpreter is given other than in a file.
pub(in crate::policy) struct InlineCode {
    pub language: &'static Language,
    /// The code in its arguments.
    pub texts: Vec<Arg>,
    /// The code is on standard input.
    pub reads_input: bool,
}

/// The code that a command gives to an interpreter, if it is one of those in [`LANGUAGES`].
pub(in crate::policy) fn inline_code(program: &str, args: &[Arg]) -> Option<InlineCode> {
    let family = family_of(program);
    let language = LANGUAGES
        .iter()
        .find(|language| list_has(language.programs, family))?;
    let rest = match args.get(1..)? {
        all if language.subcommand.is_empty() => all,
        [first, rest @ ..] if first.text == language.subcommand => rest,
        _ => return None,
    };
    let options = Options::parse(rest, language.valued_options);
    if family == "python" && runs_python_module(&options) {
        return None;
    }
    let first_operand = options.operands.first();
    let texts: Vec<Arg> = if language.code_options.is_empty() {
        first_operand.into_iter().cloned().collect()
    } else {
        options.values(language.code_options).collect()
    };
    let names_file =
        first_operand.is_some_and(|file| file.text != "-" && !path::is_standard_input(&file.text));
    let reads_input = texts.is_empty() && !names_file && !options.has(language.no_input_options);
    Some(InlineCode {
        language,
        texts,
        reads_input,
    })
}

/// What follows `python -m` belongs to the module, even a `-c`.
fn runs_python_module(options: &Options<'_>) -> bool {
    let first_source = options
        .own
        .iter()
        .find(|arg| matches!(arg.text.as_str(), "-c" | "-m"));
    options.has("-m") && first_source.is_some_and(|option| option.text == "-m")
}

/// Whether a shell or another interpreter takes its code from standard input. `has_input` says
/// that there is known to be some.
pub(in crate::policy) fn runs_input(
    program: &str,
    args: &[Arg],
    grammar: Grammar,
    has_input: bool,
) -> bool {
    match launch(program, args, grammar).map(|launch| launch.payload) {
        Some(Payload::Input) => true,
        Some(Payload::File(file)) => path::is_standard_input(&args[file].text),
        _ if list_has(OTHER_INTERPRETERS, program) && (has_input || args.len() == 1) => true,
        _ => inline_code(program, args).is_some_and(|inline| inline.reads_input),
    }
}
