//! A job's input, which is checked first if the job is a shell.

use bytes::Bytes;

use crate::{
    budget::{Budget, Reservation},
    error::Error,
    policy::{Policy, ShellInput},
    spawn::InputWriter,
    workspace::{judge::interactive_shell_refusal, shared::Shared},
};

/// Dropping it ends the input.
pub struct JobInput {
    writer: InputWriter,
    shell: Option<Shell>,
}

struct Shell {
    typed: ShellInput,
    /// Where the shell started.
    directory: String,
    /// As large as the unfinished command in `typed`.
    memory: Reservation,
}

impl JobInput {
    /// `typed` is given for a job that is a shell.
    pub fn new(
        writer: InputWriter,
        typed: Option<ShellInput>,
        directory: &str,
        budget: &Budget,
    ) -> Self {
        let shell = typed.map(|typed| Shell {
            memory: budget.charge(typed.pending_bytes()),
            typed,
            directory: directory.to_owned(),
        });
        Self { writer, shell }
    }

    /// `is_last` if the input is to end after this. A refused write changes nothing.
    pub async fn write(
        &mut self,
        bytes: Bytes,
        is_last: bool,
        policy: &Policy,
        shared: &Shared,
    ) -> Result<(), Error> {
        // Room comes first, because a check that passes takes the text as sent.
        let input = self.writer.reserve(bytes, &shared.budget)?;
        let text = input.bytes();
        if let Some(shell) = &mut self.shell {
            // One byte can complete a long command, all of which is then analysed.
            let size = shell.typed.pending_bytes() + text.len();
            let checking = || shell.check(text, is_last, policy);
            shared.request_lanes.analyse(size, checking).await?;
        }
        if text.is_empty() {
            return Ok(());
        }
        self.writer.send(input)
    }
}

impl Shell {
    fn check(&mut self, text: &[u8], is_last: bool, policy: &Policy) -> Result<(), Error> {
        if policy.is_restrictive() && !text.is_empty() {
            return Err(interactive_shell_refusal());
        }
        if is_last {
            // At the end of its input, a shell runs a last line that has no line break.
            let mut trial = self.typed.clone();
            trial.check_write(policy, &self.directory, text)?;
            trial.check_close(policy, &self.directory)?;
            return Ok(());
        }
        self.memory.grow(text.len())?;
        let checked = self.typed.check_write(policy, &self.directory, text);
        self.memory.set(self.typed.pending_bytes());
        Ok(checked?)
    }
}
