//! The flags that say where the server's files are and how it listens. Each is also a `TERMINALD_*`
//! variable.

use std::{
    io,
    path::{PathBuf, absolute},
    time::Duration,
};

use clap::{Args, ValueEnum, builder::BoolishValueParser};

use super::{listen::Address, tls::TlsFiles};
use crate::{
    auth::TokenFiles,
    caller::Role,
    config::Seconds,
    site::{Containment, Site},
};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";
const DEFAULT_CONFIG: &str = ".agents/terminal.json";

/// Where the tokens are.
#[derive(Args, Clone)]
pub struct StateOptions {
    /// Holds the tokens, the audit log and job output
    #[arg(
        long,
        env = "TERMINALD_STATE",
        default_value = ".agents",
        value_name = "DIR",
        global = true
    )]
    pub state: PathBuf,
    /// The token that may run commands [default: STATE/token]
    #[arg(long, env = "TERMINALD_TOKEN_FILE", value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// The token that may also change the policy [default: STATE/admin-token]
    #[arg(
        long,
        env = "TERMINALD_ADMIN_TOKEN_FILE",
        value_name = "FILE",
        global = true
    )]
    admin_token_file: Option<PathBuf>,
}

impl StateOptions {
    pub fn token_files(&self) -> io::Result<TokenFiles> {
        let file = |named: &Option<PathBuf>, name| {
            absolute(named.clone().unwrap_or_else(|| self.state.join(name)))
        };
        Ok(TokenFiles {
            agent: file(&self.token_file, "token")?,
            admin: file(&self.admin_token_file, "admin-token")?,
        })
    }
}

/// What commands run under.
#[derive(Args, Clone)]
pub struct SiteOptions {
    /// The policy; it reloads when it changes
    #[arg(long, env = "TERMINALD_CONFIG", default_value = DEFAULT_CONFIG, value_name = "FILE")]
    config: PathBuf,
    /// The default working directory, and where commands may write
    #[arg(
        long,
        env = "TERMINALD_WORKSPACE",
        default_value = "workspace",
        value_name = "DIR"
    )]
    workspace: PathBuf,
    /// Where package managers keep their downloads [default: STATE/cache]
    #[arg(long, env = "TERMINALD_CACHE", value_name = "DIR")]
    cache: Option<PathBuf>,
    #[command(flatten)]
    pub state: StateOptions,
    /// Run commands with all of this user's rights. Needed where the kernel has no Landlock
    #[arg(long, env = "TERMINALD_NO_SANDBOX", value_parser = BoolishValueParser::new())]
    pub no_sandbox: bool,
    /// Use the spawner of Windows and macOS on Linux too, to test it
    #[arg(long, hide = true, requires = "no_sandbox")]
    portable: bool,
    /// Use no newer Landlock ABI than this, to test an older kernel's
    #[arg(long, hide = true, value_name = "VERSION")]
    max_landlock_abi: Option<u32>,
}

impl SiteOptions {
    pub fn site(&self) -> io::Result<Site> {
        let TokenFiles { agent, admin } = self.state.token_files()?;
        let default_cache = self.state.state.join("cache");
        Ok(Site {
            config: absolute(&self.config)?,
            state: absolute(&self.state.state)?,
            workspace: absolute(&self.workspace)?,
            cache: absolute(self.cache.as_ref().unwrap_or(&default_cache))?,
            temporary: None,
            secrets: vec![(agent, "--token-file"), (admin, "--admin-token-file")],
            guarded: Vec::new(),
            containment: self.containment(),
        })
    }

    fn containment(&self) -> Containment {
        if self.portable || !cfg!(target_os = "linux") {
            Containment::Group
        } else if self.no_sandbox {
            Containment::Workers
        } else {
            Containment::Sandbox
        }
    }

    /// Whether a config file was asked for by name, and is not there.
    pub fn names_a_missing_config(&self) -> bool {
        self.config.as_os_str() != DEFAULT_CONFIG && !self.config.exists()
    }

