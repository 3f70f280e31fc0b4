//! Everything that happens is told here once, and goes on to the audit log, metrics, traces, the log and the page.

mod audit;
mod fields;
mod metrics;
mod span;

use std::{
    borrow::Cow,
    collections::{HashSet, VecDeque},
    io,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use audit::Audit;
use fields::{Ending, What, Who, what, who};
use metrics::Metrics;
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
pub use span::Span;

use super::{Approval, Caller, Decision, Error, Execution, Request, admit::Admitted};
use crate::{
    command::{Exit, milliseconds},
    config::{Config, Reloaded},
    output::shorten,
};

const MAX_RECENT: usize = 100;
/// Of a command in a list.
pub const MAX_LISTED_BYTES: usize = 1024;
const MAX_AUDITED_ENTRIES: usize = 1000;

/// A result or a refusal, for the page.
#[derive(Clone)]
pub struct Recent {
    pub id: String,
    pub command: String,
    pub caller: Arc<str>,
    pub is_job: bool,
    pub at: Instant,
    pub ending: Result<Exit, String>,
}

pub struct Records {
    audit: Audit,
    metrics: Metrics,
    tracer: Option<SdkTracer>,
    recent: Mutex<VecDeque<Recent>>,
}

impl Records {
    pub fn open(state: &Path, tracer: Option<SdkTracer>) -> io::Result<Self> {
        let records = Self {
            audit: Audit::open(state)?,
            metrics: Metrics::default(),
            tracer,
            recent: Mutex::default(),
        };
        records.write(
            "server_start",
            json!({"pid": std::process::id(), "serverVersion": crate::VERSION}),
        );
        Ok(records)
    }

    /// A `server_start` with no `server_stop` before the next one marks a crash.
    pub fn close(&self) {
        self.write("server_stop", json!({"pid": std::process::id()}));
        self.audit.sync();
    }

    fn write(&self, event: &str, details: impl Serialize) {
        if !self.audit.record(event, details) {
            self.metrics.lost_audit_records.inc();
        }
    }

    pub fn begin_span(&self, execution: &Execution) -> Span {
        Span::begin(self.tracer.as_ref(), execution)
    }

    pub fn starting(
        &self,
        execution: &Execution,
        request: &Request,
        admitted: &Admitted,
        waited: Duration,
    ) {
        let directory = admitted.directory.as_str().into();
        self.write(
            "start",
            What {
                directory,
                ..what(execution, request, admitted.caller_variables.iter())
            },
        );
        self.metrics.queue_wait.observe(waited.as_secs_f64());
    }

    pub fn ended(
        &self,
        execution: &Execution,
        exit: &Exit,
        [stdout_bytes, stderr_bytes]: [u64; 2],
    ) {
        let (id, outcome, duration_ms) = (
            &execution.id,
            exit.outcome.name(),
            milliseconds(exit.duration),
        );
        let Exit {
            code: exit_code,
            signal,
            stopped_processes,
            ..
        } = *exit;
        self.write(
            "end",
            Ending {
                id,
                outcome,
                exit_code,
                signal,
                duration_ms,
                stdout_bytes,
                stderr_bytes,
                stopped_processes,
            },
        );
        self.metrics.commands.with_label_values(&[outcome]).inc();
        self.metrics.run_time.observe(exit.duration.as_secs_f64());
        tracing::debug!(id, outcome, exit_code, duration_ms, "command ended");
        self.remember(execution, Ok(*exit));
    }

    /// The audit log gets no message, because one may quote a variable's value.
    pub fn refused(&self, execution: &Execution, request: &Request, error: &Error) {
        let (reason, entry) = (Some(error.reason.name()), error.entry.as_deref());
        tracing::info!(id = execution.id, reason, entry, "command refused");
        self.write(
            "refusal",
            What {
                reason,
                entry,
                ..what(execution, request, request.env.keys())
            },
        );
        self.count_refusal(error);
        self.remember(execution, Err(error.message.clone()));
    }

    /// For a call that is no command. `action` is what the caller tried.
    pub fn refused_action(&self, caller: &Caller, action: &str, id: Option<&str>, error: &Error) {
        let details = json!({"action": action, "id": id, "reason": error.reason.name(), "entry": error.entry});
        self.write_by(caller, "refusal", details);
        self.count_refusal(error);
    }

    /// All that a caller with no token can cause, so that nobody can flush the audit log without one.
    pub fn count_refusal(&self, error: &Error) {
        self.metrics
            .refusals
            .with_label_values(&[error.reason.name()])
            .inc();
    }

    /// Something that a caller did to a running command. Input may be a password, so only its length is kept.
    pub fn acted(&self, caller: &Caller, id: &str, action: &str, input_bytes: Option<usize>) {
        self.write_by(
            caller,
            "control",
            json!({"id": id, "action": action, "stdinBytes": input_bytes}),
        );
    }

    pub fn decided(&self, caller: &Caller, approval: &Approval, decision: &Decision) {
        let (decision, reason) = match decision {
            Decision::AllowOnce => ("allow_once", None),
            Decision::AllowAlways => ("allow_always", None),
            Decision::Reject(reason) => ("reject", Some(shorten(reason, MAX_LISTED_BYTES))),
        };
        let command = shorten(&approval.command, MAX_LISTED_BYTES);
        self.write_by(
            caller,
            "approval",
            json!({"id": approval.id, "command": command, "decision": decision, "reason": reason}),
        );
    }

    /// `caller` is `None` for a change that was made in the file.
    pub fn policy_changed(&self, caller: Option<&Caller>, before: &Config, after: &Config) {
        fn only_in<'a>(list: &'a [String], other: &[String]) -> Vec<Cow<'a, str>> {
            let other: HashSet<_> = other.iter().collect();
            let entries = list
                .iter()
                .filter(|entry| !other.contains(entry))
                .take(MAX_AUDITED_ENTRIES);
            entries
                .map(|entry| shorten(entry, MAX_LISTED_BYTES))
                .collect()
        }
        let change = |list: fn(&Config) -> Option<&[String]>| {
            let (old, new) = (list(before), list(after));
            let (old_entries, new_entries) = (old.unwrap_or_default(), new.unwrap_or_default());
            let (added, removed) = (
                only_in(new_entries, old_entries),
                only_in(old_entries, new_entries),
            );
            (old != new)
                .then(|| json!({"enabled": new.is_some(), "added": added, "removed": removed}))
        };
        let details = json!({
            "etag": after.blacklist_etag,
            "settings": before.differences(after),
            "blacklist": change(|config| Some(&config.rules.blacklist)),
            "allowlist": change(|config| config.rules.allowlist.as_deref()),
            "whitelist": change(|config| config.rules.whitelist.as_deref()),
        });
        let file = Caller {
            name: "file".into(),
            peer: "".into(),
            ..Caller::local("file")
        };
        self.write_by(caller.unwrap_or(&file), "policy_change", details);
    }

    pub fn reloaded(&self, reloaded: &Reloaded) {
        let result = match reloaded {
            Reloaded::Unchanged => return,
            Reloaded::Loaded(change) => {
                tracing::info!("reloaded terminal.json");
                self.policy_changed(None, &change.before, &change.after);
                "loaded"
            }
            Reloaded::Rejected(error) => {
                tracing::error!(%error, "terminal.json was not loaded; the last good policy stays in force");
                "rejected"
            }
        };
        self.metrics.reloads.with_label_values(&[result]).inc();
    }

    fn write_by(&self, caller: &Caller, event: &str, mut details: serde_json::Value) {
        #[derive(Serialize)]
        struct By<'a> {
            #[serde(flatten)]
            who: Who<'a>,
            #[serde(flatten)]
            details: serde_json::Value,
        }
        if let Some(fields) = details.as_object_mut() {
            fields.retain(|_, value| !value.is_null())
        }
        self.write(
            event,
            By {
                who: who(caller),
                details,
            },
        );
    }

    fn remember(&self, execution: &Execution, ending: Result<Exit, String>) {
        let command = shorten(&execution.command, MAX_LISTED_BYTES).into_owned();
        let (id, caller) = (execution.id.clone(), execution.caller.name.clone());
        let mut recent = self.recent.lock();
        recent.truncate(MAX_RECENT - 1);
        recent.push_front(Recent {
            id,
            command,
            caller,
            is_job: execution.is_job(),
            at: Instant::now(),
            ending,
        });
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Recent> {
        self.recent.lock().iter().cloned().collect()
    }

    pub fn render_metrics(&self, gauges: &[(&str, &str, usize)]) -> String {
        self.metrics.render(gauges)
    }
}
