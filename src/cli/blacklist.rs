//! `terminald blacklist`.

use std::{collections::HashSet, io, process::ExitCode};

use clap::{Args, Subcommand};

use super::{
    CliResult,
    client::{ClientOptions, Clients},
    escape_controls, print_error, print_line,
};
use crate::{caller::Role, proto as pb};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(Subcommand)]
enum Action {
    /// Show each entry, and how it is read
    List,
    /// Add entries, each as one argument
    Add {
        #[arg(required = true)]
        entries: Vec<String>,
    },
    /// Remove entries, each as one argument
    Remove {
        #[arg(required = true)]
        entries: Vec<String>,
    },
    /// Return to the default list
    Reset,
}

pub async fn run(options: Options) -> CliResult {
    let mut edit = pb::UpdateBlacklistRequest::default();
    match options.action {
        Action::List => return list(&options.client).await,
        Action::Add { entries } => edit.add = entries,
        Action::Remove { entries } => edit.remove = entries,
        Action::Reset => edit.reset = true,
    }
    update(&options.client, edit).await
}

async fn list(client: &ClientOptions) -> CliResult {
    let mut clients = client.connect(Role::Agent).await?;
    let blacklist = fetch(&mut clients).await?;
    print_entries("", &blacklist.entries, &blacklist.readings, &[])?;
    if !blacklist.config_error.is_empty() {
        let error = blacklist.config_error;
        print_error(format!("this is the last good list, because {error}"));
    }
    Ok(ExitCode::SUCCESS)
}

async fn update(client: &ClientOptions, edit: pb::UpdateBlacklistRequest) -> CliResult {
    let mut clients = client.connect(Role::Admin).await?;
    let old = fetch(&mut clients).await?;
    let new = clients.terminal.update_blacklist(edit).await?.into_inner();
    print_entries("removed  ", &old.entries, &old.readings, &new.entries)?;
    print_entries("added    ", &new.entries, &new.readings, &old.entries)?;
    if old.entries == new.entries {
        print_line("nothing changed")?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn fetch(clients: &mut Clients) -> Result<pb::GetBlacklistResponse, tonic::Status> {
    let request = pb::GetBlacklistRequest {};
    Ok(clients.terminal.get_blacklist(request).await?.into_inner())
}

fn print_entries(
    label: &str,
    entries: &[String],
    readings: &[String],
    except: &[String],
) -> io::Result<()> {
    let except: HashSet<_> = except.iter().collect();
    for (entry, reading) in entries.iter().zip(readings) {
        if !except.contains(entry) {
            let entry = escape_controls(entry);
            let reading = escape_controls(reading);
            print_line(format!("{label}{entry:<18}  {reading}"))?;
        }
    }
    Ok(())
}
