//! The two bearer tokens.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use subtle::ConstantTimeEq;

use super::about;

#[derive(Clone, Debug)]
pub struct TokenFiles {
    pub agent: PathBuf,
    pub admin: PathBuf,
}

/// Has no `Debug`, so that it cannot be logged.
#[derive(PartialEq, Eq)]
pub struct Tokens {
    agent: String,
    admin: String,
}

impl TokenFiles {
    /// Makes those of the files that belong in `state` and do not exist yet.
    pub fn make_missing(&self, state: &Path) -> io::Result<()> {
        for path in [&self.agent, &self.admin]
            .into_iter()
            .filter(|it| it.parent() == Some(state) && !it.exists())
        {
            // It has mode 0600 and appears whole. If another server is first, that one's token stands.
            let mut file =
                tempfile::NamedTempFile::new_in(state).map_err(|error| about(state, error))?;
            file.write_all(random_hex::<32>().as_bytes())?;
            if let Err(failed) = file.persist_noclobber(path)
                && failed.error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(about(path, failed.error));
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
            return Err(about(
                &self.admin,
                io::Error::other("the admin token must differ from the agent's"),
            ));
        }
        Ok(tokens)
    }
}

impl Tokens {
    pub fn is_agent(&self, presented: &[u8]) -> bool {
        self.agent.as_bytes().ct_eq(presented).into()
    }

    pub fn is_admin(&self, presented: &[u8]) -> bool {
        self.admin.as_bytes().ct_eq(presented).into()
    }
}

pub fn read_token(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path).map_err(|error| about(path, error))?;
    match encoding_rs::UTF_8.decode(&bytes).0.trim() {
        token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(token.to_owned())
        }
        _ => Err(about(
            path,
            io::Error::other("a token must be one word of printable ASCII"),
        )),
    }
}

/// Unguessable text made of this many random bytes.
pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("every supported system has a random source");
    hex::encode(bytes)
}
