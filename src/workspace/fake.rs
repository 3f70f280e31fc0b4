//! A spawner that starts no process, so that a test decides what happens and in what order.

use std::{future::poll_fn, pin::pin};

use bytes::BytesMut;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::{
    command::{Command, Control, Exit, Outcome, StartError},
    output::Stream,
    spawn::{Launch, Observer, Spawner},
};

pub struct FakeSpawner(mpsc::UnboundedSender<FakeProcess>);

/// A launch, which does nothing until it is told to, or is stopped.
pub struct FakeProcess {
    pub command: Command,
    steps: mpsc::UnboundedSender<Step>,
}

pub enum Step {
    FailToStart(StartError),
    Start,
    Write(&'static str),
    /// The first process exits, and others go on.
    Detach,
    Exit,
    Panic,
}

impl FakeSpawner {
    /// Each launch arrives at the receiver.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<FakeProcess>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }
}

impl FakeProcess {
    /// The line that the shell was given.
    pub fn line(&self) -> &str {
        self.command.argv.last().unwrap()
    }

    pub fn take(&self, steps: impl IntoIterator<Item = Step>) {
        for step in steps {
            assert!(self.steps.send(step).is_ok(), "it has ended");
        }
    }
}

impl Spawner for FakeSpawner {
    fn run<'a>(
        &'a self,
        launch: Launch,
        observer: &'a mut dyn Observer,
    ) -> BoxFuture<'a, Result<Exit, StartError>> {
        let (steps, receiver) = mpsc::unbounded_channel();
        let command = launch.command.clone();
        assert!(self.0.send(FakeProcess { command, steps }).is_ok());
        Box::pin(follow(receiver, launch, observer))
    }
}

async fn follow(
    mut steps: mpsc::UnboundedReceiver<Step>,
    mut launch: Launch,
    observer: &mut dyn Observer,
) -> Result<Exit, StartError> {
    let success = Exit {
        code: Some(0),
        ..Exit::default()
    };
    let mut stopped =
        pin!(async { while !matches!(launch.controls.recv().await, Some(Control::Stop)) {} });
    loop {
        let step = tokio::select! {
            biased;
            Some(step) = steps.recv() => step,
            () = &mut stopped => return Ok(Exit { outcome: Outcome::Stopped, ..Exit::default() }),
        };
        match step {
            Step::FailToStart(error) => return Err(error),
            Step::Start => observer.started(),
            Step::Write(text) => {
                poll_fn(|context| observer.poll_ready(context)).await;
                observer.output(Stream::Stdout, &mut BytesMut::from(text));
            }
            Step::Detach => observer.detached(success),
            Step::Exit => return Ok(success),
            Step::Panic => panic!("as the test asked"),
        }
    }
}
