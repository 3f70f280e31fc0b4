//! Points package managers at a cache of our own. Code that a command planted in the operator's
//! caches would later run unconfined, so those stay read-only.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::error::{is_disk_full, with_path};

/// Variables, and the folders under [`TOOLS`] that they name. The first serves pip, uv, Go's
/// builds, Deno and others.
const CACHES: [(&str, &str); 7] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("NPM_CONFIG_CACHE", "npm"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", "gradle"),
    ("NUGET_PACKAGES", "nuget"),
];
const CARGO: &str = "cargo";
const TOOLS: &str = "tools";
const CREDENTIAL_KEYS: [&str; 7] = [
    "_auth",
    "_authtoken",
    "_password",
    "username",
    "token",
    "secret-key",
    "key",
];

/// The folders that commands may write. The server writes only directly in these, which no command
/// can swap for a link.
pub fn folders(cache: &Path) -> [PathBuf; 2] {
    [cache.join(CARGO), cache.join(TOOLS)]
}

pub fn variables(cache: &Path, own_npmrc: bool) -> Vec<(&'static str, String)> {
    let [cargo, tools] = folders(cache);
    let in_tools = |name: &str| tools.join(name).display().to_string();
    let mut variables: Vec<_> = CACHES
        .map(|(variable, folder)| (variable, in_tools(folder)))
        .into();
    variables.push(("CARGO_HOME", cargo.display().to_string()));
    variables.push((
        "MAVEN_ARGS",
        format!("-Dmaven.repo.local={}", in_tools("maven")),
    ));
    if own_npmrc {
        variables.push(("NPM_CONFIG_USERCONFIG", in_tools("npmrc")));
    }
    variables
}

/// Where the operator keeps npm's settings, tokens among them.
pub fn operator_npmrc() -> Option<PathBuf> {
    let named = ["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"]
        .into_iter()
        .find_map(env::var_os);
    named
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".npmrc")))
}

/// Copies the operator's mirror and proxy settings, without credentials, to where the tools now
/// look.
pub fn copy_settings(cache: &Path) -> io::Result<()> {
    let [cargo, tools] = folders(cache);
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let cargo_configs = cargo_home
        .into_iter()
        .flat_map(|home| [home.join("config"), home.join("config.toml")]);
    copy_first(cargo_configs, &cargo, "config.toml")?;
    copy_first(operator_npmrc(), &tools, "npmrc")
}

fn copy_first(
    sources: impl IntoIterator<Item = PathBuf>,
    folder: &Path,
    name: &str,
) -> io::Result<()> {
    if let Err(error) = fs::create_dir_all(folder)
        && !is_disk_full(&error)
    {
        return Err(with_path(folder, error));
    }
    let settings = sources
        .into_iter()
        .find_map(|source| fs::read_to_string(source).ok())
        .unwrap_or_default();
    // Commands write here, so one of them must not be able to keep the server from starting.
    if let Err(error) = replace_file(folder, name, &without_credentials(&settings)) {
        let file = folder.join(name);
        tracing::warn!(%error, file = %file.display(), "cannot copy your package mirror settings");
    }
    Ok(())
}

/// A rename replaces a link that a command left here, where a write would follow it.
fn replace_file(folder: &Path, name: &str, content: &str) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(folder)?;
    copy.write_all(content.as_bytes())?;
    copy.persist(folder.join(name))?;
    Ok(())
}

fn without_credentials(settings: &str) -> String {
    settings
        .split_inclusive('\n')
        .filter(|line| !holds_credential(line))
        .collect()
}

/// Looks before every `=`, because a TOML table may be written on one line.
fn holds_credential(line: &str) -> bool {
    line.match_indices('=').any(|(end, _)| {
        let key = line[..end].trim_end();
        // A key's last word is the setting's own name.
        let last_word = key.rsplit([':', '.', ' ', '{', ',']).next().unwrap_or(key);
        let name = last_word.trim_matches(['"', '\'', '\t']).to_lowercase();
        CREDENTIAL_KEYS.contains(&name.as_str())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn mirrors_stay_and_credentials_go() {
        let kept = "registry=https://npm.example/\n@keystone:registry=https://npm.example/\n\
            [env]\nTOKENIZERS_PARALLELISM = 1\n[registries.a]\nindex = \"x\"\n";
        let secret = "//npm.example/:_authToken=s\n_password = s\ntoken = \"s\"\n\
            b = { index = \"x\", token = \"s\" }\n";
        assert_eq!(super::without_credentials(&[secret, kept].concat()), kept);
    }
}
