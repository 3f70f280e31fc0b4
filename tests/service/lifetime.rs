//! Nothing outlives its call.

use std::time::Duration;

use rustix::process::Signal;

use crate::harness::*;

/// An attempt to shed the worker's mark, a new session, a double fork, and a process that ignores
/// TERM.
const ESCAPEES: &str = "ulimit -x 9 2>/dev/null; setsid sleep 600 & (sleep 600 &); \
                        (trap '' TERM; touch ready; sleep 600) &";

#[tokio::test]
async fn a_time_out_sends_term_then_kills_every_descendant_and_keeps_the_output() {
    let server = serve_with(json!({"commandTimeoutSeconds": 2}));
    let result = server
        .run(&format!(
            "trap 'echo cleaning; exit 7' TERM; {ESCAPEES} echo so far; sleep 600 & wait"
        ))
        .await;
    assert_eq!(
        (result.outcome(), result.timed_out, result.success()),
        (Outcome::TimedOut, true, false)
    );
    assert_eq!(result.stdout, "so far\ncleaning\n");
    assert!(result.stopped_processes >= 4, "{result:?}");
    assert_eq!(server.commands(), [0; 0]);
}

#[tokio::test]
async fn leftovers_are_stopped_and_counted() {
    let server = serve();
    let result = server.run("sleep 600 & echo hi").await;
    assert_eq!(
        (
            result.stdout.as_str(),
            result.stopped_processes,
            result.success()
        ),
        ("hi\n", 1, true)
    );
    assert!(server.run(&format!("{ESCAPEES} yes &")).await.success());
    assert_eq!(server.commands(), [0; 0]);
}

#[tokio::test]
async fn the_last_bytes_are_never_lost_under_load() {
    let server = serve();
    let mut calls = Vec::new();
    for first in 0..100 {
        let line = format!("sleep 600 & seq {first} 30000");
        calls.push(server.agent().spawn(request!(line)));
    }
    for (first, call) in calls.into_iter().enumerate() {
        let expected: String = (first..=30000).map(|line| format!("{line}\n")).collect();
        assert!(call.await.unwrap().unwrap().stdout == expected);
    }
}

#[tokio::test]
async fn a_filter_that_is_still_flushing_gets_to_finish() {
    let server = serve();
    for _ in 0..50 {
        let output = server.output("exec > >(tr a-z A-Z); echo through").await;
        assert_eq!(output, "THROUGH\n");
    }
}

#[tokio::test]
async fn a_nearer_deadline_still_gets_a_result() {
    let mut request = tonic::Request::new(request!("trap '' TERM; echo so far; sleep 600"));
    request.set_timeout(Duration::from_secs(4));
    let result = serve().agent().execute(request).await.unwrap();
    assert_eq!(
        (result.outcome(), result.stdout.as_str(), result.signal),
        (Outcome::TimedOut, "so far\n", 9)
    );
}

async fn start_escapees(
    server: &Server,
) -> tokio::task::JoinHandle<Result<pb::ExecuteResponse, tonic::Status>> {
    let call = server
        .agent()
        .spawn(request!(format!("echo so far; {ESCAPEES} sleep 600"), timeout_seconds: 600));
    server.appears("workspace/ready").await;
    assert!(server.commands().len() >= 4);
    call
}

#[tokio::test]
async fn a_cancelled_call_kills_its_command() {
    let server = serve();
    start_escapees(&server).await.abort();
    until("the end", async || !server.audited("end").is_empty()).await;
    assert_eq!(
        (server.commands(), &server.audited("end")[0]["outcome"]),
        (vec![], &json!("stopped"))
    );
}

#[tokio::test]
async fn a_killed_server_leaves_nothing_and_the_next_one_clears_its_temporary_folder() {
    let setup = Setup::new();
    let temporary = setup.write("tmp/f", "").path("tmp");
    let mut server = setup.env("TMPDIR", temporary.to_str().unwrap()).start();
    let _call = start_escapees(&server).await;
    let workers = server.workers();
    signal(server.pid, Signal::KILL);
    server.exited().await;
    until("no process is left", async || {
        server.commands().is_empty()
            && workers
                .iter()
                .all(|&pid| status_field(pid, "VmRSS").is_none())
    })
    .await;
    let folders = || temporary.read_dir().unwrap().count();
    assert_eq!(folders(), 2);
    let next = server
        .setup
        .clone()
        .flags(&["--log-level", "debug"])
        .start();
    next.logs("looked for the temporary folders").await;
    drop(next);
    assert_eq!(folders(), 1);
}

#[tokio::test]
async fn a_dead_worker_yields_a_result_and_is_replaced_and_no_stranger_is_killed() {
    let server = Setup::new()
        .through(&[
            "bash",
            "-c",
            "sleep 100 >/dev/null & echo $! >stranger; exec \"$@\"",
            "-",
        ])
        .start();
    let stranger: u32 = server.read("stranger").trim().parse().unwrap();
    let kill_workers = || {
        for worker in server.workers() {
            if worker != stranger {
                signal(worker, Signal::KILL);
            }
        }
    };
    let call = start_escapees(&server).await;
    kill_workers();
    let result = call.await.unwrap().unwrap();
    assert_eq!(
        (result.outcome(), result.stdout.as_str()),
        (Outcome::Lost, "so far\n")
    );
    assert_eq!(
        (server.commands(), server.workers()),
        (vec![], vec![stranger])
    );

    // One that dies while idle costs no call.
    for _ in 0..10 {
        assert_eq!(server.output("echo again").await, "again\n");
        kill_workers();
    }
    signal(stranger, Signal::KILL);
    until("all are reaped", async || server.workers().is_empty()).await;
}

