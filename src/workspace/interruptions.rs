//! What can end a command's wait before it starts: its caller, its deadline, or the server.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::execution::Controls;
use crate::{
    caller::{Validity, until},
    command::Control,
    error::{Error, Reason},
};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(1);

pub struct Interruptions<'a> {
    pub controls: &'a mut Controls,
    pub draining: &'a CancellationToken,
    pub validity: &'a Validity,
    /// `None` for a command that may outlive its caller's deadline.
    pub answer_by: Option<Instant>,
}

impl Interruptions<'_> {
    /// Waits for `wait`, unless the command is refused first.
    pub async fn guard<T>(
        &mut self,
        wait: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::select! {
            // In this order, a caller who has left is noticed before a slot that has come free.
            biased;
            () = stop_requested(self.controls) => Err(Reason::StoppedBeforeStart
                .because("The command was cancelled before it started.")),
            () = self.draining.cancelled() => Err(Reason::Draining.because(
                "The server is shutting down. The command did not run; send it again.",
            )),
            error = self.validity.ended() => Err(error),
            result = wait => result,
            () = until(self.answer_by) => Err(Reason::DeadlineBeforeStart
                .because("The call's deadline came while the command waited to start.")),
        }
    }

    /// Refuses the command if it was interrupted during something that could not be.
    pub async fn check(&mut self) -> Result<(), Error> {
        self.guard(async { Ok(()) }).await
    }
}

async fn stop_requested(controls: &mut Controls) {
    while let Some(control) = controls.recv().await {
        if matches!(control, Control::Stop) {
            return;
        }
    }
}

/// Returns a time-out and a grace so short that the result can still be sent by `answer_by`.
pub fn fit_to_deadline(
    timeout: Duration,
    answer_by: Option<Instant>,
) -> Result<(Duration, Duration), Error> {
    let Some(answer_by) = answer_by else {
        return Ok((timeout, GRACE));
    };
    let time_left = answer_by.duration_since(Instant::now());
    if time_left.is_zero() {
        return Err(Reason::DeadlineBeforeStart
            .because("The call's deadline left no time to run the command."));
    }
    let grace = time_left
        .saturating_sub(timeout)
        .max(time_left / 8)
        .min(GRACE);
    Ok((timeout.min(time_left - grace), grace))
}
