//! The tools that a model is offered, defined once for Describe, CallTool and MCP.

mod arguments;
mod call;
mod prompt;

use std::collections::HashSet;

pub use call::{Call, Said};
pub use prompt::system_prompt;
use schemars::JsonSchema;
use serde_json::{Map, Value};

use crate::config::{AllowedCommand, Config};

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

pub fn list(config: &Config) -> Vec<Tool> {
    let mut tools = vec![
        tool::<arguments::ExecuteCommand>(format!(
            "Run a shell command with {} and return its exit code, stdout and stderr. It times out after {} seconds \
             unless you ask for longer. Long output keeps its start and its end. For a server or an interactive \
             program, use StartJob.",
            config.shell.path,
            config.timeout.as_secs_f64()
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
    let home = config.environment.get("HOME").map_or("~", String::as_str);
    for AllowedCommand {
        command,
        description,
    } in config.allowlist.iter().flatten()
    {
        let Some(argv) = config
            .rules
            .listed_words(command, home)
            .ok()
            .filter(|words| !words.is_empty())
        else {
            continue;
        };
        let stem = name_for(command);
        let numbered = (taken.len()..).map(|number| format!("{stem}_{number}"));
        let name = std::iter::once(stem.clone())
            .chain(numbered)
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default();
        let description = description
            .clone()
            .unwrap_or_else(|| format!("Run `{command}` with the given arguments."));
        tools.push(Tool {
            name,
            description,
            schema: listed.clone(),
            argv,
        });
    }
    tools
}

/// Letters, digits, `_` and `-` only.
fn name_for(command: &str) -> String {
    let words = command
        .split(|it: char| !it.is_ascii_alphanumeric() && it != '-')
        .map(|word| word.trim_matches('-'));
    let mut name = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_");
    name.truncate(MAX_NAME_LENGTH);
    if name.is_empty() {
        "command".to_owned()
    } else {
        name
    }
}
