//! Options whose value is a shell command that a program runs in the course of its own work.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{index, lists, lower_case};
use crate::policy::value::Arg;

pub(super) const SSH_COMMAND_SETTINGS: &str =
    "proxycommand localcommand remotecommand knownhostscommand";

struct Hook {
    programs: &'static str,
    options: &'static str,
    /// Unless empty, the value is `name=text`. The text is a command for these names, or for any after a `!`.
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
        settings: "core.editor core.fsmonitor core.pager core.sshcommand diff.external sequence.editor",
        ..hook("git", "-c")
    },
    hook(
        "git",
        "--tree-filter --index-filter --msg-filter --env-filter --extcmd --upload-pack --receive-pack",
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

static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Hook>>> =
    LazyLock::new(|| index(HOOKS, |hook| hook.programs));

impl Hook {
    fn command<'a>(&self, value: &'a str) -> Option<&'a str> {
        if self.settings.is_empty() {
            return Some(value);
        }
        let (name, text) = value.split_once(['=', ' '])?;
        text.strip_prefix('!')
            .or_else(|| lists(self.settings, &lower_case(name)).then_some(text))
    }
}

/// The commands in a program's options, wherever among `args` they stand.
pub(in crate::policy) fn hooks(program: &str, args: &[Arg]) -> Vec<Arg> {
    let Some(hooks) = BY_NAME.get(program) else {
        return Vec::new();
    };
    let command = |(at, arg): (usize, &Arg)| {
        let (option, attached) = match arg.text.strip_prefix('-')? {
            long if long.starts_with('-') => arg.text.split_once('=').unwrap_or((&arg.text, "")),
            _ => arg.text.split_at_checked(2)?,
        };
        let hook = hooks.iter().find(|hook| lists(hook.options, option))?;
        let (holder, value) = if attached.is_empty() {
            args.get(at + 1).map(|it| (it, &*it.text))?
        } else {
            (arg, attached)
        };
        Some(holder.with_text(hook.command(value)?))
    };
    args.iter().enumerate().filter_map(command).collect()
}
