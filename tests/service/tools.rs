//! Describe, and CallTool on what it describes.

use serde_json::Value;

use crate::harness::*;

async fn call(server: &Server, name: &str, arguments: Value) -> (String, bool) {
    let request = pb::CallToolRequest {
        name: name.to_owned(),
        arguments: arguments.to_string(),
        request_id: String::new(),
    };
    let said = server
        .agent()
        .terminal()
        .call_tool(request)
        .await
        .unwrap()
        .into_inner();
    (said.text.clone(), said.is_error())
}

#[tokio::test]
async fn describe_follows_the_live_configuration() {
    let server = serve();
    let describe = async || {
        server
            .agent()
            .terminal()
            .describe(pb::DescribeRequest {})
            .await
            .unwrap()
            .into_inner()
    };
    let described = describe().await;
    for fact in [
        "ExecuteCommand",
        "bash",
        "linux",
        "60 seconds",
        &described.workspace,
        "`sudo`",
    ] {
        assert_has(&described.system_prompt, fact);
    }
    let schema: Value = serde_json::from_str(&described.tools[0].input_schema).unwrap();
    assert!(
        schema["required"] == json!(["command"])
            && schema["properties"]["workingDirectory"].is_object()
    );

    let long = "x".repeat(100);
    let allowlist = json!([{"command": "basename -s .txt", "description": "Strip"}, "./a.sh", "a sh", "ReadJob", "日本", long]);
    server
        .reconfigure(json!({"commandAllowlist": allowlist, "commandTimeoutSeconds": 5}))
        .await;
    let described = describe().await;
    assert_has(&described.system_prompt, "after 5 seconds");
    let names: std::collections::HashSet<_> = described
        .tools
        .iter()
        .map(|tool| tool.name.as_str())
        .collect();
    let valid = regex::Regex::new("^[a-zA-Z0-9_-]{1,64}$").unwrap();
    assert!(
        names.len() == 13 && names.iter().all(|name| valid.is_match(name)),
        "{names:?}"
    );
    let tool = described
        .tools
        .iter()
        .find(|tool| tool.description == "Strip")
        .unwrap();
    let said = call(&server, &tool.name, json!({"args": ["$(x); y.txt"]})).await;
    assert_eq!(
        said,
        (
            "ExitCode: 0\nStdout:\n$(x); y\n\nStderr:\n".to_owned(),
            false
        )
    );
}

#[tokio::test]
async fn a_model_gets_short_output_and_errors_that_it_can_read() {
    let server = serve_with(json!({"commandBlacklist": ["touch"]}));
    let (text, is_error) = call(
        &server,
        "ExecuteCommand",
        json!({"command": "seq 1000000; exit 1", "sessionId": ""}),
    )
    .await;
    assert!(
        !is_error
            && text.starts_with("ExitCode: 1\n")
            && text.contains("1000000")
            && text.len() < 17_000
    );
    for (name, arguments, start) in [
        (
            "ExecuteCommand",
            json!({"command": "touch canary"}),
            "Error: Command is not allowed",
        ),
        (
            "ExecuteCommand",
            json!({"command": "sleep 600", "timeoutSeconds": 0.1}),
            "Error: Command timed out",
        ),
        (
            "ExecuteCommand",
            json!({"cmd": "ls"}),
            "Error: Invalid arguments: cmd: unknown field",
        ),
        ("Nothing", json!({}), "Error: There is no tool"),
    ] {
        let (text, is_error) = call(&server, name, arguments).await;
        assert!(is_error && text.starts_with(start), "{text}");
    }
}

#[tokio::test]
async fn a_model_can_drive_a_job() {
    let server = serve();
    assert_eq!(
        call(&server, "ListJobs", json!({})).await.0,
        "There are no jobs."
    );
    let started = call(&server, "StartJob", json!({"command": "cat"})).await.0;
    let id = started.split([' ', '.']).nth(2).unwrap();
    call(
        &server,
        "WriteJob",
        json!({"jobId": id, "stdin": "hello\n"}),
    )
    .await;
    let read = call(&server, "ReadJob", json!({"jobId": id, "waitSeconds": 60}))
        .await
        .0;
    assert_eq!(
        read,
        "Status: more may follow\nCursor: 6-0\nStdout:\nhello\n\nStderr:\n"
    );
    assert_eq!(
        call(&server, "ListJobs", json!({})).await.0,
        format!("{id} running \"cat\"")
    );
    call(
        &server,
        "WriteJob",
        json!({"job_id": id, "stdin": "é".repeat(100_000) + "last"}),
    )
    .await;
    let tail = async || call(&server, "ReadJob", json!({"jobId": id})).await.0;
    let read = eventually("the tail", async || {
        Some(tail().await).filter(|read| read.contains("last"))
    })
    .await;
    assert!(
        read.contains("hello")
            && read.contains("Cursor: 200010-0")
            && read.len() < 17_000
            && !read.contains('\u{FFFD}')
    );
    assert!(
        !call(&server, "SignalJob", json!({"jobId": id, "signal": "STOP"}))
            .await
            .1
    );
    assert!(!call(&server, "StopJob", json!({"jobId": id})).await.1);
    assert_has(
        &call(&server, "ReadJob", json!({"jobId": id, "cursor": "6-0"}))
            .await
            .0,
        "ExitCode: 143",
    );
}
