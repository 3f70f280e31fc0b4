//! Where people and their tools keep credentials.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

const IN_THE_SYSTEM: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/rancher",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/run/credentials",
    "/run/secrets",
    "/var/run/secrets",
];

const IN_A_HOME: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".netrc",
    ".password-store",
    ".local/share/keyrings",
    ".vault-token",
    ".config/op",
    ".config/sops",
    // Databases.
    ".pgpass",
    ".my.cnf",
    ".mylogin.cnf",
    // Clouds and containers.
    ".aws",
    ".azure",
    ".oci",
    ".s3cfg",
    ".boto",
    ".aliyun",
    ".databrickscfg",
    ".kube",
    ".docker",
    ".pulumi/credentials.json",
    ".terraform.d/credentials.tfrc.json",
    ".config/gcloud",
    ".config/doctl",
    ".config/hcloud",
    ".config/openstack",
    ".config/rclone",
    ".config/containers/auth.json",
    ".config/helm/registry",
    // Git hosts and registries.
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/glab-cli",
    ".config/hub",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".local/share/gem/credentials",
    ".npmrc",
    ".pypirc",
    ".config/pypoetry/auth.toml",
    ".local/share/uv/credentials",
    ".composer/auth.json",
    ".config/composer/auth.json",
    ".gradle/gradle.properties",
    ".m2/settings-security.xml",
    // Model providers.
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".config/github-copilot",
];

const HISTORIES: [&str; 3] = [
    ".bash_history",
    ".zsh_history",
    ".local/share/fish/fish_history",
];

/// Variables that move a store in a home, and the part of its path that they replace.
const MOVED_BY: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("CARGO_HOME", ".cargo"),
    ("GNUPGHOME", ".gnupg"),
    ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    ("npm_config_userconfig", ".npmrc"),
    ("NETRC", ".netrc"),
    ("KUBECONFIG", ".kube"),
    ("DOCKER_CONFIG", ".docker"),
    ("AWS_SHARED_CREDENTIALS_FILE", ".aws"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", ".aws"),
    ("AZURE_CONFIG_DIR", ".azure"),
    ("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud"),
    ("CLOUDSDK_CONFIG", ".config/gcloud"),
];

/// Each hidden path costs a rule for every sibling on the way to it. So of other users' stores,
/// only what exists is listed, and only if its permissions do not hide it already.
pub fn stores() -> Vec<PathBuf> {
    let mut elsewhere = Vec::new();
    for home in all_homes() {
        elsewhere.extend(in_home(&home));
    }
    elsewhere.extend(IN_THE_SYSTEM.iter().map(PathBuf::from));
    elsewhere.retain(|path| is_accessible(path));

    let mut stores = Vec::new();
    if let Some(home) = env::home_dir() {
        stores.extend(in_home(&home));
    }
    stores.extend(moved_by_variables());
    stores.extend(elsewhere);
    stores
}

/// What our user has typed may hold secrets. Any shell leaves such a file, so one that cannot be
/// hidden is no error.
pub fn histories() -> Vec<PathBuf> {
    match env::home_dir() {
        Some(home) => HISTORIES.iter().map(|file| home.join(file)).collect(),
        None => Vec::new(),
    }
}

fn all_homes() -> Vec<PathBuf> {
    let mut homes = Vec::new();
    if let Ok(entries) = fs::read_dir("/home") {
        homes.extend(entries.flatten().map(|entry| entry.path()));
    }
    homes.push(PathBuf::from("/root"));
    homes
}

fn in_home(home: &Path) -> impl Iterator<Item = PathBuf> {
    IN_A_HOME.iter().map(|store| home.join(store))
}

fn moved_by_variables() -> Vec<PathBuf> {
    let mut stores = Vec::new();
    for (variable, replaced) in MOVED_BY {
        let value = env::var_os(variable).unwrap_or_default();
        for place in env::split_paths(&value).filter(|place| place.is_absolute()) {
            for store in IN_A_HOME {
                if let Ok(rest) = Path::new(store).strip_prefix(replaced) {
                    // Unlike `join`, this adds no slash when the rest is empty.
                    stores.push(place.iter().chain(rest).collect());
                }
            }
        }
    }
    stores
}

#[cfg(unix)]
fn is_accessible(path: &Path) -> bool {
    use rustix::fs::{Access, access};
    access(path, Access::READ_OK).is_ok() || access(path, Access::EXEC_OK).is_ok()
}

#[cfg(not(unix))]
fn is_accessible(path: &Path) -> bool {
    path.exists()
}
