//! The sessions of a workspace, and the order of each one's calls.
//!
//! A session has an entry while it has state, or calls that run or wait. Only a command that ran
//! gives it state, so a refused call leaves nothing behind.

mod known_ids;
mod shell_state;
mod state;

use std::{
    collections::HashMap,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use known_ids::KnownIds;
use parking_lot::Mutex;
pub use shell_state::StateCapture;
use shell_state::Unavailable;
pub use state::SessionState;

use super::{directory, environment::Environment, profile::Profile};
use crate::{
    command::{Exit, Outcome},
    error::{Error, Reason},
    slots::{Bounds, Slot, Slots},
};

const MAX_SESSIONS: usize = 4096;
const MAX_BYTES: usize = 32 << 20;
const IDLE_LIFE: Duration = Duration::from_secs(3600);
const ONE_AT_A_TIME: Bounds = Bounds {
    slots: 1,
    queue: 64,
};
/// When this many calls wait on all sessions together, each session gets only a short queue. So
/// those that are flooded are refused, and others are not.
const CROWDED: usize = 1024;
const CROWDED_QUEUE: usize = 4;

#[derive(Clone)]
pub struct Sessions(Arc<Inner>);

struct Inner {
    table: Mutex<Table>,
    known_ids: KnownIds,
}

#[derive(Default)]
struct Table {
    sessions: HashMap<String, Session>,
    waiting_calls: usize,
    /// Of all states together.
    bytes: usize,
}

struct Session {
    state: Option<Arc<SessionState>>,
    turns: Slots,
    /// Those that run or wait.
    calls: usize,
    last_used: Instant,
}

/// A call's place in its session's order. Dropping it lets the next call go.
pub struct SessionTurn {
    sessions: Sessions,
    id: String,
    slot: Slot,
}

impl Sessions {
    pub fn new(state: &Path) -> Self {
        Self(Arc::new(Inner {
            table: Mutex::default(),
            known_ids: KnownIds::new(state),
        }))
    }

    pub fn join(&self, id: &str) -> Result<SessionTurn, Error> {
        let mut table = self.0.table.lock();
        let is_crowded = table.waiting_calls >= CROWDED;
        let session = table
            .sessions
            .entry(id.to_owned())
            .or_insert_with(|| Session {
                state: None,
                turns: Slots::new(ONE_AT_A_TIME),
                calls: 0,
                last_used: Instant::now(),
            });
        let waiting = session.calls.saturating_sub(1);
        if is_crowded && waiting >= CROWDED_QUEUE {
            return Err(Reason::QueueFull.because(format!(
                "{waiting} calls already wait on this session_id, and {CROWDED} on all together."
            )));
        }
        let slot = session.turns.enter().map_err(|_| {
            Reason::QueueFull.because(format!("{waiting} calls already wait on this session_id."))
        })?;
        session.calls += 1;
        if session.calls > 1 {
            table.waiting_calls += 1;
        }
        Ok(SessionTurn {
            sessions: self.clone(),
            id: id.to_owned(),
            slot,
        })
    }

    pub fn state_of(&self, id: &str) -> Arc<SessionState> {
        self.0.table.lock().state_of(id).unwrap_or_default()
    }

    pub fn expire(&self, now: Instant) {
        let mut table = self.0.table.lock();
        let expired: Vec<_> = table
            .idle()
            .filter(|(_, session)| now.duration_since(session.last_used) >= IDLE_LIFE)
            .map(|(id, _)| id.clone())
            .collect();
        for id in expired {
            table.forget(&id);
        }
    }
}

impl Table {
    fn state_of(&self, id: &str) -> Option<Arc<SessionState>> {
        self.sessions.get(id)?.state.clone()
    }

    fn idle(&self) -> impl Iterator<Item = (&String, &Session)> {
        let sessions = self.sessions.iter();
        sessions.filter(|(_, session)| session.calls == 0)
    }

    fn set_state(&mut self, id: &str, state: Option<SessionState>) {
        let Some(session) = self.sessions.get_mut(id) else {
            return;
        };
        self.bytes -= session.state.as_ref().map_or(0, |old| old.size());
        self.bytes += state.as_ref().map_or(0, SessionState::size);
        session.state = state.map(Arc::new);
    }

    fn forget(&mut self, id: &str) {
        self.set_state(id, None);
        self.sessions.remove(id);
    }

    /// Forgets those that have been idle longest. The others are bounded by their calls.
    fn make_room(&mut self) {
        while self.sessions.len() > MAX_SESSIONS || self.bytes > MAX_BYTES {
            let Some((id, _)) = self.idle().min_by_key(|(_, session)| session.last_used) else {
                return;
            };
            self.forget(&id.clone());
        }
    }
}

impl SessionTurn {
    pub fn is_waiting(&self) -> bool {
        self.slot.had_to_queue()
    }

    /// Waits for the earlier calls, and returns the state that they left.
    pub async fn wait(&mut self) -> Arc<SessionState> {
        self.slot.granted().await;
        self.sessions.state_of(&self.id)
    }

    fn state(&self) -> Option<Arc<SessionState>> {
        self.sessions.0.table.lock().state_of(&self.id)
    }

    fn set_state(&self, state: SessionState) {
        let mut table = self.sessions.0.table.lock();
        table.set_state(&self.id, Some(state));
        table.make_room();
    }

    /// This waits for the disk.
    pub fn note_if_lost(&self) -> Option<String> {
        let is_lost = self.state().is_none() && self.sessions.0.known_ids.contains(&self.id);
        is_lost.then(|| {
            "This session started afresh. Its earlier directory and variables were lost when the \
             server restarted, or when it had been idle too long."
                .to_owned()
        })
    }

    /// Explains that the session's directory can no longer be used. This call is still refused: run
    /// in another folder than the caller believes, a command can do harm.
    pub fn lose_directory(&self, error: &Error) -> Error {
        let state = self.state().unwrap_or_default();
        self.set_state(SessionState {
            directory: None,
            variables: state.variables.clone(),
        });
        error.reason.because(format!(
            "{error} That was the session's directory; it is now back in the workspace."
        ))
    }

    /// Takes on what a command has changed, and returns notes about what could not be kept. This
    /// waits for the disk.
    pub fn advance(self, ran: &Ran<'_>) -> Vec<String> {
        let earlier = self.state().unwrap_or_else(|| {
            self.sessions.0.known_ids.insert(&self.id);
            Arc::default()
        });
        let (state, notes) = match state_after(&earlier, ran) {
            Ok(advanced) => advanced,
            Err(cause) => (SessionState::clone(&earlier), vec![cause.to_string()]),
        };
        self.set_state(state);
        notes
    }

    /// The next call starts afresh, and is told of no loss. This waits for the disk.
    pub fn close(self) {
        self.sessions.0.table.lock().set_state(&self.id, None);
        self.sessions.0.known_ids.remove(&self.id);
    }
}

impl Drop for SessionTurn {
    fn drop(&mut self) {
        let mut table = self.sessions.0.table.lock();
        let Some(session) = table.sessions.get_mut(&self.id) else {
            return;
        };
        session.calls -= 1;
        session.last_used = Instant::now();
        if session.calls > 0 {
            table.waiting_calls -= 1;
        } else if session.state.is_none() {
            table.sessions.remove(&self.id);
        }
    }
}

/// A command that has run in a session.
pub struct Ran<'a> {
    pub profile: &'a Profile,
    pub directory: &'a str,
    pub environment: &'a Environment,
    pub exit: &'a Exit,
    /// `None` if no shell could have changed anything.
    pub shell_state: Option<&'a StateCapture>,
}

