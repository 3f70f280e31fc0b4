//! The fields of the audit records that every command has.

use serde::Serialize;

use super::MAX_LISTED_BYTES;
use crate::{caller::Caller, text::shorten};

/// With both streams full, a result that repeats this much must still fit a client's usual limit.
const MAX_COMMAND_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 8 << 10;

/// Any record that a caller caused.
#[derive(Serialize)]
pub struct ByCaller<'a, T> {
    caller: &'a str,
    peer: &'a str,
    interface: &'a str,
    #[serde(flatten)]
    details: T,
}

impl<'a, T> ByCaller<'a, T> {
    pub fn new(caller: &'a Caller, details: T) -> Self {
        Self {
            caller: &caller.name,
            peer: &caller.peer,
            interface: caller.interface,
            details,
        }
    }
}

/// A request, without the values of its variables or its input. A refused one may be past any
/// limit, so each part is bounded.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandRecord {
    pub id: String,
    pub command: String,
    /// Only if `command` is shortened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_sha256: Option<String>,
    /// Absent in the refusal of a request that named none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    pub job: bool,
}

impl CommandRecord {
    pub fn new(id: String, command: &str) -> Self {
        let digest = || ring::digest::digest(&ring::digest::SHA256, command.as_bytes());
        Self {
            id,
            command: shorten(command, MAX_COMMAND_BYTES).into_owned(),
            command_sha256: (command.len() > MAX_COMMAND_BYTES).then(|| hex::encode(digest())),
            ..Self::default()
        }
    }
}

/// A text as short as a list or a record needs it.
pub fn listed(text: &str) -> String {
    shorten(text, MAX_LISTED_BYTES).into_owned()
}

/// As many of the names as a record has room for.
pub fn listed_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut kept = Vec::new();
    let mut bytes = 0;
    for name in names {
        let name = listed(name);
        bytes += name.len() + 1;
        if bytes > MAX_NAME_BYTES {
            break;
        }
        kept.push(name);
    }
    kept
}

#[derive(Serialize)]
pub struct RefusalRecord<'a> {
    #[serde(flatten)]
    pub command: &'a CommandRecord,
    pub reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EndRecord<'a> {
    pub id: &'a str,
    pub outcome: &'static str,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub duration_ms: f64,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    pub stopped_processes: u32,
}
