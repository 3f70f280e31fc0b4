//! Finds the command in the arguments of a wrapper, such as `env`, `timeout` or `ssh`.

use super::grammar::Grammar;
use super::hooks::SSH_COMMAND_SETTINGS;
use super::launch::{Context, Launch, Payload, PerItem};
use super::options::Options;
use super::table::list_has;
use crate::policy::request::quote;
use crate::policy::value::{Arg, UNKNOWN};

/// For a wrapper whose operands are all its own, so that only an option or a marker gives it a
/// command.
pub(super) const ALL_OPERANDS: usize = usize::MAX;

/// How the words after a wrapper's own become a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Runs {
    /// They are a program and its arguments.
    Command,
    /// The same, unless the first names a task of the tool's or an argument of an image's entry
    /// point.
    Task,
    /// They are joined with spaces and given to a shell.
    Script,
    /// Each is given to a shell of its own.
    Scripts,
    /// Several are a program and its arguments; a single one is given to a shell.
    CommandOrScript,
    /// They are a command, to which items from standard input are added.
    PerItem,
    /// The same, given to a shell.
    ScriptPerItem,
    /// They are not a command: only an option, or standard input, holds one.
    Nothing,
}

/// A row of the table of wrappers.
#[derive(Clone, Copy)]
pub(super) struct Wrapper {
    pub names: &'static str,
    /// Words that must come first, as in `docker exec`; `|` separates alternatives.
    pub subcommand: &'static str,
    /// Options that take a value; see [`Options::parse`].
    pub valued_options: &'static str,
    /// How many operands precede the command, such as a duration or a host.
    pub operands: usize,
    /// Words after which the command stands, wherever they are.
    pub marker: &'static str,
    pub runs: Runs,
    pub context: Context,
    /// The shell that gets the script; `None` is the one already running.
    pub grammar: Option<Grammar>,
    /// Options whose value is a script.
    pub script_options: &'static str,
    /// Options whose value is the working directory.
    pub directory_options: &'static str,
    /// Options whose value sets (`NAME=value`) or unsets (`NAME`) a variable.
    pub variable_options: &'static str,
    /// Options with which no command runs.
    pub no_command_options: &'static str,
    /// Options with which something may run that the arguments do not show.
    pub opaque_options: &'static str,
    /// Words of the form `NAME=value` may precede the command.
    pub takes_assignments: bool,
    /// Without a command it starts a shell, which reads standard input.
    pub opens_shell: bool,
}

impl Wrapper {
    /// What the wrapper runs, if anything. `args` begin with its name.
    pub fn launch(&self, args: &[Arg]) -> Option<Launch> {
        let options = self.option_groups(self.after_subcommand(args.get(1..)?)?);
        if options.has(self.no_command_options) {
            return None;
        }
        let mut command = self.command_words(args, &options)?;
        let mut settings: Vec<Arg> = options.values(self.variable_options).collect();
        // A lone `-` among the assignments is `env`'s way to empty the environment.
        while self.takes_assignments
            && let [first, rest @ ..] = command
            && (first.text.contains('=') || first.text == "-")
        {
            if first.text != "-" {
                settings.push(first.clone());
            }
            command = rest;
        }

        let payload = self.payload(command, &options)?;
        let is_opaque = self.may_run_more_than(&payload, &options);
        let directory = options.values(self.directory_options).last();
        let launch = Launch {
            grammar: self.grammar,
            directory: directory.map(|directory| directory.text),
            settings,
            ..Launch::new(args.len() - command.len(), payload, self.context)
        };
        Some(launch.opaque_if(is_opaque, "an option of a wrapper runs code of its own"))
    }

