//! The log, and the export of trace spans.

use std::{
    env,
    io::{self, IsTerminal},
};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{
    Resource,
    trace::{SdkTracer, SdkTracerProvider},
};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::options::{LogFormat, LogOptions};

const MAX_WAITING_LINES: usize = 4096;

/// Dropping it sends what is still waiting.
pub struct Telemetry {
    provider: Option<SdkTracerProvider>,
    _log: WorkerGuard,
}

impl Telemetry {
    /// Call with a runtime entered, but not from inside it: the gRPC exporter needs one, and the HTTP one blocks.
    pub fn start(options: &LogOptions) -> io::Result<Self> {
        // If nobody reads standard error, lines are dropped, and calls go on.
        let (writer, log) = NonBlockingBuilder::default()
            .buffered_lines_limit(MAX_WAITING_LINES)
            .finish(io::stderr());
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(writer)
            .with_target(false);
        let lines = match options.log_format {
            LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        // At their lower levels, libraries log whole requests, with their tokens.
        let levels = Targets::new()
            .with_default(options.log_level.min(Level::WARN))
            .with_target("terminald", options.log_level);
        tracing_subscriber::registry()
            .with(lines)
            .with(levels)
            .try_init()
            .map_err(io::Error::other)?;
        Ok(Self {
            provider: wants_spans().then(provider).transpose()?,
            _log: log,
        })
    }

    pub fn tracer(&self) -> Option<SdkTracer> {
        self.provider
            .as_ref()
            .map(|provider| provider.tracer("terminald"))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.provider.take().map(|provider| provider.shutdown());
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .filter(|value| !value.is_empty())
        .map(|value| value.to_lowercase())
}

fn wants_spans() -> bool {
    let has_endpoint = [
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    ]
    .map(variable)
        != [None, None];
    let is_chosen = variable("OTEL_TRACES_EXPORTER")
        .map_or(has_endpoint, |exporters| exporters.contains("otlp"));
    is_chosen && variable("OTEL_SDK_DISABLED").is_none_or(|disabled| disabled != "true")
}

fn provider() -> io::Result<SdkTracerProvider> {
    _ = super::tls::cryptography().install_default();
    let exporter = opentelemetry_otlp::SpanExporter::builder().build();
    let exporter = exporter
        .map_err(|error| io::Error::other(format!("cannot export spans over OTLP: {error}")))?;
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES")
            .is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if is_named {
        Resource::builder()
    } else {
        Resource::builder().with_service_name("terminald")
    };
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource.build())
        .build())
}
