//! The tools that a model is offered, defined once for Describe, CallTool and MCP.

mod arguments;
mod call;
mod prompt;

use std::collections::HashSet;

pub use call::{ToolCall, ToolResult, invalid_arguments};
pub use prompt::system_prompt;
use schemars::JsonSchema;
use serde_json::{Map, Value};

use crate::workspace::Profile;

/// The bound of the OpenAI tool API, less room for a number that tells equal names apart.
const MAX_NAME_LENGTH: usize = 56;

#[derive(PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Map<String, Value>,
    /// For an allowlist tool, the words before its `args`.
    pub argv: Vec<String>,
}

fn schema<Arguments: JsonSchema>() -> Map<String, Value> {
    let mut schema = std::mem::take(schemars::schema_for!(Arguments).ensure_object());
    schema.retain(|key, _| !matches!(key.as_str(), "$schema" | "title"));
    // Some model APIs insist on it.
    schema
        .entry("properties")
        .or_insert_with(|| Map::new().into());
    schema
}

fn tool<Arguments: JsonSchema>(description: impl Into<String>) -> Tool {
    let name = Arguments::schema_name().into_owned();
    Tool {
        name,
        description: description.into(),
        schema: schema::<Arguments>(),
        argv: Vec::new(),
    }
}

pub fn list(profile: &Profile) -> Vec<Tool> {
    let mut tools = vec![
        tool::<arguments::ExecuteCommand>(format!(
            "Run a shell command with {} and return its exit code, stdout and stderr. It times out \
             after {} seconds unless you ask for longer. Long output keeps its start and its end. \
             For a server or an interactive program, use StartJob.",
            profile.shell.path,
            profile.config.timeout.as_secs_f64()
        )),
        tool::<arguments::StartJob>(
            "Start a long-running or interactive shell command, and return its job id at once.",
        ),
        tool::<arguments::ReadJob>(
            "Return a job's output since a cursor, and its exit code once it has ended.",
        ),
        tool::<arguments::WriteJob>("Type text into a job's standard input or terminal."),
        tool::<arguments::SignalJob>("Send a signal to a job."),
        tool::<arguments::StopJob>("Stop a job and all of its processes."),
        tool::<arguments::ListJobs>("List the running and recently ended jobs."),
    ];
    let mut taken: HashSet<_> = tools.iter().map(|tool| tool.name.clone()).collect();
    let listed = schema::<arguments::Listed>();
    let home = profile.environment.get("HOME").map_or("~", String::as_str);
    for allowed in profile.config.allowlist.iter().flatten() {
        let command = &allowed.command;
        let argv = profile
            .rules
            .listed_words(command, home)
            .unwrap_or_default();
        if argv.is_empty() {
            continue;
        }
        let name = unused_name(&name_for(command), &taken);
        taken.insert(name.clone());
        let default_description = || format!("Run `{command}` with the given arguments.");
        tools.push(Tool {
            name,
            description: allowed
                .description
                .clone()
                .unwrap_or_else(default_description),
            schema: listed.clone(),
            argv,
        });
    }
    tools
}

fn unused_name(stem: &str, taken: &HashSet<String>) -> String {
    let mut name = stem.to_owned();
    let mut number = taken.len();
    while taken.contains(&name) {
        name = format!("{stem}_{number}");
        number += 1;
    }
    name
}

/// Letters, digits, `_` and `-` only.
fn name_for(command: &str) -> String {
    let words: Vec<_> = command
        .split(|character: char| !character.is_ascii_alphanumeric() && character != '-')
        .map(|word| word.trim_matches('-'))
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        return "command".to_owned();
    }
    let mut name = words.join("_");
    name.truncate(MAX_NAME_LENGTH);
    name
}
