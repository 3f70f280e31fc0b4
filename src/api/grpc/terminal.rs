//! `terminal.v1.TerminalService`.

use std::{future::ready, sync::Arc};

use futures_util::StreamExt;
use serde_json::Value;
use tokio::task::block_in_place;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response};

use super::{
    convert, events,
    handler::{Replies, Reply, open, open_command},
};
use crate::{
    api::{
        fields::given,
        json_parse,
        proto::{self as pb, terminal_service_server::TerminalService},
        services::Services,
        tools::{self, ToolCall, ToolResult, invalid_arguments},
    },
    blocking::on_disk,
    config::{BlacklistEdit, default_blacklist},
    error::{Reason, invalid},
    policy::{Invocation, Policy, Rules},
    records::{Decision, MAX_LISTED_BYTES},
    workspace::{self, Approval, Snapshot},
};

/// Three messages have the same fields, because each RPC has a response type of its own. Reading a
/// long list takes time, so this is never called on a thread that serves calls.
macro_rules! blacklist {
    ($message:ident, $snapshot:expr, $read_only:expr) => {{
        let Snapshot { profile, error } = &$snapshot;
        pb::$message {
            entries: profile.config.blacklist.clone(),
            etag: profile.config.blacklist_etag.clone(),
            is_default: profile.config.blacklist_is_default,
            config_error: error.as_deref().unwrap_or_default().to_owned(),
            readings: profile.rules.blacklist_readings(),
            read_only: $read_only,
        }
    }};
}

/// About the size of those messages.
fn blacklist_bytes(snapshot: &Snapshot) -> usize {
    const READING_BYTES: usize = 128;
    let entries = snapshot.profile.config.blacklist.iter();
    entries.map(|entry| 2 * entry.len() + READING_BYTES).sum()
}

fn approvals(pending: &[Arc<Approval>]) -> Vec<pb::Approval> {
    let approvals = pending.iter().map(|approval| approval.as_ref().into());
    approvals.collect()
}

fn approval_bytes(pending: &[Arc<Approval>]) -> usize {
    pending.iter().map(|approval| approval.size()).sum()
}

#[tonic::async_trait]
impl TerminalService for Services {
    type ExecuteStreamStream = Replies<pb::ExecuteStreamResponse>;
    type WatchBlacklistStream = Replies<pb::WatchBlacklistResponse>;
    type WatchApprovalsStream = Replies<pb::WatchApprovalsResponse>;

    async fn execute(&self, request: Request<pb::ExecuteRequest>) -> Reply<pb::ExecuteResponse> {
        let (request, call) = open_command(request)?;
        call.owe_answer();
        let mut ticket = call.workspace.execute(request, call.caller.clone()).await?;
        let completed = ticket.answer().await?;
        self.reply(completed.size(), || Ok(completed.as_ref().into()))
            .await
    }

    async fn execute_stream(
        &self,
        request: Request<pb::ExecuteRequest>,
    ) -> Reply<Self::ExecuteStreamStream> {
        let (request, call) = open_command(request)?;
        call.owe_answer();
        let format = request.format;
        let (ticket, feed) = call.workspace.stream(request, call.caller.clone()).await?;
        Ok(Response::new(events::of(call, ticket, feed, format).await?))
    }

    async fn check(&self, request: Request<pb::ExecuteRequest>) -> Reply<pb::CheckResponse> {
        let (request, call) = open_command(request)?;
        let judged = call.workspace.check(request, None).await;
        Ok(Response::new(convert::verdict(judged)?))
    }

    async fn close_session(
        &self,
        request: Request<pb::CloseSessionRequest>,
    ) -> Reply<pb::CloseSessionResponse> {
        let (request, call) = open(request)?;
        let id = given(request.session_id).ok_or_else(|| invalid("Set `session_id`."))?;
        call.workspace.close_session(&id).await?;
        Ok(Response::new(pb::CloseSessionResponse {}))
    }

    async fn get_blacklist(
        &self,
        request: Request<pb::GetBlacklistRequest>,
    ) -> Reply<pb::GetBlacklistResponse> {
        let (_, call) = open(request)?;
        let read_only = on_disk(|| self.host.config_is_read_only()).await;
        let snapshot = call.workspace.snapshot();
        let build = || Ok(blacklist!(GetBlacklistResponse, snapshot, read_only));
        self.reply(blacklist_bytes(&snapshot), || block_in_place(build))
            .await
    }

