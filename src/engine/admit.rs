//! Holds a request against one version of the configuration: its numbers, its directory, and the policy.

use std::{collections::BTreeMap, fmt::Display, path::PathBuf, sync::Arc, time::Duration};

use super::{
    error::{Error, Reason, invalid},
    request::{Request, TighterLimits},
    sessions::SessionState,
};
use crate::{
    command::{Limits, MIB},
    config::{Config, canonical_name},
    policy::{Permit, Policy, Subject, Verdict},
    resolved_path::ResolvedPath,
};

/// A request that may run, with all that the configuration decides filled in.
pub struct Admitted {
    pub config: Arc<Config>,
    pub directory: String,
    pub environment: Environment,
    /// The variables that the request or its session sets.
    pub caller_variables: Vec<String>,
    pub permit: Permit,
    pub timeout: Duration,
    pub limits: Limits,
    pub max_output_bytes: usize,
}

/// The configured environment with one command's changes on top. `None` unsets.
pub struct Environment {
    config: Arc<Config>,
    changes: BTreeMap<String, Option<String>>,
}

impl Environment {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.changes
            .get(name)
            .map_or_else(|| self.config.environment.get(name), Option::as_ref)
            .map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.changes
            .insert(canonical_name(name), Some(value.into()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let kept = self
            .config
            .environment
            .iter()
            .filter(|(name, _)| !self.changes.contains_key(*name));
        let changed = self
            .changes
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)));
        kept.chain(changed)
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// The request is valid. `policy` is the configuration's own, except in a preview.
pub fn admit(
    config: &Arc<Config>,
    policy: &Policy,
    request: &Request,
    session: &SessionState,
    is_job: bool,
) -> Result<Admitted, Error> {
    let seconds = |it: Duration| it.as_secs_f64();
    let asked = at_most(
        "timeout_seconds",
        request.timeout,
        config.max_timeout,
        "maxTimeoutSeconds",
        seconds,
    )?;
    let timeout = if is_job || request.timeout.is_some() {
        asked
    } else {
        config.timeout
    };
    let max_output_bytes = at_most(
        "max_output_bytes",
        request.max_output_bytes,
        config.max_output_bytes,
        "maxOutputBytes",
        |it| it,
    )?;
    let limits = tighten(config.limits, request.limits)?;
    let directory = request
        .working_directory
        .as_ref()
        .or(session.directory.as_ref());
    let directory = resolve_directory(directory.map_or("", String::as_str), &config.roots)?;

    let mut environment = Environment {
        config: config.clone(),
        changes: BTreeMap::new(),
    };
    if request.terminal.is_some() {
        environment.set("TERM", "xterm-256color");
    }
    // The policy may have tightened since the session got a variable.
    let carried = || {
        session
            .variables
            .iter()
            .filter(|(name, value)| policy.may_set(name, value.as_deref()))
    };
    environment
        .changes
        .extend(carried().map(|(name, value)| (name.clone(), value.clone())));
    request
        .env
        .iter()
        .for_each(|(name, value)| environment.set(name, value));
    environment.set("PWD", &directory);
    let caller_variables: Vec<_> = carried()
        .map(|(name, _)| name)
        .chain(request.env.keys())
        .map(String::as_str)
        .collect();

    let verdict = policy.judge(&Subject {
        invocation: &request.invocation,
        stdin: request.stdin.as_deref(),
        directory: &directory,
        variable: &|name| environment.get(name),
        caller_variables: &caller_variables,
    });
    let permit = match verdict {
        Verdict::Allow(permit) => permit,
        Verdict::Refuse(refusal) => return Err(refusal.into()),
    };
    if is_job && permit.shell_reads_stdin && policy.is_restrictive() {
        return Err(interactive_shell_refusal());
    }
    let caller_variables = caller_variables.into_iter().map(String::from).collect();
    let config = config.clone();
    Ok(Admitted {
        config,
        directory,
        environment,
        caller_variables,
        permit,
        timeout,
        limits,
        max_output_bytes,
    })
}

pub fn interactive_shell_refusal() -> Error {
    Reason::NotAllowlisted.because(
        "A job that is a shell is not allowed under an allowlist or confirmation, because what is typed into it cannot \
         be fully checked. Send each command by itself, with a session_id.",
    )
}

/// A value above the configured one is refused, not clamped.
fn at_most<T: PartialOrd + Copy, Shown: Display>(
    field: &str,
    asked: Option<T>,
    limit: T,
    key: &str,
    show: impl Fn(T) -> Shown,
) -> Result<T, Error> {
    match asked {
        Some(asked) if asked > limit => Err(invalid(format!(
            "{field} is {}, above the server's {key} of {}.",
            show(asked),
            show(limit)
        ))),
        _ => Ok(asked.unwrap_or(limit)),
    }
}

fn tighten(limits: Limits, asked: TighterLimits) -> Result<Limits, Error> {
    if asked.network == Some(true) && !limits.network {
        return Err(invalid(
            "limits.network cannot be true, because the server's sandbox.network is false.",
        ));
    }
    let (mib, seconds) = (|bytes| bytes / MIB, |time: Duration| time.as_secs_f64());
    Ok(Limits {
        memory_bytes: at_most(
            "limits.memory_mb",
            asked.memory_bytes,
            limits.memory_bytes,
            "memoryMb",
            mib,
        )?,
        processor_time: match limits.processor_time {
            Some(limit) => Some(at_most(
                "limits.cpu_seconds",
                asked.processor_time,
                limit,
                "cpuSeconds",
                seconds,
            )?),
            None => asked.processor_time,
        },
        processes: at_most(
            "limits.processes",
            asked.processes,
            limits.processes,
            "processes",
            |it| it,
        )?,
        file_size_bytes: at_most(
            "limits.file_size_mb",
            asked.file_size_bytes,
            limits.file_size_bytes,
            "fileSizeMb",
            mib,
        )?,
        network: asked.network.unwrap_or(limits.network),
    })
}

/// The first root is the workspace.
pub fn resolve_directory(asked: &str, roots: &[PathBuf]) -> Result<String, Error> {
    let workspace = &roots[0];
    let target = if asked.is_empty() {
        workspace.clone()
    } else {
        ResolvedPath::of(&workspace.join(asked)).target
    };
    if !roots.iter().any(|root| target.starts_with(root)) {
        let roots: Vec<_> = roots.iter().map(|root| root.to_string_lossy()).collect();
        let message = format!(
            "Working directory must be under {}. '{asked}' is not.",
            roots.join(" or ")
        );
        return Err(Reason::DirectoryOutsideRoots.because(message));
    }
    match target.to_str() {
        // A missing workspace is made when a command starts.
        Some(directory) if target == *workspace || target.is_dir() => Ok(directory.to_owned()),
        Some(directory) => Err(Reason::DirectoryMissing.because(format!(
            "Working directory '{directory}' does not exist or is no folder."
        ))),
        None => Err(invalid(format!(
            "Working directory '{asked}' leads to a name that is not UTF-8."
        ))),
    }
}
