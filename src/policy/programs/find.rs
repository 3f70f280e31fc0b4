//! `find`, whose commands stand in the middle of its own arguments.

use std::ops::Range;

use super::launch::{COMPUTED_OPTIONS, Context, Launch, Payload};
use super::table::list_has;
use crate::policy::value::{Arg, UNKNOWN};

/// The actions that run a command.
const ACTIONS: &str = "-exec -execdir -ok -okdir";
/// Options that let the starting point through, or everything in it.
const NON_FILTERS: &str = "-depth -xdev -mount -print -print0";

pub(super) fn launch(args: &[Arg]) -> Option<Launch> {
    let commands = command_ranges(args);
    // What was taken for an action may be the value of a test, with the real action further on.
    let holds_action = |command: &Range<usize>| args[command.clone()].iter().any(is_action);
    let is_computed = may_hide_action(args) || commands.iter().any(holds_action);
    if commands.is_empty() && !is_computed {
        return None;
    }
    let own_args = commands.first().map_or(args.len(), |first| first.start);
    let found = args.get(1..own_args - 1).and_then(surely_found);
    let launch = Launch::new(own_args, Payload::Find { commands, found }, Context::Child);
    Some(launch.opaque_if(is_computed, COMPUTED_OPTIONS))
}

fn is_action(arg: &Arg) -> bool {
    arg.text.starts_with('-') && list_has(ACTIONS, &arg.text)
}

/// The words between each action and the `;` or `{} +` that ends it.
fn command_ranges(args: &[Arg]) -> Vec<Range<usize>> {
    let ends_command =
        |at: usize| args[at].text == ";" || (args[at].text == "+" && args[at - 1].text == "{}");
    let mut commands = Vec::new();
    let mut searched = 1;
    while let Some(action) = (searched..args.len()).find(|&at| is_action(&args[at])) {
        let start = action + 1;
        let end = (start..args.len()).find(|&at| ends_command(at));
        searched = end.unwrap_or(args.len());
        commands.push(start..searched);
    }
    commands
}

/// An unknown word could be an action or its end, if it may split or if a later word could
/// complete the action.
fn may_hide_action(args: &[Arg]) -> bool {
    let Some(first) = args.iter().position(may_be_syntax) else {
        return false;
    };
    let may_complete = |arg: &Arg| may_be_syntax(arg) || matches!(arg.text.as_str(), ";" | "+");
    args[first].may_expand || args[first + 1..].iter().any(may_complete)
}

/// A glob with a dot or a slash in it can match no word of `find`'s own.
fn may_be_syntax(arg: &Arg) -> bool {
    arg.text.contains(UNKNOWN) || (arg.may_expand && !arg.text.contains(['.', '/']))
}

/// A path or glob that is sure to be among what these arguments find, unless a test narrows the
/// search.
pub(in crate::policy) fn surely_found(args: &[Arg]) -> Option<String> {
    let mut words = args.iter().map(|arg| arg.text.as_str()).peekable();
    let root = words
        .next_if(|first| !first.starts_with('-'))
        .unwrap_or(".");
    if root.is_empty() {
        return None;
    }
    let mut below_root = "";
    while let Some(option) = words.next() {
        if list_has(NON_FILTERS, option) {
            continue;
        }
        match (option, words.next()?) {
            ("-maxdepth", _) | ("-mindepth", "0") | ("-type", "d") => {}
            ("-mindepth", "1") => below_root = "/*",
            _ => return None,
        }
    }
    Some([root, below_root].concat())
}
