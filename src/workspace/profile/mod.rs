//! What a [`Config`] comes to for one workspace on this machine: its policy, shell, folders,
//! environment, limits and sandbox. A profile never changes; a reload makes a new one.

mod environment;
mod places;
mod shell;
mod toolchains;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

pub use environment::canonical_name;
use places::{PathError, Places};
pub use shell::{Shell, ShellKind};
pub use toolchains::copy_settings as copy_toolchain_settings;

use crate::{
    command::{Limits, MIB},
    config::{Config, LimitSettings, Seconds},
    memory,
    policy::{Dialect, EntryError, Policy, Rules},
    resolved_path::ResolvedPath,
    sandbox::{Grants, Plan, PlanError},
    site::{self, Containment, Site},
};

const DEFAULT_PROCESSES: u32 = 1024;
const DEFAULT_FILE_SIZE_MIB: u32 = 8192;

/// In whole MiB.
static HALF_OF_MEMORY: LazyLock<u64> = LazyLock::new(|| match memory::total() {
    Some(total) => total / 2 / MIB * MIB,
    None => Limits::UNLIMITED_MEMORY,
});

#[derive(Debug)]
pub struct Profile {
    pub config: Config,
    pub policy: Policy,
    /// What `policy` was compiled from.
    pub rules: Rules,
    pub shell: Shell,
    /// Where a command may start, resolved. The first is the workspace's folder.
    pub roots: Vec<PathBuf>,
    pub environment: BTreeMap<String, String>,
    pub limits: Limits,
    pub sandbox: Option<Arc<Plan>>,
    pub containment: Containment,
    places: Places,
}

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error(transparent)]
    Entry(#[from] EntryError),
    #[error(transparent)]
    Layout(#[from] PlanError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("shell: there is no program {0:?}")]
    NoShell(String),
    #[error("sandbox.hidden cannot be enforced with --no-sandbox")]
    NeedsSandbox,
    #[error("limits and sandbox.network can be enforced only on Linux")]
    NeedsLinux,
}

impl Profile {
    /// `previous` is the profile that this one replaces.
    pub fn new(config: Config, site: &Site, previous: Option<&Self>) -> Result<Self, ProfileError> {
        check_enforceable(&config, site.containment)?;
        let named_shell = config.shell.as_deref();
        let shell = Shell::find(named_shell)
            .ok_or_else(|| ProfileError::NoShell(named_shell.unwrap_or("/bin/sh").to_owned()))?;

        let mut places = match previous {
            Some(previous) => previous.places.next(previous.sandbox.as_deref()),
            None => Places::default(),
        };
        let allowed = places.resolve_all(
            "allowedDirectories",
            &config.allowed_directories,
            Path::is_dir,
        )?;
        let grants = grants(&config, &allowed, site, &mut places)?;
        let sandbox = if site.containment == Containment::Sandbox {
            Some(Arc::new(grants.plan()?))
        } else {
            grants.check_layout()?;
            None
        };
        let mut roots = vec![places.resolve(&site.workspace)];
        roots.extend(allowed);

        let rules = rules(&config, shell.kind);
        let own_variables = own_variables(&shell, sandbox.as_deref(), site);
        Ok(Self {
            policy: Policy::compile(&rules)?,
            rules,
            shell,
            roots,
            environment: environment::build(&config.env, own_variables),
            limits: limits(&config),
            sandbox,
            containment: site.containment,
            places,
            config,
        })
    }

    /// The workspace's folder.
    pub fn folder(&self) -> &Path {
        &self.roots[0]
    }

    /// The settings besides the command lists in which two profiles differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let (ours, theirs) = (&self.config, &other.config);
        let timeouts_differ = ours.timeout != theirs.timeout
            || ours.max_timeout != theirs.max_timeout
            || ours.confirmation_timeout != theirs.confirmation_timeout;
        let pool_differs = ours.workers != theirs.workers || ours.jobs != theirs.jobs;
        let env_differs =
            self.environment != other.environment || ours.env.settable != theirs.env.settable;
        // In the file, the network is a setting of the sandbox.
        let their_limits = Limits {
            network: self.limits.network,
            ..other.limits
        };
        let sandbox_differs =
            self.sandbox != other.sandbox || self.limits.network != other.limits.network;
        let settings = [
            ("timeouts", timeouts_differ),
            (
                "maxOutputBytes",
                ours.max_output_bytes != theirs.max_output_bytes,
            ),
            ("shell", self.shell.path != other.shell.path),
            ("allowedDirectories", self.roots != other.roots),
            ("pool", pool_differs),
            ("env", env_differs),
            ("limits", self.limits != their_limits),
            ("sandbox", sandbox_differs),
        ];
        settings
            .into_iter()
            .filter_map(|(name, differs)| differs.then_some(name))
            .collect()
    }
}

