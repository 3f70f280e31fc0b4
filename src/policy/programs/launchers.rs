//! Finds the command inside a command. The launchers that the table of wrappers cannot describe
//! each have a function here.

use std::sync::LazyLock;

use super::find;
use super::grammar::{Grammar, shell_grammar};
use super::launch::{COMPUTED_OPTIONS, Context, Launch, Payload};
use super::options::Options;
use super::table::{Index, index, list_has};
use super::wrapper::Wrapper;
use super::wrapper_table::WRAPPERS;
use crate::policy::value::{Arg, UNKNOWN};

static WRAPPERS_BY_NAME: LazyLock<Index<Wrapper>> =
    LazyLock::new(|| index(WRAPPERS, |wrapper| wrapper.names));

/// What `args` runs besides `program` itself, if anything. `grammar` is that of the calling shell.
pub(in crate::policy) fn launch(program: &str, args: &[Arg], grammar: Grammar) -> Option<Launch> {
    let after_name = args.get(1..)?;
    let launch = match program {
        "find" | "gfind" => return find::launch(args),
        "source" | "." => return source(after_name),
        "trap" => trap(after_name)?,
        "cmd" => windows_shell(args, "/c /k /r //c", Grammar::Cmd),
        "powershell" | "pwsh" => windows_shell(args, "-c -command /c", Grammar::Foreign),
        "call" if grammar == Grammar::Cmd => cmd_launcher(1),
        "start" if grammar == Grammar::Cmd => cmd_launcher(1 + start_options(after_name)),
        _ if let Some(grammar) = shell_grammar(program) => unix_shell(args, grammar)?,
        _ => {
            let wrappers = WRAPPERS_BY_NAME.get(program)?;
            wrappers.iter().find_map(|wrapper| wrapper.launch(args))?
        }
    };
    let before_payload = launch.script_file().unwrap_or(launch.own_args);
    let is_computed = args.iter().take(before_payload).any(may_shift_command);
    Some(launch.opaque_if(is_computed, COMPUTED_OPTIONS))
}

/// Unknown text among a launcher's own words could be an option, or several words, and so change
/// where the command begins.
fn may_shift_command(arg: &Arg) -> bool {
    arg.may_expand || (arg.text.contains(UNKNOWN) && arg.text.starts_with([UNKNOWN, '-']))
}

fn source(after_name: &[Arg]) -> Option<Launch> {
    let options = Options::parse(after_name, "");
    if options.operands.is_empty() {
        return None;
    }
    let file = Payload::File(1 + options.own.len());
    Some(Launch::new(1 + after_name.len(), file, Context::SameShell))
}

fn trap(after_name: &[Arg]) -> Option<Launch> {
    let code = match Options::parse(after_name, "").operands {
        [code, _signal, ..] if code.text != "-" => code,
        // One word may split into the code and a signal.
        [only] if only.may_expand => only,
        _ => return None,
    };
    Some(Launch::new(
        1,
        Payload::Deferred(code.clone()),
        Context::SameShell,
    ))
}

fn unix_shell(args: &[Arg], grammar: Grammar) -> Option<Launch> {
    let options = Options::parse_for_shell(args.get(1..)?, "-o +o -O +O --rcfile --init-file");
    let operands = match options.operands {
        [dash, rest @ ..] if dash.text == "-" => rest,
        operands => operands,
    };
    let only_checks_syntax =
        options.has("-n") && !options.has("+n +o -i") && operands.iter().all(Arg::is_known);
    if only_checks_syntax || options.has("--version --help") {
        return None;
    }
    // Under `-u`, an unset variable stops the script instead of being empty.
    let context = if options.turns_on("-u", "nounset") {
        Context::Prepared
    } else {
        Context::Child
    };
    let first_operand = args.len() - operands.len();
    let mut launch = match operands.first() {
        Some(code) if options.has("-c +c") => {
            let script = Payload::Script {
                code: code.clone(),
                first_parameter: Some(first_operand + 1),
            };
            Launch::new(first_operand, script, context)
        }
        Some(_) if !options.has("-s") => {
            Launch::new(args.len(), Payload::File(first_operand), context)
        }
        _ => Launch::new(first_operand, Payload::Input, context),
    };
    launch.grammar = Some(grammar);
    let why = "a shell option changes what later words mean";
    Some(launch.opaque_if(options.changes_parsing(), why))
}

/// `cmd` or PowerShell, which take everything after one of `code_switches` as code.
fn windows_shell(args: &[Arg], code_switches: &str, grammar: Grammar) -> Launch {
    let is_code_switch = |arg: &Arg| list_has(code_switches, &arg.text.to_ascii_lowercase());
    let launch = match args.iter().position(is_code_switch) {
        Some(switch) => {
            let script = Payload::Script {
                code: Arg::join(&args[switch + 1..]),
                first_parameter: None,
            };
            Launch::new(switch + 1, script, Context::Prepared)
        }
        None => Launch::new(args.len(), Payload::Input, Context::Prepared),
    };
    Launch {
        grammar: Some(grammar),
        // Both parse the raw command line again, by quoting rules of their own.
        why_opaque: Some("that shell has a syntax of its own"),
        ..launch
    }
}

/// cmd's `call` or `start`.
fn cmd_launcher(own_args: usize) -> Launch {
    Launch {
        why_opaque: Some("cmd parses its arguments again"),
        ..Launch::new(own_args, Payload::Command, Context::SameShell)
    }
}

/// How many arguments are the title and switches of `start ["title"] [/switches]`.
fn start_options(after_name: &[Arg]) -> usize {
    // A quoted word is longer in the line than its text is.
    let is_title = |arg: &Arg| arg.text.is_empty() || arg.span.len() > arg.text.len() + 1;
    let titles = usize::from(after_name.first().is_some_and(is_title));
    let switches = after_name[titles..]
        .iter()
        .take_while(|arg| arg.text.starts_with('/'));
    titles + switches.count()
}
