//! The files that hold the two bearer tokens.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{error::with_path, random::random_hex};

#[derive(Clone, Debug)]
pub struct TokenFiles {
    pub agent: PathBuf,
    pub admin: PathBuf,
}

/// Has no `Debug`, so that it cannot be logged.
pub struct Tokens {
    pub(super) agent: String,
    pub(super) admin: String,
}

impl TokenFiles {
    /// Makes those of the files that belong in `state` and do not exist yet.
    pub fn make_missing(&self, state: &Path) -> io::Result<()> {
        for path in [&self.agent, &self.admin] {
            if path.parent() == Some(state) && !path.exists() {
                make_token(state, path).map_err(|error| with_path(path, error))?;
            }
        }
        Ok(())
    }

    pub fn load(&self) -> io::Result<Tokens> {
        let tokens = Tokens {
            agent: read_token(&self.agent)?,
            admin: read_token(&self.admin)?,
        };
        if tokens.agent == tokens.admin {
            let error = io::Error::other("the admin token must differ from the agent's");
            return Err(with_path(&self.admin, error));
        }
        Ok(tokens)
    }
}

/// The file has mode 0600 and appears whole. If another server is first, that one's token stands.
fn make_token(folder: &Path, path: &Path) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(random_hex::<32>().as_bytes())?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

pub fn read_token(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path).map_err(|error| with_path(path, error))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let token = text.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let error = io::Error::other("a token must be one word of printable ASCII");
        return Err(with_path(path, error));
    }
    Ok(token.to_owned())
}
