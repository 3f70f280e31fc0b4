//! terminald runs shell commands for AI-agent backends, under a policy and in a kernel sandbox.
//!
//! The library is the program's body; see `docs/architecture.md` for its layers. Two parts are of
//! use to other Rust code: the gRPC types and clients in [`proto`], and the pure command
//! [`policy`].

mod api;
mod auth;
mod blocking;
mod budget;
mod caller;
pub mod cli;
mod command;
mod config;
mod error;
mod host;
mod memory;
mod output;
pub mod policy;
mod random;
mod records;
mod resolved_path;
mod sandbox;
mod server;
mod site;
mod slots;
mod spawn;
#[cfg(target_os = "linux")]
mod sys;
mod text;
#[cfg(target_os = "linux")]
mod worker;
mod workspace;

pub use api::proto;

const VERSION: &str = env!("CARGO_PKG_VERSION");
