//! Options whose value is a shell command that a program runs in the course of its own work.

use std::sync::LazyLock;

use super::name::lower_case;
use super::table::{Index, index, list_has};
use crate::policy::value::Arg;

/// The settings of `ssh -o` whose value is a command.
pub(super) const SSH_COMMAND_SETTINGS: &str =
    "proxycommand localcommand remotecommand knownhostscommand";

struct Hook {
    programs: &'static str,
    options: &'static str,
    /// Unless empty, the value is `name=text`. The text is a command for these names, or for any
    /// after a `!`.
    settings: &'static str,
}

const fn hook(programs: &'static str, options: &'static str) -> Hook {
    Hook {
        programs,
        options,
        settings: "",
    }
}

const HOOKS: &[Hook] = &[
    Hook {
        settings: "core.editor core.fsmonitor core.pager core.sshcommand diff.external \
            sequence.editor",
        ..hook("git", "-c")
    },
    hook(
        "git",
        "--tree-filter --index-filter --msg-filter --env-filter --extcmd --upload-pack \
         --receive-pack",
    ),
    Hook {
        settings: SSH_COMMAND_SETTINGS,
        ..hook("ssh autossh scp sftp", "-o")
    },
    hook("rsync", "-e --rsh --rsync-path"),
    hook("tar", "--use-compress-program --to-command"),
    hook("hyperfine", "-p -s -c --prepare --setup --cleanup"),
    hook("nodemon", "-x --exec"),
    hook("ansible", "-a --args"),
];

static BY_NAME: LazyLock<Index<Hook>> = LazyLock::new(|| index(HOOKS, |hook| hook.programs));

impl Hook {
    /// The command in an option's value, if it holds one.
    fn command<'a>(&self, value: &'a str) -> Option<&'a str> {
        if self.settings.is_empty() {
            return Some(value);
        }
        let (name, text) = value.split_once(['=', ' '])?;
        if let Some(command) = text.strip_prefix('!') {
            return Some(command);
        }
        list_has(self.settings, &lower_case(name)).then_some(text)
    }
}

/// The commands in a program's options, wherever among `args` they stand.
pub(in crate::policy) fn hooks(program: &str, args: &[Arg]) -> Vec<Arg> {
    let Some(hooks) = BY_NAME.get(program) else {
        return Vec::new();
    };
    (0..args.len())
        .filter_map(|at| command_in_option(hooks, &args[at], args.get(at + 1)))
        .collect()
}

/// The command that `arg` gives, if it is the option of one of `hooks`.
fn command_in_option(hooks: &[&Hook], arg: &Arg, next: Option<&Arg>) -> Option<Arg> {
    let (option, attached_value) = split_option(&arg.text)?;
    let hook = hooks.iter().find(|hook| list_has(hook.options, option))?;
    if attached_value.is_empty() {
        let next = next?;
        Some(next.with_text(hook.command(&next.text)?))
    } else {
        Some(arg.with_text(hook.command(attached_value)?))
    }
}

/// Splits `--name=value` or `-xvalue` into the option and its value, which may be empty.
fn split_option(word: &str) -> Option<(&str, &str)> {
    if word.starts_with("--") {
        Some(word.split_once('=').unwrap_or((word, "")))
    } else if word.starts_with('-') {
        word.split_at_checked(2)
    } else {
        None
    }
}
