//! Each unary RPC as `POST /terminal.v1.<Service>/<Method>`, in the JSON form of the Connect protocol. The routes and
//! the JSON types are generated from the proto, and call the gRPC handlers.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use http::{HeaderValue, Method, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Limited};
use prost::Message as _;
use serde::de::{
    Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor, value::MapDeserializer,
};
use serde_json::{Value, json};
use tonic::{Code, Status, body::Body};
use tonic_types::StatusExt;

use super::{
    MAX_REQUEST_BYTES, Response,
    grpc::Services,
    proto::{job_service_server::JobService, terminal_service_server::TerminalService},
    respond,
};
use crate::engine::{Error, invalid};

const JSON: &str = "application/json";
/// The fields that are maps and not messages. A null in one is no absent field, but a mistake.
const MAP_FIELDS: [&str; 1] = ["env"];

pub async fn handle(services: &Services, head: Parts, body: Body) -> Response {
    let media_type = head
        .headers
        .get(header::CONTENT_TYPE)
        .and_then(|it| it.to_str().ok()?.split(';').next());
    let (status, hint, message) = if head.method != Method::POST {
        (
            StatusCode::METHOD_NOT_ALLOWED,
            ("allow", "POST"),
            "Use POST.",
        )
    } else if !media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case(JSON)) {
        (
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            ("accept-post", JSON),
            "Send the header `content-type: application/json`.",
        )
    } else {
        return call(services, head, body)
            .await
            .unwrap_or_else(|status| error(&status));
    };
    let mut response = error(&invalid(message).into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(hint.0, HeaderValue::from_static(hint.1));
    response
}

async fn call(services: &Services, head: Parts, body: Body) -> Result<Response, Status> {
    if head
        .headers
        .get(header::CONTENT_ENCODING)
        .is_some_and(|encoding| encoding != "identity")
    {
        return Err(Status::unimplemented(
            "The only supported content-encoding is identity.",
        ));
    }
    let unreadable = |error| {
        invalid(format!(
            "The request, of at most {} MiB, was not read: {error}.",
            MAX_REQUEST_BYTES >> 20
        ))
    };
    let body = Limited::new(body, MAX_REQUEST_BYTES)
        .collect()
        .await
        .map_err(unreadable)?
        .to_bytes();
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&body);
    if malformed {
        return Err(invalid("The request is not UTF-8.").into());
    }
    let text = if text.trim_start().is_empty() {
        "{}"
    } else {
        &text
    };

    macro_rules! routes {
        ($($path:literal => $service:ident::$method:ident,)*) => {
            match head.uri.path() {
                $($path => {
                    let request = tonic::Request::from_parts(Default::default(), head.extensions, parse(text)?);
                    serde_json::to_vec($service::$method(services, request).await?.get_ref())
                })*
                _ => {
                    let mut response = error(&Status::unimplemented("There is no such unary method."));
                    *response.status_mut() = StatusCode::NOT_FOUND;
                    return Ok(response);
                }
            }
        };
    }
    let encoded = include!(concat!(env!("OUT_DIR"), "/json_routes.rs"));
    Ok(respond(
        StatusCode::OK,
        JSON,
        encoded.map_err(|error| Status::internal(error.to_string()))?,
    ))
}

fn parse<Message: DeserializeOwned>(text: &str) -> Result<Message, Error> {
    let Fields(mut fields) =
        serde_json::from_str(text).map_err(|error| invalid(format!("Invalid JSON: {error}.")))?;
    fields.retain_mut(|(name, value)| is_given(name, value));
    let message = MapDeserializer::<_, serde_json::Error>::new(fields.into_iter());
    serde_path_to_error::deserialize(message)
        .map_err(|error| invalid(format!("Invalid request: {error}.")))
}

/// A request's fields as they were written. A map would hide one that is given twice.
struct Fields(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object in { }")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(field) = fields.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

/// In protobuf's JSON a null is an absent field, which the generated types know only of some. Drops those within.
fn is_given(name: &str, value: &mut Value) -> bool {
    if let Some(fields) = value
        .as_object_mut()
        .filter(|_| !MAP_FIELDS.contains(&name))
    {
        fields.retain(|name, value| is_given(name, value));
    }
    !value.is_null()
}

pub fn error(status: &Status) -> Response {
    let readable = status
        .get_details_error_info()
        .map(|it| json!({"reason": it.reason, "domain": it.domain, "metadata": it.metadata}));
    let details = tonic_types::Status::decode(status.details())
        .unwrap_or_default()
        .details
        .into_iter()
        .map(|detail| {
            let name = detail.type_url.rsplit('/').next().unwrap_or_default();
            let mut entry = json!({"type": name, "value": STANDARD_NO_PAD.encode(&detail.value)});
            readable
                .as_ref()
                .filter(|_| name == "google.rpc.ErrorInfo")
                .inspect(|&info| entry["debug"] = info.clone());
            entry
        });
    let code = heck::AsSnakeCase(format!("{:?}", status.code())).to_string();
    let body =
        json!({"code": code, "message": status.message(), "details": details.collect::<Vec<_>>()});
    let mut response = respond(http_status(status.code()), JSON, body.to_string());
    if status.code() == Code::Unauthenticated {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

fn http_status(code: Code) -> StatusCode {
    match code {
        Code::InvalidArgument | Code::FailedPrecondition => StatusCode::BAD_REQUEST,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Aborted => StatusCode::CONFLICT,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
