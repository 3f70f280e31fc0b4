//! One trace span for each command, and the trace context that the command inherits.

use std::collections::HashMap;

use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};

use crate::{
    caller::Caller,
    command::{Exit, Outcome},
    error::Error,
};

/// Holds nothing, and costs nothing, when there is neither an exporter nor a caller's trace.
pub struct Span(Option<Context>);

impl Span {
    pub(super) fn begin(tracer: Option<&SdkTracer>, id: &str, caller: &Caller) -> Self {
        if tracer.is_none() && caller.trace.is_empty() {
            return Self(None);
        }
        let headers: HashMap<_, _> = caller.trace.iter().cloned().collect();
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        let Some(tracer) = tracer else {
            return Self(Some(parent));
        };
        // The command's text may hold secrets, so only the audit log has it, under the same id.
        let attributes = [
            KeyValue::new("terminald.execution_id", id.to_owned()),
            KeyValue::new("terminald.caller", caller.name.clone()),
            KeyValue::new("terminald.interface", caller.interface),
        ];
        let span = tracer
            .span_builder("terminald.execute")
            .with_kind(SpanKind::Server)
            .with_attributes(attributes);
        Self(Some(
            parent.with_span(span.start_with_context(tracer, &parent)),
        ))
    }

    /// `TRACEPARENT`, and `TRACESTATE` if there is one.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let mut headers = HashMap::<String, String>::new();
        if let Some(context) = &self.0 {
            TraceContextPropagator::new().inject_context(context, &mut headers);
        }
        headers
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.to_uppercase(), value))
    }

    pub fn end(self, ran: Result<&Exit, &Error>) {
        let Some(context) = self.0 else { return };
        let span = context.span();
        match ran {
            Ok(exit) => {
                span.set_attribute(KeyValue::new("terminald.outcome", exit.outcome.name()));
                if let Some(code) = exit.code {
                    span.set_attribute(KeyValue::new("process.exit.code", i64::from(code)));
                }
                if exit.outcome != Outcome::Exited {
                    span.set_status(Status::error(exit.outcome.name()));
                }
            }
            Err(error) => span.set_status(Status::error(error.reason.name())),
        }
        span.end();
    }
}
