//! Who is calling. No peer is trusted for its address: it takes a token, a page session or a client certificate.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderMap, header, request::Parts};
use parking_lot::{Mutex, RwLock};
use subtle::ConstantTimeEq;
use tokio::time::Instant;

use crate::{
    config::{Tokens, random_hex},
    engine::{Caller, Error, Reason, Role},
    slots::{Bounds, Slots},
};

const CODE_LIFE: Duration = Duration::from_secs(60);
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
const MAX_PASSES: usize = 64;
/// Health watches and reflection streams that one connection may hold with no token.
const ANONYMOUS_CALLS: Bounds = Bounds {
    slots: 16,
    queue: 0,
};

/// What is known of one connection.
pub struct Connection {
    pub peer: Arc<str>,
    pub has_called: AtomicBool,
    pub is_authenticated: AtomicBool,
    /// The names in its verified client certificate.
    pub names: std::sync::OnceLock<Vec<String>>,
    /// Calls that run a command and whose answer may not have left yet.
    pub answers_owed: AtomicUsize,
    pub(super) anonymous_calls: Slots,
}

impl Connection {
    pub fn new(peer: String) -> Self {
        let (has_called, is_authenticated, names, answers_owed) = Default::default();
        Self {
            peer: peer.into(),
            has_called,
            is_authenticated,
            names,
            answers_owed,
            anonymous_calls: Slots::new(ANONYMOUS_CALLS),
        }
    }
}

/// Secrets that expire. When it is full, the oldest goes.
#[derive(Default)]
struct Passes(Mutex<VecDeque<(String, Instant)>>);

impl Passes {
    fn issue(&self, life: Duration) -> String {
        let pass = random_hex::<24>();
        let mut passes = self.0.lock();
        passes.truncate(MAX_PASSES - 1);
        passes.push_front((pass.clone(), Instant::now() + life));
        pass
    }

    fn accepts(&self, presented: &[u8], only_once: bool) -> bool {
        let mut passes = self.0.lock();
        passes.retain(|(_, expires)| Instant::now() < *expires);
        let found = passes
            .iter()
            .position(|(pass, _)| pass.as_bytes().ct_eq(presented).into());
        found
            .filter(|_| only_once)
            .map(|index| passes.remove(index));
        found.is_some()
    }
}

pub struct Authenticator {
    tokens: RwLock<Tokens>,
    certificate_roles: Vec<(String, Role)>,
    codes: Passes,
    sessions: Passes,
}

impl Authenticator {
    /// The first of `certificate_roles` that a certificate has decides.
    pub fn new(tokens: Tokens, certificate_roles: Vec<(String, Role)>) -> Self {
        Self {
            tokens: RwLock::new(tokens),
            certificate_roles,
            codes: Passes::default(),
            sessions: Passes::default(),
        }
    }

    /// Returns whether they differ. What the old admin token signed in is then signed out.
    pub fn replace_tokens(&self, tokens: Tokens) -> bool {
        let mut current = self.tokens.write();
        let changed = *current != tokens;
        if changed {
            *current = tokens;
            self.codes.0.lock().clear();
            self.sessions.0.lock().clear();
        }
        changed
    }

    pub(super) fn issue_code(&self) -> String {
        self.codes.issue(CODE_LIFE)
    }

    /// Trades a sign-in code for a page session.
    pub(super) fn redeem(&self, code: &[u8]) -> Option<String> {
        self.codes
            .accepts(code, true)
            .then(|| self.sessions.issue(SESSION_LIFE))
    }

    pub(super) fn authenticate(
        &self,
        request: &Parts,
        connection: &Connection,
        interface: &'static str,
    ) -> Result<Caller, Error> {
        refuse_foreign_origin(request)?;
        let headers = &request.headers;
        let (name, role) = match bearer(headers) {
            Some(token) => self
                .holder_of(token)
                .ok_or_else(|| Reason::Unauthenticated.because("The token is not valid."))?,
            None => self.named_in_certificate(connection).ok_or_else(|| {
                Reason::Unauthenticated.because(
                    "Send the header `authorization: Bearer TOKEN`, with the server's token.",
                )
            })?,
        };
        connection.is_authenticated.store(true, Relaxed);
        let header = |name: &str| {
            Some((
                name.to_owned(),
                headers.get(name)?.to_str().ok()?.to_owned(),
            ))
        };
        Ok(Caller {
            role,
            name: name.into(),
            peer: connection.peer.clone(),
            interface,
            deadline: timeout(headers).and_then(|timeout| Instant::now().checked_add(timeout)),
            trace: ["traceparent", "tracestate"]
                .into_iter()
                .filter(|it| headers.contains_key(*it))
                .filter_map(header)
                .collect(),
        })
    }

    fn holder_of(&self, token: &[u8]) -> Option<(&str, Role)> {
        let tokens = self.tokens.read();
        match (tokens.is_agent(token), tokens.is_admin(token)) {
            (true, _) => Some(("agent", Role::Agent)),
            (_, true) => Some(("admin", Role::Admin)),
            _ => self
                .sessions
                .accepts(token, false)
                .then_some(("page", Role::Admin)),
        }
    }

    fn named_in_certificate(&self, connection: &Connection) -> Option<(&str, Role)> {
        let names = connection.names.get()?;
        self.certificate_roles
            .iter()
            .find(|(name, _)| names.contains(name))
            .map(|(name, role)| (name.as_str(), *role))
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .as_bytes()
        .split_at_checked("Bearer ".len())?;
    scheme
        .eq_ignore_ascii_case(b"Bearer ")
        .then(|| token.trim_ascii())
}

/// A browser sends a client certificate to any site that asks, so a token alone is not what keeps other origins out.
pub(super) fn refuse_foreign_origin(request: &Parts) -> Result<(), Error> {
    let text = |name: &str| {
        request
            .headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let Some(origin) = text("origin") else {
        return Ok(());
    };
    let host = text("host").or_else(|| request.uri.authority().map(|it| it.as_str()));
    // The browser's own word also holds behind a proxy that rewrites the host.
    let is_own = text("sec-fetch-site").map_or_else(
        || origin.split("://").nth(1) == host,
        |site| site == "same-origin",
    );
    if is_own {
        Ok(())
    } else {
        Err(Reason::ForeignOrigin.because("Requests from another origin are refused."))
    }
}

fn timeout(headers: &HeaderMap) -> Option<Duration> {
    if let Some(milliseconds) = headers.get("connect-timeout-ms") {
        return milliseconds
            .to_str()
            .ok()?
            .parse()
            .ok()
            .map(Duration::from_millis);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_is_good_only_in_its_time() {
        let passes = Passes::default();
        let (live, expired) = (passes.issue(CODE_LIFE), passes.issue(Duration::ZERO));
        assert!(!passes.accepts(expired.as_bytes(), false));
        assert!(passes.accepts(live.as_bytes(), true) && !passes.accepts(live.as_bytes(), true));
    }
}
