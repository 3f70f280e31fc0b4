//! The policy, through its public interface.
//!
//! **The commands in these tests are text to classify, and many would destroy the machine. Never
//! run them.** Only `canary` starts a shell, on harmless lines that it builds itself. All expected
//! verdicts are model-labelled.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod allowlist;
mod bounds;
#[cfg(unix)]
mod canary;
mod cmd;
mod entries;
mod everyday;
mod explanations;
mod fixture;
mod heap;
mod long_input;
mod permits;
mod plain;
mod refused;
mod samples;
mod shapes;
mod typing;
mod variables;