    /// The Landlock ABI to use. Zero: none.
    pub fn landlock(&self) -> u32 {
        #[cfg(target_os = "linux")]
        let kernel = crate::sys::landlock_abi();
        #[cfg(not(target_os = "linux"))]
        let kernel = 0;
        if self.no_sandbox {
            0
        } else {
            kernel.min(self.max_landlock_abi.unwrap_or(u32::MAX))
        }
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "TLS")]
pub struct TlsOptions {
    /// The certificate chain, in PEM. With it every TCP listener speaks TLS
    #[arg(
        long,
        env = "TERMINALD_TLS_CERT",
        requires = "tls_key",
        value_name = "FILE"
    )]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(
        long,
        env = "TERMINALD_TLS_KEY",
        requires = "tls_cert",
        value_name = "FILE"
    )]
    tls_key: Option<PathBuf>,
    /// Demand a client certificate that one of these authorities has signed
    #[arg(
        long,
        env = "TERMINALD_TLS_CLIENT_CA",
        requires = "tls_cert",
        value_name = "FILE"
    )]
    tls_client_ca: Option<PathBuf>,
    /// A DNS name or URI in a client certificate that stands for the token. Repeatable
    #[arg(
        long,
        env = "TERMINALD_TLS_AGENT_NAME",
        requires = "tls_client_ca",
        value_delimiter = ',',
        value_name = "NAME"
    )]
    tls_agent_name: Vec<String>,
    /// One that stands for the admin token. Repeatable
    #[arg(
        long,
        env = "TERMINALD_TLS_ADMIN_NAME",
        requires = "tls_client_ca",
        value_delimiter = ',',
        value_name = "NAME"
    )]
    tls_admin_name: Vec<String>,
    /// Listen beyond loopback without TLS, for where a sidecar encrypts
    #[arg(long, env = "TERMINALD_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub allow_plaintext: bool,
}

impl TlsOptions {
    pub fn files(&self) -> io::Result<Option<TlsFiles>> {
        let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) else {
            return Ok(None);
        };
        Ok(Some(TlsFiles {
            certificate: absolute(certificate)?,
            key: absolute(key)?,
            client_authorities: self.tls_client_ca.as_ref().map(absolute).transpose()?,
        }))
    }

    /// Admins first, so that a certificate with a name of each kind is an admin's.
    pub fn certificate_roles(&self) -> Vec<(String, Role)> {
        let mut roles = Vec::new();
        for name in &self.tls_admin_name {
            roles.push((name.clone(), Role::Admin));
        }
        for name in &self.tls_agent_name {
            roles.push((name.clone(), Role::Agent));
        }
        roles
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args, Clone)]
pub struct LogOptions {
    /// The form of the log, which goes to standard error
    #[arg(
        long,
        env = "TERMINALD_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    pub log_format: LogFormat,
    /// One of error, warn, info, debug and trace. At debug, each command is logged
    #[arg(
        long,
        env = "TERMINALD_LOG_LEVEL",
        default_value = "info",
        value_name = "LEVEL"
    )]
    pub log_level: tracing::Level,
}

#[derive(Args, Clone)]
pub struct ServeOptions {
    /// HOST:PORT or unix:PATH. Repeatable
    #[arg(
        long,
        env = "TERMINALD_LISTEN",
        default_value = DEFAULT_ADDRESS,
        value_delimiter = ',',
        value_name = "ADDRESS"
    )]
    pub listen: Vec<Address>,
    #[command(flatten)]
    pub site: SiteOptions,
    /// After SIGTERM, how long running commands may go on before they are stopped
    #[arg(
        long,
        env = "TERMINALD_GRACE_SECONDS",
        default_value = "20",
        value_parser = grace,
        value_name = "SECONDS"
    )]
    pub grace_seconds: Duration,
    /// Connections that may be open at once
    #[arg(
        long,
        env = "TERMINALD_MAX_CONNECTIONS",
        default_value = "8192",
        value_name = "COUNT"
    )]
    pub max_connections: std::num::NonZeroUsize,
    #[command(flatten)]
    pub log: LogOptions,
    #[command(flatten)]
    pub tls: TlsOptions,
}

impl ServeOptions {
    /// The site, with the TLS files and the sockets that commands must be kept from.
    pub fn site(&self) -> io::Result<Site> {
        let mut site = self.site.site()?;
        if let Some(files) = self.tls.files()? {
            site.secrets.push((files.key, "--tls-key"));
            site.guarded.push((files.certificate, "--tls-cert"));
            if let Some(path) = files.client_authorities {
                site.guarded.push((path, "--tls-client-ca"));
            }
        }
        for address in &self.listen {
            if let Address::Unix(path) = address {
                site.guarded.push((path.clone(), "--listen"));
            }
        }
        Ok(site)
    }
}

fn grace(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>().map_err(|error| error.to_string())? {
        0.0 => Ok(Duration::ZERO),
        seconds => Seconds::try_from(seconds).map(Seconds::duration),
    }
}
