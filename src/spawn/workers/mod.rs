//! The Linux spawner: the server's side of the worker processes.
//!
//! [`Workers`] is the part that the whole host shares. Each workspace has a spawner of its own,
//! with its sandboxes and their idle workers. The host's slots bound how many workers are busy.

mod handle;
mod memory_guard;
mod outlets;
mod reaper;
mod relay;
mod sandboxes;
mod source;
mod spawner;

use std::{io, sync::Arc, thread};

use handle::Worker;
use memory_guard::MemoryGuard;
use parking_lot::Mutex;
use reaper::Reaper;
use spawner::WorkspaceSpawner;
use tokio::sync::oneshot;

use super::Spawner;
use crate::{
    command::StartError,
    sandbox::{Plan, Support},
    sys,
    worker::{
        folders::Folder,
        protocol::{Setup, SetupFailure},
    },
};

pub struct Workers {
    support: Support,
    open_files: Option<u64>,
    reaper: Reaper,
    memory_guard: MemoryGuard,
    /// Kept for the first workspace, whose first command then need not wait for one.
    first: Mutex<Option<FirstWorker>>,
}

struct FirstWorker {
    worker: Worker,
    plan: Option<Arc<Plan>>,
}

/// Why a worker is started.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    ProbeHost,
    RunCommand,
}

impl Workers {
    /// Starts a first worker under `plan`. It shows whether commands can be started at all, and
    /// whether workers can have mounts of their own. `open_files` is the soft limit on descriptors
    /// that commands get.
    pub async fn start(
        plan: Option<Arc<Plan>>,
        landlock: u32,
        open_files: Option<u64>,
    ) -> io::Result<Arc<Self>> {
        sys::keep_descriptors_from_children()?;
        let mut workers = Self {
            support: Support {
                landlock,
                mounts: plan.is_some(),
            },
            open_files,
            reaper: Reaper::start()?,
            memory_guard: MemoryGuard::start()?,
            first: Mutex::default(),
        };
        let mut probe = workers.spawn_worker(&plan, Purpose::ProbeHost).await;
        if let Err(SetupFailure::Sandbox(error)) = &probe
            && error.is_not_allowed()
        {
            tracing::info!(%error, "going on without read-only mounts");
            workers.support.mounts = false;
            probe = workers.spawn_worker(&plan, Purpose::ProbeHost).await;
        }
        let worker = probe.map_err(|failure| match StartError::from(failure) {
            // The advice that goes with these is for a caller, not for the operator.
            StartError::Resources(cause) | StartError::Setup(cause) => io::Error::other(cause),
            other => io::Error::other(other),
        })?;
        workers.first = Mutex::new(Some(FirstWorker { worker, plan }));
        Ok(Arc::new(workers))
    }

    pub fn support(&self) -> Support {
        self.support
    }

    /// Makes the spawner of one workspace. Dropping it lets that workspace's idle workers go. Call
    /// on the runtime.
    pub fn spawner(self: &Arc<Self>) -> Arc<dyn Spawner> {
        let spawner = WorkspaceSpawner::new(self.clone());
        if let Some(FirstWorker { worker, plan }) = self.first.lock().take() {
            spawner.keep_idle(&plan, worker);
        }
        Arc::new(spawner)
    }

    async fn spawn_worker(
        &self,
        plan: &Option<Arc<Plan>>,
        purpose: Purpose,
    ) -> Result<Worker, SetupFailure> {
        let folders = match plan {
            Some(plan) => prepare_folders(plan.clone()).await?,
            None => Vec::new(),
        };
        let setup = Setup {
            plan: plan.as_deref().cloned(),
            folders,
            support: self.support,
            open_files: self.open_files,
            rehearse: purpose == Purpose::ProbeHost,
        };
        Worker::start(&self.reaper, &setup).await
    }
}

/// On a thread of its own, so that one workspace's slow disk holds up nobody else. Tokio's pool
/// would panic on a machine that is out of threads.
async fn prepare_folders(plan: Arc<Plan>) -> Result<Vec<Folder>, StartError> {
    const STEP: &str = "check the writable folders";
    let (sender, prepared) = oneshot::channel();
    let prepare = move || _ = sender.send(Folder::prepare_all(&plan));
    if let Err(error) = thread::Builder::new().spawn(prepare) {
        return Err(StartError::cannot(STEP, error));
    }
    match prepared.await {
        Ok(folders) => Ok(folders?),
        Err(panicked) => Err(StartError::cannot(STEP, io::Error::other(panicked))),
    }
}
