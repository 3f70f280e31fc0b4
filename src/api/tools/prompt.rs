//! The paragraph that tells a model what its terminal is like.

use std::env::consts::OS;

use crate::{config::Config, output::shorten};

/// A long list would crowd the model's context, and each refusal names its entry anyway.
const MAX_LISTED: usize = 24;
const MAX_ITEM_BYTES: usize = 120;

fn listing(items: impl IntoIterator<Item: AsRef<str>, IntoIter: ExactSizeIterator>) -> String {
    let items = items.into_iter();
    let more = items
        .len()
        .checked_sub(MAX_LISTED + 1)
        .map(|excess| format!("and {} more", excess + 1));
    let shown = items
        .take(MAX_LISTED)
        .map(|item| format!("`{}`", shorten(item.as_ref().trim(), MAX_ITEM_BYTES)));
    shown.chain(more).collect::<Vec<_>>().join(", ")
}

pub fn system_prompt(config: &Config) -> String {
    let rules = &config.rules;
    let mut sentences = vec![format!(
        "Use the ExecuteCommand tool to run shell commands with {} on {OS}. They start in {} and time out after {} \
         seconds (timeoutSeconds allows up to {}). Nobody answers prompts, so use non-interactive flags, and use \
         StartJob for servers and REPLs.",
        config.shell.path,
        config.workspace().display(),
        config.timeout.as_secs_f64(),
        config.max_timeout.as_secs_f64(),
    )];
    sentences.push(match &config.sandbox {
        Some(plan) => {
            let granted = plan.writable.iter().filter(|path| !plan.own.contains(path));
            let folders: Vec<_> = config
                .roots
                .iter()
                .take(1)
                .chain(granted)
                .map(|path| path.to_string_lossy())
                .collect();
            format!(
                "Commands can write only in {} and $TMPDIR, and cannot read credentials.",
                listing(folders)
            )
        }
        None => "There is no sandbox, so write only in the workspace.".to_owned(),
    });
    sentences.extend((!config.limits.network).then(|| "The network is off.".to_owned()));
    sentences.extend(rules.allowlist.as_ref().map(|allowed| match allowed.len() {
        0 => "The policy allows no command at present.".to_owned(),
        _ => format!("Only these commands are allowed: {}.", listing(allowed)),
    }));
    if !rules.blacklist.is_empty() {
        sentences.push(format!(
            "The policy refuses commands like {}.",
            listing(&rules.blacklist)
        ));
    }
    sentences.extend(
        rules
            .whitelist
            .as_ref()
            .map(|_| "A command may wait for a person's approval.".to_owned()),
    );
    sentences.push(
        "If a command is refused, read the reason and do not try to work around it.".to_owned(),
    );
    sentences.join(" ")
}
