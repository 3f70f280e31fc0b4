//! Finds the command inside a command.

use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::hooks::SSH_COMMAND_SETTINGS;
use super::wrappers::{ALL, Runs, WRAPPERS, Wrapper};
use super::{Grammar, Options, find, index, known, lists};
use crate::policy::quote;
use crate::policy::value::{Arg, UNKNOWN};

pub(super) const COMPUTED_OPTIONS: &str = "a wrapper's own arguments are computed";

static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Wrapper>>> =
    LazyLock::new(|| index(WRAPPERS, |wrapper| wrapper.names));

/// How much of the shell's state the inner command sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum Context {
    SameShell,
    /// Exported variables and the directory.
    Child,
    /// The same, and variables that we do not know of.
    Prepared,
    /// Nothing.
    Elsewhere,
}

pub(in crate::policy) enum Payload {
    /// The arguments after the launcher's own.
    Command,
    /// The same, though the first may name a task of the launcher's instead.
    Task,
    /// Shell code. The arguments from index `parameters` on become `$0`, `$1`…
    Script { code: Arg, parameters: usize },
    /// Each argument after the launcher's own is shell code.
    Scripts,
    /// Shell code that runs later, when variables may have other values.
    Deferred(Arg),
    /// Shell code on standard input.
    Input,
    /// Shell code in the file that the argument at this index names.
    File(usize),
    /// The arguments after the launcher's own, with input items at `placeholder` or at the end.
    PerItem {
        placeholder: Option<String>,
        as_script: bool,
    },
    /// `found` is a path that `{}` is sure to stand for.
    Find {
        commands: Vec<Range<usize>>,
        found: Option<String>,
    },
}

impl Payload {
    pub fn script_file(&self) -> Option<usize> {
        if let Self::File(index) = self {
            Some(*index)
        } else {
            None
        }
    }
}

pub(in crate::policy) struct Launch {
    /// How many arguments, counting the name, belong to the launcher.
    pub own_args: usize,
    pub payload: Payload,
    pub context: Context,
    /// `None` is the grammar of the shell already running.
    pub grammar: Option<Grammar>,
    pub directory: Option<String>,
    /// `NAME=value` to set, `NAME` to unset.
    pub settings: Vec<Arg>,
    /// Why the payload may not be all that runs.
    pub obscurity: Option<&'static str>,
}

impl Launch {
    pub(super) fn new(
        own_args: usize,
        payload: Payload,
        context: Context,
        grammar: Option<Grammar>,
    ) -> Self {
        Self {
            own_args,
            payload,
            context,
            grammar,
            directory: None,
            settings: Vec::new(),
            obscurity: None,
        }
    }

    pub fn inner_command(&self) -> Option<usize> {
        Some(self.own_args).filter(|_| !matches!(self.payload, Payload::Find { .. }))
    }

    pub(super) fn obscure_if(mut self, condition: bool, why: &'static str) -> Self {
        self.obscurity = self.obscurity.or(condition.then_some(why));
        self
    }
}

/// What `args` runs besides `program` itself, if anything. `grammar` is that of the calling shell.
pub(in crate::policy) fn launch(program: &str, args: &[Arg], grammar: Grammar) -> Option<Launch> {
    let rest = args.get(1..)?;
    let launch = match program {
        "find" | "gfind" => return find::launch(args),
        "source" | "." => {
            let file =
                Some(1 + Options::parse(rest, "").own.len()).filter(|&file| file < args.len())?;
            return Some(Launch::new(
                args.len(),
                Payload::File(file),
                Context::SameShell,
                None,
            ));
        }
        "trap" => match Options::parse(rest, "").operands {
            [code, _, ..] if code.text != "-" => {
                Launch::new(1, Payload::Deferred(code.clone()), Context::SameShell, None)
            }
            [only] if only.loose => {
                Launch::new(1, Payload::Deferred(only.clone()), Context::SameShell, None)
            }
            _ => return None,
        },
        "cmd" => windows_shell(args, "/c /k /r //c", Grammar::Cmd),
        "powershell" | "pwsh" => windows_shell(args, "-c -command /c", Grammar::Foreign),
        "call" | "start" if grammar == Grammar::Cmd => start(program, args),
        _ => match known::shell_grammar(program) {
            Some(grammar) => shell(args, grammar)?,
            None => BY_NAME
                .get(program)?
                .iter()
                .find_map(|wrapper| wrapped(wrapper, args))?,
        },
    };
    // Unknown text among the launcher's own words could be an option, or several words, and so shift the command.
    let is_computed = args
        .iter()
        .take(launch.payload.script_file().unwrap_or(launch.own_args))
        .any(|arg| !arg.is_known() && (arg.loose || arg.text.starts_with([UNKNOWN, '-'])));
    Some(launch.obscure_if(is_computed, COMPUTED_OPTIONS))
}

