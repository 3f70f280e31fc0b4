//! A command from its arrival to its end, as everyone but its own task sees it.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};

use super::{
    error::{Error, Reason},
    request::{Caller, Request},
    result::Completed,
};
use crate::{
    command::Control,
    output::{FeedCutter, shorten},
};

/// With both streams full, a result must still fit a client's usual message limit.
const MAX_ECHOED_BYTES: usize = 16 << 10;

pub type Controls = mpsc::UnboundedReceiver<Control>;
pub type Answer = Result<Arc<Completed>, Error>;

#[derive(Default)]
pub struct Progress {
    /// Set only for a stream or a job.
    pub announced: bool,
    pub answer: Option<Answer>,
    /// With `keep_background`, this comes after the answer.
    pub finished: bool,
}

pub struct Execution {
    pub id: String,
    /// Shortened if it is long.
    pub command: String,
    pub caller: Caller,
    pub has_terminal: bool,
    /// When it left the queue.
    pub started: OnceLock<Instant>,
    pub(super) feed: OnceLock<FeedCutter>,
    pub(super) is_job: AtomicBool,
    pub(super) controls: mpsc::UnboundedSender<Control>,
    pub(super) progress: watch::Sender<Progress>,
}

impl Execution {
    pub(super) fn new(
        id: String,
        request: &Request,
        caller: Caller,
        is_job: bool,
    ) -> (Arc<Self>, Controls) {
        let (controls, receiver) = mpsc::unbounded_channel();
        let execution = Self {
            id,
            command: shorten(&request.invocation.text(), MAX_ECHOED_BYTES).into_owned(),
            caller,
            has_terminal: request.terminal.is_some(),
            started: OnceLock::new(),
            feed: OnceLock::new(),
            is_job: is_job.into(),
            controls,
            progress: watch::Sender::default(),
        };
        (Arc::new(execution), receiver)
    }

    pub fn is_job(&self) -> bool {
        self.is_job.load(Relaxed)
    }

    /// Does nothing once the command has ended.
    pub fn control(&self, control: Control) {
        _ = self.controls.send(control);
    }

    /// Returns when no process of it is left.
    pub async fn stop(&self) {
        self.control(Control::Stop);
        _ = self
            .progress
            .subscribe()
            .wait_for(|progress| progress.finished)
            .await;
    }
}

/// One caller's hold on an execution.
pub struct Ticket {
    pub id: String,
    /// Whether this is a repeat of a `request_id`.
    pub is_repeat: bool,
    progress: watch::Receiver<Progress>,
    /// For a command that lives only as long as its caller waits.
    stop_on_drop: Option<mpsc::UnboundedSender<Control>>,
    /// For one that goes on: when to tell the caller so.
    pub(super) give_up: Option<tokio::time::Instant>,
}

impl Ticket {
    pub(super) fn new(execution: &Execution, is_repeat: bool, stop_on_drop: bool) -> Self {
        let stop_on_drop = stop_on_drop.then(|| execution.controls.clone());
        Self {
            id: execution.id.clone(),
            is_repeat,
            progress: execution.progress.subscribe(),
            stop_on_drop,
            give_up: None,
        }
    }

    pub(super) fn stored(completed: Arc<Completed>) -> Self {
        let id = completed.id.clone();
        let (_, progress) = watch::channel(Progress {
            announced: true,
            answer: Some(Ok(completed)),
            finished: true,
        });
        Self {
            id,
            is_repeat: true,
            progress,
            stop_on_drop: None,
            give_up: None,
        }
    }

    /// From here on, the command survives this ticket.
    pub(super) fn release(&mut self) {
        self.stop_on_drop = None;
    }

    /// Cancel-safe.
    pub async fn started(&mut self) -> Result<(), Error> {
        self.wait(|progress| match &progress.answer {
            Some(answer) => Some(answer.as_ref().map(drop).map_err(Error::clone)),
            None => progress.announced.then_some(Ok(())),
        })
        .await
    }

    /// Cancel-safe.
    pub async fn answer(&mut self) -> Answer {
        let completed = self.wait(|progress| progress.answer.clone()).await?;
        self.release();
        Ok(completed)
    }

    async fn wait<T>(
        &mut self,
        pick: impl Fn(&Progress) -> Option<Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut picked = None;
        let waiting = self.progress.wait_for(|progress| {
            picked = pick(progress);
            picked.is_some()
        });
        tokio::select! {
            biased;
            _ = waiting => {}
            () = until(self.give_up) => {
                let message = "The deadline is near and the command goes on. Repeat the request to collect its result.";
                return Err(Reason::StillRunning.because(message));
            }
        }
        picked.unwrap_or_else(|| Err(failed_task()))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.stop_on_drop
            .as_ref()
            .inspect(|controls| _ = controls.send(Control::Stop));
    }
}

/// Never ready if there is no such moment.
pub async fn until(moment: Option<tokio::time::Instant>) {
    match moment {
        Some(moment) => tokio::time::sleep_until(moment).await,
        None => std::future::pending().await,
    }
}

pub(super) fn failed_task() -> Error {
    Reason::Internal.because("The server failed while it handled this command, which may have run.")
}

/// Every execution that has not finished.
#[derive(Default)]
pub struct Registry {
    executions: Mutex<HashMap<String, Arc<Execution>>>,
    emptied: Notify,
}

impl Registry {
    pub(super) fn insert(&self, execution: Arc<Execution>) {
        self.executions
            .lock()
            .insert(execution.id.clone(), execution);
    }

    pub(super) fn remove(&self, id: &str) {
        let mut executions = self.executions.lock();
        executions.remove(id);
        if executions.is_empty() {
            self.emptied.notify_waiters();
        }
    }

    pub fn get(&self, id: &str) -> Option<Arc<Execution>> {
        self.executions.lock().get(id).cloned()
    }

    pub(super) fn count(&self) -> usize {
        self.executions.lock().len()
    }

    pub fn all(&self) -> Vec<Arc<Execution>> {
        self.executions.lock().values().cloned().collect()
    }

    pub async fn emptied(&self) {
        let emptied = self.emptied.notified();
        if !self.executions.lock().is_empty() {
            emptied.await;
        }
    }
}
