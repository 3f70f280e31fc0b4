//! Everything that is served on the one port. Each interface is a thin adapter over a workspace.
//!
//! A call that needs a token passes two layers on its way to its handler. `call::authenticate`
//! finds its caller and its workspace, and `intake::receive` reads its body within the budget.

mod anonymous;
mod call;
mod connection;
mod fields;
mod grpc;
mod grpc_message;
mod headers;
mod intake;
mod json;
mod json_error;
mod json_parse;
pub mod mcp;
mod page;
pub mod proto;
mod reply_store;
mod respond;
mod services;
mod status;
mod tools;

use std::sync::{Arc, LazyLock, atomic::Ordering::Relaxed};

use axum::{Router, middleware::from_fn_with_state, routing::future::RouteFuture};
use call::Interface;
pub use connection::Connection;
use http::{StatusCode, header};
use hyper::body::Incoming;
use respond::plain;
use services::Services;
use tonic::Status;
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::Service;

use crate::{auth::Authenticator, host::Host};

const SERVICE_NAMES: [&str; 3] = [
    "",
    proto::terminal_service_server::SERVICE_NAME,
    proto::job_service_server::SERVICE_NAME,
];

pub struct Api {
    grpc: Router,
    /// Everything else. Built at first use, to keep the server's start short.
    http: LazyLock<Router, Box<dyn FnOnce() -> Router + Send>>,
    health: HealthReporter,
}

impl Api {
    pub async fn new(host: Arc<Host>, authenticator: Arc<Authenticator>) -> Self {
        let services = Arc::new(Services::new(host, authenticator));
        let health = HealthReporter::new();
        let api = Self {
            grpc: grpc_router(&services, health.clone()),
            http: LazyLock::new(Box::new(move || http_router(&services))),
            health,
        };
        api.set_health(ServingStatus::Serving).await;
        api
    }

    pub async fn set_health(&self, status: ServingStatus) {
        for name in SERVICE_NAMES {
            self.health.set_service_status(name, status).await;
        }
    }

    pub fn handle(
        &self,
        mut request: http::Request<Incoming>,
        connection: &Arc<Connection>,
    ) -> RouteFuture<std::convert::Infallible> {
        connection.has_called.store(true, Relaxed);
        request.extensions_mut().insert(connection.clone());
        // gRPC and JSON have the same paths.
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let is_grpc =
            content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"));
        let router = if is_grpc { &self.grpc } else { &*self.http };
        router.clone().call(request)
    }
}

fn grpc_router(services: &Arc<Services>, health: HealthReporter) -> Router {
    with_token(grpc::routes(services), services, Interface::Grpc)
        .merge(anonymous::grpc_routes(health))
        .fallback(async || {
            Status::unimplemented("There is no such service.").into_http::<axum::body::Body>()
        })
        .with_state(services.clone())
}

fn http_router(services: &Arc<Services>) -> Router {
    with_token(json::routes(), services, Interface::Json)
        .merge(with_token(mcp::routes(), services, Interface::Mcp))
        .merge(anonymous::http_routes())
        .merge(page::routes())
        .fallback(async || plain(StatusCode::NOT_FOUND, "Not found\n"))
        .with_state(services.clone())
}

fn with_token(
    routes: Router<Arc<Services>>,
    services: &Arc<Services>,
    interface: Interface,
) -> Router<Arc<Services>> {
    let state = (services.clone(), interface);
    routes.route_layer((
        from_fn_with_state(state.clone(), call::authenticate),
        from_fn_with_state(state, intake::receive),
    ))
}
