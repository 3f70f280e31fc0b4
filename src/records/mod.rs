//! Everything that happens is told here once, and goes on to the audit log, metrics, traces, the
//! log and the page.
//!
//! Telling of an event writes to the disk, so async code does it inside `blocking::on_disk`.

mod audit;
mod fields;
mod metrics;
mod rotating_file;
mod span;

use std::{
    collections::{HashSet, VecDeque},
    io,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use audit::{Audit, REFUSAL};
use fields::{ByCaller, EndRecord, RefusalRecord};
pub use fields::{CommandRecord, listed, listed_names};
pub use metrics::Gauge;
use metrics::Metrics;
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
pub use span::Span;

use crate::{
    caller::Caller,
    command::{Exit, milliseconds},
    error::Error,
    policy::Rules,
};

const MAX_RECENT: usize = 100;
/// Of a command in a list.
pub const MAX_LISTED_BYTES: usize = 1024;
const MAX_AUDITED_ENTRIES: usize = 1000;

/// An admin's answer to a command that waits for approval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    AllowOnce,
    AllowAlways,
    Reject(String),
}

/// A result or a refusal, for the page.
#[derive(Clone)]
pub struct Recent {
    pub id: String,
    pub command: String,
    pub caller: Arc<str>,
    pub is_job: bool,
    pub at: Instant,
    /// How it ended, or the message of its refusal.
    pub result: Result<Exit, String>,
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
        let details = json!({"pid": std::process::id(), "serverVersion": crate::VERSION});
        records.write("server_start", details);
        Ok(records)
    }

    /// A `server_start` with no `server_stop` before the next one marks a crash.
    pub fn close(&self) {
        self.write("server_stop", json!({"pid": std::process::id()}));
        self.audit.sync();
    }

    pub fn begin_span(&self, id: &str, caller: &Caller) -> Span {
        Span::begin(self.tracer.as_ref(), id, caller)
    }

    pub fn command_starting(&self, caller: &Caller, command: &CommandRecord, waited: Duration) {
        self.write("start", ByCaller::new(caller, command));
        self.metrics.queue_wait.observe(waited.as_secs_f64());
    }

    /// `is_job` also holds for a command that has become one.
    pub fn command_ended(
        &self,
        caller: &Caller,
        command: &CommandRecord,
        is_job: bool,
        exit: &Exit,
        [stdout_bytes, stderr_bytes]: [u64; 2],
    ) {
        let end = EndRecord {
            id: &command.id,
            outcome: exit.outcome.name(),
            exit_code: exit.code,
            signal: exit.signal,
            duration_ms: milliseconds(exit.duration),
            stdout_bytes,
            stderr_bytes,
            stopped_processes: exit.stopped_processes,
        };
        self.write("end", &end);
        let commands = &self.metrics.commands;
        commands.with_label_values(&[end.outcome]).inc();
        self.metrics.run_time.observe(exit.duration.as_secs_f64());
        tracing::debug!(
            id = end.id,
            outcome = end.outcome,
            exit_code = end.exit_code,
            duration_ms = end.duration_ms,
            "command ended"
        );
        self.remember(caller, command, is_job, Ok(*exit));
    }

    /// The audit log gets no message, because one may quote a variable's value.
    pub fn command_refused(&self, caller: &Caller, command: &CommandRecord, error: &Error) {
        let refusal = RefusalRecord {
            command,
            reason: error.reason.name(),
            entry: error.entry.as_deref(),
        };
        tracing::info!(
            id = command.id,
            reason = refusal.reason,
            entry = refusal.entry,
            "command refused"
        );
        self.write(REFUSAL, ByCaller::new(caller, refusal));
        self.count_refusal(error);
        self.remember(caller, command, command.job, Err(error.message.clone()));
    }

    /// For a call that is no command. `action` is what the caller tried.
    pub fn action_refused(&self, caller: &Caller, action: &str, id: Option<&str>, error: &Error) {
        let details = json!({
            "action": action,
            "id": id,
            "reason": error.reason.name(),
            "entry": error.entry,
        });
        self.write_without_nulls(caller, REFUSAL, details);
        self.count_refusal(error);
    }

    /// For a call that was turned away before it was read. This does not touch the disk.
    pub fn count_refusal(&self, error: &Error) {
        let refusals = &self.metrics.refusals;
        refusals.with_label_values(&[error.reason.name()]).inc();
    }

    /// Something that a caller did to a running command. Input may be a password, so only its
    /// length is kept.
    pub fn controlled(&self, caller: &Caller, id: &str, action: &str, input_bytes: Option<usize>) {
        let details = json!({"id": id, "action": action, "stdinBytes": input_bytes});
        self.write_without_nulls(caller, "control", details);
    }

    pub fn approval_decided(&self, caller: &Caller, id: &str, command: &str, decision: &Decision) {
        let (decision, reason) = match decision {
            Decision::AllowOnce => ("allow_once", None),
            Decision::AllowAlways => ("allow_always", None),
            Decision::Reject(reason) => ("reject", Some(listed(reason))),
        };
        let details = json!({
            "id": id,
            "command": listed(command),
            "decision": decision,
            "reason": reason,
        });
        self.write_without_nulls(caller, "approval", details);
    }

    /// `caller` is `None` for a change that was made in the file. `settings` are the others that
    /// changed, and `etag` is the new blacklist's.
    pub fn policy_changed(
        &self,
        caller: Option<&Caller>,
        before: &Rules,
        after: &Rules,
        etag: &str,
        settings: &[&str],
    ) {
        let details = json!({
            "etag": etag,
            "settings": settings,
            "blacklist": list_change(Some(&before.blacklist), Some(&after.blacklist)),
            "allowlist": list_change(before.allowlist.as_deref(), after.allowlist.as_deref()),
            "whitelist": list_change(before.whitelist.as_deref(), after.whitelist.as_deref()),
        });
        let file = Caller {
            name: "file".into(),
            peer: "".into(),
            ..Caller::local("file")
        };
        self.write_without_nulls(caller.unwrap_or(&file), "policy_change", details);
    }

    pub fn config_loaded(&self) {
        tracing::info!("reloaded terminal.json");
        self.metrics.reloads.with_label_values(&["loaded"]).inc();
    }

    pub fn config_rejected(&self, error: &str) {
        tracing::error!(
            %error,
            "terminal.json was not loaded; the last good policy stays in force"
        );
        self.metrics.reloads.with_label_values(&["rejected"]).inc();
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Recent> {
        self.recent.lock().iter().cloned().collect()
    }

    pub fn render_metrics(&self, gauges: &[(Gauge, usize)]) -> String {
        self.metrics.render(gauges)
    }

    fn write(&self, event: &str, details: impl Serialize) {
        let is_written = self.audit.record(event, details);
        if !is_written {
            self.metrics.lost_audit_records.inc();
        }
    }

    fn write_without_nulls(&self, caller: &Caller, event: &str, mut details: Value) {
        if let Some(fields) = details.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        self.write(event, ByCaller::new(caller, details));
    }

    fn remember(
        &self,
        caller: &Caller,
        command: &CommandRecord,
        is_job: bool,
        result: Result<Exit, String>,
    ) {
        let newest = Recent {
            id: command.id.clone(),
            command: listed(&command.command),
            caller: caller.name.clone(),
            is_job,
            at: Instant::now(),
            result,
        };
        let mut recent = self.recent.lock();
        recent.truncate(MAX_RECENT - 1);
        recent.push_front(newest);
    }
}

/// `None` if the list is as it was. A list that is `None` is turned off.
fn list_change(old: Option<&[String]>, new: Option<&[String]>) -> Option<Value> {
    if old == new {
        return None;
    }
    let old_entries = old.unwrap_or_default();
    let new_entries = new.unwrap_or_default();
    Some(json!({
        "enabled": new.is_some(),
        "added": only_in(new_entries, old_entries),
        "removed": only_in(old_entries, new_entries),
    }))
}

fn only_in(list: &[String], other: &[String]) -> Vec<String> {
    let other: HashSet<_> = other.iter().collect();
    list.iter()
        .filter(|entry| !other.contains(entry))
        .take(MAX_AUDITED_ENTRIES)
        .map(|entry| listed(entry))
        .collect()
}
