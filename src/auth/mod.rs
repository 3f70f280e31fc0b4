//! Turns a credential into who holds it, with what role, and in which workspace.
//!
//! No peer is trusted for its address: it takes a token, a page's sign-in or a client certificate.

mod secrets;
mod tokens;

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use secrets::{IssuedSecrets, Secret};
pub use tokens::{TokenFiles, Tokens, read_token};

use crate::{
    caller::{Role, Validity},
    error::{Error, Reason},
    workspace::Workspace,
};

const CODE_LIFE: Duration = Duration::from_secs(60);
const SIGN_IN_LIFE: Duration = Duration::from_secs(12 * 3600);

/// What a credential stands for.
pub struct Identity {
    pub name: Arc<str>,
    pub role: Role,
    pub validity: Validity,
    pub workspace: Arc<Workspace>,
}

pub struct Authenticator {
    agent_token: RwLock<Secret>,
    admin_token: RwLock<Secret>,
    certificate_roles: Vec<(String, Role)>,
    codes: IssuedSecrets,
    sign_ins: IssuedSecrets,
    default_workspace: Arc<Workspace>,
}

impl Authenticator {
    /// The first of `certificate_roles` that a certificate has decides.
    pub fn new(
        tokens: Tokens,
        certificate_roles: Vec<(String, Role)>,
        default_workspace: Arc<Workspace>,
    ) -> Self {
        Self {
            agent_token: RwLock::new(Secret::new(tokens.agent, Validity::default())),
            admin_token: RwLock::new(Secret::new(tokens.admin, Validity::default())),
            certificate_roles,
            codes: IssuedSecrets::default(),
            sign_ins: IssuedSecrets::default(),
            default_workspace,
        }
    }

    /// `certificate_names` are those of the connection's verified client certificate.
    pub fn identify(
        &self,
        token: Option<&[u8]>,
        certificate_names: &[String],
    ) -> Result<Identity, Error> {
        match token {
            Some(token) => self
                .holder_of(token)
                .ok_or_else(|| Reason::Unauthenticated.because("The token is not valid.")),
            None => self.named_in(certificate_names).ok_or_else(|| {
                Reason::Unauthenticated.because(
                    "Send the header `authorization: Bearer TOKEN`, with the server's token.",
                )
            }),
        }
    }

    fn holder_of(&self, presented: &[u8]) -> Option<Identity> {
        let tokens = [
            (&self.agent_token, "agent", Role::Agent),
            (&self.admin_token, "admin", Role::Admin),
        ];
        for (token, name, role) in tokens {
            let token = token.read();
            if token.is(presented) {
                return Some(self.identity(name, role, token.validity.clone()));
            }
        }
        let validity = self.sign_ins.validity_of(presented)?;
        Some(self.identity("page", Role::Admin, validity))
    }

    fn named_in(&self, certificate_names: &[String]) -> Option<Identity> {
        let (name, role) = self
            .certificate_roles
            .iter()
            .find(|(name, _)| certificate_names.contains(name))?;
        Some(self.identity(name, *role, Validity::default()))
    }

    fn identity(&self, name: &str, role: Role, validity: Validity) -> Identity {
        Identity {
            name: name.into(),
            role,
            validity,
            workspace: self.default_workspace.clone(),
        }
    }

    /// Returns whether either differs. The calls of a replaced token end, and every page is
    /// signed out.
    pub fn replace_tokens(&self, tokens: Tokens) -> bool {
        let mut changed = false;
        for (current, new) in [
            (&self.agent_token, tokens.agent),
            (&self.admin_token, tokens.admin),
        ] {
            let mut current = current.write();
            if !current.is(new.as_bytes()) {
                *current = Secret::new(new, Validity::default());
                changed = true;
            }
        }
        if changed {
            self.codes.revoke_all();
            self.sign_ins.revoke_all();
        }
        changed
    }

    /// A code with which the page can sign in once.
    pub fn issue_code(&self) -> String {
        let admin_token = self.admin_token.read();
        self.codes.issue(admin_token.validity.derive(CODE_LIFE))
    }

    /// Trades a code for the token that the page then sends.
    pub fn sign_in(&self, code: &[u8]) -> Option<String> {
        // Held throughout, so that a code of the old token cannot become a sign-in of the new one.
        let admin_token = self.admin_token.read();
        if !self.codes.use_up(code) {
            return None;
        }
        let validity = admin_token.validity.derive(SIGN_IN_LIFE);
        Some(self.sign_ins.issue(validity))
    }
}
