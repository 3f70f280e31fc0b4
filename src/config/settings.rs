//! `terminal.json` as it is written. The doc comments here are the descriptions in its JSON Schema.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

/// The policy and limits of a terminald server. Every key is optional and reloads live.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[schemars(title = "terminal.json")]
pub struct Settings {
    /// For editors; the server ignores it.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// Commands to refuse. Absent: the default list. Empty: none.
    pub command_blacklist: Option<Vec<String>>,
    /// The only commands that may run. Absent: off. Empty: nothing runs.
    pub command_allowlist: Option<Vec<AllowedCommand>>,
    /// The time-out of a request that names none. Default: 60.
    pub command_timeout_seconds: Option<Seconds>,
    /// The longest time-out that a request may ask for, and a job's default. Default: 3600.
    pub max_timeout_seconds: Option<Seconds>,
    /// Bytes kept per stream. Default: 1048576.
    pub max_output_bytes: Option<Within<1, { 256 << 20 }>>,
    /// Runs command lines. Default: bash if installed, else /bin/sh; cmd.exe on Windows.
    pub shell: Option<String>,
    /// Further roots, treated like the workspace.
    pub allowed_directories: Vec<String>,
    /// Commands that may run at once. Default: 32.
    pub workers: Option<Within<1, 4096>>,
    /// Commands that may wait for a worker. Default: 256.
    pub queue_length: Option<Within<0, 1_000_000>>,
    /// Jobs that may run at once. Default: 64.
    pub max_jobs: Option<Within<0, 4096>>,
    /// The environment of commands.
    pub env: EnvSettings,
    /// What one command's whole process tree may use.
    pub limits: LimitSettings,
    /// Additions to the sandbox's built-in lists.
    pub sandbox: SandboxSettings,
    /// Whether a command waits for an admin's approval. Default: false.
    pub require_command_confirmation: bool,
    /// How long it waits before it is refused. Default: 60.
    pub confirmation_timeout_seconds: Option<Seconds>,
    /// Commands that skip confirmation. This is not an allowlist.
    pub command_whitelist: Vec<String>,
}

/// A program, or a program and its leading words.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = or_a_string)]
pub struct AllowedCommand {
    /// Such as "git status".
    pub command: String,
    /// What a model is told about this command's tool.
    pub description: Option<String>,
}

fn or_a_string(schema: &mut Schema) {
    *schema = json_schema!({"anyOf": [{"type": "string"}, schema]});
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EnvSettings {
    /// Variables of the server to pass on, beyond the built-in ones. In a name, `*` is any text.
    pub inherit: Vec<String>,
    /// Variables to set.
    pub set: BTreeMap<String, String>,
    /// Under an allowlist or confirmation: names that a caller may set, beyond a few harmless ones.
    pub settable: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct LimitSettings {
    /// Resident memory in MiB. Default: half of the host's or container's.
    pub memory_mb: Option<Within<1, { u32::MAX }>>,
    /// Processor time. Default: no limit.
    pub cpu_seconds: Option<Seconds>,
    /// Processes alive at once. Default: 1024.
    pub processes: Option<Within<1, { 1 << 22 }>>,
    /// The size of any one file written, in MiB. Default: 8192.
    pub file_size_mb: Option<Within<1, { u32::MAX }>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// Further paths that commands may write.
    pub writable: Vec<String>,
    /// Further paths that commands may not read.
    pub hidden: Vec<String>,
    /// Hidden paths to give back.
    pub readable: Vec<String>,
    /// False stops TCP, UDP and raw sockets. Default: true.
    pub network: Option<bool>,
}

/// A whole number in a range.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Within<const MIN: u32, const MAX: u32>(u32);

impl<const MIN: u32, const MAX: u32> Within<MIN, MAX> {
    pub fn get(self) -> u32 {
        self.0
    }
}

impl<const MIN: u32, const MAX: u32> TryFrom<f64> for Within<MIN, MAX> {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let range = f64::from(MIN)..=f64::from(MAX);
        if number.fract() == 0.0 && range.contains(&number) {
            Ok(Self(number as u32))
        } else {
            Err(format!(
                "{number} is not a whole number from {MIN} to {MAX}"
            ))
        }
    }
}

impl<const MIN: u32, const MAX: u32> From<Within<MIN, MAX>> for usize {
    fn from(number: Within<MIN, MAX>) -> Self {
        number.0 as Self
    }
}

impl<const MIN: u32, const MAX: u32> JsonSchema for Within<MIN, MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Within{MIN}To{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

/// A time in seconds, above zero and at most a year.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(Duration);

impl Seconds {
    const MAX: f64 = 365.0 * 24.0 * 3600.0;

    pub fn duration(self) -> Duration {
        self.0
    }
}

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        if seconds > Self::MAX {
            Err(format!("{seconds:?} seconds is more than a year"))
        } else if seconds > 0.0 {
            Ok(Self(Duration::from_secs_f64(seconds)))
        } else {
            Err(format!("{seconds:?} is not a number of seconds above 0"))
        }
    }
}

impl JsonSchema for Seconds {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Seconds".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "number", "exclusiveMinimum": 0, "maximum": Self::MAX})
    }
}
