//! What a credential began ends with it.

use tonic_types::StatusExt;

use crate::harness::*;

async fn replace(server: &Server, file: &str) {
    server.write(&format!(".agents/{file}"), "a-new-token");
    server.logs("reloaded the tokens").await;
}

#[tokio::test]
async fn the_watches_of_a_replaced_admin_token_and_its_sign_ins_end_and_no_others() {
    let server = serve_with(json!({"requireCommandConfirmation": true}));
    let admin = server.admin();
    let code = admin
        .terminal()
        .create_sign_in_code(pb::CreateSignInCodeRequest {})
        .await;
    let bearer = format!("authorization: Bearer {}", code.unwrap().get_ref().code);
    let (_, _, body) = server.http("POST /sign-in", &[&bearer], "").await;
    let signed_in: serde_json::Value = serde_json::from_str(&body).unwrap();
    let page = Client::new(channel(&server.addresses[0]), signed_in["session"].as_str());

    let mut old_watches = Vec::new();
    for client in [admin, page] {
        let watch = client
            .terminal()
            .watch_approvals(pb::WatchApprovalsRequest {})
            .await;
        let mut watch = watch.unwrap().into_inner();
        assert_eq!(watch.message().await.unwrap().unwrap().approvals, []);
        old_watches.push(watch);
    }
    let agent = server.agent();
    let control = agent
        .terminal()
        .watch_blacklist(pb::WatchBlacklistRequest {})
        .await;
    let mut control = control.unwrap().into_inner();
    control.message().await.unwrap();

    replace(&server, "admin-token").await;
    let _waiting = agent.spawn(request!("true", env: variable("SECRET", "fake")));
    server.metric_reaches("approvals_pending", 1.0).await;
    for mut watch in old_watches {
        assert_refused(
            watch.message().await,
            Code::Unauthenticated,
            "no longer valid",
        );
    }
    server
        .admin()
        .update(json!({"add": ["new"]}))
        .await
        .unwrap();
    let update = control.message().await.unwrap().unwrap();
    assert_eq!(update.entries.last().unwrap(), "new");
}

#[tokio::test]
async fn a_replaced_token_loses_its_streams_and_waits_but_not_the_result_of_a_call() {
    let server = serve_with(json!({"workers": 2}));
    let agent = server.agent();
    let stream = agent.terminal().execute_stream(request!("sleep 600")).await;
    let mut stream = stream.unwrap().into_inner();
    stream.message().await.unwrap();
    let running = agent.spawn(request!("touch runs; until [ -e go ]; do sleep 0.01; done"));
    server.appears("workspace/runs").await;
    let mut job = agent.start(request!("sleep 600")).await;
    let long_poll = tokio::spawn(async move { job.read().await });
    let queued = agent.spawn(request!("touch canary"));
    server.metric_reaches("queue_depth", 1.0).await;

    replace(&server, "token").await;
    // The streamed command did run, so this error must not promise otherwise.
    let status = stream.message().await.unwrap_err();
    assert_eq!(status.code(), Code::Unauthenticated);
    assert!(status.get_details_error_info().is_none());
    assert_refused(
        queued.await.unwrap(),
        Code::Unauthenticated,
        "no longer valid",
    );
    assert_refused(long_poll.await.unwrap(), Code::Unauthenticated, "valid");
    server.write("workspace/go", "");
    assert!(running.await.unwrap().unwrap().success());
    server.metric_reaches("workers_busy", 0.0).await;
    assert!(!server.path("workspace/canary").exists());
}

#[tokio::test]
async fn an_mcp_event_stream_ends_with_its_token() {
    let server = serve();
    let bearer = format!("authorization: Bearer {}", server.token());
    let accept = "accept: application/json, text/event-stream";
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }});
    let headers = [&bearer, accept, "content-type: application/json"];
    let (_, head, _) = server
        .http("POST /mcp", &headers, &initialize.to_string())
        .await;
    let session = head
        .lines()
        .find(|line| line.starts_with("mcp-session-id"))
        .unwrap();

    let headers = [&bearer, accept, session];
    let listening = server.http("GET /mcp", &headers, "");
    let replacing = async {
        until("the stream is open", async || {
            server.metric("buffered_bytes").await > Some(0.0)
        })
        .await;
        replace(&server, "token").await;
    };
    let ((status, head, _), ()) = tokio::join!(listening, replacing);
    assert_eq!(status, 200);
    assert_has(&head, "text/event-stream");
}

#[tokio::test]
async fn the_connections_of_a_removed_client_authority_end_and_no_others() {
    let name = "admin.example.org";
    let (kept, removed) = (Authority::new(), Authority::new());
    let flags = ["--tls-client-ca", "tls/ca.pem", "--tls-admin-name", name];
    let setup = Setup::new().flags(&TLS).flags(&flags);
    kept.install(&setup);
    setup.write("tls/ca.pem", kept.pem() + &removed.pem());
    let server = setup.start();

    let clients = [&kept, &removed].map(|by| kept.client(&server, Some(by.issue(name)), None));
    let mut watches = Vec::new();
    for client in &clients {
        let watch = client
            .terminal()
            .watch_blacklist(pb::WatchBlacklistRequest {})
            .await;
        let mut watch = watch.unwrap().into_inner();
        watch.message().await.unwrap();
        watches.push(watch);
    }

    server.write("tls/ca.pem", kept.pem());
    server.logs("client authority was removed").await;
    clients[0].update(json!({"add": ["new"]})).await.unwrap();
    let update = watches[0].message().await.unwrap().unwrap();
    assert_eq!(update.entries.last().unwrap(), "new");
    assert!(watches[1].message().await.is_err());
    assert!(clients[1].execute(request!("touch canary")).await.is_err());
    assert!(!server.path("workspace/canary").exists());
}
