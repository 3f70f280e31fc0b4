//! Everything that is served on the one port. Each interface is a thin adapter over the engine.

mod auth;
mod grpc;
mod json;
pub mod mcp;
mod page;
pub mod proto;
mod status;
mod tools;

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

pub use auth::{Authenticator, Connection};
use bytes::Bytes;
use grpc::Services;
use http::{HeaderValue, Method, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, Limited};
use proto::{job_service_server::JobServiceServer, terminal_service_server::TerminalServiceServer};
use tonic::{Code, Status, body::Body, codec::CompressionEncoding::Gzip};
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};
use tower::{Service, ServiceExt, util::BoxCloneSyncService};

use crate::engine::{Engine, Reason, invalid};

/// Room for the longest command in its longest JSON form, or for a large `stdin`.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_ANONYMOUS_REQUEST_BYTES: usize = 64 << 10;
const SERVICE_NAMES: [&str; 3] = [
    "",
    proto::terminal_service_server::SERVICE_NAME,
    proto::job_service_server::SERVICE_NAME,
];

type Request = http::Request<Body>;
type Response = http::Response<Body>;
type Reflection = BoxCloneSyncService<Request, Response, Infallible>;

pub struct Api {
    services: Arc<Services>,
    health: HealthReporter,
    /// Built at first use, to keep the server's start short.
    reflection: OnceLock<[Reflection; 2]>,
    mcp: OnceLock<mcp::Http>,
}

impl Api {
    pub async fn new(engine: Arc<Engine>, authenticator: Arc<Authenticator>) -> Self {
        let services = Arc::new(Services {
            engine,
            authenticator,
        });
        let api = Self {
            services,
            health: HealthReporter::new(),
            reflection: OnceLock::new(),
            mcp: OnceLock::new(),
        };
        api.set_health(ServingStatus::Serving).await;
        api
    }

    pub async fn set_health(&self, status: ServingStatus) {
        for name in SERVICE_NAMES {
            self.health.set_service_status(name, status).await;
        }
    }

    pub async fn handle(&self, request: Request, connection: Arc<Connection>) -> Response {
        connection.has_called.store(true, Relaxed);
        let method = request
            .uri()
            .path()
            .rsplit('/')
            .next()
            .filter(|_| request.method() == Method::POST);
        let runs_a_command = matches!(
            method,
            Some("Execute" | "ExecuteStream" | "CallTool" | "mcp")
        );
        let response = self.route(request, &connection).await;
        if runs_a_command && connection.is_authenticated.load(Relaxed) {
            connection.answers_owed.fetch_add(1, Relaxed);
            return holding(
                response,
                Debt {
                    connection,
                    engine: self.services.engine.clone(),
                },
            );
        }
        response
    }

