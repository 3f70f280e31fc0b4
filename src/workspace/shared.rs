//! What the workspaces of one host share, and so compete for.

use std::{path::PathBuf, sync::Arc};

use tokio_util::sync::CancellationToken;

use crate::{
    blocking::Lanes,
    budget::Budget,
    command::MIB,
    config::Config,
    error::{Error, Reason},
    output::{SpoolLimits, SpoolSpace},
    random::random_hex,
    records::Records,
    slots::{Slot, Slots},
};

const BASE_BUDGET: usize = 128 << 20;
/// What a small call takes while it waits or runs.
const BUDGET_PER_COMMAND: usize = 16 << 10;

pub struct Shared {
    pub records: Records,
    pub worker_slots: Slots,
    pub job_slots: Slots,
    /// The memory for requests and replies.
    pub budget: Budget,
    pub request_lanes: Lanes,
    pub spool_space: Arc<SpoolSpace>,
    /// Cancelled when the server begins to shut down.
    pub draining: CancellationToken,
    /// Begins every id, so that one from another run of the server can be told from one that has
    /// expired.
    instance: String,
}

impl Shared {
    /// There are no slots until [`Shared::resize`]. Job output goes to `folder`, and may take a
    /// quarter of `open_files`.
    pub fn new(records: Records, folder: PathBuf, open_files: Option<u64>) -> Self {
        let spool_limits = SpoolLimits {
            stream_bytes: 128 * MIB,
            guaranteed_bytes: MIB,
            total_bytes: 1024 * MIB,
            files: open_files.map_or(u64::MAX, |limit| limit / 4),
        };
        Self {
            records,
            worker_slots: Slots::default(),
            job_slots: Slots::default(),
            budget: Budget::new(BASE_BUDGET),
            request_lanes: Lanes::for_requests(),
            spool_space: SpoolSpace::new(folder, spool_limits),
            draining: CancellationToken::new(),
            instance: random_hex::<4>(),
        }
    }

    pub fn resize(&self, config: &Config) {
        self.worker_slots.resize(config.workers);
        self.job_slots.resize(config.jobs);
        // An operator who allows a longer queue or longer output means for it to fit.
        let commands = config.workers.slots + config.workers.queue + config.jobs.slots;
        let total = commands
            .saturating_mul(BUDGET_PER_COMMAND)
            .saturating_add(BASE_BUDGET + 4 * config.max_output_bytes);
        self.budget.resize(total);
    }

    pub fn new_id(&self) -> String {
        self.instance.clone() + &random_hex::<12>()
    }

    /// Whether this run of the server made the id.
    pub fn has_made(&self, id: &str) -> bool {
        id.starts_with(&self.instance)
    }

    pub async fn wait_for_worker_slot(&self) -> Result<Slot, Error> {
        let mut slot = self.worker_slots.enter().map_err(|bounds| {
            Reason::QueueFull.because(format!(
                "All {} workers are busy and the queue is full (queueLength {}). \
                 The command did not run; try again.",
                bounds.slots, bounds.queue
            ))
        })?;
        slot.granted().await;
        Ok(slot)
    }

    /// Jobs have no queue.
    pub fn take_job_slot(&self) -> Result<Slot, Error> {
        self.job_slots.enter().map_err(|bounds| {
            Reason::JobsFull.because(format!(
                "The server is running its limit of {} jobs (maxJobs). Stop one, or try later.",
                bounds.slots
            ))
        })
    }
}
