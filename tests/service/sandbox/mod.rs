//! The kernel's confinement. Every secret here is a dummy, and every target is the test's own.
//!
//! What must be denied is decided by a probe of the host, and never by what the server says. Each
//! denial must give its cause, and the same line must succeed on a server with no sandbox.

mod claims;
mod files;
mod grants;
mod network;
mod pair;
pub mod probe;
mod processes;
