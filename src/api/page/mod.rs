//! The web page: static files in the binary, which call the JSON interface.
//!
//! It holds its session in the tab and sends it as a bearer token. With no cookie, another origin has nothing
//! to ride on.

use http::{HeaderValue, StatusCode, header, request::Parts};

use super::{Authenticator, Response, auth, json, respond};
use crate::engine::Reason;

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
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn file(path: &str) -> Option<Response> {
    let &(_, content_type, content) = FILES.iter().find(|(known, ..)| *known == path)?;
    let mut response = respond(StatusCode::OK, content_type, content);
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY.as_str(),
            CONTENT_SECURITY_POLICY,
        ),
        (header::REFERRER_POLICY.as_str(), "no-referrer"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    Some(response)
}

/// Takes a sign-in code as the bearer token, and answers with a session.
pub fn sign_in(authenticator: &Authenticator, request: &Parts) -> Response {
    let session = auth::refuse_foreign_origin(request).and_then(|()| {
        let session = auth::bearer(&request.headers).and_then(|code| authenticator.redeem(code));
        session.ok_or_else(|| {
            Reason::Unauthenticated
                .because("The sign-in code is used or expired. Run `terminald ui` again.")
        })
    });
    match session {
        Ok(session) => respond(
            StatusCode::OK,
            "application/json",
            serde_json::json!({"session": session}).to_string(),
        ),
        Err(error) => json::error(&error.into()),
    }
}
