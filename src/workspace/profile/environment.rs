//! The environment that every command starts from. It is built, not inherited, so the server's
//! secrets stay with it.

use std::{collections::BTreeMap, env};

use crate::{config::EnvSettings, policy::name_matches};

#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*",
    // Proxies and certificate bundles.
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy",
    "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO",
    // Toolchain homes.
    "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "GOPATH", "JAVA_HOME", "DOTNET_ROOT",
    "ANDROID_HOME", "PYENV_ROOT", "RBENV_ROOT", "NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR",
    "CONDA_PREFIX", "VIRTUAL_ENV",
    // Mirrors.
    "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_FIND_LINKS", "PIP_CONFIG_FILE",
    "UV_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY", "npm_config_registry",
    "COREPACK_NPM_REGISTRY", "GOPROXY", "GOSUMDB", "CARGO_REGISTRIES_*_INDEX", "CARGO_HTTP_PROXY",
    "RUSTUP_DIST_SERVER",
];

/// Windows programs do not start without these.
#[rustfmt::skip]
const INHERITED_ON_WINDOWS: &[&str] = &[
    "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE",
    "USERNAME", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES*", "PROCESSOR_ARCHITECTURE",
    "NUMBER_OF_PROCESSORS",
];

/// Nobody is there to answer a pager, an editor or a prompt.
const UNATTENDED: [(&str, &str); 10] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    // Git then keeps the message that it proposed, as a merge or a rebase needs.
    ("GIT_EDITOR", "true"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    // Otherwise a script's output is lost with its buffer when it times out.
    ("PYTHONUNBUFFERED", "1"),
];

const FALLBACK_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Windows treats names that differ in letter case as one.
pub fn canonical_name(name: &str) -> String {
    if cfg!(windows) {
        name.to_uppercase()
    } else {
        name.to_owned()
    }
}

/// `ours` override what is inherited by default, but not what the operator names.
pub fn build(settings: &EnvSettings, ours: Vec<(&str, String)>) -> BTreeMap<String, String> {
    let server = server_variables();
    let mut variables = BTreeMap::new();
    if cfg!(unix) {
        variables.insert("PATH".to_owned(), FALLBACK_PATH.to_owned());
        if let Some(home) = env::home_dir() {
            variables.insert("HOME".to_owned(), home.display().to_string());
        }
    }
    variables.extend(matching(&server, INHERITED));
    if cfg!(windows) {
        variables.extend(matching(&server, INHERITED_ON_WINDOWS));
    }
    for (name, value) in UNATTENDED {
        variables.insert(name.to_owned(), value.to_owned());
    }
    for (name, value) in ours {
        variables.insert(name.to_owned(), value);
    }
    variables.extend(matching(&server, &settings.inherit));
    for (name, value) in &settings.set {
        variables.insert(canonical_name(name), value.clone());
    }
    variables
}

/// Those that are text.
fn server_variables() -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for (name, value) in env::vars_os() {
        if let (Some(name), Ok(value)) = (name.to_str(), value.into_string()) {
            variables.push((canonical_name(name), value));
        }
    }
    variables
}

fn matching(variables: &[(String, String)], patterns: &[impl AsRef<str>]) -> Vec<(String, String)> {
    let patterns: Vec<_> = patterns
        .iter()
        .map(|pattern| canonical_name(pattern.as_ref()))
        .collect();
    variables
        .iter()
        .filter(|(name, _)| patterns.iter().any(|pattern| name_matches(pattern, name)))
        .cloned()
        .collect()
}
