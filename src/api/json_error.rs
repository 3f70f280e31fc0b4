//! A gRPC status as the Connect protocol writes it.

use axum::response::Response;
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use http::{HeaderValue, StatusCode, header};
use prost::Message;
use serde_json::{Value, json};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::api::respond::respond;

pub const MEDIA_TYPE: &str = "application/json";

pub fn error(status: &Status) -> Response {
    let body = json!({
        "code": heck::AsSnakeCase(format!("{:?}", status.code())).to_string(),
        "message": status.message(),
        "details": details(status),
    });
    let mut response = respond(http_status(status.code()), MEDIA_TYPE, body.to_string());
    if status.code() == Code::Unauthenticated {
        let scheme = HeaderValue::from_static("Bearer");
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, scheme);
    }
    response
}

fn details(status: &Status) -> Vec<Value> {
    let decoded = tonic_types::Status::decode(status.details()).unwrap_or_default();
    let mut details = Vec::new();
    for detail in decoded.details {
        let name = detail.type_url.rsplit('/').next().unwrap_or_default();
        let mut entry = json!({"type": name, "value": STANDARD_NO_PAD.encode(&detail.value)});
        if name == "google.rpc.ErrorInfo"
            && let Some(info) = status.get_details_error_info()
        {
            entry["debug"] = json!({
                "reason": info.reason,
                "domain": info.domain,
                "metadata": info.metadata,
            });
        }
        details.push(entry);
    }
    details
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
