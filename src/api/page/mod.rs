//! The web page: static files in the binary, which call the JSON interface.
//!
//! It holds its sign-in in the tab and sends it as a bearer token. With no cookie, another origin
//! has nothing to ride on.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    response::Response,
    routing::{get, post},
};
use http::{HeaderValue, StatusCode, header};

use super::{headers, json_error, respond::respond, services::Services};
use crate::error::{Error, Reason};

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const IMAGE: &str = "image/svg+xml";

const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("index.html")),
    ("/icon.svg", IMAGE, include_str!("icon.svg")),
    ("/activity.css", STYLE, include_str!("activity.css")),
    ("/base.css", STYLE, include_str!("base.css")),
    ("/dialog.css", STYLE, include_str!("dialog.css")),
    ("/activity.js", SCRIPT, include_str!("activity.js")),
    ("/api.js", SCRIPT, include_str!("api.js")),
    ("/app.js", SCRIPT, include_str!("app.js")),
    ("/approvals.js", SCRIPT, include_str!("approvals.js")),
    ("/dialog.js", SCRIPT, include_str!("dialog.js")),
    ("/dom.js", SCRIPT, include_str!("dom.js")),
    ("/draft.js", SCRIPT, include_str!("draft.js")),
    ("/entries.js", SCRIPT, include_str!("entries.js")),
    ("/format.js", SCRIPT, include_str!("format.js")),
    ("/live-list.js", SCRIPT, include_str!("live-list.js")),
    ("/notices.js", SCRIPT, include_str!("notices.js")),
    ("/poll.js", SCRIPT, include_str!("poll.js")),
    ("/text.js", SCRIPT, include_str!("text.js")),
    ("/toast.js", SCRIPT, include_str!("toast.js")),
    ("/trial.js", SCRIPT, include_str!("trial.js")),
];

/// Trusted Types makes the browser refuse any way of turning text into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub fn routes() -> Router<Arc<Services>> {
    let mut router = Router::new().route("/sign-in", post(sign_in));
    for &(path, content_type, content) in FILES {
        router = router.route(path, get(async move || file(content_type, content)));
    }
    router
}

fn file(content_type: &'static str, content: &'static str) -> Response {
    let mut response = respond(StatusCode::OK, content_type, content);
    let protections = [
        (
            header::CONTENT_SECURITY_POLICY.as_str(),
            CONTENT_SECURITY_POLICY,
        ),
        (header::REFERRER_POLICY.as_str(), "no-referrer"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ];
    for (name, value) in protections {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Takes a sign-in code as the bearer token, and answers with the token for later calls.
async fn sign_in(State(services): State<Arc<Services>>, request: Request) -> Response {
    match redeem_code(&services, &request) {
        Ok(token) => {
            let body = serde_json::json!({"session": token}).to_string();
            respond(StatusCode::OK, json_error::MEDIA_TYPE, body)
        }
        Err(error) => json_error::error(&error.into()),
    }
}

fn redeem_code(services: &Services, request: &Request) -> Result<String, Error> {
    headers::refuse_foreign_origin(request)?;
    let code = headers::bearer(request.headers()).unwrap_or_default();
    services.authenticator.sign_in(code).ok_or_else(|| {
        Reason::Unauthenticated
            .because("The sign-in code is used or expired. Run `terminald ui` again.")
    })
}
