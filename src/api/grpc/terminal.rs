//! `terminal.v1.TerminalService`.

use std::{future::ready, sync::Arc};

use futures_util::StreamExt;
use tokio::task::block_in_place;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response};

use super::{
    Replies, Reply, Services,
    convert::{self, given},
    events, open,
};
use crate::{
    api::{
        proto::{self as pb, terminal_service_server::TerminalService},
        tools,
    },
    config::{BlacklistEdit, Snapshot, default_blacklist},
    engine::{self, Approval, Decision, invalid},
    policy::{Invocation, Policy, Rules},
};

/// Three messages have the same fields, because each RPC has a response type of its own.
macro_rules! blacklist {
    ($message:ident, $snapshot:expr, $store:expr) => {{
        let Snapshot { config, error } = $snapshot;
        pb::$message {
            entries: config.rules.blacklist.clone(),
            etag: config.blacklist_etag.clone(),
            is_default: config.blacklist_is_default,
            config_error: error.as_deref().unwrap_or_default().to_owned(),
            readings: config.rules.blacklist_readings(),
            read_only: $store.is_read_only(),
        }
    }};
}

fn approvals(pending: Vec<Arc<Approval>>) -> Vec<pb::Approval> {
    pending
        .iter()
        .map(|approval| approval.as_ref().into())
        .collect()
}

#[tonic::async_trait]
impl TerminalService for Services {
    type ExecuteStreamStream = Replies<pb::ExecuteStreamResponse>;
    type WatchBlacklistStream = Replies<pb::WatchBlacklistResponse>;
    type WatchApprovalsStream = Replies<pb::WatchApprovalsResponse>;

    async fn execute(&self, request: Request<pb::ExecuteRequest>) -> Reply<pb::ExecuteResponse> {
        let (request, caller) = open(request)?;
        Ok(Response::new(
            self.engine
                .execute(request.try_into()?, caller)
                .await?
                .as_ref()
                .into(),
        ))
    }

    async fn execute_stream(
        &self,
        request: Request<pb::ExecuteRequest>,
    ) -> Reply<Self::ExecuteStreamStream> {
        let (request, caller) = open(request)?;
        let request = engine::Request::try_from(request)?;
        let format = request.format;
        let (ticket, feed) = self.engine.stream(request, caller)?;
        Ok(Response::new(events::of(ticket, feed, format).await?))
    }

    async fn check(&self, request: Request<pb::ExecuteRequest>) -> Reply<pb::CheckResponse> {
        let request = request.into_inner().try_into()?;
        Ok(Response::new(convert::verdict(
            self.engine.check(&request, None).await,
        )?))
    }

    async fn get_blacklist(
        &self,
        _: Request<pb::GetBlacklistRequest>,
    ) -> Reply<pb::GetBlacklistResponse> {
        let store = &self.engine.store;
        Ok(Response::new(block_in_place(|| {
            blacklist!(GetBlacklistResponse, store.snapshot(), store)
        })))
    }

    async fn update_blacklist(
        &self,
        request: Request<pb::UpdateBlacklistRequest>,
    ) -> Reply<pb::UpdateBlacklistResponse> {
        let (
            pb::UpdateBlacklistRequest {
                add,
                remove,
                replace,
                reset,
                etag,
            },
            caller,
        ) = self.open_as_admin(request, "UpdateBlacklist")?;
        let edit = match (add.is_empty() && remove.is_empty(), replace, reset) {
            (false, None, false) => BlacklistEdit::Change { add, remove },
            (true, Some(list), false) => BlacklistEdit::Replace(list.entries),
            (true, None, true) => BlacklistEdit::Reset,
            _ => {
                return Err(invalid(
                    "Give one kind of edit: `add` and `remove`, or `replace`, or `reset`.",
                )
                .into());
            }
        };
        let config = self
            .engine
            .edit_blacklist(&edit, given(etag).as_deref(), &caller)?;
        let snapshot = Snapshot {
            config,
            error: None,
        };
        Ok(Response::new(block_in_place(|| {
            blacklist!(UpdateBlacklistResponse, snapshot, self.engine.store)
        })))
    }

    async fn watch_blacklist(
        &self,
        _: Request<pb::WatchBlacklistRequest>,
    ) -> Reply<Self::WatchBlacklistStream> {
        let engine = self.engine.clone();
        let mut last = None;
        let changes =
            WatchStream::new(engine.store.subscribe()).filter(move |Snapshot { config, error }| {
                let now = Some((
                    config.blacklist_etag.clone(),
                    config.blacklist_is_default,
                    error.clone(),
                ));
                ready(std::mem::replace(&mut last, now) != last)
            });
        self.until_drained(
            changes.map(move |it| {
                block_in_place(|| blacklist!(WatchBlacklistResponse, it, engine.store))
            }),
        )
    }

