//! Where people and their tools keep credentials.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

#[rustfmt::skip]
const IN_THE_SYSTEM: &[&str] = &[
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/krb5.keytab", "/etc/kubernetes", "/etc/rancher",
    "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_rsa_key", "/etc/ssl/private",
    "/etc/pki/tls/private", "/run/credentials", "/run/secrets", "/var/run/secrets",
];

#[rustfmt::skip]
const IN_A_HOME: &[&str] = &[
    ".ssh", ".gnupg", ".netrc", ".password-store", ".local/share/keyrings", ".vault-token", ".config/op", ".config/sops",
    // Databases.
    ".pgpass", ".my.cnf", ".mylogin.cnf",
    // Clouds and containers.
    ".aws", ".azure", ".oci", ".s3cfg", ".boto", ".aliyun", ".databrickscfg", ".kube", ".docker", ".pulumi/credentials.json",
    ".terraform.d/credentials.tfrc.json", ".config/gcloud", ".config/doctl", ".config/hcloud", ".config/openstack",
    ".config/rclone", ".config/containers/auth.json", ".config/helm/registry",
    // Git hosts and registries.
    ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/hub", ".cargo/credentials",
    ".cargo/credentials.toml", ".gem/credentials", ".local/share/gem/credentials", ".npmrc", ".pypirc",
    ".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".composer/auth.json", ".config/composer/auth.json",
    ".gradle/gradle.properties", ".m2/settings-security.xml",
    // Model providers.
    ".claude/.credentials.json", ".codex/auth.json", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    ".config/github-copilot",
];

const HISTORIES: [&str; 3] = [
    ".bash_history",
    ".zsh_history",
    ".local/share/fish/fish_history",
];

/// Variables that move one of those, and the part of its path that they replace.
#[rustfmt::skip]
const MOVED_BY: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share"), ("CARGO_HOME", ".cargo"), ("GNUPGHOME", ".gnupg"),
    ("NPM_CONFIG_USERCONFIG", ".npmrc"), ("npm_config_userconfig", ".npmrc"), ("NETRC", ".netrc"), ("KUBECONFIG", ".kube"),
    ("DOCKER_CONFIG", ".docker"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws"), ("AWS_WEB_IDENTITY_TOKEN_FILE", ".aws"),
    ("AZURE_CONFIG_DIR", ".azure"), ("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud"), ("CLOUDSDK_CONFIG", ".config/gcloud"),
];

/// Each hidden path costs a rule for every sibling on the way to it. So of other users' stores, only what exists is
/// listed, and only if its permissions do not hide it already.
pub fn stores() -> impl Iterator<Item = PathBuf> {
    let in_home = |home: PathBuf| IN_A_HOME.iter().map(move |store| home.join(store));
    let other_homes = fs::read_dir("/home")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let elsewhere = other_homes
        .chain([PathBuf::from("/root")])
        .flat_map(in_home);
    let elsewhere = elsewhere
        .chain(IN_THE_SYSTEM.iter().map(PathBuf::from))
        .filter(|path| is_accessible(path));
    env::home_dir()
        .into_iter()
        .flat_map(in_home)
        .chain(moved())
        .chain(elsewhere)
}

/// What our user has typed may hold secrets. Any shell leaves such a file, so one that cannot be hidden is no error.
pub fn histories() -> impl Iterator<Item = PathBuf> {
    env::home_dir()
        .into_iter()
        .flat_map(|home| HISTORIES.map(|file| home.join(file)))
}

fn moved() -> Vec<PathBuf> {
    let mut stores = Vec::new();
    for (variable, replaced) in MOVED_BY {
        for place in env::split_paths(&env::var_os(variable).unwrap_or_default())
            .filter(|it| it.is_absolute())
        {
            let rests = IN_A_HOME
                .iter()
                .filter_map(|store| Path::new(store).strip_prefix(replaced).ok());
            stores.extend(rests.map(|rest| place.iter().chain(rest).collect::<PathBuf>()));
        }
    }
    stores
}

#[cfg(unix)]
fn is_accessible(path: &Path) -> bool {
    use rustix::fs::{Access, access};
    access(path, Access::READ_OK)
        .or_else(|_| access(path, Access::EXEC_OK))
        .is_ok()
}

#[cfg(not(unix))]
fn is_accessible(path: &Path) -> bool {
    path.exists()
}
