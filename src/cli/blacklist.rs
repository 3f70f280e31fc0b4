//! `terminald blacklist`.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::{CliResult, client::ClientOptions, escape_controls, print_error, print_line};
use crate::{engine::Role, proto as pb};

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
    let edit = match options.action {
        Action::List => None,
        Action::Add { entries } => Some(pb::UpdateBlacklistRequest {
            add: entries,
            ..Default::default()
        }),
        Action::Remove { entries } => Some(pb::UpdateBlacklistRequest {
            remove: entries,
            ..Default::default()
        }),
        Action::Reset => Some(pb::UpdateBlacklistRequest {
            reset: true,
            ..Default::default()
        }),
    };
    let mut client = options
        .client
        .connect(if edit.is_some() {
            Role::Admin
        } else {
            Role::Agent
        })
        .await?
        .terminal;
    let before = client
        .get_blacklist(pb::GetBlacklistRequest {})
        .await?
        .into_inner();
    let Some(edit) = edit else {
        show("", &before.entries, &before.readings, &[])?;
        if !before.config_error.is_empty() {
            print_error(format!(
                "this is the last good list, because {}",
                before.config_error
            ));
        }
        return Ok(ExitCode::SUCCESS);
    };
    let after = client.update_blacklist(edit).await?.into_inner();
    show(
        "removed  ",
        &before.entries,
        &before.readings,
        &after.entries,
    )?;
    show(
        "added    ",
        &after.entries,
        &after.readings,
        &before.entries,
    )?;
    if before.entries == after.entries {
        print_line("nothing changed")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show(
    label: &str,
    entries: &[String],
    readings: &[String],
    except: &[String],
) -> std::io::Result<()> {
    let except: std::collections::HashSet<_> = except.iter().collect();
    let mut shown = entries
        .iter()
        .zip(readings)
        .filter(|(entry, _)| !except.contains(entry));
    shown.try_for_each(|(entry, reading)| {
        print_line(format!(
            "{label}{:<18}  {}",
            escape_controls(entry),
            escape_controls(reading)
        ))
    })
}
