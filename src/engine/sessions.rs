//! What calls that share a `session_id` carry over: a directory, and changes to the environment.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    admit::{Admitted, resolve_directory},
    error::{Error, Reason},
    shell_state::{MAX_STATE_BYTES, ShellState, StateCapture, Unavailable},
};
use crate::{
    command::{Exit, Outcome},
    config::is_variable_name,
    slots::{Bounds, Slot, Slots},
};

const MAX_SESSIONS: usize = 4096;
const IDLE_LIFE: Duration = Duration::from_secs(3600);
const ONE_AT_A_TIME: Bounds = Bounds {
    slots: 1,
    queue: 64,
};
/// Linux could not start a command with a longer variable.
const MAX_VARIABLE_BYTES: usize = 120 << 10;
/// The shell or the server sets these anew for each command, or has no use for them.
const PER_COMMAND: [&str; 6] = ["_", "PS1", "SHLVL", "PWD", "TRACEPARENT", "TRACESTATE"];

#[derive(Clone, Default)]
pub struct SessionState {
    pub directory: Option<String>,
    /// On top of the configured environment, so that a reload still reaches the session. `None` unsets.
    pub variables: BTreeMap<String, Option<String>>,
}

pub struct Session {
    state: Mutex<(Arc<SessionState>, Instant)>,
    turns: Slots,
}

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Arc<Session>>>);

impl Sessions {
    /// Takes a place in the session's order, and makes the session if it is new.
    pub fn join(&self, id: &str) -> Result<(Arc<Session>, Slot), Error> {
        let mut sessions = self.0.lock();
        if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(id) {
            let message = format!(
                "The server has {MAX_SESSIONS} sessions, its limit. Reuse a session_id, or use none."
            );
            return Err(Reason::TableFull.because(message));
        }
        let new = || {
            Arc::new(Session {
                state: Mutex::new((Arc::default(), Instant::now())),
                turns: Slots::new(ONE_AT_A_TIME),
            })
        };
        let session = sessions.entry(id.to_owned()).or_insert_with(new).clone();
        let full = |it: Bounds| {
            Reason::QueueFull.because(format!(
                "{} calls already wait on this session_id.",
                it.queue
            ))
        };
        let turn = session.turns.enter().map_err(full)?;
        session.state.lock().1 = Instant::now();
        Ok((session, turn))
    }

    pub fn peek(&self, id: Option<&str>) -> Arc<SessionState> {
        id.and_then(|id| Some(self.0.lock().get(id)?.state()))
            .unwrap_or_default()
    }

    pub fn expire(&self, now: Instant) {
        self.0.lock().retain(|_, it| {
            it.turns.usage().busy > 0 || now.duration_since(it.state.lock().1) < IDLE_LIFE
        });
    }
}

impl Session {
    pub fn state(&self) -> Arc<SessionState> {
        self.state.lock().0.clone()
    }

    fn update(&self, change: impl FnOnce(&mut SessionState)) {
        let (state, used) = &mut *self.state.lock();
        change(Arc::make_mut(state));
        *used = Instant::now();
    }

    /// Explains that the session's directory can no longer be used. This call is still refused: run in another folder
    /// than the caller believes, a command can do harm.
    pub fn lose_directory(&self, error: &Error) -> Error {
        self.update(|state| state.directory = None);
        error.reason.because(format!(
            "{error} That was the session's directory; it is now back in the workspace."
        ))
    }

    /// Takes on what a command has changed. Returns notes about what could not be kept.
    pub fn advance(
        &self,
        admitted: &Admitted,
        exit: &Exit,
        capture: Option<StateCapture>,
    ) -> Vec<String> {
        let shell = match capture.map(StateCapture::read) {
            Some(Ok(shell)) if exit.outcome == Outcome::Exited => shell,
            Some(Ok(_) | Err(Unavailable::NotWritten)) => {
                return vec![
                    "The session keeps its earlier directory and variables: the shell did not report new ones."
                        .to_owned(),
                ];
            }
            Some(Err(Unavailable::TooLarge)) => return vec![too_large()],
            None => {
                self.update(|state| state.directory = Some(admitted.directory.clone()));
                return Vec::new();
            }
        };
        let mut notes = Vec::new();
        let mut next = SessionState::clone(&self.state());
        let directory =
            resolve_directory(&shell.directory, &admitted.config.roots).unwrap_or_else(|error| {
                notes.push(format!(
                    "The session stays in {}. {error}",
                    admitted.directory
                ));
                admitted.directory.clone()
            });
        next.directory = Some(directory);
        let (kept, refused): (Vec<_>, Vec<_>) =
            changes(admitted, &shell).partition(|(name, value)| {
                let fits = value.is_none_or(|value| {
                    name.len() + value.len() < MAX_VARIABLE_BYTES && !value.contains('\0')
                });
                fits && is_variable_name(name) && admitted.config.policy.may_set(name, *value)
            });
        for (name, value) in kept {
            if value == admitted.config.environment.get(name).map(String::as_str) {
                next.variables.remove(name);
            } else {
                next.variables
                    .insert(name.to_owned(), value.map(String::from));
            }
        }
        let refused: Vec<_> = refused
            .into_iter()
            .map(|(name, _)| name)
            .filter(|&name| name != "OLDPWD")
            .collect();
        if !refused.is_empty() {
            notes.push(format!(
                "The session does not keep {:.500}: a request could not set that.",
                refused.join(", ")
            ));
        }
        let not_text: Vec<_> = shell
            .variables
            .iter()
            .filter(|(_, value)| value.is_none())
            .map(|it| &**it.0)
            .collect();
        if !not_text.is_empty() {
            notes.push(format!(
                "The session does not keep {:.500}: the value is not UTF-8.",
                not_text.join(", ")
            ));
        }
        let size: usize = next
            .variables
            .iter()
            .map(|(name, value)| name.len() + value.as_ref().map_or(0, String::len))
            .sum();
        if size as u64 >= MAX_STATE_BYTES {
            return vec![too_large()];
        }
        self.update(|state| *state = next);
        notes
    }
}

fn too_large() -> String {
    format!(
        "The session keeps its earlier state: its exported variables passed {} KiB.",
        MAX_STATE_BYTES >> 10
    )
}

/// How the shell's exports differ from what it was given. So a request's own `env` holds for that call alone.
fn changes<'a>(
    admitted: &'a Admitted,
    shell: &'a ShellState,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let set = shell
        .variables
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), Some(value.as_deref()?))));
    let is_unset = |name: &str| is_variable_name(name) && !shell.variables.contains_key(name);
    let unset = admitted
        .environment
        .iter()
        .filter(move |(name, _)| is_unset(name))
        .map(|(name, _)| (name, None));
    set.filter(|(name, value)| admitted.environment.get(name) != *value)
        .chain(unset)
        .filter(|(name, _)| !PER_COMMAND.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_refuses_new_sessions_until_idle_ones_expire() {
        let sessions = Sessions::default();
        let _busy = sessions.join("busy").unwrap();
        (1..MAX_SESSIONS).for_each(|number| drop(sessions.join(&number.to_string()).unwrap()));
        assert_eq!(
            sessions.join("new").err().unwrap().reason,
            Reason::TableFull
        );
        assert!(sessions.join("1").is_ok());

        sessions.expire(Instant::now() + IDLE_LIFE);
        assert_eq!(sessions.0.lock().keys().collect::<Vec<_>>(), ["busy"]);
    }
}
