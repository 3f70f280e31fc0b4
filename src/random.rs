//! Unguessable text, for ids and secrets.

/// This many random bytes, in hexadecimal.
pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("every supported system has a random source");
    hex::encode(bytes)
}
