//! An authenticated call, and the layer that makes one before any of the request's body is read.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use bytes::Bytes;
use http::{Extensions, header::CONTENT_LENGTH};
use http_body_util::BodyExt;
use tokio::time::Instant;
use tonic::Status;

use super::{connection::Connection, headers, json_error, services::Services};
use crate::{
    budget::{Reservation, attach},
    caller::Caller,
    error::{Error, Reason},
    host::Host,
    workspace::Workspace,
};

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Interface {
    Grpc,
    Json,
    Mcp,
}

impl Interface {
    pub fn refuse(self, error: Error) -> Response {
        let status = Status::from(error);
        match self {
            Self::Grpc => status.into_http(),
            Self::Json | Self::Mcp => json_error::error(&status),
        }
    }
}

/// The state of an interface's layers.
pub type LayerState = State<(Arc<Services>, Interface)>;

/// It lives until the last of its reply has been handed to the connection.
pub struct Call {
    pub caller: Caller,
    /// The only one that the call can reach.
    pub workspace: Arc<Workspace>,
    /// For what the call holds until it ends.
    pub lasting_memory: Reservation,
    /// For its request, while that is handled.
    pub request_memory: Reservation,
    host: Arc<Host>,
    connection: Arc<Connection>,
    runs_a_command: AtomicBool,
}

pub async fn authenticate(
    State((services, interface)): LayerState,
    mut request: Request,
    next: Next,
) -> Response {
    let call = match Call::begin(&services, &request, interface) {
        Ok(call) => Arc::new(call),
        Err(error) => {
            // Only counted, so that nobody can write to the audit log without a token.
            services.host.records().count_refusal(&error);
            return interface.refuse(error);
        }
    };
    request.extensions_mut().insert(call.clone());
    let mut response = next.run(request).await;
    // A body whose frames are mapped no longer knows its length.
    if interface != Interface::Grpc
        && let Some(length) = response.body().size_hint().exact()
    {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
    response.map(|body| call.count_unsent(body))
}

impl Call {
    fn begin(services: &Services, request: &Request, interface: Interface) -> Result<Self, Error> {
        headers::refuse_foreign_origin(request)?;
        let connection: Arc<Connection> = extension(request.extensions())?;
        let headers = request.headers();
        let certificate_names = connection.certificate_names.get();
        let identity = services.authenticator.identify(
            headers::bearer(headers),
            certificate_names.map_or(&[], Vec::as_slice),
        )?;
        connection.is_authenticated.store(true, Relaxed);
        let timeout = headers::timeout(headers);
        Ok(Self {
            caller: Caller {
                role: identity.role,
                name: identity.name,
                peer: connection.peer.clone(),
                interface: interface.into(),
                validity: identity.validity,
                deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
                trace: headers::trace(headers),
            },
            workspace: identity.workspace,
            lasting_memory: services.host.budget().charge_until_read(0),
            request_memory: services.host.budget().charge(0),
            host: services.host.clone(),
            connection,
            runs_a_command: AtomicBool::new(false),
        })
    }

    /// Call once the request has been dropped, or handed to what reserves memory for it anew.
    pub fn release_request(&self) {
        self.request_memory.set(0);
    }

    /// At shutdown, the connection then stays open until the answer has been read.
    pub fn owe_answer(&self) {
        let was_owed = self.runs_a_command.swap(true, Relaxed);
        if !was_owed {
            self.connection.answers_owed.fetch_add(1, Relaxed);
        }
    }

    /// Charges each part of a reply to the budget, until the peer has been sent it.
    fn count_unsent(self: Arc<Self>, body: Body) -> Body {
        Body::new(body.map_frame(move |frame| frame.map_data(|bytes| self.hold(bytes))))
    }

    fn hold(&self, bytes: Bytes) -> Bytes {
        let memory = self.host.budget().charge_until_read(bytes.len());
        attach(bytes, (memory, self.connection.unsent_frame()))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // The last bytes may still wait for the reader, so during a shutdown the answer stays owed
        // until the connection ends.
        if self.runs_a_command.load(Relaxed) && !self.host.draining().is_cancelled() {
            self.connection.answers_owed.fetch_sub(1, Relaxed);
        }
    }
}

/// What an outer layer has left in a request.
pub fn extension<T: Send + Sync + 'static>(extensions: &Extensions) -> Result<Arc<T>, Error> {
    let missing = || Reason::Internal.because("The call skipped a layer of the server.");
    extensions.get().cloned().ok_or_else(missing)
}
