//! Prometheus metrics. Labels come from fixed sets, never from a command.

use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
    core::Collector, exponential_buckets,
};
use strum::IntoEnumIterator;

use crate::{command::Outcome, engine::Reason};

pub struct Metrics {
    registry: Registry,
    pub commands: IntCounterVec,
    pub refusals: IntCounterVec,
    pub reloads: IntCounterVec,
    pub lost_audit_records: IntCounter,
    pub queue_wait: Histogram,
    pub run_time: Histogram,
}

fn registry() -> Registry {
    Registry::new_custom(Some("terminald".to_owned()), None).expect("the prefix is not empty")
}

fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<T>) -> T {
    metric
        .and_then(|it| registry.register(Box::new(it.clone())).map(|()| it))
        .expect("names are valid and distinct")
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = registry();
        let by = |name: &str, help: &str, label, values: Vec<&str>| {
            let counters = add(
                &registry,
                IntCounterVec::new(Opts::new(name, help), &[label]),
            );
            // An alert on a counter's increase misses the first event unless the counter was there before it.
            values
                .iter()
                .for_each(|value| counters.with_label_values(&[value]).reset());
            counters
        };
        let seconds = |name: &str, help: &str| {
            // From a quarter of a millisecond to over an hour.
            let options = exponential_buckets(0.00025, 4.0, 13)
                .map(|it| HistogramOpts::new(name, help).buckets(it));
            add(&registry, options.and_then(Histogram::with_opts))
        };
        let lost = IntCounter::new(
            "audit_lost_records_total",
            "Audit records that went to the log instead of the file.",
        );
        Self {
            commands: by(
                "commands_total",
                "Commands that ended, by outcome.",
                "outcome",
                Outcome::iter().map(Outcome::name).collect(),
            ),
            refusals: by(
                "refusals_total",
                "Calls that were refused, by reason.",
                "reason",
                Reason::iter().map(Reason::name).collect(),
            ),
            reloads: by(
                "config_reloads_total",
                "Reloads of a changed terminal.json, by result.",
                "result",
                vec!["loaded", "rejected"],
            ),
            lost_audit_records: add(&registry, lost),
            queue_wait: seconds(
                "queue_wait_seconds",
                "From a command's arrival or approval to its start.",
            ),
            run_time: seconds("run_seconds", "From a command's start to its end."),
            registry,
        }
    }
}

impl Metrics {
    /// The text format. `gauges` are read at this moment: name, help and value.
    pub fn render(&self, gauges: &[(&str, &str, usize)]) -> String {
        let now = registry();
        gauges.iter().for_each(|&(name, help, value)| {
            add(&now, IntGauge::new(name, help)).set(value as i64)
        });
        TextEncoder::new()
            .encode_to_string(&[self.registry.gather(), now.gather()].concat())
            .unwrap_or_default()
    }
}
