//! Tests of the real binary, through its public interfaces. They need only bash, coreutils and util-linux.
//!
//! No command here is harmful. A refusal is shown with a canary: a `touch` whose file must not appear.
#![cfg(target_os = "linux")]
#![allow(
    clippy::unwrap_used,
    reason = "a test that unwraps fails loudly, which is its job"
)]

mod approvals;
mod blacklist;
mod bounds;
mod cli;
mod config;
mod credentials;
mod direct;
mod execute;
mod faults;
mod harness;
mod http;
mod jobs;
mod lifetime;
mod limits;
mod mcp;
mod memory;
mod network;
mod pool;
mod portable;
mod records;
mod retries;
mod sandbox;
mod sessions;
mod soak;
mod stream;
mod temporary;
mod tools;
mod upgrade;
mod workers;
