//! `terminal.json`: loading, watching and saving it, and the immutable [`Config`] that each version of it becomes.

mod edit;
mod environment;
mod parse;
mod places;
mod settings;
mod shell;
mod site;
mod store;
mod tokens;
mod toolchains;
mod watch;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

pub use edit::{BlacklistEdit, EditError};
pub use environment::{canonical_name, is_variable_name};
use places::Places;
pub use settings::{AllowedCommand, Seconds};
use settings::{LimitSettings, SandboxSettings, Settings};
pub use shell::{Shell, ShellKind};
pub use site::{Containment, Site, about};
pub use store::{Change, Reloaded, Snapshot, Store};
pub use tokens::{TokenFiles, Tokens, random_hex, read_token};
pub use watch::watch;

use crate::{
    command::{Limits, MIB},
    policy::{DEFAULT_BLACKLIST, Dialect, EntryError, Policy, Rules},
    resolved_path::ResolvedPath,
    sandbox::{Grants, Plan, PlanError},
    slots::Bounds,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// The settings in force, checked and with the defaults filled in.
#[derive(Debug)]
pub struct Config {
    pub policy: Policy,
    /// What `policy` was compiled from.
    pub rules: Rules,
    pub blacklist_is_default: bool,
    pub blacklist_etag: String,
    pub allowlist: Option<Vec<AllowedCommand>>,
    pub confirmation_timeout: Duration,
    pub timeout: Duration,
    pub max_timeout: Duration,
    pub max_output_bytes: usize,
    pub shell: Shell,
    /// Where a command may start, resolved. The first is the workspace.
    pub roots: Vec<PathBuf>,
    pub workers: Bounds,
    pub jobs: Bounds,
    pub environment: BTreeMap<String, String>,
    pub limits: Limits,
    pub sandbox: Option<Arc<Plan>>,
    /// Where each granted path led.
    resolved: HashMap<PathBuf, PathBuf>,
    /// Where commands could write under the earlier versions.
    once_open: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Parse(#[from] parse::ParseError),
    #[error(transparent)]
    Entry(#[from] EntryError),
    #[error(transparent)]
    Layout(#[from] PlanError),
    #[error("{0}")]
    Invalid(String),
}

/// The JSON Schema of `terminal.json`.
pub fn json_schema() -> String {
    format!("{:#}", schemars::schema_for!(Settings).as_value())
}

impl Config {
    fn compile(text: &str, site: &Site, previous: Option<&Self>) -> Result<Self, ConfigError> {
        let settings = parse::parse(text)?;
        check(&settings, site.containment)?;
        let missing_shell = || {
            format!(
                "shell: there is no program {:?}",
                settings.shell.as_deref().unwrap_or("/bin/sh")
            )
        };
        let shell = Shell::find(settings.shell.as_deref())
            .ok_or_else(|| ConfigError::Invalid(missing_shell()))?;
        let (timeout, max_timeout) = timeouts(&settings)?;
        let mut places = Places::after(previous);
        let allowed = places.resolve_all(
            "allowedDirectories",
            &settings.allowed_directories,
            Path::is_dir,
        )?;
        let sandbox = sandbox(&settings.sandbox, &allowed, site, &mut places)?;

        let blacklist_is_default = settings.command_blacklist.is_none();
        let rules = Rules {
            blacklist: settings.command_blacklist.unwrap_or_else(default_blacklist),
            allowlist: settings
                .command_allowlist
                .as_ref()
                .map(|list| list.iter().map(|it| it.command.clone()).collect()),
            whitelist: settings
                .require_command_confirmation
                .then_some(settings.command_whitelist),
            settable: settings.env.settable.clone(),
            dialect: match shell.kind {
                ShellKind::Bash => Dialect::Bash,
                ShellKind::Cmd => Dialect::Cmd,
                ShellKind::Other => Dialect::Sh,
            },
        };
        Ok(Self {
            policy: Policy::compile(&rules)?,
            blacklist_is_default,
            blacklist_etag: etag(&rules.blacklist),
            rules,
            allowlist: settings.command_allowlist,
            confirmation_timeout: settings
                .confirmation_timeout_seconds
                .map_or(DEFAULT_TIMEOUT, |it| it.0),
            timeout,
            max_timeout,
            max_output_bytes: settings
                .max_output_bytes
                .map_or(MIB as usize, |it| it.0 as usize),
            roots: [vec![places.resolve(&site.workspace)], allowed].concat(),
            resolved: places.resolved,
            once_open: places.open,
            workers: Bounds {
                slots: settings.workers.map_or(32, |it| it.0 as usize),
                queue: settings.queue_length.map_or(256, |it| it.0 as usize),
            },
            jobs: Bounds {
                slots: settings.max_jobs.map_or(64, |it| it.0 as usize),
                queue: 0,
            },
            environment: environment::build(
                &settings.env,
                own_variables(&shell, sandbox.as_ref(), site),
            ),
            shell,
            limits: limits(&settings.limits, settings.sandbox.network.unwrap_or(true)),
            sandbox: sandbox.map(Arc::new),
        })
    }

    /// The settings besides the command lists in which two versions differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let timeouts = |it: &Self| (it.timeout, it.max_timeout, it.confirmation_timeout);
        let settings = [
            ("timeouts", timeouts(self) != timeouts(other)),
            (
                "maxOutputBytes",
                self.max_output_bytes != other.max_output_bytes,
            ),
            ("shell", self.shell.path != other.shell.path),
            ("allowedDirectories", self.roots != other.roots),
            (
                "pool",
                (self.workers, self.jobs) != (other.workers, other.jobs),
            ),
            (
                "env",
                (&self.environment, &self.rules.settable)
                    != (&other.environment, &other.rules.settable),
            ),
            (
                "limits",
                self.limits
                    != Limits {
                        network: self.limits.network,
                        ..other.limits
                    },
            ),
            (
                "sandbox",
                (&self.sandbox, self.limits.network) != (&other.sandbox, other.limits.network),
            ),
        ];
        settings
            .into_iter()
            .filter_map(|(name, differs)| differs.then_some(name))
            .collect()
    }

    pub fn workspace(&self) -> &Path {
        &self.roots[0]
    }
}

pub fn default_blacklist() -> Vec<String> {
    DEFAULT_BLACKLIST.map(String::from).into()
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

fn check(settings: &Settings, containment: Containment) -> Result<(), ConfigError> {
    let is_bad =
        |(name, value): &(&String, &String)| !is_variable_name(name) || value.contains('\0');
    let problem = if let Some((name, _)) = settings.env.set.iter().find(is_bad) {
        format!("env.set: {name:?} is not a variable name, or its value holds a NUL")
    } else if containment != Containment::Sandbox && !settings.sandbox.hidden.is_empty() {
        "sandbox.hidden cannot be enforced with --no-sandbox".to_owned()
    } else if containment == Containment::Group
        && (settings.limits != LimitSettings::default() || settings.sandbox.network == Some(false))
    {
        "limits and sandbox.network can be enforced only on Linux".to_owned()
    } else {
        return Ok(());
    };
    Err(ConfigError::Invalid(problem))
}

/// Whichever of the two is not given gives way to the other.
fn timeouts(settings: &Settings) -> Result<(Duration, Duration), ConfigError> {
    let (usual, longest) = (
        settings.command_timeout_seconds.map(|it| it.0),
        settings.max_timeout_seconds.map(|it| it.0),
    );
    let longest = longest.unwrap_or(DEFAULT_MAX_TIMEOUT.max(usual.unwrap_or_default()));
    match usual.unwrap_or(DEFAULT_TIMEOUT.min(longest)) {
        usual if usual > longest => Err(ConfigError::Invalid(
            "commandTimeoutSeconds is above maxTimeoutSeconds".into(),
        )),
        usual => Ok((usual, longest)),
    }
}

fn limits(settings: &LimitSettings, network: bool) -> Limits {
    static HALF_OF_MEMORY: LazyLock<u64> = LazyLock::new(|| {
        crate::memory::total().map_or(Limits::UNLIMITED_MEMORY, |total| total / 2 / MIB * MIB)
    });
    Limits {
        memory_bytes: settings
            .memory_mb
            .map_or_else(|| *HALF_OF_MEMORY, |it| u64::from(it.0) * MIB),
        processor_time: settings.cpu_seconds.map(|it| it.0),
        processes: settings.processes.map_or(1024, |it| it.0),
        file_size_bytes: settings.file_size_mb.map_or(8192, |it| u64::from(it.0)) * MIB,
        network,
    }
}

fn sandbox(
    settings: &SandboxSettings,
    allowed: &[PathBuf],
    site: &Site,
    places: &mut Places<'_>,
) -> Result<Option<Plan>, ConfigError> {
    let built_in = site.grants(places);
    let grants = Grants {
        writable: [
            allowed,
            &places.resolve_all("sandbox.writable", &settings.writable, Path::exists)?,
        ]
        .concat(),
        readable: places.resolve_all("sandbox.readable", &settings.readable, |_| true)?,
        hidden: settings
            .hidden
            .iter()
            .map(|text| places::expand("sandbox.hidden", text))
            .collect::<Result<_, _>>()?,
        links: places.links.clone(),
        open: places.open.clone(),
        ..built_in
    };
    match site.containment {
        Containment::Sandbox => Ok(Some(grants.plan()?)),
        Containment::Workers | Containment::Group => Ok(grants.check_layout().map(|()| None)?),
    }
}

fn own_variables(
    shell: &Shell,
    sandbox: Option<&Plan>,
    site: &Site,
) -> Vec<(&'static str, String)> {
    // Without SHELL, bash looks the user up on every start.
    let mut variables = Vec::from_iter(cfg!(unix).then(|| ("SHELL", shell.path.clone())));
    if let Some(plan) = sandbox {
        let given_back = toolchains::operator_npmrc()
            .is_some_and(|path| plan.readable.contains(&ResolvedPath::of(&path).target));
        variables.extend(toolchains::variables(&site.cache, !given_back));
        // A socket in /tmp is out of the next command's reach, and tmux does not follow TMPDIR.
        let temporary = site
            .temporary
            .iter()
            .map(|folder| folder.display().to_string());
        variables.extend(
            temporary
                .flat_map(|folder| ["TMPDIR", "TMUX_TMPDIR"].map(|name| (name, folder.clone()))),
        );
    }
    variables
}
