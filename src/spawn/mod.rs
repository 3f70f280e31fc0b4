//! How a command becomes processes. A workspace knows only the [`Spawner`] trait.

mod input;
mod portable;
#[cfg(target_os = "linux")]
mod workers;

use std::{
    fs::File,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::BytesMut;
use futures_util::future::BoxFuture;
pub use input::{Input, InputWriter, input_closed};
pub use portable::Portable;
use tokio::sync::mpsc::UnboundedReceiver;
#[cfg(target_os = "linux")]
pub use workers::Workers;

use crate::{
    command::{Command, Control, Exit, StartError},
    output::Stream,
    sandbox::Plan,
};

/// What stands between cmd.exe and a line: no AutoRun script, and quotes left as they are.
pub const CMD_FLAGS: [&str; 3] = ["/d", "/s", "/c"];

/// A command with everything that connects it to the world.
pub struct Launch {
    pub command: Command,
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only workers need it")
    )]
    pub sandbox: Option<Arc<Plan>>,
    /// `None`: the null device.
    pub input: Option<Input>,
    pub routing: Routing,
    /// Further open files, each with the descriptor number that it gets.
    pub files: Vec<(Arc<File>, i32)>,
    /// Whether the observer needs to hear of the start, which costs a wake-up.
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only workers need it")
    )]
    pub announce: bool,
    pub controls: UnboundedReceiver<Control>,
}

/// Where standard output and standard error go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    Separate,
    Merged,
    Discarded,
}

/// Hears what a command does while it runs.
pub trait Observer: Send {
    /// Called before any output if the launch asked for it. Otherwise it may never be called.
    fn started(&mut self);
    /// While this is pending no output is read, which slows the command. Its time-out still runs.
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()>;
    /// Takes or clears the bytes. The last ones arrive whether or not the observer is ready.
    fn output(&mut self, stream: Stream, bytes: &mut BytesMut);
    /// The first process has exited, all that it wrote has been delivered, and the rest go on in
    /// the background.
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only workers need it")
    )]
    fn detached(&mut self, exit: Exit);
}

pub trait Spawner: Send + Sync {
    /// Runs a command until none of its processes is left. An error means that nothing ran.
    fn run<'a>(
        &'a self,
        launch: Launch,
        observer: &'a mut dyn Observer,
    ) -> BoxFuture<'a, Result<Exit, StartError>>;
}
