//! `terminald check`.

use std::{
    fs,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use clap::Args;
use unicode_width::UnicodeWidthStr;

use super::{CliResult, escape_controls, print_error, print_line};
use crate::{
    error::with_path,
    host::Store,
    policy::Invocation,
    server::SiteOptions,
    text::shorten,
    workspace::{Profile, Request, check_offline},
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

struct Verdict {
    is_refusal: bool,
    text: String,
}

pub fn run(options: &Options) -> CliResult {
    let store = Store::open(options.site.site()?)?;
    if options.site.names_a_missing_config() {
        print_error(store.site().describe_config());
    }
    let profile = store.profile();
    if let Some(path) = &options.file {
        return check_file(options, &profile, path);
    }
    let invocation = match &options.line {
        Some(line) => Invocation::Line(line.clone()),
        None => Invocation::Argv(options.argv.clone()),
    };
    let verdict = judge(options, &profile, invocation);
    print_line(verdict.text)?;
    Ok(ExitCode::from(u8::from(verdict.is_refusal)))
}

fn check_file(options: &Options, profile: &Arc<Profile>, path: &Path) -> CliResult {
    let bytes = read(path).map_err(|error| with_path(path, error))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut allowed = 0;
    let mut refused = 0;
    for (index, line) in text.lines().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let verdict = judge(options, profile, Invocation::Line(line.to_owned()));
        if verdict.is_refusal {
            refused += 1;
            print_line(format!(
                "{}:{}: {}",
                path.display(),
                index + 1,
                verdict.text
            ))?;
        } else {
            allowed += 1;
        }
    }
    print_line(format!("{allowed} allowed, {refused} refused"))?;
    Ok(ExitCode::from(u8::from(refused > 0)))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path.as_os_str() != "-" {
        return fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn judge(options: &Options, profile: &Arc<Profile>, invocation: Invocation) -> Verdict {
    let command = invocation.text().into_owned();
    let request = Request {
        working_directory: options.directory.clone(),
        ..Request::new(invocation)
    };
    let judged = check_offline(profile, request);
    let is_refusal = judged.is_err();
    let text = match judged {
        Ok(permit) if permit.needs_confirmation => "allowed, once an admin approves".to_owned(),
        Ok(_) => "allowed".to_owned(),
        Err(error) => {
            let mut text = format!("refused: {}", escape_controls(&error.message));
            if let Some(span) = error.span {
                text += &underline(&command, span);
            }
            text
        }
    };
    Verdict { is_refusal, text }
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
