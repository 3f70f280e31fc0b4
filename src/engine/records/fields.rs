//! The fields of the audit records that every command has.

use std::borrow::Cow;

use serde::Serialize;

use super::MAX_LISTED_BYTES;
use crate::{
    engine::{Caller, Execution, Request},
    output::shorten,
};

const MAX_AUDITED_NAME_BYTES: usize = 8 << 10;

#[derive(Serialize)]
pub struct Who<'a> {
    pub caller: &'a str,
    pub peer: &'a str,
    pub interface: &'a str,
}

pub fn who(caller: &Caller) -> Who<'_> {
    Who {
        caller: &caller.name,
        peer: &caller.peer,
        interface: caller.interface,
    }
}

/// A request, without the values of its variables or its input.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct What<'a> {
    pub id: &'a str,
    #[serde(flatten)]
    pub who: Who<'a>,
    pub command: &'a str,
    /// Only if `command` is shortened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_sha256: Option<String>,
    /// Absent in the refusal of a request that named none.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub directory: Cow<'a, str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<Cow<'a, str>>,
    pub job: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<&'a str>,
}

/// A refused request may be past any limit, so each of its parts is bounded here.
pub fn what<'a>(
    execution: &'a Execution,
    request: &'a Request,
    variables: impl Iterator<Item = &'a String>,
) -> What<'a> {
    let text = request.invocation.text();
    let digest = || hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()));
    let bounded = |text: &'a String| shorten(text, MAX_LISTED_BYTES);
    let mut size = 0;
    let has_room = |name: &Cow<'_, str>| {
        size += name.len() + 1;
        size <= MAX_AUDITED_NAME_BYTES
    };
    What {
        id: &execution.id,
        who: who(&execution.caller),
        command: &execution.command,
        command_sha256: (text != execution.command).then(digest),
        directory: request
            .working_directory
            .as_ref()
            .map(bounded)
            .unwrap_or_default(),
        variables: variables.map(bounded).take_while(has_room).collect(),
        stdin_bytes: request.stdin.as_ref().map(|stdin| stdin.len()),
        request_id: request.request_id.as_ref().map(bounded),
        session_id: request.session_id.as_ref().map(bounded),
        job: execution.is_job(),
        reason: None,
        entry: None,
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending<'a> {
    pub id: &'a str,
    pub outcome: &'static str,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub duration_ms: f64,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    pub stopped_processes: u32,
}
