//! MCP at the level of its messages. `tests/outside` drives it with the official SDK.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::Value;

use crate::harness::*;

fn initialize() -> Value {
    let params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
}

fn execute(id: u32, command: &str) -> Value {
    let params = json!({"name": "ExecuteCommand", "arguments": {"command": command}, "_meta": {"progressToken": id}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

#[tokio::test]
async fn stdio_needs_no_service_and_has_progress_cancellation_and_news_of_tools() {
    let setup = Setup::new();
    let mut child = setup
        .terminald(&["mcp"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut input, output) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()),
    );
    let mut send = move |message: Value| writeln!(input, "{message}").unwrap();
    let mut lines = output.lines().map(Result::unwrap);
    let mut receive = |part: &str| {
        lines
            .find(|line| line.contains(part))
            .unwrap_or_else(|| panic!("no {part}"))
    };
    let is_gone = async |file: &str| {
        let pid = eventually("its pid", async || {
            std::fs::read_to_string(setup.path(file))
                .ok()?
                .trim()
                .parse()
                .ok()
        })
        .await;
        until("it is gone", async || status_field(pid, "Pid").is_none()).await;
    };

    send(initialize());
    receive("listChanged");
    send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    send(execute(1, "echo $$ > first; exec sleep 600"));
    receive("notifications/progress");
    send(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
    );
    is_gone("workspace/first").await;

    send(execute(2, "echo $$ > second; exec sleep 600"));
    receive("\"progressToken\":2");
    setup.write(CONFIG, json!({"commandAllowlist": ["uname"]}).to_string());
    receive("notifications/tools/list_changed");
    send(json!({"jsonrpc": "2.0", "id": 3, "method": "tools/list"}));
    receive("\"name\":\"uname\"");
    send(execute(4, "touch canary"));
    assert_has(
        &receive("Error: Command 'touch' is not allowed."),
        "\"isError\":true",
    );

    setup.write(
        CONFIG,
        json!({"requireCommandConfirmation": true, "confirmationTimeoutSeconds": 600}).to_string(),
    );
    receive("notifications/tools/list_changed");
    send(execute(5, "touch canary"));
    receive("no admin to ask");

    drop(send);
    assert!(child.wait().unwrap().success());
    is_gone("workspace/second").await;
}

#[tokio::test]
async fn http_wants_a_token_and_its_own_origin() {
    let server = serve();
    let token = format!("authorization: Bearer {}", server.token());
    let post = async |extra: &[&str], message: Value| {
        let headers = [
            &[
                "content-type: application/json",
                "accept: application/json, text/event-stream",
            ],
            extra,
        ]
        .concat();
        server
            .http("POST /mcp", &headers, &message.to_string())
            .await
    };
    assert_eq!(post(&[], initialize()).await.0, 401);
    assert_eq!(
        post(&[&token, "origin: http://elsewhere.invalid"], initialize())
            .await
            .0,
        403
    );
    let (_, head, _) = post(&[&token], initialize()).await;
    let session = head
        .lines()
        .find(|line| line.starts_with("mcp-session-id"))
        .unwrap();
    post(
        &[&token, session],
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
    )
    .await;
    assert_has(
        &post(&[&token, session], execute(1, "echo hi")).await.2,
        r"ExitCode: 0\nStdout:\nhi\n",
    );
    assert_eq!(
        (
            &server.audited("start")[0]["interface"],
            &server.audited("start")[0]["caller"]
        ),
        (&json!("mcp"), &json!("agent"))
    );
}
