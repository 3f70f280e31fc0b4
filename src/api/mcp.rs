//! The Model Context Protocol: Describe's tools, over streamable HTTP and over standard input and output.

use std::{sync::Arc, time::Duration};

use http::{StatusCode, request::Parts};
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
    time::{Instant, sleep},
};
use tonic::body::Body;

use super::{MAX_REQUEST_BYTES, Request, Response, plain, tools};
use crate::{
    config::Snapshot,
    engine::{Caller, Engine},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const CLOSED_PEER_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const MAX_SESSIONS: usize = 4096;

#[derive(Clone)]
struct Handler(Arc<Engine>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new("terminald", crate::VERSION))
        .with_instructions(tools::system_prompt(&self.0.store.config()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = tools::list(&self.0.store.config()).into_iter();
        Ok(ListToolsResult::with_all_items(
            tools
                .map(|it| Tool::new(it.name, it.description, it.schema))
                .collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let over_http = context
            .extensions
            .get::<Parts>()
            .and_then(|request| request.extensions.get::<Caller>());
        let caller = over_http.cloned().unwrap_or_else(|| Caller::local("mcp"));
        let arguments = Ok(request.arguments.unwrap_or_default().into());
        let call = tools::Call {
            name: &request.name,
            arguments,
            request_id: None,
            caller,
        };
        let said = tokio::select! {
            biased;
            // Dropping the call stops its command.
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("The call was cancelled.", None)),
            said = call.run(&self.0) => said.unwrap_or_else(Into::into),
            never = report_progress(&context) => match never {},
        };
        let content = vec![ContentBlock::text(said.text)];
        Ok(if said.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }
        .into())
    }

    /// Protocol versions with sessions get news of the tools unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = ToolChanges::of(&self.0);
        tokio::spawn(async move {
            while !context.peer.is_transport_closed() {
                if tokio::time::timeout(CLOSED_PEER_CHECK_INTERVAL, changes.next())
                    .await
                    .is_ok()
                {
                    _ = context.peer.notify_tool_list_changed().await;
                }
            }
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// Later versions subscribe.
    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = ToolChanges::of(&self.0);
        loop {
            tokio::select! {
                () = changes.next() => drop(context.sink().notify_tool_list_changed().await),
                () = context.cancelled() => return Ok(()),
                () = self.0.draining.cancelled() => return Ok(()),
            }
        }
    }
}

async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let begun = Instant::now();
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let seconds = begun.elapsed().as_secs();
        let progress = ProgressNotificationParam::new(token.clone(), seconds as f64);
        _ = context
            .peer
            .notify_progress(progress.with_message(format!("Running for {seconds} s")))
            .await;
    }
}

struct ToolChanges {
    snapshots: watch::Receiver<Snapshot>,
    announced: Snapshot,
}

impl ToolChanges {
    fn of(engine: &Engine) -> Self {
        Self {
            snapshots: engine.store.subscribe(),
            announced: engine.store.snapshot(),
        }
    }

    /// Waits for a reload that changes the tools. Cancel-safe.
    async fn next(&mut self) {
        while self.snapshots.changed().await.is_ok() {
            let before = std::mem::replace(
                &mut self.announced,
                self.snapshots.borrow_and_update().clone(),
            );
            if tools::list(&before.config) != tools::list(&self.announced.config) {
                return;
            }
        }
        std::future::pending().await
    }
}

pub struct Http {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
}

impl Http {
    pub fn new(engine: Arc<Engine>) -> Self {
        // The router has already demanded a token and checked the origin, and behind a proxy any host name is ours.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_REQUEST_BYTES);
        let sessions = Arc::<LocalSessionManager>::default();
        Self {
            service: StreamableHttpService::new(
                move || Ok(Handler(engine.clone())),
                sessions.clone(),
                config,
            ),
            sessions,
        }
    }

    pub async fn handle(&self, request: Request) -> Response {
        if !request.headers().contains_key("mcp-session-id")
            && self.sessions.sessions.read().await.len() >= MAX_SESSIONS
        {
            return plain(
                StatusCode::TOO_MANY_REQUESTS,
                "The server has its limit of MCP sessions. Try again later.\n",
            );
        }
        self.service.handle(request).await.map(Body::new)
    }
}

/// Serves one client until it closes standard input.
pub async fn serve_stdio(engine: Arc<Engine>) -> std::io::Result<()> {
    let service = Handler(engine)
        .serve(rmcp::transport::stdio())
        .await
        .map_err(std::io::Error::other)?;
    Ok(service.waiting().await.map(drop)?)
}
