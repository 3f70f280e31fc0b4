//! The bounds on workers and the queue.

use tonic_types::StatusExt;

use crate::harness::*;

const WAIT_FOR_GO: &str = "until [ -e go ]; do sleep 0.01; done";

#[tokio::test]
async fn the_queue_is_bounded_ordered_and_skips_what_must_not_run() {
    let server = serve_with(json!({"workers": 1, "queueLength": 4}));
    let agent = server.agent();
    let blocker = agent.spawn(request!(WAIT_FOR_GO));
    server.metric_reaches("workers_busy", 1.0).await;
    let mut queued = Vec::new();
    for line in [
        "echo 1 >> order",
        "echo left >> order",
        "touch canary",
        "echo 2 >> order",
    ] {
        queued.push(agent.spawn(request!(line, timeout_seconds: 1)));
        server
            .metric_reaches("queue_depth", queued.len() as f64)
            .await;
    }
    let full = assert_refused(
        agent.execute(request!("true")).await,
        Code::ResourceExhausted,
        "queueLength",
    );
    assert!(full.get_details_retry_info().is_some());
    assert_eq!(finish(&mut server.cli(&["health"])).1, "SERVING\n");
    server
        .admin()
        .update(json!({"add": ["touch canary"]}))
        .await
        .unwrap();

    queued.remove(1).abort();
    server.metric_reaches("queue_depth", 3.0).await;
    // Longer than the queued commands' time-out, which has not begun.
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    server.write("workspace/go", "");
    assert_refused(
        queued.remove(1).await.unwrap(),
        Code::PermissionDenied,
        "touch canary",
    );
    for call in queued.into_iter().chain([blocker]) {
        assert!(call.await.unwrap().unwrap().success());
    }
    assert_eq!(
        (
            server.read("workspace/order").as_str(),
            server.path("workspace/canary").exists()
        ),
        ("1\n2\n", false)
    );
}

#[tokio::test]
async fn a_reload_resizes_the_pool_and_a_queued_call_meets_its_deadline() {
    let server = serve_with(json!({"workers": 1}));
    let blocker = server.agent().spawn(request!(WAIT_FOR_GO));
    server.metric_reaches("workers_busy", 1.0).await;
    let mut hurried = tonic::Request::new(request!("touch canary"));
    hurried.set_timeout(std::time::Duration::from_secs(2));
    assert_refused(
        server.agent().execute(hurried).await,
        Code::DeadlineExceeded,
        "waited to start",
    );

    let unblocker = server.agent().spawn(request!("touch go"));
    server.metric_reaches("queue_depth", 1.0).await;
    server.reconfigure(json!({"workers": 2})).await;
    assert!(
        unblocker.await.unwrap().unwrap().success() && blocker.await.unwrap().unwrap().success()
    );
    assert!(!server.path("workspace/canary").exists());
}
