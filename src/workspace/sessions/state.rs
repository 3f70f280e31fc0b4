//! What calls that share a `session_id` carry over: a directory, and changes to the environment.

use std::collections::BTreeMap;

use super::shell_state::{MAX_STATE_BYTES, ShellState, Unavailable};
use crate::{
    policy::is_variable_name,
    workspace::{environment::Environment, profile::Profile, request::ITEM_OVERHEAD},
};

/// Linux could not start a command with a longer variable.
const MAX_VARIABLE_BYTES: usize = 120 << 10;
/// The shell or the server sets these anew for each command, or has no use for them.
const PER_COMMAND: [&str; 6] = ["_", "PS1", "SHLVL", "PWD", "TRACEPARENT", "TRACESTATE"];

#[derive(Clone, Default)]
pub struct SessionState {
    pub directory: Option<String>,
    /// On top of the configured environment, so that a reload still reaches the session. `None`
    /// unsets.
    pub variables: BTreeMap<String, Option<String>>,
}

impl SessionState {
    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        let directory = self.directory.as_ref().map_or(0, String::len);
        directory + self.variable_bytes() + self.variables.len() * 2 * ITEM_OVERHEAD
    }

    fn variable_bytes(&self) -> usize {
        let lengths = self
            .variables
            .iter()
            .map(|(name, value)| name.len() + value.as_ref().map_or(0, String::len));
        lengths.sum()
    }

    /// Takes on what a shell that was `given` an environment has changed in it. Returns notes about
    /// what could not be kept.
    pub(super) fn take_variables(
        &mut self,
        shell: &ShellState,
        given: &Environment,
        profile: &Profile,
    ) -> Result<Vec<String>, Unavailable> {
        let mut refused = Vec::new();
        for (name, value) in changes(shell, given) {
            if !can_keep(name, value, profile) {
                // The shell sets this one by itself, so its loss is no news.
                if name != "OLDPWD" {
                    refused.push(name);
                }
            } else if value == profile.environment.get(name).map(String::as_str) {
                self.variables.remove(name);
            } else {
                self.variables
                    .insert(name.to_owned(), value.map(String::from));
            }
        }
        if self.variable_bytes() >= MAX_STATE_BYTES {
            return Err(Unavailable::TooLarge);
        }

        let not_text = shell.variables.iter().filter(|(_, value)| value.is_none());
        let not_text: Vec<_> = not_text.map(|(name, _)| name.as_str()).collect();
        let mut notes = Vec::new();
        for (names, cause) in [
            (refused, "a request could not set that"),
            (not_text, "the value is not UTF-8"),
        ] {
            if !names.is_empty() {
                let names = names.join(", ");
                notes.push(format!("The session does not keep {names:.500}: {cause}."));
            }
        }
        Ok(notes)
    }
}

fn can_keep(name: &str, value: Option<&str>, profile: &Profile) -> bool {
    let can_be_passed = value
        .is_none_or(|value| name.len() + value.len() < MAX_VARIABLE_BYTES && !value.contains('\0'));
    can_be_passed && is_variable_name(name) && profile.policy.may_set(name, value)
}

/// How the shell's exports differ from what it was given. So a request's own `env` holds for that
/// call alone.
fn changes<'a>(shell: &'a ShellState, given: &'a Environment) -> Vec<(&'a str, Option<&'a str>)> {
    let mut changes = Vec::new();
    for (name, value) in &shell.variables {
        if value.is_some() && given.get(name) != value.as_deref() {
            changes.push((name.as_str(), value.as_deref()));
        }
    }
    for (name, _) in given.iter() {
        if is_variable_name(name) && !shell.variables.contains_key(name) {
            changes.push((name, None));
        }
    }
    changes.retain(|(name, _)| !PER_COMMAND.contains(name));
    changes
}