    async fn update_blacklist(
        &self,
        request: Request<pb::UpdateBlacklistRequest>,
    ) -> Reply<pb::UpdateBlacklistResponse> {
        let (request, call) = self.open_as_admin(request, "UpdateBlacklist").await?;
        let has_changes = !request.add.is_empty() || !request.remove.is_empty();
        let edit = match (has_changes, request.replace, request.reset) {
            (true, None, false) => BlacklistEdit::Change {
                add: request.add,
                remove: request.remove,
            },
            (false, Some(list), false) => BlacklistEdit::Replace(list.entries),
            (false, None, true) => BlacklistEdit::Reset,
            _ => {
                let advice = "Give one kind of edit: `add` and `remove`, or `replace`, or `reset`.";
                return Err(invalid(advice).into());
            }
        };
        let etag = given(request.etag);
        let profile = self
            .host
            .edit_blacklist(&edit, etag.as_deref(), &call.caller)
            .await?;
        let snapshot = Snapshot {
            profile,
            error: None,
        };
        // The file has just been opened for writing.
        let build = || Ok(blacklist!(UpdateBlacklistResponse, snapshot, false));
        self.reply(blacklist_bytes(&snapshot), || block_in_place(build))
            .await
    }

    async fn watch_blacklist(
        &self,
        request: Request<pb::WatchBlacklistRequest>,
    ) -> Reply<Self::WatchBlacklistStream> {
        let (_, call) = open(request)?;
        let mut last_sent = None;
        let is_news = move |snapshot: &Snapshot| {
            let config = &snapshot.profile.config;
            let now = Some((
                config.blacklist_etag.clone(),
                config.blacklist_is_default,
                snapshot.error.clone(),
            ));
            let differs = now != last_sent;
            last_sent = now;
            ready(differs)
        };
        let host = self.host.clone();
        let message = move |snapshot: Snapshot| {
            let host = host.clone();
            on_disk(move || {
                blacklist!(WatchBlacklistResponse, snapshot, host.config_is_read_only())
            })
        };
        let snapshots = WatchStream::new(call.workspace.subscribe());
        self.watch(&call, snapshots.filter(is_news).then(message))
    }

    async fn preview_blacklist(
        &self,
        request: Request<pb::PreviewBlacklistRequest>,
    ) -> Reply<pb::PreviewBlacklistResponse> {
        let (request, call) = self.open_as_admin(request, "PreviewBlacklist").await?;
        let blacklist = match request.blacklist {
            Some(list) => list.entries,
            None => default_blacklist(),
        };
        let rules = Rules {
            blacklist,
            ..call.workspace.profile().rules.clone()
        };
        let policy = block_in_place(|| Policy::compile(&rules)).map_err(invalid)?;
        let readings = block_in_place(|| rules.blacklist_readings());
        let mut verdict = None;
        if !request.command.trim().is_empty() {
            let request = workspace::Request::new(Invocation::Line(request.command));
            let judged = call.workspace.check(request, Some(&policy)).await;
            verdict = Some(convert::verdict(judged)?);
        }
        Ok(Response::new(pb::PreviewBlacklistResponse {
            entries: rules.blacklist,
            readings,
            verdict,
        }))
    }

    async fn describe(&self, request: Request<pb::DescribeRequest>) -> Reply<pb::DescribeResponse> {
        let (_, call) = open(request)?;
        let profile = call.workspace.profile();
        let config = &profile.config;
        let tools = tools::list(&profile).into_iter().map(|tool| pb::Tool {
            name: tool.name,
            description: tool.description,
            input_schema: Value::Object(tool.schema).to_string(),
            argv: tool.argv,
        });
        Ok(Response::new(pb::DescribeResponse {
            tools: tools.collect(),
            system_prompt: tools::system_prompt(&profile),
            shell: profile.shell.path.clone(),
            workspace: profile.folder().display().to_string(),
            sandbox: self.host.support().summary(),
            limits: Some(profile.limits.into()),
            version: crate::VERSION.to_owned(),
            timeout_seconds: config.timeout.as_secs_f64(),
            max_timeout_seconds: config.max_timeout.as_secs_f64(),
            max_output_bytes: config.max_output_bytes as u32,
        }))
    }

