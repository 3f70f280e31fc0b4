//! The Model Context Protocol: Describe's tools, over streamable HTTP and over standard input and
//! output.

use std::{
    collections::HashMap, convert::Infallible, future::pending, io, mem, sync::Arc, time::Duration,
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{Request, State},
    response::Response,
    routing::any,
};
use futures_util::StreamExt;
use http::{Method, StatusCode, request::Parts};
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
        ServerConfig, SubscriptionFilter, Tool,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
    },
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    call::{Call, Interface, extension},
    fields::MAX_REQUEST_BYTES,
    respond::plain,
    services::Services,
    tools::{self, ToolCall, ToolResult},
};
use crate::{
    caller::Caller,
    workspace::{Profile, Snapshot, Workspace},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const CLOSED_PEER_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const MAX_SESSIONS: usize = 4096;

#[derive(Clone)]
struct Handler {
    workspace: Arc<Workspace>,
    draining: CancellationToken,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("terminald", crate::VERSION))
            .with_instructions(tools::system_prompt(&self.workspace.profile()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = tools::list(&self.workspace.profile())
            .into_iter()
            .map(|tool| Tool::new(tool.name, tool.description, tool.schema));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let over_http = context.extensions.get::<Parts>();
        let caller = match over_http.and_then(|head| head.extensions.get::<Arc<Call>>()) {
            Some(call) => call.caller.clone(),
            None => Caller::local("mcp"),
        };
        let tool_call = ToolCall {
            workspace: &self.workspace,
            caller: &caller,
            request_id: None,
        };
        let arguments = request.arguments.unwrap_or_default().into();
        let result = tokio::select! {
            biased;
            // Dropping the call stops its command.
            () = context.ct.cancelled() => {
                return Err(ErrorData::internal_error("The call was cancelled.", None));
            }
            ran = tool_call.run(&request.name, arguments) => ran.unwrap_or_else(ToolResult::from),
            never = report_progress(&context) => match never {},
        };
        let content = vec![ContentBlock::text(result.text)];
        if result.is_error {
            Ok(CallToolResult::error(content).into())
        } else {
            Ok(CallToolResult::success(content).into())
        }
    }

    /// Protocol versions with sessions get news of the tools unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = ToolChanges::of(&self.workspace);
        let peer = context.peer;
        tokio::spawn(async move {
            while !peer.is_transport_closed() {
                let changed = timeout(CLOSED_PEER_CHECK_INTERVAL, changes.next()).await;
                if changed.is_ok() {
                    _ = peer.notify_tool_list_changed().await;
                }
            }
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// Later versions subscribe.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = ToolChanges::of(&self.workspace);
        loop {
            tokio::select! {
                () = changes.next() => {}
                () = context.cancelled() => return Ok(()),
                () = self.draining.cancelled() => return Ok(()),
            }
            _ = context.sink().notify_tool_list_changed().await;
        }
    }
}

async fn report_progress(context: &RequestContext<RoleServer>) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else {
        return pending().await;
    };
    let begun = Instant::now();
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let seconds = begun.elapsed().as_secs();
        let progress = ProgressNotificationParam::new(token.clone(), seconds as f64)
            .with_message(format!("Running for {seconds} s"));
        _ = context.peer.notify_progress(progress).await;
    }
}

struct ToolChanges {
    snapshots: watch::Receiver<Snapshot>,
    announced: Arc<Profile>,
}

impl ToolChanges {
    fn of(workspace: &Workspace) -> Self {
        Self {
            snapshots: workspace.subscribe(),
            announced: workspace.profile(),
        }
    }

    /// Waits for a reload that changes the tools. Cancel-safe.
    async fn next(&mut self) {
        while self.snapshots.changed().await.is_ok() {
            let newest = self.snapshots.borrow_and_update().profile.clone();
            let before = mem::replace(&mut self.announced, newest);
            if tools::list(&before) != tools::list(&self.announced) {
                return;
            }
        }
        pending().await
    }
}

/// MCP over HTTP for one workspace, so that none of its sessions can be reached from another.
struct Endpoint {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
}

impl Endpoint {
    fn new(handler: Handler) -> Self {
        // A layer has already demanded a token and checked the origin, and behind a proxy any host
        // name is ours.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_REQUEST_BYTES);
        let sessions = Arc::<LocalSessionManager>::default();
        let new_handler = move || Ok(handler.clone());
        Self {
            service: StreamableHttpService::new(new_handler, sessions.clone(), config),
            sessions,
        }
    }

    async fn handle(&self, call: &Call, request: Request) -> Response {
        if !request.headers().contains_key("mcp-session-id")
            && self.sessions.sessions.read().await.len() >= MAX_SESSIONS
        {
            let text = "The server has its limit of MCP sessions. Try again later.\n";
            return plain(StatusCode::TOO_MANY_REQUESTS, text);
        }
        if request.method() == Method::POST {
            call.owe_answer();
        }
        let response = self.service.handle(request).await.map(Body::new);
        let is_event_stream = response.body().size_hint().exact().is_none();
        if !is_event_stream {
            return response;
        }
        let validity = call.caller.validity.clone();
        let signed_out = async move { validity.ended().await };
        response.map(|body| Body::from_stream(body.into_data_stream().take_until(signed_out)))
    }
}

pub(super) fn routes() -> Router<Arc<Services>> {
    let endpoints = Arc::new(Mutex::new(HashMap::<String, Arc<Endpoint>>::new()));
    let serve = async move |State(services): State<Arc<Services>>, request: Request| {
        let call = match extension::<Call>(request.extensions()) {
            Ok(call) => call,
            Err(error) => return Interface::Mcp.refuse(error),
        };
        let new_endpoint = || {
            Arc::new(Endpoint::new(Handler {
                workspace: call.workspace.clone(),
                draining: services.host.draining().clone(),
            }))
        };
        let id = call.workspace.id().to_owned();
        let endpoint = endpoints
            .lock()
            .entry(id)
            .or_insert_with(new_endpoint)
            .clone();
        endpoint.handle(&call, request).await
    };
    Router::new().route("/mcp", any(serve))
}

/// Serves one client until it closes standard input.
pub async fn serve_stdio(workspace: Arc<Workspace>, draining: CancellationToken) -> io::Result<()> {
    let handler = Handler {
        workspace,
        draining,
    };
    let service = handler
        .serve(rmcp::transport::stdio())
        .await
        .map_err(io::Error::other)?;
    service.waiting().await?;
    Ok(())
}
