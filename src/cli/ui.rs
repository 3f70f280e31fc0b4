//! `terminald ui`.

use std::{fs, io, process::ExitCode};

use clap::Args;

use super::{CliResult, client::ClientOptions, print_error, print_line};
use crate::{caller::Role, proto as pb, server::Address};

#[derive(Args)]
pub struct Options {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    client: ClientOptions,
}

pub async fn run(options: Options) -> CliResult {
    if let Address::Unix(_) = options.client.address()? {
        let error = io::Error::other("a browser needs a TCP address; name one with --address");
        return Err(error.into());
    }
    let mut client = options.client.connect(Role::Admin).await?.terminal;
    let request = pb::CreateSignInCodeRequest {};
    let code = client.create_sign_in_code(request).await?.into_inner().code;
    // A browser never sends the fragment, so the code stays out of proxies' logs.
    let link = format!("{}/#code={code}", options.client.url()?);
    print_line(&link)?;
    if options.no_open {
        return Ok(ExitCode::SUCCESS);
    }
    if open_in_browser(&link, &options.client).is_err() {
        print_error("no browser was opened. The link works once, within a minute");
    }
    Ok(ExitCode::SUCCESS)
}

/// Any process can read the browser's arguments, a command included, and could use the code first.
/// So the browser is given a file in the state folder, which commands cannot read, and that file
/// has the link.
fn open_in_browser(link: &str, client: &ClientOptions) -> io::Result<()> {
    let link = link.replace('&', "&amp;").replace('"', "&quot;");
    let html = format!("<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={link}\">\n");

    let state = std::path::absolute(&client.state.state)?;
    let draft = tempfile::NamedTempFile::new_in(&state)?;
    fs::write(&draft, html)?;
    let page = state.join("sign-in.html");
    draft.persist(&page)?;
    opener::open_browser(page).map_err(io::Error::other)
}
