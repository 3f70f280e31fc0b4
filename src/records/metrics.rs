//! Prometheus metrics. Labels come from fixed sets, never from a command.

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
    core::Collector, exponential_buckets,
};
use strum::{IntoEnumIterator, IntoStaticStr};

use crate::{command::Outcome, error::Reason};

/// A value that is read when the metrics are asked for.
#[derive(Clone, Copy, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Gauge {
    WorkersBusy,
    WorkersLimit,
    QueueDepth,
    QueueLimit,
    JobsRunning,
    JobsLimit,
    ApprovalsPending,
    BufferedBytes,
    BufferedBytesLimit,
    ConfigValid,
}

impl Gauge {
    fn help(self) -> &'static str {
        match self {
            Self::WorkersBusy => "Workers that are running a command.",
            Self::WorkersLimit => "The configured number of workers.",
            Self::QueueDepth => "Commands that wait for a worker.",
            Self::QueueLimit => "The configured length of the queue.",
            Self::JobsRunning => "Job slots in use.",
            Self::JobsLimit => "The configured number of job slots.",
            Self::ApprovalsPending => "Commands that wait for an admin.",
            Self::BufferedBytes => "Memory that requests and unread replies hold.",
            Self::BufferedBytesLimit => "The budget for that memory.",
            Self::ConfigValid => "1 if terminal.json as it is now is in force, else 0.",
        }
    }
}

pub struct Metrics {
    registry: Registry,
    pub commands: IntCounterVec,
    pub refusals: IntCounterVec,
    pub reloads: IntCounterVec,
    pub lost_audit_records: IntCounter,
    pub queue_wait: Histogram,
    pub run_time: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = new_registry();
        let lost_audit_records = IntCounter::new(
            "audit_lost_records_total",
            "Audit records that went to the log instead of the file.",
        );
        Self {
            commands: counters(
                &registry,
                Opts::new("commands_total", "Commands that ended, by outcome."),
                "outcome",
                Outcome::iter().map(Outcome::name),
            ),
            refusals: counters(
                &registry,
                Opts::new("refusals_total", "Calls that were refused, by reason."),
                "reason",
                Reason::iter().map(Reason::name),
            ),
            reloads: counters(
                &registry,
                Opts::new(
                    "config_reloads_total",
                    "Reloads of a changed terminal.json, by result.",
                ),
                "result",
                ["loaded", "rejected"],
            ),
            lost_audit_records: register(&registry, lost_audit_records),
            queue_wait: seconds(
                &registry,
                "queue_wait_seconds",
                "From a command's arrival or approval to its start.",
            ),
            run_time: seconds(
                &registry,
                "run_seconds",
                "From a command's start to its end.",
            ),
            registry,
        }
    }
}

impl Metrics {
    /// In the text format.
    pub fn render(&self, gauges: &[(Gauge, usize)]) -> String {
        let present = new_registry();
        for &(gauge, value) in gauges {
            let name: &str = gauge.into();
            register(&present, IntGauge::new(name, gauge.help())).set(value as i64);
        }
        let mut families = self.registry.gather();
        families.extend(present.gather());
        TextEncoder::new()
            .encode_to_string(&families)
            .expect("every family has a name and a metric")
    }
}

fn new_registry() -> Registry {
    Registry::new_custom(Some("terminald".to_owned()), None).expect("the prefix is not empty")
}

fn register<T>(registry: &Registry, metric: prometheus::Result<T>) -> T
where
    T: Collector + Clone + 'static,
{
    let metric = metric.expect("its name is valid");
    registry
        .register(Box::new(metric.clone()))
        .expect("names are distinct");
    metric
}

fn counters(
    registry: &Registry,
    options: Opts,
    label: &str,
    values: impl IntoIterator<Item = &'static str>,
) -> IntCounterVec {
    let counters = register(registry, IntCounterVec::new(options, &[label]));
    // An alert on an increase misses the first event unless the counter was there before it.
    for value in values {
        counters.with_label_values(&[value]).reset();
    }
    counters
}

fn seconds(registry: &Registry, name: &str, help: &str) -> Histogram {
    // From a quarter of a millisecond to over an hour.
    let buckets = exponential_buckets(0.00025, 4.0, 13).expect("the buckets grow");
    let options = HistogramOpts::new(name, help).buckets(buckets);
    register(registry, Histogram::with_opts(options))
}
