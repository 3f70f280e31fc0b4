//! `terminald approvals`.

use std::{io, process::ExitCode};

use clap::{Args, Subcommand};

use super::{
    CliResult,
    client::{ClientOptions, Clients},
    escape_controls, print_line,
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
    /// Show the commands that wait
    List,
    /// Let one run
    Allow {
        id: String,
        /// Also add it to commandWhitelist
        #[arg(long)]
        always: bool,
    },
    /// Refuse one
    Reject {
        id: String,
        /// What the agent is told
        #[arg(long, default_value = "")]
        reason: String,
    },
}

pub async fn run(options: Options) -> CliResult {
    let mut clients = options.client.connect(Role::Admin).await?;
    let mut request = pb::DecideApprovalRequest::default();
    match options.action {
        Action::List => return list(clients).await,
        Action::Allow { id, always } => {
            request.approval_id = id;
            request.set_decision(if always {
                pb::Decision::AllowAlways
            } else {
                pb::Decision::AllowOnce
            });
        }
        Action::Reject { id, reason } => {
            request.approval_id = id;
            request.reason = reason;
            request.set_decision(pb::Decision::Reject);
        }
    }
    clients.terminal.decide_approval(request).await?;
    Ok(ExitCode::SUCCESS)
}

async fn list(mut clients: Clients) -> CliResult {
    let request = pb::GetActivityRequest {};
    let activity = clients.terminal.get_activity(request).await?.into_inner();
    for approval in &activity.approvals {
        print_approval(approval)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_approval(approval: &pb::Approval) -> io::Result<()> {
    print_line(format!(
        "{}  from {}, {:.0} s left",
        approval.approval_id,
        escape_controls(&approval.caller),
        approval.expires_in_seconds
    ))?;
    print_row("command", &approval.command)?;
    print_row("directory", &approval.working_directory)?;
    print_row("stdin", &approval.stdin)?;
    for (name, value) in &approval.env {
        print_row("variable", &format!("{name}={value}"))?;
    }
    for entry in &approval.whitelist_entries {
        print_row("--always", &format!("adds {entry}"))?;
    }
    Ok(())
}

fn print_row(label: &str, value: &str) -> io::Result<()> {
    if value.is_empty() {
        return Ok(());
    }
    print_line(format!("  {label:<10} {}", escape_controls(value)))
}