fn shell(args: &[Arg], grammar: Grammar) -> Option<Launch> {
    let options = Options::parse_with_plus(args.get(1..)?, "-o +o -O +O --rcfile --init-file");
    let operands = match options.operands {
        [dash, rest @ ..] if dash.text == "-" => rest,
        operands => operands,
    };
    let first = args.len() - operands.len();
    let is_checking = options.has("-n") && !options.has("+n +o -i");
    let (own_args, payload) = match operands.first() {
        _ if options.has("--version --help")
            || (is_checking && operands.iter().all(Arg::is_known)) =>
        {
            return None;
        }
        Some(code) if options.has("-c +c") => (
            first,
            Payload::Script {
                code: code.clone(),
                parameters: first + 1,
            },
        ),
        Some(_) if !options.has("-s") => (args.len(), Payload::File(first)),
        _ => (first, Payload::Input),
    };
    // Under `-u`, an unset variable stops the script instead of being empty.
    let context = if options.turns_on("-u", "nounset") {
        Context::Prepared
    } else {
        Context::Child
    };
    let launch = Launch::new(own_args, payload, context, Some(grammar));
    Some(launch.obscure_if(
        options.changes_parsing(),
        "a shell option changes what later words mean",
    ))
}

fn windows_shell(args: &[Arg], switches: &str, grammar: Grammar) -> Launch {
    let switch = args
        .iter()
        .position(|arg| lists(switches, &arg.text.to_ascii_lowercase()));
    let (own_args, payload) = match switch {
        Some(at) => (
            at + 1,
            Payload::Script {
                code: Arg::join(&args[at + 1..]),
                parameters: args.len(),
            },
        ),
        None => (args.len(), Payload::Input),
    };
    // Both parse the raw command line again, by quoting rules of their own.
    Launch::new(own_args, payload, Context::Prepared, Some(grammar))
        .obscure_if(true, "that shell has a syntax of its own")
}

/// cmd's `call`, and `start ["title"] [/switches]`.
fn start(program: &str, args: &[Arg]) -> Launch {
    let is_title = |arg: &Arg| arg.text.is_empty() || arg.span.len() > arg.text.len() + 1;
    let is_own = |&(at, arg): &(usize, &Arg)| {
        at == 0 || (program == "start" && (arg.text.starts_with('/') || (at == 1 && is_title(arg))))
    };
    let own_args = args.iter().enumerate().take_while(is_own).count();
    Launch::new(own_args, Payload::Command, Context::SameShell, None)
        .obscure_if(true, "cmd parses its arguments again")
}

/// The arguments after the wrapper's subcommand, if it has the one that runs commands.
fn after_subcommand<'a>(wrapper: &Wrapper, args: &'a [Arg]) -> Option<&'a [Arg]> {
    wrapper.subcommand.split('|').find_map(|words| {
        words.split_ascii_whitespace().try_fold(args, |rest, word| {
            let (first, rest) = Options::parse(rest, wrapper.valued)
                .operands
                .split_first()?;
            (first.text == word).then_some(rest)
        })
    })
}

