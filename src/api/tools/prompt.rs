//! The paragraph that tells a model what its terminal is like.

use std::env::consts::OS;

use crate::{text::shorten, workspace::Profile};

/// A long list would crowd the model's context, and each refusal names its entry anyway.
const MAX_LISTED: usize = 24;
const MAX_ITEM_BYTES: usize = 120;

pub fn system_prompt(profile: &Profile) -> String {
    let rules = &profile.rules;
    let mut sentences = vec![
        format!(
            "Use the ExecuteCommand tool to run shell commands with {} on {OS}. They start in {} \
             and time out after {} seconds (timeoutSeconds allows up to {}). Nobody answers \
             prompts, so use non-interactive flags, and use StartJob for servers and REPLs.",
            profile.shell.path,
            profile.folder().display(),
            profile.config.timeout.as_secs_f64(),
            profile.config.max_timeout.as_secs_f64(),
        ),
        about_files(profile),
    ];
    if !profile.limits.network {
        sentences.push("The network is off.".to_owned());
    }
    match rules.allowlist.as_deref() {
        None => {}
        Some([]) => sentences.push("The policy allows no command at present.".to_owned()),
        Some(allowed) => {
            let allowed = listing(allowed);
            sentences.push(format!("Only these commands are allowed: {allowed}."));
        }
    }
    if !rules.blacklist.is_empty() {
        let refused = listing(&rules.blacklist);
        sentences.push(format!("The policy refuses commands like {refused}."));
    }
    if rules.whitelist.is_some() {
        sentences.push("A command may wait for a person's approval.".to_owned());
    }
    let advice = "If a command is refused, read the reason and do not try to work around it.";
    sentences.push(advice.to_owned());
    sentences.join(" ")
}

fn about_files(profile: &Profile) -> String {
    let Some(plan) = &profile.sandbox else {
        return "There is no sandbox, so write only in the workspace.".to_owned();
    };
    let mut folders = vec![profile.folder().to_string_lossy()];
    let granted = plan.writable.iter().filter(|path| !plan.own.contains(path));
    folders.extend(granted.map(|path| path.to_string_lossy()));
    let folders = listing(&folders);
    format!("Commands can write only in {folders} and $TMPDIR, and cannot read credentials.")
}

fn listing(items: &[impl AsRef<str>]) -> String {
    let mut shown = Vec::new();
    for item in items.iter().take(MAX_LISTED) {
        let item = shorten(item.as_ref().trim(), MAX_ITEM_BYTES);
        shown.push(format!("`{item}`"));
    }
    if items.len() > MAX_LISTED {
        shown.push(format!("and {} more", items.len() - MAX_LISTED));
    }
    shown.join(", ")
}