#[tokio::test]
async fn a_worker_that_stops_answering_cannot_hang_a_call() {
    let server = Setup::new().flags(&["--no-sandbox"]).start();
    let result = server
        .agent()
        .run(request!("kill -STOP $PPID; sleep 600", timeout_seconds: 1))
        .await;
    assert_eq!(
        (result.outcome(), server.commands()),
        (Outcome::Lost, vec![])
    );
}

#[tokio::test]
async fn an_idle_worker_retires() {
    let server = serve();
    server.output("true").await;
    assert_eq!(server.workers().len(), 1);
    until("retirement", async || server.workers().is_empty()).await;
    assert_eq!(server.output("echo back").await, "back\n");
}

#[tokio::test]
async fn sigterm_refuses_new_and_queued_calls_and_gives_running_ones_a_result() {
    use tonic_health::pb::{
        HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
    };
    let mut server = Setup::new()
        .config(json!({"workers": 2}))
        .flags(&["--grace-seconds", "4"])
        .start();
    let agent = server.agent();
    let finishing = agent.spawn(request!("until [ -e go ]; do sleep 0.01; done; echo done"));
    let endless = start_escapees(&server).await;
    server.metric_reaches("workers_busy", 2.0).await;
    let queued = agent.spawn(request!("touch canary"));
    server.metric_reaches("queue_depth", 1.0).await;
    let mut watch = agent
        .terminal()
        .watch_blacklist(pb::WatchBlacklistRequest {})
        .await
        .unwrap()
        .into_inner();
    let mut health = HealthClient::new(channel(&server.addresses[0]));
    let _health_watch = health.watch(HealthCheckRequest::default()).await.unwrap();
    let _idle = std::net::TcpStream::connect(&server.addresses[0]).unwrap();

    signal(server.pid, Signal::TERM);
    assert_refused(queued.await.unwrap(), Code::Unavailable, "shutting down");
    assert_refused(
        agent.execute(request!("touch canary")).await,
        Code::Unavailable,
        "shutting down",
    );
    assert_eq!(
        health
            .check(HealthCheckRequest::default())
            .await
            .unwrap()
            .get_ref()
            .status(),
        ServingStatus::NotServing
    );
    assert_eq!(server.http("GET /healthz", &[], "").await.0, 503);
    assert!(watch.message().await.is_ok());
    assert_refused(watch.message().await, Code::Unavailable, "shutting down");
    server.write("workspace/go", "");
    assert_eq!(finishing.await.unwrap().unwrap().stdout, "done\n");
    assert_eq!(endless.await.unwrap().unwrap().outcome(), Outcome::Stopped);
    assert!(
        server.exited().await.success()
            && server.commands().is_empty()
            && !server.path("workspace/canary").exists()
    );
}

#[tokio::test]
async fn a_slow_reader_gets_its_whole_answer_during_a_shutdown() {
    let mut server = serve();
    let endpoint =
        tonic::transport::Endpoint::from_shared(format!("http://{}", server.addresses[0])).unwrap();
    let narrow = Client::new(
        endpoint.initial_stream_window_size(1024).connect_lazy(),
        Some(&server.token()),
    );
    let events = Events::of(
        &narrow,
        request!("until [ -e go ]; do sleep 0.01; done; head -c 100000 /dev/zero"),
    )
    .await;
    signal(server.pid, Signal::TERM);
    server.logs("draining").await;
    server.write("workspace/go", "");
    tokio::time::sleep(Duration::from_secs(3)).await;
    let mut received = 0;
    assert!(
        events
            .finish(async |bytes| received += bytes.len())
            .await
            .success()
    );
    assert!(received == 100_000 && server.exited().await.success());
}

#[tokio::test]
async fn a_hang_up_drains_the_server_except_under_nohup() {
    let mut server = Setup::new()
        .through(&["env", "--default-signal=HUP"])
        .flags(&["--grace-seconds", "0"])
        .start();
    let call = server
        .agent()
        .spawn(request!("echo begun; touch running; sleep 600"));
    server.appears("workspace/running").await;
    signal(server.pid, Signal::HUP);
    let result = call.await.unwrap().unwrap();
    assert_eq!(
        (result.outcome(), result.stdout.as_str()),
        (Outcome::Stopped, "begun\n")
    );
    assert!(server.exited().await.success());

    let server = Setup::new().through(&["nohup"]).start();
    signal(server.pid, Signal::HUP);
    server.output("sleep 0.1").await;
    assert_eq!(server.output("echo serving").await, "serving\n");
}

#[tokio::test]
async fn the_temporary_folder_goes_with_the_server_whatever_its_modes() {
    let server = Setup::new().unprivileged().start();
    server.write("outside/kept", "");
    let line = "cd $TMPDIR; mkdir -p a/b; touch a/b/c; ln -s $OLDPWD/../outside a; \
                chmod 500 a/b; chmod 0 a; pwd";
    let (temporary, setup) = (server.output(line).await, server.setup.clone());
    drop(server);
    assert!(
        !std::path::Path::new(temporary.trim()).exists() && setup.path("outside/kept").exists()
    );
}

#[tokio::test]
async fn a_temporary_folder_that_was_made_again_is_not_taken_for_abandoned() {
    let server = serve();
    std::fs::remove_dir(server.output("printf %s $TMPDIR").await).unwrap();
    server
        .output("echo kept > $TMPDIR/file; touch -d yesterday $TMPDIR")
        .await;
    assert_eq!(finish(&mut server.terminald(&["doctor"])).0, 0);
    assert_eq!(server.output("cat $TMPDIR/file").await, "kept\n");
}
