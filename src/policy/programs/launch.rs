//! What a launcher runs. A launcher is any command that runs another: a wrapper, a shell, `find`.

use std::ops::Range;

use super::grammar::Grammar;
use crate::policy::value::Arg;

pub(super) const COMPUTED_OPTIONS: &str = "a wrapper's own arguments are computed";

/// How much of the shell's state the inner command sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum Context {
    /// All of it.
    SameShell,
    /// Exported variables and the directory.
    Child,
    /// The same, and variables that we do not know of.
    Prepared,
    /// Nothing.
    Elsewhere,
}

/// Where the inner command is, and what form it has.
pub(in crate::policy) enum Payload {
    /// The arguments after the launcher's own.
    Command,
    /// The same, though the first may name a task of the launcher's instead.
    Task,
    /// Shell code. The arguments from index `first_parameter` on become `$0`, `$1`…
    Script {
        code: Arg,
        first_parameter: Option<usize>,
    },
    /// Each argument after the launcher's own is shell code.
    Scripts,
    /// Shell code that runs later, when variables may have other values.
    Deferred(Arg),
    /// Shell code on standard input.
    Input,
    /// Shell code in the file that the argument at this index names.
    File(usize),
    /// The arguments after the launcher's own, with the items that it reads added.
    PerItem(PerItem),
    /// The commands of `find -exec`, as ranges of the arguments.
    Find {
        commands: Vec<Range<usize>>,
        /// A path that `{}` is sure to stand for.
        found: Option<String>,
    },
}

/// How a launcher such as `xargs` makes commands of the items that it reads.
pub(in crate::policy) struct PerItem {
    /// The text that an item replaces. Without one, the items go at the end.
    pub placeholder: Option<String>,
    /// Each command is given to a shell.
    pub as_script: bool,
}

pub(in crate::policy) struct Launch {
    /// How many arguments, counting the name, belong to the launcher.
    pub own_args: usize,
    pub payload: Payload,
    pub context: Context,
    /// `None` is the grammar of the shell already running.
    pub grammar: Option<Grammar>,
    /// The directory that the launcher changes to first.
    pub directory: Option<String>,
    /// `NAME=value` to set, `NAME` to unset.
    pub settings: Vec<Arg>,
    /// Why the payload may not be all that runs.
    pub why_opaque: Option<&'static str>,
}

impl Launch {
    pub(super) fn new(own_args: usize, payload: Payload, context: Context) -> Self {
        Self {
            own_args,
            payload,
            context,
            grammar: None,
            directory: None,
            settings: Vec::new(),
            why_opaque: None,
        }
    }

    /// Where the inner command begins, if all the remaining arguments are that command's.
    pub fn inner_command(&self) -> Option<usize> {
        match self.payload {
            Payload::Find { .. } => None,
            _ => Some(self.own_args),
        }
    }

    /// The index of the argument that names a script file to run.
    pub fn script_file(&self) -> Option<usize> {
        match self.payload {
            Payload::File(index) => Some(index),
            _ => None,
        }
    }

    /// Records why the payload may not be all that runs. The first reason is the one kept.
    pub(super) fn opaque_if(mut self, condition: bool, why: &'static str) -> Self {
        if condition && self.why_opaque.is_none() {
            self.why_opaque = Some(why);
        }
        self
    }
}
