//! What `echo` and `printf` print.

use crate::policy::programs::Grammar;
use crate::policy::request::quote;
use crate::policy::syntax::decode_escapes;
use crate::policy::value::{Arg, UNKNOWN};

/// `printf` repeats its format for spare arguments. Past this many bytes of repeats, and a few more
/// for each argument, the output counts as unknown.
const MAX_REPEATED_FORMAT: usize = 4096;
const REPEATED_FORMAT_PER_ARGUMENT: usize = 8;

/// What `echo ARG…` prints in a shell of this grammar.
pub(super) fn echo(args: &[Arg], grammar: Grammar) -> String {
    if grammar == Grammar::Cmd {
        return Arg::join(args).text + "\n";
    }
    let option_count = args.iter().take_while(|arg| is_echo_option(arg)).count();
    let (options, words) = args.split_at(option_count);
    let has = |letter| options.iter().any(|option| option.text.contains(letter));
    let mut text = Arg::join(words).text;
    // Only bash leaves escapes alone by default.
    if has('e') || grammar != Grammar::Bash {
        text = decode_escapes(&text);
    }
    if !has('n') {
        text.push('\n');
    }
    text
}

fn is_echo_option(arg: &Arg) -> bool {
    let letters = arg.text.strip_prefix('-').unwrap_or_default();
    !letters.is_empty() && letters.chars().all(|letter| "neE".contains(letter))
}

/// What `printf FORMAT ARG…` prints, with unknown text for conversions other than plain strings.
pub(super) fn printf(args: &[Arg]) -> Option<String> {
    let (format, mut values) = args.split_first()?;
    // A NUL separates items for `xargs -0`, and must not be taken for unknown text.
    let format = decode_escapes(&format.text.replace(r"%s\0", r"%s\n"));
    let mut allowance = MAX_REPEATED_FORMAT + REPEATED_FORMAT_PER_ARGUMENT * values.len();
    let mut printed = String::new();
    loop {
        let unused = apply_format(&format, values, &mut printed)?;
        if unused.is_empty() || unused.len() == values.len() {
            return Some(printed);
        }
        values = unused;
        allowance = allowance.checked_sub(format.len())?;
    }
}

/// Goes through `format` once. Returns the values that it left unused, or `None` if it is invalid.
fn apply_format<'a>(format: &str, values: &'a [Arg], printed: &mut String) -> Option<&'a [Arg]> {
    let ends_conversion = |character: char| character.is_ascii_alphabetic() || character == '%';
    let mut values = values.iter();
    let mut rest = format;
    while let Some((literal, after_percent)) = rest.split_once('%') {
        printed.push_str(literal);
        let (conversion, after) = after_percent.split_at(after_percent.find(ends_conversion)? + 1);
        rest = after;
        if conversion == "%" {
            printed.push('%');
            continue;
        }
        let value = values.next().map_or("", Arg::as_ref);
        match conversion {
            "s" | "d" => printed.push_str(value),
            "b" => printed.push_str(&decode_escapes(value)),
            "q" => printed.push_str(&quote(value)),
            _ => printed.push(UNKNOWN),
        }
    }
    printed.push_str(rest);
    Some(values.as_slice())
}

/// Whether a `printf` format may hold `%n`, which assigns to the variable that its argument names.
pub(super) fn format_may_assign(format: &str) -> bool {
    let is_modifier = |character| "-+ #'.*0123456789hjlLtz".contains(character);
    let is_count = |conversion: &str| conversion.trim_start_matches(is_modifier).starts_with('n');
    format.contains(UNKNOWN) || format.split('%').skip(1).any(is_count)
}
