//! Secrets that stand for a caller, each with the time for which it is good.

use std::collections::VecDeque;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use crate::{caller::Validity, random::random_hex};

const MAX_ISSUED: usize = 64;

/// Dropping it ends the calls that it began. It has no `Debug`, so that it cannot be logged.
pub struct Secret {
    text: String,
    pub validity: Validity,
}

impl Secret {
    pub fn new(text: String, validity: Validity) -> Self {
        Self { text, validity }
    }

    pub fn is(&self, presented: &[u8]) -> bool {
        self.text.as_bytes().ct_eq(presented).into()
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.validity.revoke();
    }
}

/// Secrets that the server has made up. When there are too many, the oldest goes.
#[derive(Default)]
pub struct IssuedSecrets(Mutex<VecDeque<Secret>>);

impl IssuedSecrets {
    pub fn issue(&self, validity: Validity) -> String {
        let text = random_hex::<24>();
        let mut secrets = self.0.lock();
        secrets.truncate(MAX_ISSUED - 1);
        secrets.push_front(Secret::new(text.clone(), validity));
        text
    }

    pub fn revoke_all(&self) {
        self.0.lock().clear();
    }

    pub fn validity_of(&self, presented: &[u8]) -> Option<Validity> {
        let secrets = self.0.lock();
        let index = position(&secrets, presented)?;
        Some(secrets[index].validity.clone())
    }

    /// Returns whether the secret was good. It is not good a second time.
    pub fn use_up(&self, presented: &[u8]) -> bool {
        let mut secrets = self.0.lock();
        let Some(index) = position(&secrets, presented) else {
            return false;
        };
        secrets.remove(index);
        true
    }
}

fn position(secrets: &VecDeque<Secret>, presented: &[u8]) -> Option<usize> {
    secrets
        .iter()
        .position(|secret| secret.is(presented) && !secret.validity.has_ended())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_secret_is_good_only_in_its_time_and_until_it_is_used_up() {
        let secrets = IssuedSecrets::default();
        let live = secrets.issue(Validity::default().derive(MINUTE));
        let expired = secrets.issue(Validity::default().derive(Duration::ZERO));
        assert!(secrets.validity_of(expired.as_bytes()).is_none());
        assert!(secrets.use_up(live.as_bytes()));
        assert!(!secrets.use_up(live.as_bytes()));
    }

    #[tokio::test]
    async fn the_calls_of_a_secret_end_when_it_expires_or_is_pushed_out() {
        let secrets = IssuedSecrets::default();
        let oldest = Validity::default().derive(MINUTE);
        secrets.issue(oldest.clone());
        for _ in 0..MAX_ISSUED {
            assert!(oldest.ended().now_or_never().is_none());
            secrets.issue(Validity::default());
        }
        assert!(oldest.ended().now_or_never().is_some());

        let brief = Validity::default().derive(Duration::from_millis(1));
        brief.ended().await;
        assert!(brief.has_ended());
    }
}
