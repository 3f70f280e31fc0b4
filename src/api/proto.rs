//! The `terminal.v1` messages, clients and servers, generated from `proto/`.
#![allow(
    missing_docs,
    clippy::all,
    clippy::allow_attributes_without_reason,
    reason = "generated code"
)]

include!(concat!(env!("OUT_DIR"), "/terminal.v1.rs"));
include!(concat!(env!("OUT_DIR"), "/terminal.v1.serde.rs"));

pub(super) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
