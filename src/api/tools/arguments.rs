//! The arguments of each tool. The doc comments here are what a model reads in the schemas.
//!
//! Messages and reports name fields as the proto does, and a model follows them, so those spellings
//! are accepted too.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExecuteCommand {
    /// The shell command line to run.
    pub command: String,
    /// Where to run it, relative to the workspace. Default: the workspace.
    #[serde(alias = "working_directory")]
    pub working_directory: Option<String>,
    /// How long it may run, if that is not the default.
    #[serde(alias = "timeout_seconds")]
    pub timeout_seconds: Option<f64>,
    /// Text for its standard input.
    pub stdin: Option<String>,
    /// Calls that share this name carry over their working directory and exported variables.
    #[serde(alias = "session_id")]
    pub session_id: Option<String>,
    /// Keep processes that it leaves in the background, as a job. Otherwise they are stopped.
    #[serde(alias = "keep_background")]
    pub keep_background: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StartJob {
    /// The shell command line to run.
    pub command: String,
    /// Where to run it, relative to the workspace. Default: the workspace.
    #[serde(alias = "working_directory")]
    pub working_directory: Option<String>,
    /// Give it a terminal, as REPLs and password prompts need.
    pub tty: Option<bool>,
    /// Start from this session's working directory and exported variables.
    #[serde(alias = "session_id")]
    pub session_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadJob {
    /// The job's id.
    #[serde(alias = "job_id")]
    pub job_id: String,
    /// The cursor from the previous read, to get only what is new.
    pub cursor: Option<String>,
    /// How long to wait if there is no new output, at most 300.
    #[serde(alias = "wait_seconds")]
    pub wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WriteJob {
    /// The job's id.
    #[serde(alias = "job_id")]
    pub job_id: String,
    /// The text. End a line with a line break. On a terminal, the character U+0003 is Ctrl-C.
    pub stdin: Option<String>,
    /// End the job's input afterwards.
    #[serde(alias = "close_stdin")]
    pub close_stdin: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SignalJob {
    /// The job's id.
    #[serde(alias = "job_id")]
    pub job_id: String,
    /// HUP, INT, QUIT, KILL, USR1, USR2, TERM, CONT or STOP.
    pub signal: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StopJob {
    /// The job's id.
    #[serde(alias = "job_id")]
    pub job_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListJobs {}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Listed {
    /// Further arguments, one word each. No shell sees them, so nothing is quoted or expanded.
    pub args: Option<Vec<String>>,
    /// Where to run it, relative to the workspace. Default: the workspace.
    #[serde(alias = "working_directory")]
    pub working_directory: Option<String>,
}