fn state_after(
    earlier: &SessionState,
    ran: &Ran<'_>,
) -> Result<(SessionState, Vec<String>), Unavailable> {
    let mut state = earlier.clone();
    state.directory = Some(ran.directory.to_owned());
    let mut notes = Vec::new();
    let Some(capture) = ran.shell_state else {
        return Ok((state, notes));
    };
    let shell = capture.read()?;
    if ran.exit.outcome != Outcome::Exited {
        return Err(Unavailable::NotWritten);
    }
    match directory::resolve(Some(&shell.directory), &ran.profile.roots) {
        Ok(directory) => state.directory = Some(directory),
        Err(error) => notes.push(format!("The session stays in {}. {error}", ran.directory)),
    }
    notes.extend(state.take_variables(&shell, ran.environment, ran.profile)?);
    Ok((state, notes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn use_once(sessions: &Sessions, id: &str, directory_bytes: usize) {
        sessions.0.known_ids.insert(id);
        sessions.join(id).unwrap().set_state(SessionState {
            directory: Some("d".repeat(directory_bytes)),
            ..SessionState::default()
        });
    }

    fn is_lost(sessions: &Sessions, id: &str) -> bool {
        sessions.join(id).unwrap().note_if_lost().is_some()
    }

    #[test]
    fn a_full_table_forgets_the_longest_idle_session_and_never_a_busy_one() {
        let state = tempfile::tempdir().unwrap();
        let sessions = Sessions::new(state.path());
        use_once(&sessions, "busy", 1);
        let _busy = sessions.join("busy").unwrap();
        for number in 0..MAX_SESSIONS {
            use_once(&sessions, &number.to_string(), 1);
        }
        let lost = ["busy", "0", "1", "never used"].map(|id| is_lost(&sessions, id));
        assert_eq!(lost, [false, true, false, false]);

        sessions.expire(Instant::now() + IDLE_LIFE);
        assert!(is_lost(&sessions, "1"));
        let table = sessions.0.table.lock();
        assert_eq!(Vec::from_iter(table.sessions.keys()), ["busy"]);
        assert_eq!((table.bytes, table.waiting_calls), (1, 0));
    }

    #[test]
    fn the_states_together_are_bounded_in_bytes() {
        let state = tempfile::tempdir().unwrap();
        let sessions = Sessions::new(state.path());
        for id in ["first", "second", "third"] {
            use_once(&sessions, id, MAX_BYTES / 2);
        }
        let lost = ["first", "second", "third"].map(|id| is_lost(&sessions, id));
        assert_eq!(lost, [true, false, false]);
    }

    #[test]
    fn in_a_crowd_only_sessions_with_a_backlog_are_refused() {
        let state = tempfile::tempdir().unwrap();
        let sessions = Sessions::new(state.path());
        let fill = |id: &str| Vec::from_iter(std::iter::from_fn(|| sessions.join(id).ok()));
        let crowd = Vec::from_iter((0..16).map(|number| fill(&number.to_string())));
        assert!(crowd.iter().all(|calls| calls.len() == 65));
        assert_eq!(fill("another").len(), 1 + CROWDED_QUEUE);
        drop(crowd);
        assert_eq!(fill("another").len(), 65);
        assert!(sessions.0.table.lock().sessions.is_empty());
    }
}