fn wrapped(wrapper: &Wrapper, args: &[Arg]) -> Option<Launch> {
    // Options may stand before each of the wrapper's operands and after the last, as in `ssh host -t command`.
    let mut groups = vec![Options::parse(
        after_subcommand(wrapper, args.get(1..)?)?,
        wrapper.valued,
    )];
    while let Some([_, rest @ ..]) = groups
        .last()
        .map(|last| last.operands)
        .filter(|_| groups.len() <= wrapper.operands)
    {
        groups.push(Options::parse(rest, wrapper.valued));
    }
    let has = |names| groups.iter().any(|options| options.has(names));
    let values = |names| groups.iter().flat_map(move |options| options.values(names));
    if has(wrapper.inert) {
        return None;
    }
    let marked = args
        .iter()
        .position(|arg| lists(wrapper.marker, &arg.text))
        .map(|marker| &args[marker + 1..]);
    let unmarked = match &groups[..] {
        _ if wrapper.operands == ALL && !wrapper.marker.is_empty() => None,
        // In `docker run --entrypoint sh IMAGE -c …`, the options after the image are the entry point's.
        [first, _] if wrapper.runs == Runs::Task && first.has(wrapper.script) => {
            first.operands.get(1..)
        }
        _ => groups.last().map(|last| last.operands),
    };
    let mut rest = marked.or(unmarked)?;
    let mut settings: Vec<Arg> = values(wrapper.setting).collect();
    while let [first, others @ ..] = rest
        && wrapper.assigns
        && (first.text.contains('=') || first.text == "-")
    {
        settings.extend(Some(first.clone()).filter(|first| first.text != "-"));
        rest = others;
    }

    let script = |code| Payload::Script {
        code,
        parameters: args.len(),
    };
    let payload = match (values(wrapper.script).last(), wrapper.runs) {
        (Some(mut code), runs) => {
            for word in rest.iter().filter(|_| runs != Runs::Nothing) {
                code.text.extend([" ", &quote(&word.text)]);
                code.span = code.span.cover(word.span);
            }
            script(code)
        }
        (None, Runs::PerItem | Runs::ScriptPerItem) => {
            let as_script = wrapper.runs == Runs::ScriptPerItem;
            let default = (as_script || has("-i --replace")).then(|| "{}".to_owned());
            Payload::PerItem {
                placeholder: values("-I -i -J --replace")
                    .last()
                    .map(|it| it.text)
                    .or(default),
                as_script,
            }
        }
        (None, runs) if rest.is_empty() || runs == Runs::Nothing => {
            let has_operands = groups.len() > wrapper.operands || runs == Runs::Nothing;
            Some(Payload::Input).filter(|_| wrapper.opens_shell && has_operands)?
        }
        (None, Runs::Script) => script(Arg::join(rest)),
        (None, Runs::CommandOrScript) if rest.len() == 1 => script(Arg::join(rest)),
        (None, Runs::Scripts) => Payload::Scripts,
        (None, Runs::Task) => Payload::Task,
        (None, _) => Payload::Command,
    };
    let names_command = |option: Arg| {
        let option = option.text.to_ascii_lowercase();
        option.contains(UNKNOWN)
            || SSH_COMMAND_SETTINGS
                .split(' ')
                .any(|name| option.contains(name))
    };
    let is_obscure = has(wrapper.obscure)
        || wrapper.runs == Runs::ScriptPerItem
        || matches!(&payload, Payload::PerItem { placeholder: Some(text), .. } if text.contains(UNKNOWN))
        || (wrapper.context == Context::Elsewhere && values("-o").any(names_command));
    let directory = values(wrapper.directory)
        .last()
        .map(|directory| directory.text);
    let launch = Launch::new(
        args.len() - rest.len(),
        payload,
        wrapper.context,
        wrapper.grammar,
    );
    Some(
        Launch {
            directory,
            settings,
            ..launch
        }
        .obscure_if(is_obscure, "an option of a wrapper runs code of its own"),
    )
}
