//! Holds a request against one profile: its numbers, and then the policy. Nothing here waits or
//! touches the disk.

use std::{fmt::Display, sync::Arc, time::Duration};

use super::{
    environment::Environment,
    profile::Profile,
    request::{TighterLimits, ValidRequest},
    sessions::SessionState,
};
use crate::{
    command::{Limits, MIB},
    error::{Error, Reason, invalid},
    policy::{Permit, Policy, ShellInput, Subject, Verdict},
    site::Containment,
};

/// A request with all that bears on its verdict.
pub struct Case<'a> {
    pub profile: &'a Arc<Profile>,
    /// The profile's own, except in a preview.
    pub policy: &'a Policy,
    pub request: &'a ValidRequest,
    pub session: &'a SessionState,
    /// Resolved.
    pub directory: String,
    pub is_job: bool,
}

/// The terms on which a request may run.
pub struct Allowed {
    pub profile: Arc<Profile>,
    pub directory: String,
    pub environment: Environment,
    /// The variables that the request or its session sets.
    pub caller_variables: Vec<String>,
    pub permit: Permit,
    pub timeout: Duration,
    pub limits: Limits,
    pub max_output_bytes: usize,
    /// For a job that is a shell: the check on what is typed, which has seen the request's input.
    pub shell_input: Option<ShellInput>,
}

impl Case<'_> {
    /// What the time and memory of judging are in proportion to.
    pub fn size(&self) -> usize {
        self.request.size() + self.session.size()
    }

    pub fn judge(self) -> Result<Allowed, Error> {
        let request = self.request;
        let config = &self.profile.config;
        let timeout = self.timeout()?;
        let max_output_bytes = at_most(
            "max_output_bytes",
            request.max_output_bytes,
            "maxOutputBytes",
            config.max_output_bytes,
            |bytes| bytes,
        )?;
        let limits = tighten(self.profile, request.limits)?;
        let (environment, caller_variables) = self.environment();

        let verdict = self.policy.judge(&Subject {
            invocation: &request.invocation,
            stdin: request.stdin.as_deref(),
            directory: &self.directory,
            variable: &|name| environment.get(name),
            caller_variables: &Vec::from_iter(caller_variables.iter().map(String::as_str)),
        });
        let permit = match verdict {
            Verdict::Allow(permit) => permit,
            Verdict::Refuse(refusal) => return Err(refusal.into()),
        };
        let shell_input = if self.is_job && permit.shell_reads_stdin {
            Some(self.begin_shell_input()?)
        } else {
            None
        };
        Ok(Allowed {
            profile: self.profile.clone(),
            directory: self.directory,
            environment,
            caller_variables,
            permit,
            timeout,
            limits,
            max_output_bytes,
            shell_input,
        })
    }

    fn timeout(&self) -> Result<Duration, Error> {
        let config = &self.profile.config;
        if self.request.timeout.is_none() && !self.is_job {
            return Ok(config.timeout);
        }
        at_most(
            "timeout_seconds",
            self.request.timeout,
            "maxTimeoutSeconds",
            config.max_timeout,
            seconds,
        )
    }

    /// Also returns the names that the request or its session sets.
    fn environment(&self) -> (Environment, Vec<String>) {
        let mut environment = Environment::of(self.profile.clone());
        let mut names = Vec::new();
        if self.request.terminal.is_some() {
            environment.set("TERM", "xterm-256color");
        }
        for (name, value) in &self.session.variables {
            // The policy may have tightened since the session got the variable.
            if self.policy.may_set(name, value.as_deref()) {
                match value {
                    Some(value) => environment.set(name, value),
                    None => environment.unset(name),
                }
                names.push(name.clone());
            }
        }
        for (name, value) in &self.request.env {
            environment.set(name, value);
            names.push(name.clone());
        }
        environment.set("PWD", &self.directory);
        (environment, names)
    }

    fn begin_shell_input(&self) -> Result<ShellInput, Error> {
        if self.policy.is_restrictive() {
            return Err(interactive_shell_refusal());
        }
        // A later write may finish a command that begins here.
        let first = self.request.stdin.as_deref().unwrap_or_default();
        let mut input = ShellInput::default();
        input.check_write(self.policy, &self.directory, first)?;
        Ok(input)
    }
}

pub fn interactive_shell_refusal() -> Error {
    Reason::NotAllowlisted.because(
        "A job that is a shell is not allowed under an allowlist or confirmation, because what is \
         typed into it cannot be fully checked. Send each command by itself, with a session_id.",
    )
}

fn tighten(profile: &Profile, asked: TighterLimits) -> Result<Limits, Error> {
    if profile.containment == Containment::Group && asked != TighterLimits::default() {
        return Err(Reason::Unsupported.because("limits need a Linux server."));
    }
    let limits = profile.limits;
    if asked.network == Some(true) && !limits.network {
        return Err(invalid(
            "limits.network cannot be true, because the server's sandbox.network is false.",
        ));
    }
    let mib = |bytes| bytes / MIB;
    Ok(Limits {
        memory_bytes: at_most(
            "limits.memory_mb",
            asked.memory_bytes,
            "memoryMb",
            limits.memory_bytes,
            mib,
        )?,
        processor_time: match limits.processor_time {
            Some(limit) => Some(at_most(
                "limits.cpu_seconds",
                asked.processor_time,
                "cpuSeconds",
                limit,
                seconds,
            )?),
            None => asked.processor_time,
        },
        processes: at_most(
            "limits.processes",
            asked.processes,
            "processes",
            limits.processes,
            |count| count,
        )?,
        file_size_bytes: at_most(
            "limits.file_size_mb",
            asked.file_size_bytes,
            "fileSizeMb",
            limits.file_size_bytes,
            mib,
        )?,
        network: asked.network.unwrap_or(limits.network),
    })
}

/// What the request's `field` asks for, or else the `limit` under the config's `key`. A value above
/// the limit is refused, not clamped.
fn at_most<T: PartialOrd + Copy, Shown: Display>(
    field: &str,
    asked: Option<T>,
    key: &str,
    limit: T,
    show: impl Fn(T) -> Shown,
) -> Result<T, Error> {
    match asked {
        Some(asked) if asked > limit => Err(invalid(format!(
            "{field} is {}, above the server's {key} of {}.",
            show(asked),
            show(limit)
        ))),
        Some(asked) => Ok(asked),
        None => Ok(limit),
    }
}

fn seconds(time: Duration) -> f64 {
    time.as_secs_f64()
}
