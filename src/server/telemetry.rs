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
    /// Call with a runtime entered, but not from inside it: the gRPC exporter needs one, and the
    /// HTTP one blocks.
    pub fn start(options: &LogOptions) -> io::Result<Self> {
        let log = start_log(options)?;
        let provider = if wants_spans() {
            Some(start_exporter()?)
        } else {
            None
        };
        Ok(Self {
            provider,
            _log: log,
        })
    }

    pub fn tracer(&self) -> Option<SdkTracer> {
        let provider = self.provider.as_ref()?;
        Some(provider.tracer("terminald"))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.provider {
            // A collector that is down must not fail the exit.
            _ = provider.shutdown();
        }
    }
}

fn start_log(options: &LogOptions) -> io::Result<WorkerGuard> {
    // If nobody reads standard error, lines are dropped, and calls go on.
    let (writer, guard) = NonBlockingBuilder::default()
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
    let subscriber = tracing_subscriber::registry().with(lines).with(levels);
    subscriber.try_init().map_err(io::Error::other)?;
    Ok(guard)
}

/// In lower case. To OpenTelemetry, an empty variable is one that is not set.
fn setting(variable: &str) -> Option<String> {
    let value = env::var(variable).ok()?;
    if value.is_empty() {
        return None;
    }
    Some(value.to_lowercase())
}

fn wants_spans() -> bool {
    if setting("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return false;
    }
    if let Some(exporters) = setting("OTEL_TRACES_EXPORTER") {
        return exporters.contains("otlp");
    }
    setting("OTEL_EXPORTER_OTLP_ENDPOINT").is_some()
        || setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some()
}

fn has_service_name() -> bool {
    let attributes = setting("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    setting("OTEL_SERVICE_NAME").is_some() || attributes.contains("service.name=")
}

fn start_exporter() -> io::Result<SdkTracerProvider> {
    // This fails only if there is a default already.
    _ = super::tls::cryptography().install_default();
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .build()
        .map_err(|error| io::Error::other(format!("cannot export spans over OTLP: {error}")))?;
    let mut resource = Resource::builder();
    if !has_service_name() {
        resource = resource.with_service_name("terminald");
    }
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource.build())
        .build())
}
