//! Kernel confinement: the boundary around a command.
//!
//! The server decides on a [`Plan`]. A worker takes on everything that can be inherited once
//! (mounts, dropped privileges, the system call filter), so that each command pays only for
//! entering a Landlock domain. That domain is the command's own, which is what keeps it from
//! signalling or tracing anything else.

#[cfg(target_os = "linux")]
mod confinement;
mod credentials;
#[cfg(target_os = "linux")]
mod error;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod folders;
#[cfg(target_os = "linux")]
mod locked_folder;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod open;
mod plan;
#[cfg(target_os = "linux")]
mod removal;
mod support;
#[cfg(target_os = "linux")]
mod syscalls;

#[cfg(target_os = "linux")]
pub use confinement::Confinement;
#[cfg(target_os = "linux")]
pub use error::SetupError;
#[cfg(target_os = "linux")]
pub use locked_folder::{LockedFolder, remove_if_abandoned};
pub use plan::{Grants, Plan, PlanError, is_inside};
pub use support::Support;
#[cfg(target_os = "linux")]
pub use syscalls::offline_filter;
