//! `find`, whose commands stand in the middle of its own arguments.

use super::launch::{COMPUTED_OPTIONS, Context, Launch, Payload};
use super::lists;
use crate::policy::value::{Arg, UNKNOWN};

const ACTIONS: &str = "-exec -execdir -ok -okdir";
/// Options that let the starting point through, or everything in it.
const NON_FILTERS: &str = "-depth -xdev -mount -print -print0";

pub(super) fn launch(args: &[Arg]) -> Option<Launch> {
    let is_action = |arg: &Arg| arg.text.starts_with('-') && lists(ACTIONS, &arg.text);
    let mut commands = Vec::new();
    let mut at = 1;
    while let Some(action) = args.iter().skip(at).position(is_action) {
        let start = at + action + 1;
        let ends = |&end: &usize| {
            args[end].text == ";" || (args[end].text == "+" && args[end - 1].text == "{}")
        };
        at = (start..args.len()).find(ends).unwrap_or(args.len());
        commands.push(start..at);
    }
    // An unknown word could be an action or its end, if it may split or if a later word could complete the action.
    let may_be_syntax = |arg: &Arg| {
        arg.text.contains(UNKNOWN) || (arg.loose && arg.text.chars().all(|it| !"./".contains(it)))
    };
    let first_doubt = args.iter().position(may_be_syntax);
    let is_computed = first_doubt.is_some_and(|first| {
        args[first].loose
            || args[first + 1..]
                .iter()
                .any(|arg| may_be_syntax(arg) || matches!(arg.text.as_str(), ";" | "+"))
    });
    // What was taken for an action may be the value of a test, with the real action further on.
    let is_computed = is_computed
        || commands
            .iter()
            .flat_map(|range| &args[range.clone()])
            .any(is_action);
    if commands.is_empty() && !is_computed {
        return None;
    }
    let own_args = commands.first().map_or(args.len(), |first| first.start);
    let found = args.get(1..own_args - 1).and_then(surely_found);
    Some(
        Launch::new(
            own_args,
            Payload::Find { commands, found },
            Context::Child,
            None,
        )
        .obscure_if(is_computed, COMPUTED_OPTIONS),
    )
}

/// A path or glob that is sure to be among what these arguments find, unless a test narrows the search.
pub(in crate::policy) fn surely_found(args: &[Arg]) -> Option<String> {
    let mut words = args.iter().map(|arg| arg.text.as_str()).peekable();
    let root = words
        .next_if(|first| !first.starts_with('-'))
        .unwrap_or(".");
    let mut below = "";
    while let Some(option) = words.next() {
        if !lists(NON_FILTERS, option) {
            match (option, words.next()?) {
                ("-maxdepth", _) | ("-mindepth", "0") | ("-type", "d") => {}
                ("-mindepth", "1") => below = "/*",
                _ => return None,
            }
        }
    }
    Some([root, below].concat()).filter(|_| !root.is_empty())
}
