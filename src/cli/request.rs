//! The options that describe a command, for `exec` and `jobs start`.

use std::io::{self, Read};

use clap::Args;

use crate::proto::{self as pb, execute_request::Input};

#[derive(Args)]
pub struct RequestOptions {
    /// A shell line, as one argument
    #[arg(required_unless_present = "argv", conflicts_with = "argv")]
    line: Option<String>,
    /// A program and its arguments, run with no shell
    #[arg(last = true, value_name = "PROGRAM")]
    argv: Vec<String>,
    /// The working directory, relative to the workspace
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: Option<String>,
    /// The time-out, in seconds
    #[arg(short, long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// Set a variable. Repeatable
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Read standard input to its end, and give it to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Carry the directory and exported variables over between calls that share this name
    #[arg(short, long, value_name = "NAME")]
    session: Option<String>,
    /// Run it on a pseudo-terminal
    #[arg(long)]
    tty: bool,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("expected NAME=VALUE")
}

impl RequestOptions {
    pub fn into_request(self) -> io::Result<pb::ExecuteRequest> {
        let mut input = Vec::new();
        if self.stdin {
            io::stdin().read_to_end(&mut input)?;
        }
        Ok(pb::ExecuteRequest {
            command: self.line.unwrap_or_default(),
            argv: self.argv,
            working_directory: self.directory.unwrap_or_default(),
            timeout_seconds: self.timeout.unwrap_or_default(),
            env: self.env.into_iter().collect(),
            input: self.stdin.then(|| Input::StdinBytes(input.into())),
            session_id: self.session.unwrap_or_default(),
            tty: self.tty,
            ..Default::default()
        })
    }
}
