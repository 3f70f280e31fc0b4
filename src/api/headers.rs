//! What a request's headers say of its caller.

use std::time::Duration;

use axum::extract::Request;
use http::{HeaderMap, header};

use crate::error::{Error, Reason};

/// Twice what the standard asks to be passed on. Each command and ended job keeps a copy.
const MAX_TRACE_BYTES: usize = 1024;

pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    const SCHEME: &[u8] = b"Bearer ";
    let value = headers.get(header::AUTHORIZATION)?.as_bytes();
    let (scheme, token) = value.split_at_checked(SCHEME.len())?;
    scheme
        .eq_ignore_ascii_case(SCHEME)
        .then(|| token.trim_ascii())
}

/// A browser sends a client certificate to any site that asks, so a token alone is not what keeps
/// other origins out.
pub fn refuse_foreign_origin(request: &Request) -> Result<(), Error> {
    let text = |name: &str| {
        let value = request.headers().get(name)?;
        Some(value.to_str().unwrap_or_default())
    };
    let Some(origin) = text("origin") else {
        return Ok(());
    };
    let is_own = match text("sec-fetch-site") {
        // The browser's own word also holds behind a proxy that rewrites the host.
        Some(site) => site == "same-origin",
        None => {
            let authority = request.uri().authority().map(|name| name.as_str());
            origin.split("://").nth(1) == text("host").or(authority)
        }
    };
    if !is_own {
        return Err(Reason::ForeignOrigin.because("Requests from another origin are refused."));
    }
    Ok(())
}

pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    if let Some(value) = headers.get("connect-timeout-ms") {
        let milliseconds = value.to_str().ok()?.parse().ok()?;
        return Some(Duration::from_millis(milliseconds));
    }
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at(text.len().checked_sub(1)?);
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

/// The W3C trace context.
pub fn trace(headers: &HeaderMap) -> Vec<(String, String)> {
    let mut trace = Vec::new();
    for name in ["traceparent", "tracestate"] {
        if let Some(Ok(value)) = headers.get(name).map(|value| value.to_str())
            && value.len() <= MAX_TRACE_BYTES
        {
            trace.push((name.to_owned(), value.to_owned()));
        }
    }
    trace
}
