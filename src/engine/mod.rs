//! The core that every interface is an adapter over: validate, judge, wait for a slot, run, record.

mod admit;
mod approvals;
mod error;
mod execution;
mod jobs;
mod lifecycle;
mod operations;
mod program;
mod records;
mod request;
mod result;
mod retries;
mod sessions;
mod shell_state;
mod turn;

use std::{
    io,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use admit::Admitted;
use approvals::Approvals;
pub use approvals::{Approval, Decision};
pub use error::{Error, Reason, invalid};
use execution::Registry;
pub use execution::{Execution, Ticket};
use jobs::Jobs;
pub use jobs::{Job, Portion, Reading};
use lifecycle::{Delivery, Task};
use opentelemetry_sdk::trace::SdkTracer;
use records::Records;
pub use records::{MAX_LISTED_BYTES, Recent};
pub use request::{Caller, Format, Request, Role, TighterLimits};
pub use result::{Completed, Output};
use retries::Retries;
use sessions::{SessionState, Sessions};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use turn::Turn;

use crate::{
    command::Control,
    config::{Config, Containment, Store, random_hex},
    output::{self, FeedReader},
    policy::{Invocation, Permit, Policy},
    sandbox::Support,
    slots::Slots,
    spawn::Spawner,
};

/// More text than this is analysed off the threads that serve calls.
const INLINE_ANALYSIS_BYTES: usize = 8 << 10;
/// Each long analysis takes a core, and memory in proportion to its text.
const LONG_ANALYSES_AT_ONCE: usize = 2;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(10);

pub struct Engine {
    pub store: Store,
    pub support: Support,
    pub records: Records,
    pub approvals: Approvals,
    pub jobs: Jobs,
    pub registry: Registry,
    pub worker_slots: Slots,
    pub job_slots: Slots,
    /// Cancelled when the server begins to shut down.
    pub draining: CancellationToken,
    spawner: Arc<dyn Spawner>,
    sessions: Sessions,
    retries: Retries,
    long_analyses: Semaphore,
    /// Begins every id, so that one from another run of the server can be told from one that has expired.
    instance: String,
}

impl Engine {
    pub fn start(
        store: Store,
        spawner: Arc<dyn Spawner>,
        support: Support,
        open_files: Option<u64>,
        tracer: Option<SdkTracer>,
    ) -> io::Result<Arc<Self>> {
        let (config, state) = (store.config(), &store.site().state);
        let engine = Arc::new(Self {
            records: Records::open(state, tracer)?,
            jobs: Jobs::new(state.clone(), open_files),
            store,
            support,
            approvals: Approvals::default(),
            registry: Registry::default(),
            worker_slots: Slots::new(config.workers),
            job_slots: Slots::new(config.jobs),
            draining: CancellationToken::new(),
            spawner,
            sessions: Sessions::default(),
            retries: Retries::default(),
            long_analyses: Semaphore::new(LONG_ANALYSES_AT_ONCE),
            instance: random_hex::<4>(),
        });
        tokio::spawn(expire(Arc::downgrade(&engine)));
        Ok(engine)
    }

    /// Dropping the future stops the command, unless it has a `request_id`.
    pub async fn execute(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Result<Arc<Completed>, Error> {
        self.submit(request, caller, Delivery::Result)?
            .answer()
            .await
    }

    /// The feed ends before the ticket has its answer. For a repeat it is empty, and the answer holds the output.
    pub fn stream(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Result<(Ticket, FeedReader), Error> {
        let (writer, reader) = output::feed();
        Ok((
            self.submit(request, caller, Delivery::Stream(writer))?,
            reader,
        ))
    }

    pub async fn start_job(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Result<String, Error> {
        let mut ticket = self.submit(request, caller, Delivery::Job)?;
        ticket.started().await?;
        ticket.release();
        Ok(ticket.id.clone())
    }

    /// `policy` stands in for the configured one.
    pub async fn check(&self, request: &Request, policy: Option<&Policy>) -> Result<Permit, Error> {
        request.validate()?;
        let (config, session) = (
            self.store.config(),
            self.sessions.peek(request.session_id.as_deref()),
        );
        Ok(self
            .admit(
                &config,
                policy.unwrap_or(&config.policy),
                request,
                &session,
                false,
            )
            .await?
            .permit)
    }

    fn submit(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
        delivery: Delivery,
    ) -> Result<Ticket, Error> {
        let id = self.instance.clone() + &random_hex::<12>();
        let (execution, controls) =
            Execution::new(id, &request, caller, matches!(delivery, Delivery::Job));
        if let Delivery::Stream(feed) = &delivery {
            execution.feed.get_or_init(|| feed.cutter());
        }
        let mut ticket = Ticket::new(&execution, false, request.request_id.is_none());
        if let Some(id) = &request.request_id {
            let earlier = self.retries.claim(id, &request, &execution);
            ticket = earlier
                .inspect_err(|error| self.records.refused(&execution, &request, error))?
                .unwrap_or(ticket);
            ticket.give_up = execution.caller.answer_by();
        }
        if !ticket.is_repeat {
            let turn = Turn::take(self, &execution, &request);
            self.registry.insert(execution.clone());
            tokio::spawn(
                Task {
                    engine: self.clone(),
                    execution,
                    request,
                }
                .run(turn, delivery, controls),
            );
        }
        Ok(ticket)
    }

    async fn admit(
        &self,
        config: &Arc<Config>,
        policy: &Policy,
        request: &Request,
        session: &SessionState,
        is_job: bool,
    ) -> Result<Admitted, Error> {
        if self.store.site().containment == Containment::Group
            && request.limits != TighterLimits::default()
        {
            return Err(Reason::Unsupported.because("limits need a Linux server."));
        }
        let size = request.stdin.as_ref().map_or(0, |stdin| stdin.len())
            + match &request.invocation {
                Invocation::Line(line) => line.len(),
                Invocation::Argv(argv) => argv.iter().map(|word| word.len() + 1).sum(),
            };
        let _permit = if size > INLINE_ANALYSIS_BYTES {
            self.long_analyses.acquire().await.ok()
        } else {
            None
        };
        without_stalling(size, || {
            admit::admit(config, policy, request, session, is_job)
        })
    }

    /// Refuses new and waiting commands, and lets running ones finish until `grace_over`. Then it stops them, so each
    /// still has a result.
    pub async fn drain(&self, grace_over: impl Future) {
        self.draining.cancel();
        tokio::select! {
            () = self.registry.emptied() => {}
            _ = grace_over => self.registry.all().iter().for_each(|execution| execution.control(Control::Stop)),
        }
        self.registry.emptied().await;
    }
}

/// The verdict of a configuration on a request, for use with no server.
pub fn check_offline(config: &Arc<Config>, request: &Request) -> Result<Permit, Error> {
    request.validate()?;
    Ok(admit::admit(
        config,
        &config.policy,
        request,
        &SessionState::default(),
        false,
    )?
    .permit)
}

/// Runs an analysis of `size` bytes. For a long one, this thread's other tasks move to another thread first.
fn without_stalling<T>(size: usize, analysis: impl FnOnce() -> T) -> T {
    if size > INLINE_ANALYSIS_BYTES {
        tokio::task::block_in_place(analysis)
    } else {
        analysis()
    }
}

async fn expire(engine: Weak<Engine>) {
    loop {
        tokio::time::sleep(EXPIRY_INTERVAL).await;
        let Some(engine) = engine.upgrade() else {
            return;
        };
        let now = Instant::now();
        engine.sessions.expire(now);
        engine.retries.expire(now);
        engine.jobs.expire(now);
    }
}
