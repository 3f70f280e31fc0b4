//! What needs no token: health, reflection and metrics.

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock},
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    middleware::{Next, from_fn},
    response::Response,
    routing::{any, get},
};
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use tonic_health::{
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};
use tonic_reflection::server::Builder;
use tower::{ServiceExt, util::BoxCloneSyncService};

use super::{
    call::{Interface, extension},
    connection::Connection,
    proto,
    respond::{plain, respond},
    services::Services,
};
use crate::{
    budget::attach,
    error::{Error, Reason},
};

const MAX_MESSAGE_BYTES: usize = 4 << 10;
/// Of all the messages of one call.
const MAX_BODY_BYTES: usize = 64 << 10;
/// About what a reflection call holds when its caller does not read.
const REFLECTION_BYTES: usize = 256 << 10;

type Reflection = BoxCloneSyncService<Request, http::Response<tonic::body::Body>, Infallible>;

// Built at first use, to keep the server's start short.
static REFLECTION_V1: LazyLock<Reflection> = LazyLock::new(|| {
    let server = descriptors().build_v1().expect(COMPILED_IN);
    Reflection::new(server.max_decoding_message_size(MAX_MESSAGE_BYTES))
});
static REFLECTION_V1ALPHA: LazyLock<Reflection> = LazyLock::new(|| {
    let server = descriptors().build_v1alpha().expect(COMPILED_IN);
    Reflection::new(server.max_decoding_message_size(MAX_MESSAGE_BYTES))
});
const COMPILED_IN: &str = "the descriptors were compiled with the program";

fn descriptors() -> Builder<'static> {
    Builder::configure()
        .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        // With the error details listed too, grpcurl can print them.
        .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
}

pub fn grpc_routes(health: HealthReporter) -> Router<Arc<Services>> {
    let health = HealthServer::new(HealthService::from_health_reporter(health))
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let reflection = |server: &'static LazyLock<Reflection>| {
        any(
            async move |State(services): State<Arc<Services>>, request| {
                let reflected = reflect(&services, server, request).await;
                reflected.unwrap_or_else(|error| Interface::Grpc.refuse(error))
            },
        )
    };
    Router::new()
        .route_service("/grpc.health.v1.Health/{method}", health)
        .route(
            "/grpc.reflection.v1.ServerReflection/{method}",
            reflection(&REFLECTION_V1),
        )
        .route(
            "/grpc.reflection.v1alpha.ServerReflection/{method}",
            reflection(&REFLECTION_V1ALPHA),
        )
        .route_layer(from_fn(async |request, next| {
            let handled = within_bounds(request, next).await;
            handled.unwrap_or_else(|error| Interface::Grpc.refuse(error))
        }))
}

async fn within_bounds(request: Request, next: Next) -> Result<Response, Error> {
    let connection = extension::<Connection>(request.extensions())?;
    let slot = connection.anonymous_calls.enter().map_err(|_| {
        Reason::QueueFull.because("This connection has too many health and reflection calls open.")
    })?;
    let request = request.map(|body| Body::new(Limited::new(body, MAX_BODY_BYTES)));
    Ok(holding(next.run(request).await, slot))
}

/// Its answers are large, so it gets only memory that callers with a token can spare.
async fn reflect(
    services: &Services,
    server: &Reflection,
    request: Request,
) -> Result<Response, Error> {
    let budget = services.host.budget();
    if budget.plentiful_bytes() < REFLECTION_BYTES {
        return Err(Reason::MemoryFull.because("The server has no memory to spare for reflection."));
    }
    let memory = budget.charge(REFLECTION_BYTES);
    let Ok(response) = server.clone().oneshot(request).await;
    Ok(holding(response.map(Body::new), memory))
}

/// Drops `guard` when all of the response's body has been sent.
fn holding(response: Response, guard: impl Send + Sync + 'static) -> Response {
    let guard = Arc::new(guard);
    let hold = move |bytes| attach(bytes, guard.clone());
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&hold))))
}

pub fn http_routes() -> Router<Arc<Services>> {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
}

async fn metrics(State(services): State<Arc<Services>>) -> Response {
    let text = services.host.render_metrics();
    respond(StatusCode::OK, prometheus::TEXT_FORMAT, text)
}

async fn health(State(services): State<Arc<Services>>) -> Response {
    if services.host.draining().is_cancelled() {
        plain(StatusCode::SERVICE_UNAVAILABLE, "NOT_SERVING\n")
    } else {
        plain(StatusCode::OK, "SERVING\n")
    }
}
