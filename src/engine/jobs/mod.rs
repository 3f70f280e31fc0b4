//! Commands that outlive their call: their output on disk, their input, and the table that holds them.

mod reading;

use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use reading::Cursor;
pub use reading::{Portion, Reading};
use tokio::sync::Notify;

use super::{
    admit::interactive_shell_refusal, error::Error, execution::Execution, request::Format,
    result::Completed,
};
use crate::{
    command::MIB,
    output::{Budget, Spool, Stream},
    policy::{Policy, ShellInput},
    spawn::{InputError, InputWriter},
};

const SPOOL_GUARANTEE: u64 = MIB;
const SPOOL_PER_STREAM: u64 = 128 * MIB;
const SPOOL_TOTAL: u64 = 1024 * MIB;
const ENDED_LIFE: Duration = Duration::from_secs(3600);
const MAX_ENDED: usize = 1024;

pub struct JobInput {
    pub writer: InputWriter,
    /// For a job that is a shell: the guard on what is typed, and the directory that it started in.
    pub shell: Option<(ShellInput, String)>,
}

pub struct Job {
    pub execution: Arc<Execution>,
    pub format: Format,
    pub created: Instant,
    output: Mutex<([Spool; 2], Option<Arc<Completed>>)>,
    changed: Notify,
    input: Mutex<Option<JobInput>>,
}

impl Job {
    pub fn result(&self) -> Option<Arc<Completed>> {
        self.output.lock().1.clone()
    }

    /// Waits until there is something to tell, or until `stop_waiting`.
    pub async fn read(
        &self,
        cursor: Cursor,
        portion: Portion,
        stop_waiting: impl Future,
    ) -> Result<Reading, Error> {
        let mut stop_waiting = std::pin::pin!(stop_waiting);
        loop {
            let changed = self.changed.notified();
            let reading = self.read_now(cursor, portion)?;
            if reading.cursor != cursor || reading.result.is_some() {
                return Ok(reading);
            }
            tokio::select! {
                biased;
                () = changed => {}
                _ = &mut stop_waiting => return Ok(reading),
            }
        }
    }

    fn read_now(&self, cursor: Cursor, portion: Portion) -> Result<Reading, Error> {
        let (spools, result) = &mut *self.output.lock();
        Reading::take(spools, result.as_ref(), self.format, cursor, portion)
    }

    pub(super) fn write(&self, bytes: Bytes, close: bool, policy: &Policy) -> Result<(), Error> {
        let mut input = self.input.lock();
        let Some(JobInput { writer, shell }) = &mut *input else {
            return if bytes.is_empty() {
                Ok(())
            } else {
                Err(InputError::Closed.into())
            };
        };
        writer.write(bytes, |text| match shell {
            Some(_) if policy.is_restrictive() && !text.is_empty() => {
                Err(interactive_shell_refusal())
            }
            // At the end of its input, a shell runs a last line that has no line break.
            Some((guard, directory)) if close => {
                let mut trial = guard.clone();
                Ok(trial
                    .check_write(policy, directory, text)
                    .and_then(|()| trial.check_close(policy, directory))?)
            }
            Some((guard, directory)) => Ok(guard.check_write(policy, directory, text)?),
            None => Ok(()),
        })?;
        input.take_if(|_| close);
        Ok(())
    }
}

pub struct Jobs {
    budget: Arc<Budget>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    jobs: HashMap<String, Arc<Job>>,
    ended: VecDeque<(Instant, Arc<Job>)>,
}

impl Jobs {
    /// `open_files` is the server's limit on descriptors, of which old output may take a quarter.
    pub fn new(folder: PathBuf, open_files: Option<u64>) -> Self {
        let files = open_files.map_or(u64::MAX, |limit| limit / 4);
        Self {
            budget: Budget::new(
                folder,
                SPOOL_GUARANTEE,
                SPOOL_PER_STREAM,
                SPOOL_TOTAL,
                files,
            ),
            table: Mutex::default(),
        }
    }

    pub(super) fn add(
        &self,
        execution: Arc<Execution>,
        format: Format,
        input: Option<JobInput>,
    ) -> Arc<Job> {
        let output = Mutex::new(([(); 2].map(|()| Spool::new(self.budget.clone())), None));
        let (created, changed) = (Instant::now(), Notify::new());
        let job = Arc::new(Job {
            execution,
            format,
            created,
            output,
            changed,
            input: Mutex::new(input),
        });
        self.table
            .lock()
            .jobs
            .insert(job.execution.id.clone(), job.clone());
        job
    }

    pub(super) fn append(&self, job: &Job, stream: Stream, bytes: &[u8]) {
        if self.budget.is_tight() {
            let table = self.table.lock();
            let oldest_first = table.ended.iter().take_while(|_| self.budget.is_tight());
            oldest_first
                .for_each(|(_, old)| old.output.lock().0.iter_mut().for_each(Spool::discard));
        }
        job.output.lock().0[stream as usize].append(bytes);
        job.changed.notify_waiters();
    }

    pub(super) fn end(&self, job: Arc<Job>, result: Arc<Completed>) {
        job.input.lock().take();
        job.output.lock().1 = Some(result);
        job.changed.notify_waiters();
        self.table.lock().ended.push_back((Instant::now(), job));
        self.expire(Instant::now());
    }

    pub fn get(&self, id: &str) -> Option<Arc<Job>> {
        self.table.lock().jobs.get(id).cloned()
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<Arc<Job>> {
        let mut jobs: Vec<_> = self.table.lock().jobs.values().cloned().collect();
        jobs.sort_by_key(|job| job.created);
        jobs
    }

    pub fn expire(&self, now: Instant) {
        let Table { jobs, ended } = &mut *self.table.lock();
        let excess = ended.len().saturating_sub(MAX_ENDED);
        let too_old = ended.partition_point(|(at, _)| now.duration_since(*at) >= ENDED_LIFE);
        ended
            .drain(..excess.max(too_old))
            .for_each(|(_, job)| _ = jobs.remove(&job.execution.id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::{Caller, Request},
        policy::Invocation,
    };

    #[test]
    fn only_ended_jobs_expire_by_age_or_by_number() {
        let jobs = Jobs::new(std::env::temp_dir(), None);
        let add = |id: String| {
            let request = Request::new(Invocation::Line("true".to_owned()));
            jobs.add(
                Execution::new(id, &request, Caller::local("test"), true).0,
                Format::Text,
                None,
            )
        };
        add("running".to_owned());
        (0..=MAX_ENDED).for_each(|number| jobs.end(add(number.to_string()), Arc::default()));
        assert!(jobs.get("0").is_none() && jobs.get("1").is_some());

        jobs.expire(Instant::now() + ENDED_LIFE);
        assert_eq!(
            jobs.list()
                .iter()
                .map(|job| &job.execution.id)
                .collect::<Vec<_>>(),
            ["running"]
        );
    }
}
