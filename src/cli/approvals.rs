//! `terminald approvals`.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::{CliResult, client::ClientOptions, escape_controls, print_line};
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
    let mut client = options.client.connect(Role::Admin).await?.terminal;
    let (approval_id, decision, reason) = match options.action {
        Action::List => {
            client
                .get_activity(pb::GetActivityRequest {})
                .await?
                .get_ref()
                .approvals
                .iter()
                .try_for_each(show)?;
            return Ok(ExitCode::SUCCESS);
        }
        Action::Allow { id, always: false } => (id, pb::Decision::AllowOnce, String::new()),
        Action::Allow { id, always: true } => (id, pb::Decision::AllowAlways, String::new()),
        Action::Reject { id, reason } => (id, pb::Decision::Reject, reason),
    };
    client
        .decide_approval(pb::DecideApprovalRequest {
            approval_id,
            decision: decision.into(),
            reason,
        })
        .await?;
    Ok(ExitCode::SUCCESS)
}

fn show(approval: &pb::Approval) -> std::io::Result<()> {
    print_line(format!(
        "{}  from {}, {:.0} s left",
        approval.approval_id,
        escape_controls(&approval.caller),
        approval.expires_in_seconds
    ))?;
    let variables = approval
        .env
        .iter()
        .map(|(name, value)| ("variable", format!("{name}={value}")));
    let whitelist = approval
        .whitelist_entries
        .iter()
        .map(|entry| ("--always", format!("adds {entry}")));
    let rows = [
        ("command", &approval.command),
        ("directory", &approval.working_directory),
        ("stdin", &approval.stdin),
    ];
    let rows = rows
        .map(|(name, value)| (name, value.clone()))
        .into_iter()
        .filter(|(_, value)| !value.is_empty());
    rows.chain(variables)
        .chain(whitelist)
        .try_for_each(|(name, value)| {
            print_line(format!("  {name:<10} {}", escape_controls(&value)))
        })
}