fn check_enforceable(config: &Config, containment: Containment) -> Result<(), ProfileError> {
    if containment != Containment::Sandbox && !config.sandbox.hidden.is_empty() {
        return Err(ProfileError::NeedsSandbox);
    }
    let sets_limits =
        config.limits != LimitSettings::default() || config.sandbox.network == Some(false);
    if containment == Containment::Group && sets_limits {
        return Err(ProfileError::NeedsLinux);
    }
    Ok(())
}

fn rules(config: &Config, shell: ShellKind) -> Rules {
    let allowlist = config.allowlist.as_ref().map(|list| {
        let commands = list.iter().map(|allowed| allowed.command.clone());
        commands.collect()
    });
    Rules {
        blacklist: config.blacklist.clone(),
        allowlist,
        whitelist: config
            .requires_confirmation
            .then(|| config.whitelist.clone()),
        settable: config.env.settable.clone(),
        dialect: match shell {
            ShellKind::Bash => Dialect::Bash,
            ShellKind::Cmd => Dialect::Cmd,
            ShellKind::Other => Dialect::Sh,
        },
    }
}

fn limits(config: &Config) -> Limits {
    let limits = &config.limits;
    let memory_bytes = match limits.memory_mb {
        Some(configured) => u64::from(configured.get()) * MIB,
        None => *HALF_OF_MEMORY,
    };
    let file_size_mib = limits
        .file_size_mb
        .map_or(DEFAULT_FILE_SIZE_MIB, |size| size.get());
    Limits {
        memory_bytes,
        processor_time: limits.cpu_seconds.map(Seconds::duration),
        processes: limits
            .processes
            .map_or(DEFAULT_PROCESSES, |count| count.get()),
        file_size_bytes: u64::from(file_size_mib) * MIB,
        network: config.sandbox.network.unwrap_or(true),
    }
}

fn grants(
    config: &Config,
    allowed: &[PathBuf],
    site: &Site,
    places: &mut Places,
) -> Result<Grants, PathError> {
    let mut own = vec![site.workspace.clone()];
    if site.containment == Containment::Sandbox {
        own.extend(toolchains::folders(&site.cache));
    }
    let mut own: Vec<_> = own.iter().map(|path| places.resolve(path)).collect();
    // It is resolved already. While it is missing, a link by that name would be someone else's.
    own.extend(site.temporary.clone());

    let settings = &config.sandbox;
    let mut writable = allowed.to_vec();
    writable.extend(places.resolve_all("sandbox.writable", &settings.writable, Path::exists)?);
    let readable = places.resolve_all("sandbox.readable", &settings.readable, |_| true)?;
    let hidden = settings
        .hidden
        .iter()
        .map(|text| places::expand("sandbox.hidden", text))
        .collect::<Result<_, _>>()?;

    let mut guarded = vec![(site.config.clone(), "--config")];
    guarded.extend_from_slice(&site.guarded);
    // A command that could open the lock could hold it, and so block edits of the policy.
    let lock = site::lock_path(&site.config_target());
    let mut secrets = vec![(site.state.clone(), "--state"), (lock, "--config")];
    secrets.extend_from_slice(&site.secrets);

    Ok(Grants {
        own,
        writable,
        readable,
        hidden,
        guarded,
        secrets,
        links: places.links.clone(),
        open: places.open.clone(),
    })
}

fn own_variables(shell: &Shell, plan: Option<&Plan>, site: &Site) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    if cfg!(unix) {
        // Without SHELL, bash looks the user up on every start.
        variables.push(("SHELL", shell.path.clone()));
    }
    let Some(plan) = plan else {
        return variables;
    };
    let npmrc_is_readable = toolchains::operator_npmrc()
        .is_some_and(|path| plan.readable.contains(&ResolvedPath::of(&path).target));
    variables.extend(toolchains::variables(&site.cache, !npmrc_is_readable));
    if let Some(folder) = &site.temporary {
        // A socket in /tmp is out of the next command's reach, and tmux does not follow TMPDIR.
        for name in ["TMPDIR", "TMUX_TMPDIR"] {
            variables.push((name, folder.display().to_string()));
        }
    }
    variables
}
