//! JSON over HTTP, and the page's side of the server.

use crate::harness::*;

const EXECUTE: &str = "TerminalService/Execute";

#[tokio::test]
async fn json_follows_the_connect_protocol() {
    let server = serve_with(json!({"commandBlacklist": ["touch"]}));
    let token = server.token();
    let (status, result) = server
        .json(
            EXECUTE,
            &token,
            r#"{"command": "cat", "stdin_bytes": "aGk=", "timeoutSeconds": 5}"#,
        )
        .await;
    assert_eq!(
        (
            status,
            &result["stdout"],
            &result["exitCode"],
            &result["outcome"]
        ),
        (200, &json!("hi"), &json!(0), &json!("OUTCOME_EXITED"))
    );
    assert_eq!(
        server.json("JobService/ListJobs", &token, "").await,
        (200, json!({}))
    );

    for (method, token, body, status, code) in [
        (EXECUTE, "wrong", "{}", 401, "unauthenticated"),
        (
            EXECUTE,
            &token,
            r#"{"command": "touch canary"}"#,
            403,
            "permission_denied",
        ),
        (
            EXECUTE,
            &token,
            r#"{"comand": "ls"}"#,
            400,
            "invalid_argument",
        ),
        (
            "TerminalService/GetActivity",
            &token,
            "{}",
            403,
            "permission_denied",
        ),
        (
            "JobService/StopJob",
            &token,
            r#"{"jobId": "x"}"#,
            404,
            "not_found",
        ),
    ] {
        let (actual, error) = server.json(method, token, body).await;
        assert_eq!(
            (actual, &error["code"], &error["details"][0]["type"]),
            (status, &json!(code), &json!("google.rpc.ErrorInfo"))
        );
    }
    assert_eq!(
        server
            .json("TerminalService/ExecuteStream", &token, "{}")
            .await
            .0,
        404
    );

    let (post, bearer) = (
        format!("POST /terminal.v1.{EXECUTE}"),
        format!("authorization: bearer {token}"),
    );
    assert_eq!(
        server
            .http(&post, &[&bearer, "content-type: text/plain"], "{}")
            .await
            .0,
        415
    );
    assert_eq!(
        server
            .http(&post.replace("POST", "GET"), &[&bearer], "")
            .await
            .0,
        405
    );
    let headers = [
        &bearer,
        "content-type: application/json; charset=utf-8",
        "connect-timeout-ms: 3000",
    ];
    assert_has(
        &server
            .http(&post, &headers, r#"{"command": "sleep 600"}"#)
            .await
            .2,
        "OUTCOME_TIMED_OUT",
    );
}

#[tokio::test]
async fn a_code_signs_the_page_in_once_and_only_from_its_own_origin() {
    let server = serve();
    let (status, head, page) = server.http("GET /", &[], "").await;
    assert!(
        status == 200 && head.contains("default-src 'none'") && !head.contains("access-control")
    );
    assert_has(&page, "<title>Terminal config · terminald</title>");
    assert_eq!(server.http("GET /../token", &[], "").await.0, 404);

    let link = finish(server.cli(&["ui"]).env("BROWSER", "true")).1;
    let code = link.trim().split_once("/#code=").unwrap().1;
    assert_has(&server.read(".agents/sign-in.html"), code);
    assert_eq!(
        server
            .json("TerminalService/GetActivity", code, "{}")
            .await
            .0,
        401
    );
    let (bearer, own) = (
        format!("authorization: Bearer {code}"),
        format!("origin: http://{}", server.addresses[0]),
    );
    assert_eq!(
        server
            .http(
                "POST /sign-in",
                &[&bearer, "origin: http://127.0.0.1:1"],
                ""
            )
            .await
            .0,
        403
    );
    let (_, _, body) = server.http("POST /sign-in", &[&bearer, &own], "").await;
    assert_eq!(
        server.http("POST /sign-in", &[&bearer, &own], "").await.0,
        401
    );
    let session: serde_json::Value = serde_json::from_str(&body).unwrap();
    assert_eq!(
        server
            .json(
                "TerminalService/GetActivity",
                session["session"].as_str().unwrap(),
                "{}"
            )
            .await
            .0,
        200
    );
    assert!(!server.log().contains(code));
}

#[tokio::test]
async fn an_admin_sees_and_stops_what_runs() {
    let server = serve_with(json!({"commandBlacklist": ["touch"]}));
    let admin = server.admin();
    let call = server.agent().spawn(request!("sleep 600"));
    let running = eventually("it runs", async || admin.activity().await.running.pop()).await;
    admin
        .terminal()
        .stop_execution(pb::StopExecutionRequest {
            execution_id: running.execution_id,
        })
        .await
        .unwrap();
    assert_eq!(call.await.unwrap().unwrap().outcome(), Outcome::Stopped);
    server
        .agent()
        .execute(request!("touch canary"))
        .await
        .unwrap_err();

    let activity = admin.activity().await;
    assert_eq!(
        (
            activity.busy_workers,
            activity.workers,
            activity.running.len(),
            activity.recent[1].outcome()
        ),
        (0, 32, 0, Outcome::Stopped)
    );
    assert_has(&activity.recent[0].refusal, "blacklist");
}

#[tokio::test]
async fn a_null_is_an_absent_field_and_a_wrong_type_is_named() {
    let server = serve();
    let token = server.token();
    let nulls = json!({
        "command": "echo hi", "argv": null, "workingDirectory": null, "timeoutSeconds": null, "env": null, "stdin": null,
        "tty": null, "outputFormat": null, "limits": {"memoryMb": null},
    });
    assert_eq!(
        server.json(EXECUTE, &token, &nulls.to_string()).await.1["stdout"],
        "hi\n"
    );
    for (body, field) in [
        (r#"{"timeoutSeconds": []}"#, "timeoutSeconds"),
        (r#"{"env": {"A": null}}"#, "env.A"),
        (
            r#"{"tty": null, "command": "true", "command": "false"}"#,
            "duplicate field `command`",
        ),
    ] {
        let (status, error) = server.json(EXECUTE, &token, body).await;
        assert_eq!(status, 400);
        assert_has(error["message"].as_str().unwrap(), field);
    }
}
