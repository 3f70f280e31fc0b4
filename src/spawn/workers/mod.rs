//! The Linux spawner: the server's side of the worker processes.
//!
//! Workers start on demand, are reused most recent first, and retire when idle or when their sandbox is out of date.
//! The pool bounds how many are busy.

mod handle;
mod outlets;
mod reaper;
mod relay;
mod source;

use std::{
    io,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use handle::Worker;
use parking_lot::Mutex;
use reaper::Reaper;
use relay::Relayed;

use super::{Launch, Observer, Spawner};
use crate::{
    command::{Exit, StartError},
    sandbox::{Plan, Support},
    worker::protocol::Setup,
};

const IDLE_LIFE: Duration = Duration::from_secs(30);
const RETIREMENT_INTERVAL: Duration = Duration::from_secs(5);

pub struct Workers {
    support: Support,
    open_files: Option<u64>,
    reaper: Arc<Reaper>,
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    worker: Worker,
    sandbox: SandboxIdentity,
    since: Instant,
}

/// Mounts and rules hold inodes, so a folder that was deleted and made again needs new workers as a new plan does.
#[derive(PartialEq)]
struct SandboxIdentity {
    plan: Option<Arc<Plan>>,
    folders: Vec<Option<(u64, u64)>>,
}

impl SandboxIdentity {
    fn of(plan: Option<Arc<Plan>>) -> io::Result<Self> {
        Ok(Self {
            folders: plan
                .as_deref()
                .map(Plan::identify_writable)
                .transpose()?
                .unwrap_or_default(),
            plan,
        })
    }
}

impl Workers {
    /// Starts the first worker, and with it finds out whether workers can have mounts of their own. `open_files` is the
    /// soft limit on descriptors that commands get.
    pub async fn start(
        plan: Option<Arc<Plan>>,
        landlock: u32,
        open_files: Option<u64>,
    ) -> io::Result<Arc<Self>> {
        let support = Support {
            landlock,
            mounts: plan.is_some(),
        };
        let mut workers = Self {
            support,
            open_files,
            reaper: Reaper::start()?,
            idle: Mutex::default(),
        };
        let sandbox = SandboxIdentity::of(plan)?;
        let worker = match workers.hire(&sandbox).await {
            Err(error) if support.mounts => {
                tracing::debug!(%error, "going on without read-only mounts");
                workers.support.mounts = false;
                workers.hire(&sandbox).await?
            }
            first => first?,
        };
        workers.idle.lock().push(Idle {
            worker,
            sandbox,
            since: Instant::now(),
        });
        let workers = Arc::new(workers);
        tokio::spawn(retire_idle(Arc::downgrade(&workers)));
        Ok(workers)
    }

    pub fn support(&self) -> Support {
        self.support
    }

    async fn hire(&self, sandbox: &SandboxIdentity) -> io::Result<Worker> {
        let plan = sandbox.plan.as_deref().cloned();
        Worker::start(
            &self.reaper,
            &Setup {
                plan,
                support: self.support,
                open_files: self.open_files,
            },
        )
        .await
    }

    fn take_idle(&self, sandbox: &SandboxIdentity) -> Option<Worker> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop())
            .find(|it| it.sandbox == *sandbox)
            .map(|it| it.worker)
    }

    async fn run(
        &self,
        mut launch: Launch,
        observer: &mut dyn Observer,
    ) -> Result<Exit, StartError> {
        let sandbox = SandboxIdentity::of(launch.sandbox.clone())?;
        loop {
            let (mut worker, is_new) = match self.take_idle(&sandbox) {
                Some(worker) => (worker, false),
                // Boxed, so that the common path does not carry this future's size.
                None => (Box::pin(self.hire(&sandbox)).await?, true),
            };
            match relay::run(&mut worker, &mut launch, observer).await? {
                Relayed::Finished { result, reusable } => {
                    if reusable {
                        self.idle.lock().push(Idle {
                            worker,
                            sandbox,
                            since: Instant::now(),
                        });
                    } else {
                        tracing::warn!("a command left a process that could not be killed");
                    }
                    return result;
                }
                Relayed::Lost(exit) => {
                    return Ok(Exit {
                        stopped_processes: self.reaper.clean_up_after(worker.kill()).await,
                        ..exit
                    });
                }
                Relayed::NotDelivered if is_new => {
                    return Err(StartError::Resources("its worker died".to_owned()));
                }
                Relayed::NotDelivered => {}
            }
        }
    }
}

impl Spawner for Workers {
    fn run<'a>(
        &'a self,
        launch: Launch,
        observer: &'a mut dyn Observer,
    ) -> BoxFuture<'a, Result<Exit, StartError>> {
        Box::pin(self.run(launch, observer))
    }
}

async fn retire_idle(workers: Weak<Workers>) {
    while let Some(()) = workers.upgrade().map(|it| {
        it.idle
            .lock()
            .retain(|idle| idle.since.elapsed() < IDLE_LIFE)
    }) {
        tokio::time::sleep(RETIREMENT_INTERVAL).await;
    }
}
