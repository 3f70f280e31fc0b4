//! The table of jobs, and which ended ones give up their output when space runs out.

mod input;
mod job;
mod reading;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

pub use input::JobInput;
pub use job::Job;
use parking_lot::Mutex;
pub use reading::{Cursor, Portion, Reading};
use tokio::task::block_in_place;

use super::{execution::Execution, request::Format, result::Completed};
use crate::output::{SpoolSpace, Stream};

const ENDED_LIFE: Duration = Duration::from_secs(3600);
const MAX_ENDED: usize = 1024;
/// Ended jobs may always keep this fraction of the space. Dropping that little would help no
/// running job, and would lose output that its caller is about to read.
const ENDED_SHARE: u64 = 16;

pub struct Jobs {
    space: Arc<SpoolSpace>,
    /// Never locked while the disk works.
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    jobs: HashMap<String, Arc<Job>>,
    /// Oldest first.
    ended: VecDeque<Ended>,
}

struct Ended {
    at: Instant,
    job: Arc<Job>,
    stored_bytes: u64,
}

impl Jobs {
    pub fn new(space: Arc<SpoolSpace>) -> Self {
        Self {
            space,
            table: Mutex::default(),
        }
    }

    pub fn add(
        &self,
        execution: &Arc<Execution>,
        format: Format,
        input: Option<JobInput>,
    ) -> Arc<Job> {
        let job = Arc::new(Job::new(execution.clone(), format, input, &self.space));
        let id = execution.id().to_owned();
        self.table.lock().jobs.insert(id, job.clone());
        job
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

    pub fn append(&self, job: &Job, stream: Stream, bytes: &[u8]) {
        // A spawner cannot wait here. A disk that hangs keeps one thread for each job at most.
        block_in_place(|| {
            while let Some(old) = self.next_to_make_way() {
                old.discard_output();
            }
            job.append(stream, bytes);
        });
    }

    /// Any output frees a descriptor, so for those the oldest goes. For bytes, the largest does.
    fn next_to_make_way(&self) -> Option<Arc<Job>> {
        let is_short_of_files = self.space.is_short_of_files();
        if !is_short_of_files && !self.space.is_short_of_bytes() {
            return None;
        }
        let mut table = self.table.lock();
        let ended_bytes: u64 = table.ended.iter().map(|ended| ended.stored_bytes).sum();
        let mut with_output = table
            .ended
            .iter_mut()
            .filter(|ended| ended.stored_bytes > 0);
        let chosen = if is_short_of_files {
            with_output.next()?
        } else if ended_bytes > self.space.total_bytes() / ENDED_SHARE {
            with_output.rev().max_by_key(|ended| ended.stored_bytes)?
        } else {
            return None;
        };
        chosen.stored_bytes = 0;
        Some(chosen.job.clone())
    }

    /// This waits for the disk.
    pub fn end(&self, job: Arc<Job>, result: Arc<Completed>) {
        let stored_bytes = job.end(result);
        let at = Instant::now();
        self.table.lock().ended.push_back(Ended {
            at,
            job,
            stored_bytes,
        });
        self.expire(at);
    }

    pub fn has_expired(&self, now: Instant) -> bool {
        self.table.lock().count_expired(now) > 0
    }

    /// This waits for the disk.
    pub fn expire(&self, now: Instant) {
        let mut table = self.table.lock();
        let count = table.count_expired(now);
        let expired: Vec<_> = table.ended.drain(..count).collect();
        for ended in &expired {
            table.jobs.remove(ended.job.execution.id());
        }
        // Closing a large file takes time.
        drop(table);
        drop(expired);
    }
}

impl Table {
    fn count_expired(&self, now: Instant) -> usize {
        let too_many = self.ended.len().saturating_sub(MAX_ENDED);
        let too_old = self
            .ended
            .partition_point(|ended| now.duration_since(ended.at) >= ENDED_LIFE);
        too_many.max(too_old)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        caller::Caller,
        output::SpoolLimits,
        policy::Invocation,
        workspace::{Request, execution::Mode},
    };

    fn jobs() -> Jobs {
        let limits = SpoolLimits {
            stream_bytes: 1600,
            guaranteed_bytes: 10,
            total_bytes: 1600,
            files: 100,
        };
        Jobs::new(SpoolSpace::new(std::env::temp_dir(), limits))
    }

    fn running(jobs: &Jobs, id: &str, output_bytes: usize) -> Arc<Job> {
        let request = Request::new(Invocation::Line("true".to_owned()));
        let caller = Caller::local("test");
        let (execution, _) = Execution::new(id.to_owned(), &request, caller, &Mode::Job);
        let job = jobs.add(&execution, Format::Text, None);
        jobs.append(&job, Stream::Stdout, &vec![b'x'; output_bytes]);
        job
    }

    fn ended(jobs: &Jobs, id: &str, output_bytes: usize) -> Arc<Job> {
        let job = running(jobs, id, output_bytes);
        jobs.end(job.clone(), Arc::default());
        job
    }

    fn dropped_bytes(job: &Job) -> u64 {
        let reading = job.read(Cursor::default(), Portion::Next(usize::MAX));
        reading.unwrap().dropped_bytes
    }

    #[test]
    fn only_ended_jobs_expire_by_age_or_by_number() {
        let jobs = jobs();
        running(&jobs, "running", 0);
        for number in 0..=MAX_ENDED {
            ended(&jobs, &number.to_string(), 0);
        }
        assert!(jobs.get("0").is_none() && jobs.get("1").is_some());

        jobs.expire(Instant::now() + ENDED_LIFE);
        let left = jobs.list();
        assert_eq!((left.len(), left[0].execution.id()), (1, "running"));
    }

    #[test]
    fn small_output_stays_while_running_jobs_fill_the_space() {
        let jobs = jobs();
        let large = running(&jobs, "large", 1590);
        let small = ended(&jobs, "small", 9);
        jobs.append(&large, Stream::Stdout, &[b'x'; 100]);
        assert_eq!(dropped_bytes(&small), 0);
        assert!(dropped_bytes(&large) > 0);
    }

    #[test]
    fn the_largest_ended_output_makes_way_and_no_more_than_is_needed() {
        let jobs = jobs();
        let old = [("small", 9), ("medium", 200), ("large", 1000)];
        let old = old.map(|(id, bytes)| ended(&jobs, id, bytes));
        let new = running(&jobs, "new", 350);
        assert_eq!(old.each_ref().map(|job| dropped_bytes(job)), [0, 0, 0]);
        jobs.append(&new, Stream::Stdout, &[b'x'; 500]);
        assert_eq!(old.each_ref().map(|job| dropped_bytes(job)), [0, 0, 1000]);
        assert_eq!(dropped_bytes(&new), 0);
    }
}
