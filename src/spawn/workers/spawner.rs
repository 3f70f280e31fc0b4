//! Runs one workspace's commands, each on a worker of the sandbox that it was launched under.
//!
//! Workers start on demand, are reused most recent first, and retire when they have been idle.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{
    Purpose, Workers,
    handle::Worker,
    relay::{self, Relayed},
    sandboxes::Sandboxes,
};
use crate::{
    command::{Exit, StartError},
    sandbox::Plan,
    spawn::{Launch, Observer, Spawner},
    worker::protocol::Condition,
};

const RETIREMENT_INTERVAL: Duration = Duration::from_secs(1);

pub struct WorkspaceSpawner {
    host: Arc<Workers>,
    idle: Arc<Mutex<Idle>>,
}

#[derive(Default)]
struct Idle {
    sandboxes: Sandboxes<Worker>,
    /// A workspace without idle workers has no timer.
    has_timer: bool,
}

impl WorkspaceSpawner {
    pub fn new(host: Arc<Workers>) -> Self {
        Self {
            host,
            idle: Arc::default(),
        }
    }

    pub fn keep_idle(&self, plan: &Option<Arc<Plan>>, worker: Worker) {
        let mut idle = self.idle.lock();
        idle.sandboxes.put(plan, worker, Instant::now());
        if !idle.has_timer {
            idle.has_timer = true;
            tokio::spawn(retire_idle(Arc::downgrade(&self.idle)));
        }
    }

    async fn run_on_worker(
        &self,
        mut launch: Launch,
        observer: &mut dyn Observer,
    ) -> Result<Exit, StartError> {
        let mut early_controls = Vec::new();
        loop {
            let idle = self.idle.lock().sandboxes.take(&launch.sandbox);
            let is_new = idle.is_none();
            let mut worker = match idle {
                Some(worker) => worker,
                // Boxed, so that the common path does not carry this future's size.
                None => {
                    Box::pin(self.host.spawn_worker(&launch.sandbox, Purpose::RunCommand)).await?
                }
            };
            let attempt = relay::Attempt {
                guarded: self.host.memory_guard.watch(worker.pid()),
                worker: &mut worker,
                check_folders: !is_new,
                launch: &mut launch,
                early_controls: &mut early_controls,
            };
            match relay::run(attempt, observer).await? {
                Relayed::Finished { result, condition } => {
                    match condition {
                        Condition::Reusable => self.keep_idle(&launch.sandbox, worker),
                        Condition::Grown => tracing::debug!("replacing a worker that has grown"),
                        Condition::Stuck => {
                            tracing::warn!("a command left a process that could not be killed");
                        }
                    }
                    return result;
                }
                Relayed::Lost(mut exit) => {
                    exit.stopped_processes = self.host.reaper.kill_with_orphans(worker.pid()).await;
                    return Ok(exit);
                }
                Relayed::NotTaken if is_new => {
                    return Err(StartError::Resources("its worker died".to_owned()));
                }
                Relayed::NotTaken => {}
            }
        }
    }
}

impl Spawner for WorkspaceSpawner {
    fn run<'a>(
        &'a self,
        launch: Launch,
        observer: &'a mut dyn Observer,
    ) -> BoxFuture<'a, Result<Exit, StartError>> {
        Box::pin(self.run_on_worker(launch, observer))
    }
}

async fn retire_idle(idle: Weak<Mutex<Idle>>) {
    loop {
        tokio::time::sleep(RETIREMENT_INTERVAL).await;
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = idle.lock();
        idle.sandboxes.retire(Instant::now());
        if idle.sandboxes.is_empty() {
            idle.has_timer = false;
            return;
        }
    }
}
