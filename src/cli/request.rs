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
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parse_variable)]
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

fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn read_stdin() -> io::Result<Input> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(Input::StdinBytes(bytes.into()))
}

impl RequestOptions {
    pub fn into_request(self) -> io::Result<pb::ExecuteRequest> {
        let input = if self.stdin {
            Some(read_stdin()?)
        } else {
            None
        };
        Ok(pb::ExecuteRequest {
            command: self.line.unwrap_or_default(),
            argv: self.argv,
            working_directory: self.directory.unwrap_or_default(),
            timeout_seconds: self.timeout.unwrap_or_default(),
            env: self.env.into_iter().collect(),
            input,
            session_id: self.session.unwrap_or_default(),
            tty: self.tty,
            ..Default::default()
        })
    }
}
