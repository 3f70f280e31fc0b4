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
use http::{Version, request::Parts};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    call::{Call, Interface, LayerState, extension},
    fields::{MAX_REQUEST_BYTES, too_many_bytes},
    grpc_message, json_parse,
};
use crate::{
    error::{Error, invalid},
    host::Host,
};

/// About the memory of a call apart from its headers, its request and its reply.
const CALL_BYTES: usize = 8 << 10;
/// A request holds its memory from its first bytes on, so it may fall only this far behind the
/// slowest rate.
const SENDER_PATIENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: f64 = 65536.0;
/// Of an MCP message apart from a tool's arguments, as decoded. A session keeps such parts.
const MAX_MCP_ENVELOPE_BYTES: usize = 64 << 10;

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
    let read = tokio::select! {
        biased;
        read = read(&head, &mut body, interface, &call) => read,
        error = call.caller.validity.ended() => Err(error),
    };
    let bytes = match read {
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
        call.request_memory.grow(unpacked)?;
        size = size.max(unpacked);
    }
    let mut handling = pin!(async {
        let bytes = match interface {
            Interface::Grpc => grpc_message::unpack_and_check(&head, bytes)?,
            Interface::Mcp => check_mcp_message(bytes, &call)?,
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

async fn read(
    head: &Parts,
    body: &mut Body,
    interface: Interface,
    call: &Call,
) -> Result<Bytes, Error> {
    let (limit, mut announced) = match interface {
        Interface::Grpc => (MAX_REQUEST_BYTES + grpc_message::PREFIX_BYTES, 0),
        Interface::Json | Interface::Mcp => (MAX_REQUEST_BYTES, body.size_hint().lower() as usize),
    };
    let mut bytes = Vec::new();
    let mut reserved = 0;
    let headers = head.headers.iter();
    let header_bytes: usize = headers
        .map(|(name, value)| name.as_str().len() + value.len())
        .sum();
    call.lasting_memory.grow(CALL_BYTES + header_bytes)?;
    let mut due = Instant::now() + SENDER_PATIENCE;
    while let Some(piece) = timeout_at(due, next_piece(body))
        .await
        .map_err(|_| too_slow())??
    {
        let earned = Duration::from_secs_f64(piece.len() as f64 / SLOWEST_BYTES_PER_SECOND);
        due = (due + earned).min(Instant::now() + SENDER_PATIENCE);
        if interface == Interface::Grpc && bytes.is_empty() {
            announced = grpc_message::announced_length(&piece).unwrap_or(0);
        }
        // All at once, so that large requests do not each get half-way and then fail together.
        let needed = announced.max(bytes.len() + piece.len());
        if needed > limit {
            return Err(too_many_bytes());
        }
        if needed > reserved {
            call.request_memory.grow(needed - reserved)?;
            reserved = needed;
            bytes.reserve(needed - bytes.len());
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes.into())
}

fn too_slow() -> Error {
    invalid(format!(
        "The request arrived too slowly. It may fall {} seconds behind a rate of {} KiB a second.",
        SENDER_PATIENCE.as_secs(),
        SLOWEST_BYTES_PER_SECOND / 1024.0
    ))
}

async fn next_piece(body: &mut Body) -> Result<Option<Bytes>, Error> {
    match body.frame().await {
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
    _ = timeout(SENDER_PATIENCE, discarding).await;
}

/// The MCP library reads the message itself, with no bounds, and has its own words for bad syntax.
fn check_mcp_message(bytes: Bytes, call: &Call) -> Result<Bytes, Error> {
    let mut message = match json_parse::parse(&bytes) {
        Ok(message) => message,
        Err(error) if error.is_data() => return Err(invalid(format!("Invalid JSON: {error}."))),
        Err(_) => return Ok(bytes),
    };
    // A workspace reserves memory for these when it is given them.
    if message["method"] == "tools/call"
        && let Some(arguments) = message.pointer_mut("/params/arguments")
    {
        *arguments = Value::Null;
    }
    let envelope_bytes = json_parse::memory_of(&message);
    if envelope_bytes > MAX_MCP_ENVELOPE_BYTES {
        return Err(invalid(format!(
            "Apart from a tool's arguments, an MCP message may take {} KiB.",
            MAX_MCP_ENVELOPE_BYTES >> 10
        )));
    }
    call.lasting_memory.grow(envelope_bytes)?;
    Ok(bytes)
}