    /// The arguments after the subcommand, if it is one that runs commands.
    fn after_subcommand<'a>(&self, args: &'a [Arg]) -> Option<&'a [Arg]> {
        let after = |subcommand: &str| {
            let mut rest = args;
            for word in subcommand.split_ascii_whitespace() {
                match Options::parse(rest, self.valued_options).operands {
                    [first, others @ ..] if first.text == word => rest = others,
                    _ => return None,
                }
            }
            Some(rest)
        };
        self.subcommand.split('|').find_map(after)
    }

    fn option_groups<'a>(&self, mut args: &'a [Arg]) -> OptionGroups<'a> {
        let mut groups = Vec::new();
        loop {
            let options = Options::parse(args, self.valued_options);
            let operands = options.operands;
            groups.push(options);
            match operands {
                [_, rest @ ..] if groups.len() <= self.operands => args = rest,
                _ => return OptionGroups { groups },
            }
        }
    }

    /// The words after the wrapper's own. `None` if it needs a marker and has none.
    fn command_words<'a>(&self, args: &'a [Arg], options: &OptionGroups<'a>) -> Option<&'a [Arg]> {
        if let Some(marker) = args.iter().position(|arg| list_has(self.marker, &arg.text)) {
            return Some(&args[marker + 1..]);
        }
        if self.operands == ALL_OPERANDS && !self.marker.is_empty() {
            return None;
        }
        // In `docker run --entrypoint sh IMAGE -c …`, the options after the image are the entry
        // point's.
        if let [before_image, _] = &options.groups[..]
            && self.runs == Runs::Task
            && before_image.has(self.script_options)
        {
            return before_image.operands.get(1..);
        }
        Some(options.groups.last()?.operands)
    }

    fn payload(&self, command: &[Arg], options: &OptionGroups<'_>) -> Option<Payload> {
        let script = |code| Payload::Script {
            code,
            first_parameter: None,
        };
        if let Some(mut code) = options.values(self.script_options).last() {
            if self.runs != Runs::Nothing {
                append_quoted(&mut code, command);
            }
            return Some(script(code));
        }
        let payload = match self.runs {
            Runs::PerItem | Runs::ScriptPerItem => self.per_item(options),
            Runs::Nothing => return self.opens_shell.then_some(Payload::Input),
            _ if command.is_empty() => {
                let has_its_operands = options.groups.len() > self.operands;
                return (self.opens_shell && has_its_operands).then_some(Payload::Input);
            }
            Runs::Script => script(Arg::join(command)),
            Runs::CommandOrScript if command.len() == 1 => script(Arg::join(command)),
            Runs::Command | Runs::CommandOrScript => Payload::Command,
            Runs::Scripts => Payload::Scripts,
            Runs::Task => Payload::Task,
        };
        Some(payload)
    }

    fn per_item(&self, options: &OptionGroups<'_>) -> Payload {
        let as_script = self.runs == Runs::ScriptPerItem;
        let placeholder = match options.values("-I -i -J --replace").last() {
            Some(given) => Some(given.text),
            None if as_script || options.has("-i --replace") => Some("{}".to_owned()),
            None => None,
        };
        Payload::PerItem(PerItem {
            placeholder,
            as_script,
        })
    }

    fn may_run_more_than(&self, payload: &Payload, options: &OptionGroups<'_>) -> bool {
        let has_unknown_placeholder = matches!(
            payload,
            Payload::PerItem(PerItem { placeholder: Some(text), .. }) if text.contains(UNKNOWN)
        );
        options.has(self.opaque_options)
            || self.runs == Runs::ScriptPerItem
            || has_unknown_placeholder
            || (self.context == Context::Elsewhere && options.values("-o").any(may_set_ssh_command))
    }
}

/// A wrapper's options. They may stand before each of its operands and after the last, as in
/// `ssh host -t command`, so there is a group for each of those places.
struct OptionGroups<'a> {
    groups: Vec<Options<'a>>,
}

impl OptionGroups<'_> {
    fn has(&self, names: &str) -> bool {
        self.groups.iter().any(|group| group.has(names))
    }

    fn values(&self, names: &str) -> impl Iterator<Item = Arg> {
        self.groups
            .iter()
            .flat_map(move |group| group.values(names))
    }
}

fn append_quoted(code: &mut Arg, words: &[Arg]) {
    for word in words {
        code.text.push(' ');
        code.text.push_str(&quote(&word.text));
        code.span = code.span.cover(word.span);
    }
}

/// Whether the value of `ssh -o` may be a setting such as `ProxyCommand`.
fn may_set_ssh_command(setting: Arg) -> bool {
    let text = setting.text.to_ascii_lowercase();
    let mut names = SSH_COMMAND_SETTINGS.split(' ');
    text.contains(UNKNOWN) || names.any(|name| text.contains(name))
}
