//! `terminal.json` as text and as values. Nothing here touches a file or looks at the machine.

mod edit;
mod parse;
mod settings;

use std::time::Duration;

pub use edit::{BlacklistEdit, with_list};
pub use parse::{ParseError, decode};
use settings::Settings;
pub use settings::{AllowedCommand, EnvSettings, LimitSettings, SandboxSettings, Seconds};

use crate::{
    policy::{DEFAULT_BLACKLIST, is_variable_name},
    slots::Bounds,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_MAX_OUTPUT_BYTES: usize = 1 << 20;
const DEFAULT_WORKERS: usize = 32;
const DEFAULT_QUEUE_LENGTH: usize = 256;
const DEFAULT_MAX_JOBS: usize = 64;

/// One version of the file, checked, and with the defaults that are the same on every machine.
#[derive(Debug)]
pub struct Config {
    pub blacklist: Vec<String>,
    pub blacklist_is_default: bool,
    pub blacklist_etag: String,
    pub allowlist: Option<Vec<AllowedCommand>>,
    pub requires_confirmation: bool,
    pub whitelist: Vec<String>,
    pub confirmation_timeout: Duration,
    pub timeout: Duration,
    pub max_timeout: Duration,
    pub max_output_bytes: usize,
    pub shell: Option<String>,
    pub allowed_directories: Vec<String>,
    pub workers: Bounds,
    pub jobs: Bounds,
    pub env: EnvSettings,
    pub limits: LimitSettings,
    pub sandbox: SandboxSettings,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error("env.set: {0:?} is not a variable name, or its value holds a NUL")]
    BadVariable(String),
    #[error("commandTimeoutSeconds is above maxTimeoutSeconds")]
    TimeoutAboveMax,
}

/// The JSON Schema of `terminal.json`.
pub fn json_schema() -> String {
    format!("{:#}", schemars::schema_for!(Settings).as_value())
}

pub fn default_blacklist() -> Vec<String> {
    DEFAULT_BLACKLIST.map(String::from).into()
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let settings = parse::parse(text)?;
        for (name, value) in &settings.env.set {
            if !is_variable_name(name) || value.contains('\0') {
                return Err(ConfigError::BadVariable(name.clone()));
            }
        }

        // Whichever of the two time-outs is not given gives way to the other.
        let usual = settings.command_timeout_seconds.map(Seconds::duration);
        let max_timeout = match settings.max_timeout_seconds {
            Some(longest) => longest.duration(),
            None => DEFAULT_MAX_TIMEOUT.max(usual.unwrap_or_default()),
        };
        let timeout = usual.unwrap_or(DEFAULT_TIMEOUT.min(max_timeout));
        if timeout > max_timeout {
            return Err(ConfigError::TimeoutAboveMax);
        }

        let blacklist_is_default = settings.command_blacklist.is_none();
        let blacklist = settings.command_blacklist.unwrap_or_else(default_blacklist);
        Ok(Self {
            blacklist_etag: etag(&blacklist),
            blacklist,
            blacklist_is_default,
            allowlist: settings.command_allowlist,
            requires_confirmation: settings.require_command_confirmation,
            whitelist: settings.command_whitelist,
            confirmation_timeout: settings
                .confirmation_timeout_seconds
                .map_or(DEFAULT_TIMEOUT, Seconds::duration),
            timeout,
            max_timeout,
            max_output_bytes: settings
                .max_output_bytes
                .map_or(DEFAULT_MAX_OUTPUT_BYTES, usize::from),
            shell: settings.shell,
            allowed_directories: settings.allowed_directories,
            workers: Bounds {
                slots: settings.workers.map_or(DEFAULT_WORKERS, usize::from),
                queue: settings
                    .queue_length
                    .map_or(DEFAULT_QUEUE_LENGTH, usize::from),
            },
            jobs: Bounds {
                slots: settings.max_jobs.map_or(DEFAULT_MAX_JOBS, usize::from),
                queue: 0,
            },
            env: settings.env,
            limits: settings.limits,
            sandbox: settings.sandbox,
        })
    }
}

/// Made from the content, so that replicas agree on it.
fn etag(entries: &[String]) -> String {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for entry in entries {
        digest.update(&(entry.len() as u64).to_le_bytes());
        digest.update(entry.as_bytes());
    }
    hex::encode(&digest.finish().as_ref()[..8])
}
