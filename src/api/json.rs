//! Each unary RPC as `POST /terminal.v1.<Service>/<Method>`, in the JSON form of the Connect
//! protocol. The routes and the JSON types are generated from the proto, and call the gRPC
//! handlers.

use std::{
    io::{BufWriter, Write},
    sync::Arc,
};

use axum::{
    Router,
    extract::{Request, State},
    response::Response,
    routing::any,
};
use futures_util::{FutureExt, future::BoxFuture};
use http::{Extensions, HeaderValue, Method, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::task::block_in_place;
use tonic::Status;

use super::{
    json_error::{MEDIA_TYPE, error},
    json_parse::parse,
    proto::{job_service_server::JobService, terminal_service_server::TerminalService},
    respond::respond,
    services::{EncodingTurn, Services},
};
use crate::error::{Error, Reason, invalid};

/// The fields that are maps and not messages. A null in one is no absent field, but a mistake.
const MAP_FIELDS: [&str; 1] = ["env"];

/// Decodes one RPC's request, calls its gRPC handler, and encodes the reply.
type Handler =
    for<'a> fn(&'a Services, Extensions, Value) -> BoxFuture<'a, Result<Response, Status>>;

macro_rules! routes {
    ($($path:literal => $service:ident::$method:ident,)*) => {
        &[$(($path, |services, extensions, fields| {
            async move {
                let reply = $service::$method(services, decode(extensions, fields)?).await?;
                Ok(encode(services, &reply)?)
            }
            .boxed()
        }),)*]
    };
}

const HANDLERS: &[(&str, Handler)] = include!(concat!(env!("OUT_DIR"), "/json_routes.rs"));

pub fn routes() -> Router<Arc<Services>> {
    let mut router = Router::new().route("/terminal.{*method}", any(no_such_method));
    for &(path, handler) in HANDLERS {
        let serve = async move |State(services): State<Arc<Services>>, request: Request| {
            let served = serve(&services, handler, request).await;
            served.unwrap_or_else(|status| error(&status))
        };
        router = router.route(path, any(serve));
    }
    router
}

async fn no_such_method() -> Response {
    let mut response = error(&Status::unimplemented("There is no such unary method."));
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}

async fn serve(
    services: &Services,
    handler: Handler,
    request: Request,
) -> Result<Response, Status> {
    let (head, body) = request.into_parts();
    if let Some(refusal) = refuse_other_forms(&head) {
        return Ok(refusal);
    }
    let body = body.collect().await.map_err(invalid)?.to_bytes();
    let fields = fields(&body)?;
    drop(body);
    handler(services, head.extensions, fields).await
}

fn refuse_other_forms(head: &Parts) -> Option<Response> {
    let refuse = |status, header_name, allowed, message| {
        let mut response = error(&invalid(message).into());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(header_name, HeaderValue::from_static(allowed));
        Some(response)
    };
    if head.method != Method::POST {
        return refuse(StatusCode::METHOD_NOT_ALLOWED, "allow", "POST", "Use POST.");
    }
    let content_type = head.headers.get(header::CONTENT_TYPE);
    let media_type = content_type.and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case(MEDIA_TYPE)) {
        let message = "Send the header `content-type: application/json`.";
        let status = StatusCode::UNSUPPORTED_MEDIA_TYPE;
        return refuse(status, "accept-post", MEDIA_TYPE, message);
    }
    let encoding = head.headers.get(header::CONTENT_ENCODING);
    if encoding.is_some_and(|name| name != "identity") {
        let message = "The only supported content-encoding is identity.";
        return Some(error(&Status::unimplemented(message)));
    }
    None
}

/// The fields of a request that are given.
fn fields(body: &[u8]) -> Result<Value, Error> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(body);
    if malformed {
        return Err(invalid("The request is not UTF-8."));
    }
    if text.trim_start().is_empty() {
        return Ok(Map::new().into());
    }
    match parse(text.as_bytes()) {
        Ok(Value::Object(mut fields)) => {
            drop_nulls(&mut fields);
            Ok(fields.into())
        }
        Ok(_) => Err(invalid("Invalid JSON: expected an object in { }.")),
        Err(error) => Err(invalid(format!("Invalid JSON: {error}."))),
    }
}

/// In protobuf's JSON a null is an absent field, which the generated types know only of some.
fn drop_nulls(message: &mut Map<String, Value>) {
    message.retain(|_, value| !value.is_null());
    for (name, value) in message {
        if let Value::Object(nested) = value
            && !MAP_FIELDS.contains(&name.as_str())
        {
            drop_nulls(nested);
        }
    }
}

fn decode<T: DeserializeOwned>(
    extensions: Extensions,
    fields: Value,
) -> Result<tonic::Request<T>, Error> {
    let message = serde_path_to_error::deserialize(fields)
        .map_err(|error| invalid(format!("Invalid request: {error}.")))?;
    let metadata = Default::default();
    Ok(tonic::Request::from_parts(metadata, extensions, message))
}

fn encode<T: Serialize>(
    services: &Services,
    reply: &tonic::Response<T>,
) -> Result<Response, Error> {
    let failed = |error: std::io::Error| {
        Reason::Internal.because(format!("The reply was not encoded: {error}."))
    };
    if reply.extensions().get::<EncodingTurn>().is_none() {
        let bytes = serde_json::to_vec(reply.get_ref()).map_err(|error| failed(error.into()))?;
        return Ok(respond(StatusCode::OK, MEDIA_TYPE, bytes));
    }
    let write = |writer: &mut dyn Write| {
        // Every escape is a write of its own.
        let mut writer = BufWriter::with_capacity(256 << 10, writer);
        serde_json::to_writer(&mut writer, reply.get_ref())?;
        writer.flush()
    };
    let stored = block_in_place(|| services.reply_store.encode(&write)).map_err(failed)?;
    let mut response = respond(StatusCode::OK, MEDIA_TYPE, stored.body);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_LENGTH, stored.length.into());
    Ok(response)
}
