//! The RPC handlers, and their routes. The JSON interface calls the same handlers.

mod convert;
mod events;
mod handler;
mod jobs;
mod terminal;

use std::{error::Error as _, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::task::block_in_place;
use tonic::{Code, Status, codec::CompressionEncoding::Gzip};

use super::{
    call::Interface,
    fields::MAX_REQUEST_BYTES,
    proto::{job_service_server::JobServiceServer, terminal_service_server::TerminalServiceServer},
    services::{EncodingTurn, Services},
};
use crate::error::{Reason, invalid};

pub fn routes(services: &Arc<Services>) -> Router<Arc<Services>> {
    let terminal = TerminalServiceServer::from_arc(services.clone())
        .accept_compressed(Gzip)
        .max_decoding_message_size(MAX_REQUEST_BYTES);
    let jobs = JobServiceServer::from_arc(services.clone())
        .accept_compressed(Gzip)
        .max_decoding_message_size(MAX_REQUEST_BYTES);
    Router::new()
        .route_service("/terminal.v1.TerminalService/{method}", terminal)
        .route_service("/terminal.v1.JobService/{method}", jobs)
        .route_layer(from_fn_with_state(services.clone(), finish_reply))
}

async fn finish_reply(
    State(services): State<Arc<Services>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = next.run(request).await;
    // Ours have a source. This is tonic's word for a request that it could not decode, and lacks
    // our promise that nothing ran.
    if let Some(status) = response.extensions().get::<Status>()
        && status.code() == Code::Internal
        && status.source().is_none()
    {
        return Interface::Grpc.refuse(invalid(format!("Invalid request: {}", status.message())));
    }
    match response.extensions_mut().remove::<EncodingTurn>() {
        Some(_turn) => block_in_place(|| store(&services, response)),
        None => response,
    }
}

/// tonic encodes a unary reply when its body is first polled, and never waits.
fn store(services: &Services, response: Response) -> Response {
    let (head, body) = response.into_parts();
    let Some(Ok(encoded)) = body.collect().now_or_never() else {
        return Interface::Grpc.refuse(Reason::Internal.because("The reply was not encoded."));
    };
    let trailers = encoded.trailers().cloned();
    let stored = services.reply_store.keep(encoded.to_bytes());
    let body = stored.body.with_trailers(async { trailers.map(Ok) });
    Response::from_parts(head, Body::new(body))
}
