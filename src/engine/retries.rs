//! Makes a `request_id` run at most once. An id is never forgotten within its window: when room runs out, old output
//! goes first, and then new ids are refused.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    error::{Error, Reason},
    execution::{Answer, Execution, Ticket},
    request::Request,
    result::{Completed, Output},
};
use crate::output::shorten;

/// Counted from the command's end.
const WINDOW: Duration = Duration::from_secs(600);
const MAX_IDS: usize = 100_000;
const MAX_STORED_BYTES: usize = 64 << 20;
const COMMAND_BYTES_ONCE_DROPPED: usize = 128;

pub struct Retries {
    max_ids: usize,
    max_bytes: usize,
    hasher: RandomState,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    entries: HashMap<String, (u64, State)>,
    /// Oldest first. The first `without_output` have had their output dropped.
    ended: VecDeque<(Instant, String)>,
    without_output: usize,
    stored_bytes: usize,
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

fn weight(completed: &Completed) -> usize {
    completed.command.len()
        + completed
            .output
            .contents()
            .iter()
            .map(|it| it.len())
            .sum::<usize>()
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
        match table.entries.get(id) {
            Some((earlier, _)) if *earlier != fingerprint => Err(Reason::RequestIdReused.because(
                format!("request_id {id:?} was used for a different request."),
            )),
            Some((_, State::Running(earlier))) => {
                // The first caller's connection may be dead but still open, and its stream would hold the command up.
                earlier.feed.get().inspect(|feed| feed.cut());
                Ok(Some(Ticket::new(earlier, true, false)))
            }
            Some((_, State::Ended(completed))) => Ok(Some(Ticket::stored(completed.clone()))),
            None if table.entries.len() >= self.max_ids => Err(Reason::TableFull.because(format!(
                "The server holds {} request ids, its limit. Each is kept for {} seconds.",
                self.max_ids,
                WINDOW.as_secs()
            ))),
            None => {
                table.entries.insert(
                    id.to_owned(),
                    (fingerprint, State::Running(execution.clone())),
                );
                Ok(None)
            }
        }
    }

    /// After a refusal the id is free again, since nothing ran.
    pub fn settle(&self, id: &str, answer: &Answer) {
        let table = &mut *self.table.lock();
        let (Ok(completed), Some((_, state))) = (answer, table.entries.get_mut(id)) else {
            table.entries.remove(id);
            return;
        };
        *state = State::Ended(completed.clone());
        table.ended.push_back((Instant::now(), id.to_owned()));
        table.stored_bytes += weight(completed);
        while table.stored_bytes > self.max_bytes && table.drop_oldest_output() {}
    }

    pub fn expire(&self, now: Instant) {
        let table = &mut *self.table.lock();
        while table
            .ended
            .front()
            .is_some_and(|(ended, _)| now.duration_since(*ended) >= WINDOW)
        {
            if table.without_output == 0 {
                table.drop_oldest_output();
            }
            table.without_output -= 1;
            table
                .ended
                .pop_front()
                .map(|(_, id)| table.entries.remove(&id));
        }
    }
}

impl Table {
    fn drop_oldest_output(&mut self) -> bool {
        let Some((_, id)) = self.ended.get(self.without_output) else {
            return false;
        };
        self.without_output += 1;
        if let Some((_, State::Ended(completed))) = self.entries.get_mut(id) {
            self.stored_bytes -= weight(completed);
            let completed = Arc::make_mut(completed);
            completed.command =
                shorten(&completed.command, COMMAND_BYTES_ONCE_DROPPED).into_owned();
            if completed.output.contents().iter().any(|it| !it.is_empty()) {
                completed.output = Output::Dropped;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::{engine::Caller, output::Captured, policy::Invocation};

    fn claim(retries: &Retries, id: &str) -> Result<Option<Ticket>, Error> {
        let request = Request::new(Invocation::Line("true".to_owned()));
        let (execution, _) = Execution::new(String::new(), &request, Caller::local("test"), false);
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