    async fn call_tool(
        &self,
        request: Request<pb::CallToolRequest>,
    ) -> Reply<pb::CallToolResponse> {
        let (request, call) = open(request)?;
        call.owe_answer();
        let text = request.arguments;
        let arguments = json_parse::parse(given(text.trim()).unwrap_or("{}").as_bytes());
        drop(text);
        let tool_call = ToolCall {
            workspace: &call.workspace,
            caller: &call.caller,
            request_id: given(request.request_id),
        };
        let ran = match arguments {
            Ok(arguments) => tool_call.run(&request.name, arguments).await,
            Err(error) => Err(invalid_arguments(error)),
        };
        let result = match ran {
            Ok(result) => result,
            Err(error) if is_for_the_backend(error.reason) => return Err(error.into()),
            Err(error) => ToolResult::from(error),
        };
        Ok(Response::new(pb::CallToolResponse {
            text: result.text,
            is_error: Some(result.is_error),
        }))
    }

    async fn watch_approvals(
        &self,
        request: Request<pb::WatchApprovalsRequest>,
    ) -> Reply<Self::WatchApprovalsStream> {
        let (_, call) = self.open_as_admin(request, "WatchApprovals").await?;
        // Not in a lane: a stream that its reader has stalled could be given the turn, and keep it.
        let message = |pending: Vec<Arc<Approval>>| pb::WatchApprovalsResponse {
            approvals: block_in_place(|| approvals(&pending)),
        };
        let lists = WatchStream::new(call.workspace.approvals().subscribe());
        self.watch(&call, lists.map(message))
    }

    async fn decide_approval(
        &self,
        request: Request<pb::DecideApprovalRequest>,
    ) -> Reply<pb::DecideApprovalResponse> {
        let (request, call) = self.open_as_admin(request, "DecideApproval").await?;
        let decision = match request.decision() {
            pb::Decision::AllowOnce => Decision::AllowOnce,
            pb::Decision::AllowAlways => Decision::AllowAlways,
            pb::Decision::Reject => Decision::Reject(request.reason),
            pb::Decision::Unspecified => return Err(invalid("Set `decision`.").into()),
        };
        self.host
            .decide(
                &call.workspace,
                &request.approval_id,
                decision,
                &call.caller,
            )
            .await?;
        Ok(Response::new(pb::DecideApprovalResponse {}))
    }

    async fn get_activity(
        &self,
        request: Request<pb::GetActivityRequest>,
    ) -> Reply<pb::GetActivityResponse> {
        let (_, call) = self.open_as_admin(request, "GetActivity").await?;
        let Snapshot { profile, error } = call.workspace.snapshot();
        let config = &profile.config;
        let workers = self.host.worker_usage();
        let pending = call.workspace.approvals().pending();
        let mut executions = call.workspace.executions();
        executions.sort_by_cached_key(|execution| execution.started.get().copied());
        let size = approval_bytes(&pending) + executions.len() * MAX_LISTED_BYTES;
        self.reply(size, || {
            let running = executions
                .iter()
                .filter_map(|execution| convert::running(execution));
            let recent = self.host.records().recent().into_iter().map(Into::into);
            Ok(pb::GetActivityResponse {
                busy_workers: workers.busy as u32,
                workers: config.workers.slots as u32,
                queued: workers.queued as u32,
                queue_length: config.workers.queue as u32,
                running_jobs: self.host.running_jobs() as u32,
                max_jobs: config.jobs.slots as u32,
                running: running.collect(),
                recent: recent.collect(),
                approvals: approvals(&pending),
                blacklist_etag: config.blacklist_etag.clone(),
                config_error: error.as_deref().unwrap_or_default().to_owned(),
            })
        })
        .await
    }

    async fn stop_execution(
        &self,
        request: Request<pb::StopExecutionRequest>,
    ) -> Reply<pb::StopExecutionResponse> {
        let (request, call) = self.open_as_admin(request, "StopExecution").await?;
        call.workspace
            .stop(&request.execution_id, &call.caller)
            .await?;
        Ok(Response::new(pb::StopExecutionResponse {}))
    }

    async fn create_sign_in_code(
        &self,
        request: Request<pb::CreateSignInCodeRequest>,
    ) -> Reply<pb::CreateSignInCodeResponse> {
        self.open_as_admin(request, "CreateSignInCode").await?;
        let code = self.authenticator.issue_code();
        Ok(Response::new(pb::CreateSignInCodeResponse { code }))
    }
}

/// Whether a tool's error is one to act on or to retry, and not one for the model to read.
fn is_for_the_backend(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::Draining | Reason::StillRunning | Reason::Unauthenticated
    )
}
