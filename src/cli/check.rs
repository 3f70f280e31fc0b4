//! `terminald check`.

use std::{
    fs,
    io::{self, Read},
    ops::Range,
    path::PathBuf,
    process::ExitCode,
};

use clap::Args;
use unicode_width::UnicodeWidthStr;

use super::{CliResult, escape_controls, print_error, print_line};
use crate::{
    config::about,
    engine::{Request, check_offline},
    output::shorten,
    policy::Invocation,
    server::{SiteOptions, open_store},
};

/// Of each of the parts before, in and after a match.
const MAX_SHOWN_BYTES: usize = 200;

#[derive(Args)]
#[group(id = "subject", required = true, multiple = false, args = ["line", "argv", "file"])]
pub struct Options {
    /// A shell line, as one argument
    line: Option<String>,
    /// A program and its arguments, as run with no shell
    #[arg(last = true, value_name = "PROGRAM")]
    argv: Vec<String>,
    /// Check each line of this file, and show those that are refused. `-` is standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The working directory, relative to the workspace
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: Option<String>,
    #[command(flatten)]
    site: SiteOptions,
}

pub fn run(options: &Options) -> CliResult {
    let store = open_store(options.site.site()?)?;
    if options.site.names_a_missing_config() {
        print_error(store.site().describe_config());
    }
    let config = store.config();
    // Returns the verdict's text, as an error if it is a refusal.
    let judge = |invocation| {
        let request = Request {
            working_directory: options.directory.clone(),
            ..Request::new(invocation)
        };
        match check_offline(&config, &request) {
            Ok(permit) if permit.needs_confirmation => Ok("allowed, once an admin approves"),
            Ok(_) => Ok("allowed"),
            Err(error) => {
                let marked = error
                    .span
                    .map(|span| underline(&request.invocation.text(), span))
                    .unwrap_or_default();
                Err(format!(
                    "refused: {}{marked}",
                    escape_controls(&error.message)
                ))
            }
        }
    };
    let Some(path) = &options.file else {
        let verdict = judge(
            options
                .line
                .clone()
                .map_or_else(|| Invocation::Argv(options.argv.clone()), Invocation::Line),
        );
        print_line(verdict.as_deref().unwrap_or_else(String::as_str))?;
        return Ok(ExitCode::from(u8::from(verdict.is_err())));
    };

    let mut bytes = Vec::new();
    let read = if path.as_os_str() == "-" {
        io::stdin().read_to_end(&mut bytes)
    } else {
        fs::File::open(path).and_then(|mut it| it.read_to_end(&mut bytes))
    };
    read.map_err(|error| about(path, error))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let (mut checked, mut refused) = (0, 0);
    for (index, line) in text
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        checked += 1;
        if let Err(refusal) = judge(Invocation::Line(line.to_owned())) {
            refused += 1;
            print_line(format!("{}:{}: {refusal}", path.display(), index + 1))?;
        }
    }
    print_line(format!("{} allowed, {refused} refused", checked - refused))?;
    Ok(ExitCode::from(u8::from(refused > 0)))
}

/// The line on which `span` begins, with carets under it.
fn underline(text: &str, span: Range<usize>) -> String {
    let before = text[..span.start].rsplit('\n').next().unwrap_or_default();
    let rest = text[span.start..].split('\n').next().unwrap_or_default();
    let (matched, after) = rest.split_at(span.len().min(rest.len()));
    let [before, matched, after] =
        [before, matched, after].map(|part| escape_controls(&shorten(part, MAX_SHOWN_BYTES)));
    format!(
        "\n  {before}{matched}{after}\n  {}{}",
        " ".repeat(before.width()),
        "^".repeat(matched.width().max(1))
    )
}
