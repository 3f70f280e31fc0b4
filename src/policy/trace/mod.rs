//! Follows a line the way the shell would, running nothing, and reports each command to an
//! [`Observer`].
//!
//! A [`Tracer`] holds all the state. Its methods are spread over the modules by the part of the
//! shell that they imitate. From the outside in:
//!
//! - `request` starts the trace, and `script` parses the line and any nested code.
//! - `walk` goes through lists, pipelines and compound commands, with `branches`, `redirect` and
//!   `assign`.
//! - `expand` turns words into arguments, with `braces`, `parameter` and `arithmetic`.
//! - `invoke` reports one command. `functions`, `builtins`, `declare` and `launch` follow what it
//!   does, and `output` what it writes.
//!
//! The trace takes linear time, because all work beyond one pass over the text is paid from a
//! `budget`. What it holds at one time is limited by `memory`.

mod activation;
mod arithmetic;
mod assign;
mod braces;
mod branches;
mod budget;
mod builtins;
mod declare;
mod edit;
mod expand;
mod functions;
mod invoke;
mod launch;
mod memory;
mod numeric;
mod observer;
mod output;
mod parameter;
mod print;
mod redirect;
mod regions;
mod request;
mod scope;
mod script;
mod shell_value;
mod tracer;
mod walk;

pub(super) use observer::{Call, Flow, Observer, OpenFile, Place, Reach};
pub(super) use scope::Scope;
pub(super) use tracer::{Mode, Tracer};
