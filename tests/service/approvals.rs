//! Commands that wait for an admin.

use crate::harness::*;

async fn pending(admin: &Client) -> pb::Approval {
    eventually("an approval", async || {
        admin.activity().await.approvals.pop()
    })
    .await
}

async fn decide(client: &Client, id: &str, decision: pb::Decision) -> Result<(), tonic::Status> {
    let request = pb::DecideApprovalRequest {
        approval_id: id.to_owned(),
        decision: decision.into(),
        reason: "not today".to_owned(),
    };
    client.terminal().decide_approval(request).await.map(drop)
}

#[tokio::test]
async fn a_command_waits_without_a_worker_for_each_kind_of_answer() {
    let server = serve_with(
        json!({"requireCommandConfirmation": true, "commandWhitelist": ["ls"], "workers": 1}),
    );
    let (agent, admin) = (server.agent(), server.admin());
    let mut watch = admin
        .terminal()
        .watch_approvals(pb::WatchApprovalsRequest {})
        .await
        .unwrap()
        .into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().approvals, []);

    let call =
        agent.spawn(request!("ls; touch canary", env: variable("A", "b"), input: stdin("typed")));
    let approval = watch.message().await.unwrap().unwrap().approvals.remove(0);
    assert_eq!(
        (
            approval.command.as_str(),
            approval.env["A"].as_str(),
            approval.stdin.as_str()
        ),
        ("ls; touch canary", "b", "typed")
    );
    assert_eq!(server.output("ls").await, "");
    assert_refused(
        decide(&agent, &approval.approval_id, pb::Decision::AllowOnce).await,
        Code::PermissionDenied,
        "admin",
    );
    decide(&admin, &approval.approval_id, pb::Decision::Reject)
        .await
        .unwrap();
    assert_refused(call.await.unwrap(), Code::PermissionDenied, "not today");
    assert_refused(
        decide(&admin, &approval.approval_id, pb::Decision::AllowOnce).await,
        Code::NotFound,
        "no longer",
    );

    for decision in [pb::Decision::AllowOnce, pb::Decision::AllowAlways] {
        assert!(agent.check(request!("uname -s")).await.needs_confirmation);
        let call = agent.spawn(request!("uname -s"));
        decide(&admin, &pending(&admin).await.approval_id, decision)
            .await
            .unwrap();
        assert_eq!(call.await.unwrap().unwrap().stdout, "Linux\n");
    }
    assert_eq!(server.output("uname -s; ls").await, "Linux\n");
    assert_has(&server.read(CONFIG), "uname");
    assert!(
        agent
            .check(request!("ls", env: variable("LD_PRELOAD", "x")))
            .await
            .needs_confirmation
    );
    assert_eq!(server.audited("approval").len(), 3);
}

#[tokio::test]
async fn the_command_line_answers_too_and_a_caller_who_leaves_is_unlisted() {
    let server = serve_with(json!({"requireCommandConfirmation": true}));
    let admin = server.admin();
    for (answer, succeeds) in [
        (&["allow"][..], true),
        (&["reject", "--reason", "no"], false),
        (&["allow", "--always"], true),
    ] {
        let call = server.agent().spawn(request!("uname # \u{1b}[2K\u{202e}"));
        let id = pending(&admin).await.approval_id;
        assert_has(
            &finish(&mut server.cli(&["approvals", "list"])).1,
            r"uname # \u{1b}[2K\u{202e}",
        );
        assert_eq!(finish(server.cli(&["approvals"]).args(answer).arg(id)).0, 0);
        assert_eq!(call.await.unwrap().is_ok(), succeeds);
    }
    let call = server.agent().spawn(request!("touch canary"));
    pending(&admin).await;
    call.abort();
    until("it is unlisted", async || {
        admin.activity().await.approvals.is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_smallebot_file_works_unchanged() {
    let server = serve_with(json!({
        "commandBlacklist": ["touch canary"],
        "commandTimeoutSeconds": 1,
        "requireCommandConfirmation": true,
        "confirmationTimeoutSeconds": 1,
        "commandWhitelist": ["sleep", "touch canary"]
    }));
    assert!(server.run("sleep 600").await.timed_out);
    assert_refused(
        server.agent().execute(request!("touch canary")).await,
        Code::PermissionDenied,
        "blacklist",
    );
    assert_refused(
        server.agent().execute(request!("touch other")).await,
        Code::PermissionDenied,
        "not approved within 1 seconds",
    );
    assert_eq!(server.path("workspace").read_dir().unwrap().count(), 0);
}