    async fn preview_blacklist(
        &self,
        request: Request<pb::PreviewBlacklistRequest>,
    ) -> Reply<pb::PreviewBlacklistResponse> {
        let (request, _) = self.open_as_admin(request, "PreviewBlacklist")?;
        let blacklist = request
            .blacklist
            .map_or_else(default_blacklist, |list| list.entries);
        let rules = Rules {
            blacklist,
            ..self.engine.store.config().rules.clone()
        };
        let (policy, readings) =
            block_in_place(|| (Policy::compile(&rules), rules.blacklist_readings()));
        let policy = policy.map_err(invalid)?;
        let mut verdict = None;
        if !request.command.trim().is_empty() {
            let request = engine::Request::new(Invocation::Line(request.command));
            verdict = Some(convert::verdict(
                self.engine.check(&request, Some(&policy)).await,
            )?);
        }
        Ok(Response::new(pb::PreviewBlacklistResponse {
            entries: rules.blacklist,
            readings,
            verdict,
        }))
    }

    async fn describe(&self, _: Request<pb::DescribeRequest>) -> Reply<pb::DescribeResponse> {
        let config = self.engine.store.config();
        let tool = |tools::Tool {
                        name,
                        description,
                        schema,
                        argv,
                    }| pb::Tool {
            name,
            description,
            input_schema: serde_json::Value::Object(schema).to_string(),
            argv,
        };
        Ok(Response::new(pb::DescribeResponse {
            tools: tools::list(&config).into_iter().map(tool).collect(),
            system_prompt: tools::system_prompt(&config),
            shell: config.shell.path.clone(),
            workspace: config.workspace().display().to_string(),
            sandbox: self.engine.support.summary(),
            limits: Some(config.limits.into()),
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
        let (request, caller) = open(request)?;
        let arguments = serde_json::from_str(given(request.arguments.trim()).unwrap_or("{}"));
        let call = tools::Call {
            name: &request.name,
            arguments,
            request_id: given(request.request_id),
            caller,
        };
        let tools::Said { text, is_error } = match call.run(&self.engine).await {
            // These are for the backend to retry, not for the model to read.
            Err(error)
                if matches!(
                    error.reason,
                    engine::Reason::Draining | engine::Reason::StillRunning
                ) =>
            {
                return Err(error.into());
            }
            said => said.unwrap_or_else(Into::into),
        };
        Ok(Response::new(pb::CallToolResponse {
            text,
            is_error: Some(is_error),
        }))
    }

    async fn watch_approvals(
        &self,
        request: Request<pb::WatchApprovalsRequest>,
    ) -> Reply<Self::WatchApprovalsStream> {
        self.open_as_admin(request, "WatchApprovals")?;
        let changes = WatchStream::new(self.engine.approvals.subscribe());
        self.until_drained(changes.map(|pending| pb::WatchApprovalsResponse {
            approvals: approvals(pending),
        }))
    }

    async fn decide_approval(
        &self,
        request: Request<pb::DecideApprovalRequest>,
    ) -> Reply<pb::DecideApprovalResponse> {
        let (request, caller) = self.open_as_admin(request, "DecideApproval")?;
        let decision = match request.decision() {
            pb::Decision::AllowOnce => Decision::AllowOnce,
            pb::Decision::AllowAlways => Decision::AllowAlways,
            pb::Decision::Reject => Decision::Reject(request.reason),
            pb::Decision::Unspecified => return Err(invalid("Set `decision`.").into()),
        };
        self.engine
            .decide(&request.approval_id, decision, &caller)?;
        Ok(Response::new(pb::DecideApprovalResponse {}))
    }

    async fn get_activity(
        &self,
        request: Request<pb::GetActivityRequest>,
    ) -> Reply<pb::GetActivityResponse> {
        self.open_as_admin(request, "GetActivity")?;
        let engine = &self.engine;
        let (Snapshot { config, error }, workers) =
            (engine.store.snapshot(), engine.worker_slots.usage());
        let mut executions = engine.registry.all();
        executions.sort_by_cached_key(|execution| execution.started.get().copied());
        Ok(Response::new(pb::GetActivityResponse {
            busy_workers: workers.busy as u32,
            workers: config.workers.slots as u32,
            queued: workers.queued as u32,
            queue_length: config.workers.queue as u32,
            running_jobs: engine.job_slots.usage().busy as u32,
            max_jobs: config.jobs.slots as u32,
            running: executions
                .iter()
                .filter_map(|execution| convert::running(execution))
                .collect(),
            recent: engine
                .records
                .recent()
                .into_iter()
                .map(Into::into)
                .collect(),
            approvals: approvals(engine.approvals.pending()),
            blacklist_etag: config.blacklist_etag.clone(),
            config_error: error.as_deref().unwrap_or_default().to_owned(),
        }))
    }

    async fn stop_execution(
        &self,
        request: Request<pb::StopExecutionRequest>,
    ) -> Reply<pb::StopExecutionResponse> {
        let (request, caller) = self.open_as_admin(request, "StopExecution")?;
        self.engine.stop(&request.execution_id, &caller).await?;
        Ok(Response::new(pb::StopExecutionResponse {}))
    }

    async fn create_sign_in_code(
        &self,
        request: Request<pb::CreateSignInCodeRequest>,
    ) -> Reply<pb::CreateSignInCodeResponse> {
        self.open_as_admin(request, "CreateSignInCode")?;
        Ok(Response::new(pb::CreateSignInCodeResponse {
            code: self.authenticator.issue_code(),
        }))
    }
}
