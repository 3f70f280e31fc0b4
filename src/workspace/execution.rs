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
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::{request::Request, result::Completed};
use crate::{
    caller::{Caller, until},
    command::Control,
    error::{Error, Reason},
    output::{FeedCutter, FeedWriter},
    records::{CommandRecord, listed, listed_names},
    slots::Slot,
};

pub type Controls = mpsc::UnboundedReceiver<Control>;
pub type Answer = Result<Arc<Completed>, Error>;

/// How a command's caller gets its output.
pub enum Mode {
    /// In the result. The worker's slot is sent along, and is free only when the caller has taken
    /// the result. So results cannot pile up faster than they are encoded.
    Call(oneshot::Sender<Slot>),
    /// As it is written.
    Stream(FeedWriter),
    /// By later calls.
    Job,
}

#[derive(Default)]
struct Progress {
    /// Set only for a stream or a job.
    has_started: bool,
    answer: Option<Answer>,
    /// With `keep_background`, this comes after the answer.
    is_finished: bool,
}

pub struct Execution {
    pub record: CommandRecord,
    pub caller: Caller,
    pub has_terminal: bool,
    /// When it left the queue.
    pub started: OnceLock<Instant>,
    feed: Option<FeedCutter>,
    is_job: AtomicBool,
    controls: mpsc::UnboundedSender<Control>,
    progress: watch::Sender<Progress>,
}

impl Execution {
    /// The request may be past any limit, since its refusal is recorded too.
    pub(super) fn new(
        id: String,
        request: &Request,
        caller: Caller,
        mode: &Mode,
    ) -> (Arc<Self>, Controls) {
        let is_job = matches!(mode, Mode::Job);
        let record = CommandRecord {
            directory: request.working_directory.as_deref().map(listed),
            variables: listed_names(request.env.keys()),
            stdin_bytes: request.stdin.as_ref().map(|stdin| stdin.len()),
            request_id: request.request_id.as_deref().map(listed),
            session_id: request.session_id.as_deref().map(listed),
            job: is_job,
            ..CommandRecord::new(id, &request.invocation.text())
        };
        let feed = match mode {
            Mode::Stream(feed) => Some(feed.cutter()),
            Mode::Call(_) | Mode::Job => None,
        };
        let (controls, receiver) = mpsc::unbounded_channel();
        let execution = Self {
            record,
            caller,
            has_terminal: request.terminal.is_some(),
            started: OnceLock::new(),
            feed,
            is_job: is_job.into(),
            controls,
            progress: watch::Sender::default(),
        };
        (Arc::new(execution), receiver)
    }

    pub fn id(&self) -> &str {
        &self.record.id
    }

    /// Shortened if it is long.
    pub fn command(&self) -> &str {
        &self.record.command
    }

    pub fn is_job(&self) -> bool {
        self.is_job.load(Relaxed)
    }

    pub(super) fn become_job(&self) {
        self.is_job.store(true, Relaxed);
    }

    /// Does nothing once the command has ended.
    pub(super) fn control(&self, control: Control) {
        _ = self.controls.send(control);
    }

    /// Ends its stream, if it has one, and lets the command go on.
    pub(super) fn cut_stream(&self) {
        if let Some(feed) = &self.feed {
            feed.cut();
        }
    }

    pub(super) fn announce_start(&self) {
        self.progress
            .send_modify(|progress| progress.has_started = true);
    }

    pub(super) fn is_answered(&self) -> bool {
        self.progress.borrow().answer.is_some()
    }

    pub(super) fn answer(&self, answer: Answer) {
        self.progress
            .send_modify(|progress| progress.answer = Some(answer));
    }

    /// Leaves nobody waiting, even if the command's task has panicked before it could answer.
    pub(super) fn finish(&self) {
        self.progress.send_modify(|progress| {
            progress.answer.get_or_insert_with(|| Err(task_failed()));
            progress.is_finished = true;
        });
    }

    /// Returns when no process of it is left.
    pub(super) async fn finished(&self) {
        let mut progress = self.progress.subscribe();
        _ = progress.wait_for(|progress| progress.is_finished).await;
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
    /// See [`Mode::Call`].
    pub(super) worker_slot: Option<oneshot::Receiver<Slot>>,
}

impl Ticket {
    /// Dropping it stops the command, unless that has a `request_id`.
    pub(super) fn first(execution: &Execution) -> Self {
        let outlives_caller = execution.record.request_id.is_some();
        let mut ticket = Self::repeat(execution);
        ticket.is_repeat = false;
        if !outlives_caller {
            ticket.stop_on_drop = Some(execution.controls.clone());
        }
        ticket
    }

    pub(super) fn repeat(execution: &Execution) -> Self {
        Self::watching(execution.id(), execution.progress.subscribe())
    }

    pub(super) fn repeat_of_ended(completed: &Arc<Completed>) -> Self {
        let (_, progress) = watch::channel(Progress {
            has_started: true,
            answer: Some(Ok(completed.clone())),
            is_finished: true,
        });
        Self::watching(&completed.id, progress)
    }

    fn watching(id: &str, progress: watch::Receiver<Progress>) -> Self {
        Self {
            id: id.to_owned(),
            is_repeat: true,
            progress,
            stop_on_drop: None,
            give_up: None,
            worker_slot: None,
        }
    }

    /// From here on, the command survives this ticket.
    pub(super) fn let_go(&mut self) {
        self.stop_on_drop = None;
    }

    /// Cancel-safe.
    pub async fn started(&mut self) -> Result<(), Error> {
        let has_news = |progress: &Progress| progress.has_started || progress.answer.is_some();
        match self.wait_for(has_news).await? {
            Some(Err(refusal)) => Err(refusal),
            Some(Ok(_)) | None => Ok(()),
        }
    }

    /// Cancel-safe.
    pub async fn answer(&mut self) -> Answer {
        let answer = self.wait_for(|progress| progress.answer.is_some()).await?;
        let completed = answer.ok_or_else(task_failed)??;
        self.let_go();
        Ok(completed)
    }

    /// Returns the answer, if there is one by then.
    async fn wait_for(
        &mut self,
        is_reached: impl FnMut(&Progress) -> bool,
    ) -> Result<Option<Answer>, Error> {
        tokio::select! {
            biased;
            reached = self.progress.wait_for(is_reached) => {
                Ok(reached.map_err(|_| task_failed())?.answer.clone())
            }
            () = until(self.give_up) => Err(Reason::StillRunning.because(
                "The deadline is near and the command goes on. \
                 Repeat the request to collect its result.",
            )),
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Some(controls) = &self.stop_on_drop {
            _ = controls.send(Control::Stop);
        }
    }
}

fn task_failed() -> Error {
    Reason::Internal.because("The server failed while it handled this command, which may have run.")
}

/// Every execution that has not finished.
#[derive(Default)]
pub struct Registry {
    executions: Mutex<HashMap<String, Arc<Execution>>>,
    emptied: Notify,
}

impl Registry {
    pub fn insert(&self, execution: Arc<Execution>) {
        let id = execution.id().to_owned();
        self.executions.lock().insert(id, execution);
    }

    pub fn remove(&self, id: &str) {
        let mut executions = self.executions.lock();
        executions.remove(id);
        if executions.is_empty() {
            self.emptied.notify_waiters();
        }
    }

    pub fn get(&self, id: &str) -> Option<Arc<Execution>> {
        self.executions.lock().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Execution>> {
        self.executions.lock().values().cloned().collect()
    }

    pub async fn until_empty(&self) {
        let emptied = self.emptied.notified();
        if !self.executions.lock().is_empty() {
            emptied.await;
        }
    }
}
