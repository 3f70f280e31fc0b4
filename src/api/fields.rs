//! How every interface reads a request's fields, and how much a request may hold.

use std::time::Duration;

use crate::{
    config::Seconds,
    error::{Error, invalid},
};

/// Room for the longest command in its longest JSON form, or for a large `stdin`.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;
/// Decoded, an empty value takes many times its length. This is still more arguments than Linux
/// lets a program have by default.
pub const MAX_REQUEST_VALUES: usize = 250_000;

pub fn too_many_bytes() -> Error {
    invalid(format!(
        "A request may have {} MiB.",
        MAX_REQUEST_BYTES >> 20
    ))
}

/// In proto3, an empty or zero value is an absent one.
pub fn given<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

pub fn seconds(field: &str, value: f64) -> Result<Option<Duration>, Error> {
    let Some(value) = given(value) else {
        return Ok(None);
    };
    match Seconds::try_from(value) {
        Ok(seconds) => Ok(Some(seconds.duration())),
        Err(cause) => Err(invalid(format!("{field}: {cause}."))),
    }
}
