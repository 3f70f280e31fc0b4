//! One command that outlives its call: its output on disk, its input, and its result.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    input::JobInput,
    reading::{Cursor, Portion, Reading},
};
use crate::{
    blocking::on_disk,
    error::Error,
    output::{Spool, SpoolSpace, Stream},
    policy::Policy,
    spawn::input_closed,
    workspace::{execution::Execution, request::Format, result::Completed, shared::Shared},
};

pub struct Job {
    pub execution: Arc<Execution>,
    pub format: Format,
    pub created: Instant,
    /// Locked while the disk works, so never on a thread that serves calls.
    spools: Mutex<[Spool; 2]>,
    /// Where the output ends. It also announces the result.
    end: watch::Sender<Cursor>,
    result: OnceLock<Arc<Completed>>,
    /// Locked while a write is analysed, which keeps writes in their order.
    input: tokio::sync::Mutex<Option<JobInput>>,
}

impl Job {
    pub(super) fn new(
        execution: Arc<Execution>,
        format: Format,
        input: Option<JobInput>,
        space: &Arc<SpoolSpace>,
    ) -> Self {
        Self {
            execution,
            format,
            created: Instant::now(),
            spools: Mutex::new([Spool::new(space.clone()), Spool::new(space.clone())]),
            end: watch::Sender::default(),
            result: OnceLock::new(),
            input: input.into(),
        }
    }

    pub fn result(&self) -> Option<Arc<Completed>> {
        self.result.get().cloned()
    }

    /// Waits until a read from `cursor` has something to tell.
    pub async fn until_news(&self, cursor: Cursor) {
        let mut end = self.end.subscribe();
        loop {
            let has_grown = *end.borrow_and_update() != cursor;
            // What is new may be only the start of a character, which a read holds back.
            let peek = || self.read(cursor, Portion::Next(0));
            let is_held_back = |reading: Reading| reading.cursor == cursor;
            if self.result.get().is_some()
                || (has_grown && !on_disk(peek).await.is_ok_and(is_held_back))
            {
                return;
            }
            _ = end.changed().await;
        }
    }

    /// The most bytes that a read would return now.
    pub fn readable_bytes(&self, cursor: Cursor, portion: Portion) -> usize {
        portion.bytes_between(cursor, *self.end.borrow(), self.format)
    }

    /// This waits for the disk.
    pub fn read(&self, cursor: Cursor, portion: Portion) -> Result<Reading, Error> {
        // The result first: once there is one, the spools have all the output.
        let result = self.result();
        Reading::take(
            &mut self.spools.lock(),
            result,
            self.format,
            cursor,
            portion,
        )
    }

    pub async fn write(
        &self,
        bytes: Bytes,
        close: bool,
        policy: &Policy,
        shared: &Shared,
    ) -> Result<(), Error> {
        let mut input = self.input.lock().await;
        match &mut *input {
            Some(open) => open.write(bytes, close, policy, shared).await?,
            None if bytes.is_empty() => {}
            None => return Err(input_closed()),
        }
        if close {
            *input = None;
        }
        Ok(())
    }

    pub async fn close_input(&self) {
        *self.input.lock().await = None;
    }

    pub(super) fn append(&self, stream: Stream, bytes: &[u8]) {
        let mut spools = self.spools.lock();
        spools[stream as usize].append(bytes);
        self.end.send_replace(Cursor::at_end_of(&spools));
    }

    /// Returns how many bytes of output it has on disk.
    pub(super) fn end(&self, result: Arc<Completed>) -> u64 {
        self.result.get_or_init(|| result);
        self.end.send_modify(|_| {});
        self.spools.lock().iter().map(Spool::stored_bytes).sum()
    }

    pub(super) fn discard_output(&self) {
        for spool in self.spools.lock().iter_mut() {
            spool.discard();
        }
    }
}