    async fn route(&self, request: Request, connection: &Connection) -> Response {
        let (head, body) = request.into_parts();
        let engine = &self.services.engine;
        let is_grpc = head
            .headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
        // The rare paths are boxed, so that a gRPC call does not pay for the size of their futures.
        match (&head.method, head.uri.path()) {
            (_, path) if is_grpc && path.starts_with("/terminal.") => {
                self.grpc(head, body, connection).await
            }
            _ if is_grpc => Box::pin(self.anonymous_grpc(head, body, connection)).await,
            (_, path) if path.starts_with("/terminal.") => {
                match self.authenticate(head, connection, "json") {
                    Ok(head) => Box::pin(json::handle(&self.services, head, body)).await,
                    Err(status) => json::error(&status),
                }
            }
            (_, "/mcp") => match self.authenticate(head, connection, "mcp") {
                Ok(head) => {
                    let mcp = self.mcp.get_or_init(|| mcp::Http::new(engine.clone()));
                    Box::pin(mcp.handle(Request::from_parts(head, body))).await
                }
                Err(status) => json::error(&status),
            },
            (&Method::POST, "/sign-in") => page::sign_in(&self.services.authenticator, &head),
            (&Method::GET | &Method::HEAD, "/metrics") => respond(
                StatusCode::OK,
                prometheus::TEXT_FORMAT,
                engine.render_metrics(),
            ),
            (&Method::GET | &Method::HEAD, "/healthz") if engine.draining.is_cancelled() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "NOT_SERVING\n")
            }
            (&Method::GET | &Method::HEAD, "/healthz") => plain(StatusCode::OK, "SERVING\n"),
            (method, path) => page::file(path)
                .filter(|_| matches!(*method, Method::GET | Method::HEAD))
                .unwrap_or_else(|| plain(StatusCode::NOT_FOUND, "Not found\n")),
        }
    }

    /// Comes before any of the body is read. Leaves the caller in the request's extensions.
    fn authenticate(
        &self,
        mut head: Parts,
        connection: &Connection,
        interface: &'static str,
    ) -> Result<Parts, Status> {
        let Services {
            engine,
            authenticator,
        } = &*self.services;
        let caller = authenticator.authenticate(&head, connection, interface);
        head.extensions
            .insert(caller.inspect_err(|error| engine.records.count_refusal(error))?);
        Ok(head)
    }

    async fn grpc(&self, head: Parts, body: Body, connection: &Connection) -> Response {
        let request = match self.authenticate(head, connection, "grpc") {
            Ok(head) => Request::from_parts(head, body),
            Err(status) => return status.into_http(),
        };
        let services = self.services.clone();
        let Ok(response) = if request.uri().path().starts_with("/terminal.v1.JobService/") {
            let server = JobServiceServer::from_arc(services).accept_compressed(Gzip);
            server
                .max_decoding_message_size(MAX_REQUEST_BYTES)
                .call(request)
                .await
        } else {
            let server = TerminalServiceServer::from_arc(services).accept_compressed(Gzip);
            server
                .max_decoding_message_size(MAX_REQUEST_BYTES)
                .call(request)
                .await
        };
        // No handler uses this code. It is tonic's word for a long message, and lacks our promise that nothing ran.
        if response
            .extensions()
            .get::<Status>()
            .is_some_and(|status| status.code() == Code::OutOfRange)
        {
            return Status::from(invalid(format!(
                "A request may have {} MiB.",
                MAX_REQUEST_BYTES >> 20
            )))
            .into_http();
        }
        response
    }

    async fn anonymous_grpc(&self, head: Parts, body: Body, connection: &Connection) -> Response {
        let Ok(slot) = connection.anonymous_calls.enter() else {
            let error = Reason::QueueFull
                .because("This connection has too many health and reflection calls open.");
            return Status::from(error).into_http();
        };
        let request = Request::from_parts(
            head,
            Body::new(Limited::new(body, MAX_ANONYMOUS_REQUEST_BYTES)),
        );
        let reflection = |version: usize| self.reflection.get_or_init(reflection)[version].clone();
        let Ok(response) = match request.uri().path().split('/').nth(1) {
            Some("grpc.health.v1.Health") => {
                let health =
                    HealthServer::new(HealthService::from_health_reporter(self.health.clone()));
                health
                    .max_decoding_message_size(MAX_ANONYMOUS_REQUEST_BYTES)
                    .call(request)
                    .await
            }
            Some("grpc.reflection.v1.ServerReflection") => reflection(0).oneshot(request).await,
            Some("grpc.reflection.v1alpha.ServerReflection") => {
                reflection(1).oneshot(request).await
            }
            _ => Ok(Status::unimplemented("There is no such service.").into_http()),
        };
        holding(response, slot)
    }
}

/// Counts against a connection for as long as an answer streams.
struct Debt {
    connection: Arc<Connection>,
    engine: Arc<Engine>,
}

impl Drop for Debt {
    fn drop(&mut self) {
        // The last bytes may still wait for the reader, so during a shutdown only the connection's end settles it.
        if !self.engine.draining.is_cancelled() {
            self.connection.answers_owed.fetch_sub(1, Relaxed);
        }
    }
}

/// Drops `guard` when the response's body has been taken.
fn holding(response: Response, guard: impl Send + 'static) -> Response {
    response.map(|body| Body::new(body.inspect_frame(move |_| _ = &guard)))
}

fn reflection() -> [Reflection; 2] {
    let builder = || {
        // The error details are listed too, so that grpcurl can print them.
        let sets = [
            proto::DESCRIPTORS,
            tonic_health::pb::FILE_DESCRIPTOR_SET,
            tonic_types::pb::FILE_DESCRIPTOR_SET,
        ];
        sets.into_iter()
            .fold(tonic_reflection::server::Builder::configure(), |it, set| {
                it.register_encoded_file_descriptor_set(set)
            })
    };
    let expectation = "the descriptors were compiled with the program";
    let (v1, v1alpha) = (
        builder().build_v1().expect(expectation),
        builder().build_v1alpha().expect(expectation),
    );
    [
        Reflection::new(v1.max_decoding_message_size(MAX_ANONYMOUS_REQUEST_BYTES)),
        Reflection::new(v1alpha.max_decoding_message_size(MAX_ANONYMOUS_REQUEST_BYTES)),
    ]
}

fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Body::new(Full::new(body.into())));
    *response.status_mut() = status;
    response.headers_mut().extend([
        (header::CONTENT_TYPE, HeaderValue::from_static(content_type)),
        (
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        ),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

fn plain(status: StatusCode, text: &'static str) -> Response {
    respond(status, "text/plain; charset=utf-8", text)
}
