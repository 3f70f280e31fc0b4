//! The spawner of Windows and macOS, run on Linux.

use crate::harness::*;

fn portable() -> Server {
    Setup::new().flags(&["--no-sandbox", "--portable"]).start()
}

#[tokio::test]
async fn commands_run_as_they_do_on_workers() {
    let server = portable();
    let agent = server.agent();
    let result = agent
        .run(request!("cat; echo $A >&2; exit 3", input: stdin("in"), env: variable("A", "err")))
        .await;
    assert_eq!(
        (
            result.stdout.as_str(),
            result.stderr.as_str(),
            result.exit_code
        ),
        ("in", "err\n", Some(3))
    );
    assert_eq!(
        agent
            .output(request!("echo 1; echo 2 >&2; echo 3", merge_stderr: true))
            .await,
        "1\n2\n3\n"
    );
    assert_eq!(
        agent
            .output(request!("echo unseen", capture_output: false))
            .await,
        ""
    );
    assert_eq!(
        agent.run(argv(&["no-such-program"])).await.exit_code,
        Some(127)
    );
    assert_eq!(
        server.run("kill -KILL $$").await.outcome(),
        Outcome::Signaled
    );
    assert_eq!(
        server
            .output(&format!("wc -c <<< {}", "x".repeat(500_000)))
            .await,
        "500001\n"
    );
    agent
        .output(request!("export KEPT=1", session_id: "s"))
        .await;
    assert_eq!(
        agent
            .output(request!("printenv KEPT", session_id: "s"))
            .await,
        "1\n"
    );

    let mut received = 0;
    Events::of(&agent, request!("head -c 20M /dev/zero"))
        .await
        .finish(async |bytes| received += bytes.len())
        .await;
    assert_eq!(received, 20 << 20);
}

#[tokio::test]
async fn the_whole_group_ends_with_its_call() {
    let server = portable();
    let agent = server.agent();
    assert_eq!(server.output("sleep 600 & echo hi").await, "hi\n");
    let result = agent
        .run(request!("trap '' TERM; echo so far; sleep 600 & sleep 600", timeout_seconds: 1))
        .await;
    assert_eq!(
        (result.outcome(), result.stdout.as_str()),
        (Outcome::TimedOut, "so far\n")
    );
    assert_eq!(
        agent
            .start(request!("sleep 600 | sleep 600"))
            .await
            .stop()
            .await
            .outcome(),
        Outcome::Stopped
    );
    let mut job = agent.start(request!("sleep 600")).await;
    job.signal("HUP").await.unwrap();
    assert_eq!(job.read_to_end().await.1.signal, 1);
    until("all are gone", async || server.commands().is_empty()).await;
}

#[tokio::test]
async fn what_it_cannot_do_is_refused() {
    let server = portable();
    let limits = pb::Limits {
        memory_mb: 100,
        ..Default::default()
    };
    for request in [
        request!("true", tty: true),
        request!("true", keep_background: true),
        request!("true", limits: limits),
    ] {
        assert_refused(
            server.agent().execute(request).await,
            Code::FailedPrecondition,
            "Linux",
        );
    }
    assert_has(
        &server
            .setup
            .clone()
            .config(json!({"limits": {"processes": 5}}))
            .refusal(),
        "only on Linux",
    );
}
