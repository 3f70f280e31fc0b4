//! The layer that reads a request within the budget, and has a long one decoded off the threads
//! that serve calls.

use std::{pin::pin, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use bytes::Bytes;
use futures_util::FutureExt;
use http::Version;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::{
    call::{CALL_BYTES, Call, Interface, LayerState, extension},
    fields::{MAX_REQUEST_BYTES, too_many_bytes},
    grpc_message, json_parse,
};
use crate::{
    error::{Error, invalid},
    host::Host,
};

/// A request holds its memory from its first bytes on, so its sender may not pause for long.
const PAUSE_PATIENCE: Duration = Duration::from_secs(30);

pub async fn receive(
    State((services, interface)): LayerState,
    request: Request,
    next: Next,
) -> Response {
    let host = &services.host;
    match read_and_handle(host, interface, request, next).await {
        Ok(response) => response,
        Err(error) => {
            host.records().count_refusal(&error);
            interface.refuse(error)
        }
    }
}

async fn read_and_handle(
    host: &Host,
    interface: Interface,
    request: Request,
    next: Next,
) -> Result<Response, Error> {
    let call = extension::<Call>(request.extensions())?;
    let (head, mut body) = request.into_parts();
    let bytes = match read(&mut body, interface, &call).await {
        Ok(bytes) => bytes,
        Err(error) => {
            call.release_request();
            // An HTTP/1 client may read no answer until it has sent all of its request.
            if head.version < Version::HTTP_2 {
                discard(body).await;
            }
            return Err(error);
        }
    };

    let mut size = bytes.len();
    if interface == Interface::Grpc
        && let Some(unpacked) = grpc_message::unpacked_length(&head, &bytes)?
    {
        call.memory.grow(unpacked)?;
        size = size.max(unpacked);
    }
    let mut handling = pin!(async {
        let bytes = match interface {
            Interface::Grpc => grpc_message::unpack_and_check(&head, bytes)?,
            Interface::Mcp => check_mcp_message(bytes)?,
            Interface::Json => bytes,
        };
        Ok(next.run(Request::from_parts(head, bytes.into())).await)
    });
    // With the whole body at hand, nothing waits before the request is decoded. So that is all done
    // in the first poll.
    let first_poll = || handling.as_mut().now_or_never();
    let handled = match host.request_lanes().run(size, first_poll).await {
        Some(handled) => handled,
        None => handling.await,
    };
    call.release_request();
    handled
}

async fn read(body: &mut Body, interface: Interface, call: &Call) -> Result<Bytes, Error> {
    let (limit, mut announced) = match interface {
        Interface::Grpc => (MAX_REQUEST_BYTES + grpc_message::PREFIX_BYTES, 0),
        Interface::Json | Interface::Mcp => (MAX_REQUEST_BYTES, body.size_hint().lower() as usize),
    };
    let mut bytes = Vec::new();
    let mut reserved = 0;
    call.memory.grow(CALL_BYTES)?;
    while let Some(piece) = next_piece(body).await? {
        if interface == Interface::Grpc && bytes.is_empty() {
            announced = grpc_message::announced_length(&piece).unwrap_or(0);
        }
        // All at once, so that large requests do not each get half-way and then fail together.
        let needed = announced.max(bytes.len() + piece.len());
        if needed > limit {
            return Err(too_many_bytes());
        }
        if needed > reserved {
            call.memory.grow(needed - reserved)?;
            reserved = needed;
            bytes.reserve(needed - bytes.len());
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes.into())
}

async fn next_piece(body: &mut Body) -> Result<Option<Bytes>, Error> {
    let Ok(frame) = timeout(PAUSE_PATIENCE, body.frame()).await else {
        let seconds = PAUSE_PATIENCE.as_secs();
        return Err(invalid(format!(
            "The rest of the request did not arrive within {seconds} seconds."
        )));
    };
    match frame {
        // Trailers come last, and mean nothing here.
        Some(Ok(frame)) => Ok(frame.into_data().ok()),
        Some(Err(error)) => Err(invalid(format!("The request was not read: {error}."))),
        None => Ok(None),
    }
}

async fn discard(mut body: Body) {
    let discarding = async {
        let mut length = 0;
        while length <= 2 * MAX_REQUEST_BYTES
            && let Ok(Some(piece)) = next_piece(&mut body).await
        {
            length += piece.len();
        }
    };
    _ = timeout(PAUSE_PATIENCE, discarding).await;
}

/// The MCP library reads the message itself, with no bounds, and has its own words for bad syntax.
fn check_mcp_message(bytes: Bytes) -> Result<Bytes, Error> {
    match json_parse::parse(&bytes) {
        Err(error) if error.is_data() => Err(invalid(format!("Invalid JSON: {error}."))),
        _ => Ok(bytes),
    }
}
