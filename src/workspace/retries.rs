//! Makes a `request_id` run at most once. An id is never forgotten within its window: when room
//! runs out, old output goes first, and then new ids are refused.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    execution::{Answer, Execution, Ticket},
    request::Request,
    result::{Completed, Output},
};
use crate::{
    error::{Error, Reason},
    text::shorten,
};

/// Counted from the command's end.
const WINDOW: Duration = Duration::from_secs(600);
const MAX_IDS: usize = 100_000;
const MAX_STORED_BYTES: usize = 64 << 20;
/// Of the command and the directory, in a result that has lost its output.
const SHORTENED_BYTES: usize = 128;

pub struct Retries {
    max_ids: usize,
    max_bytes: usize,
    hasher: RandomState,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    entries: HashMap<String, Entry>,
    /// Oldest first. The first `without_output` have had their output dropped.
    ended: VecDeque<(Instant, String)>,
    without_output: usize,
    stored_bytes: usize,
}

struct Entry {
    /// A hash of the request.
    fingerprint: u64,
    state: State,
}

enum State {
    Running(Arc<Execution>),
    Ended(Arc<Completed>),
}

impl Default for Retries {
    fn default() -> Self {
        Self {
            max_ids: MAX_IDS,
            max_bytes: MAX_STORED_BYTES,
            hasher: RandomState::new(),
            table: Mutex::default(),
        }
    }
}

impl Retries {
    /// Returns the earlier run of this id. If there is none, `execution` becomes that.
    pub fn claim(
        &self,
        id: &str,
        request: &Request,
        execution: &Arc<Execution>,
    ) -> Result<Option<Ticket>, Error> {
        let fingerprint = self.hasher.hash_one((request, execution.is_job()));
        let mut table = self.table.lock();
        if let Some(earlier) = table.entries.get(id) {
            if earlier.fingerprint != fingerprint {
                return Err(Reason::RequestIdReused.because(format!(
                    "request_id {id:?} was used for a different request."
                )));
            }
            return Ok(Some(earlier.state.join()));
        }
        if table.entries.len() >= self.max_ids {
            return Err(Reason::TableFull.because(format!(
                "The server holds {} request ids, its limit. Each is kept for {} seconds.",
                self.max_ids,
                WINDOW.as_secs()
            )));
        }
        let state = State::Running(execution.clone());
        table
            .entries
            .insert(id.to_owned(), Entry { fingerprint, state });
        Ok(None)
    }

    /// After a refusal the id is free again, since nothing ran.
    pub fn settle(&self, id: &str, answer: &Answer) {
        let mut table = self.table.lock();
        let Ok(completed) = answer else {
            table.entries.remove(id);
            return;
        };
        if let Some(entry) = table.entries.get_mut(id) {
            entry.state = State::Ended(completed.clone());
            table.ended.push_back((Instant::now(), id.to_owned()));
            table.stored_bytes += completed.size();
        }
        while table.stored_bytes > self.max_bytes {
            table.drop_oldest_output();
        }
    }

    pub fn expire(&self, now: Instant) {
        let mut table = self.table.lock();
        let expired = table
            .ended
            .partition_point(|(at, _)| now.duration_since(*at) >= WINDOW);
        while table.without_output < expired {
            table.drop_oldest_output();
        }
        table.without_output -= expired;
        let Table { entries, ended, .. } = &mut *table;
        for (_, id) in ended.drain(..expired) {
            entries.remove(&id);
        }
    }
}

impl State {
    fn join(&self) -> Ticket {
        match self {
            Self::Running(earlier) => {
                // The first caller's connection may be dead but still open, and its stream would
                // hold the command up.
                earlier.cut_stream();
                Ticket::repeat(earlier)
            }
            Self::Ended(completed) => Ticket::repeat_of_ended(completed),
        }
    }
}

impl Table {
    /// There must be an ended entry that still has its output.
    fn drop_oldest_output(&mut self) {
        let (_, id) = &self.ended[self.without_output];
        self.without_output += 1;
        let state = self.entries.get_mut(id).map(|entry| &mut entry.state);
        let Some(State::Ended(completed)) = state else {
            return;
        };
        self.stored_bytes -= completed.size();
        let completed = Arc::make_mut(completed);
        completed.command = shorten(&completed.command, SHORTENED_BYTES).into_owned();
        completed.directory = shorten(&completed.directory, SHORTENED_BYTES).into_owned();
        completed.notes = Vec::new();
        if completed.output.size() > 0 {
            completed.output = Output::Dropped;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::{caller::Caller, output::Captured, policy::Invocation, workspace::execution::Mode};

    fn claim(retries: &Retries, id: &str) -> Result<Option<Ticket>, Error> {
        let request = Request::new(Invocation::Line("true".to_owned()));
        let (execution, _) =
            Execution::new(String::new(), &request, Caller::local("test"), &Mode::Job);
        retries.claim(id, &request, &execution)
    }

    fn run(retries: &Retries, id: &str) {
        assert!(claim(retries, id).unwrap().is_none());
        let stream = Captured {
            content: "12345".to_owned(),
            ..Captured::default()
        };
        retries.settle(
            id,
            &Ok(Arc::new(Completed {
                output: Output::Text([stream.clone(), stream]),
                ..Completed::default()
            })),
        );
    }

    #[test]
    fn output_goes_before_ids_do_and_ids_go_only_with_time() {
        let retries = Retries {
            max_ids: 2,
            max_bytes: 15,
            ..Retries::default()
        };
        run(&retries, "old");
        run(&retries, "new");
        let stored = |id| {
            claim(&retries, id)
                .unwrap()
                .unwrap()
                .answer()
                .now_or_never()
                .unwrap()
                .unwrap()
        };
        assert!(matches!(stored("old").output, Output::Dropped));
        assert_eq!(stored("new").output.contents(), [b"12345"; 2]);
        assert_eq!(
            claim(&retries, "third").err().unwrap().reason,
            Reason::TableFull
        );

        retries.expire(Instant::now() + WINDOW);
        assert_eq!(retries.table.lock().stored_bytes, 0);
        run(&retries, "old");
    }
}
