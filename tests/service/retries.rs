//! `request_id`.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::net::{TcpListener, TcpStream};
use tonic_types::StatusExt;

use crate::harness::*;

#[tokio::test]
async fn a_command_outlives_its_deadline_and_a_repeat_collects_it() {
    let server = serve();
    let agent = server.agent();
    let request = request!("echo ran >> count; until [ -e go ]; do sleep 0.02; done; echo result", request_id: "one");
    let mut hurried = tonic::Request::new(request.clone());
    hurried.set_timeout(Duration::from_secs(2));
    let status = agent.execute(hurried).await.unwrap_err();
    assert_eq!(
        (status.code(), status.get_details_error_info().is_none()),
        (Code::DeadlineExceeded, true)
    );

    let joined = Events::of(&agent, request.clone());
    server.write("workspace/go", "");
    let mut replayed = Vec::new();
    let streamed = joined
        .await
        .finish(async |bytes| replayed.extend(bytes))
        .await;
    let stored = agent.run(request).await;
    assert_eq!(
        (stored.stdout.as_bytes(), &stored.execution_id),
        (&replayed[..], &streamed.execution_id)
    );
    assert_eq!(
        (
            stored.stdout.as_str(),
            server.read("workspace/count").as_str()
        ),
        ("result\n", "ran\n")
    );
    assert_refused(
        agent.execute(request!("true", request_id: "one")).await,
        Code::InvalidArgument,
        "different request",
    );
}

#[tokio::test]
async fn a_job_starts_once_and_a_refused_id_is_free_again() {
    let server = serve_with(json!({"maxJobs": 1}));
    let agent = server.agent();
    let (first, second) = (
        request!("sleep 600", request_id: "first"),
        request!("sleep 600", request_id: "second"),
    );
    let job = agent.start(first.clone()).await;
    assert_eq!(agent.start(first.clone()).await.id, job.id);
    assert_refused(
        agent.jobs().start_job(second.clone()).await,
        Code::ResourceExhausted,
        "maxJobs",
    );
    job.stop().await;
    assert_eq!(agent.start(first).await.id, job.id);
    assert_ne!(agent.start(second).await.id, job.id);
}

#[tokio::test]
async fn a_result_whose_output_made_way_says_so_and_does_not_run_again() {
    let server = serve();
    let request = |number: u32| request!("echo >> count; head -c 1M /dev/zero | tee /dev/stderr", request_id: number.to_string());
    for number in 0..40 {
        server.agent().run(request(number)).await;
    }
    let (oldest, newest) = (
        server.agent().run(request(0)).await,
        server.agent().run(request(39)).await,
    );
    assert!(
        oldest.output_dropped
            && oldest.success()
            && !newest.output_dropped
            && newest.stdout.len() == 1 << 20
    );
    assert_eq!(server.read("workspace/count").len(), 40);
}

#[tokio::test]
async fn a_thousand_calls_over_connections_that_are_cut_each_run_once() {
    let server = serve();
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, upstream) = (
        proxy.local_addr().unwrap().to_string(),
        server.addresses[0].clone(),
    );
    tokio::spawn(async move {
        let mut random = fastrand::Rng::with_seed(1);
        while let Ok((mut near, _)) = proxy.accept().await {
            let (life, mut far) = (
                Duration::from_millis(random.u64(1..60)),
                TcpStream::connect(&upstream).await.unwrap(),
            );
            [&near, &far]
                .iter()
                .for_each(|stream| stream.set_nodelay(true).unwrap());
            tokio::spawn(async move {
                tokio::time::timeout(life, tokio::io::copy_bidirectional(&mut near, &mut far)).await
            });
        }
    });
    let client = Client::new(channel(&address), Some(&server.token()));
    let call = async |number: u32| {
        let request = request!(format!("sleep 0.005; echo {number} | tee -a ran"), request_id: number.to_string());
        let mut cuts = 0;
        let result = eventually("an answer", async || {
            client
                .execute(request.clone())
                .await
                .inspect_err(|_| cuts += 1)
                .ok()
        })
        .await;
        assert_eq!(result.stdout, format!("{number}\n"));
        cuts
    };
    let cuts: Vec<u32> = futures_util::stream::iter(0..1000)
        .map(call)
        .buffer_unordered(8)
        .collect()
        .await;
    assert!(cuts.iter().sum::<u32>() > 50);
    let mut ran: Vec<u32> = server
        .read("workspace/ran")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    ran.sort_unstable();
    assert_eq!(ran, Vec::from_iter(0..1000));
}

#[tokio::test]
async fn a_repeat_is_not_held_up_by_a_first_reader_that_has_stalled() {
    let server = serve();
    let request = request!("head -c 60M /dev/zero", request_id: "one", timeout_seconds: 30);
    let _stalled = Events::of(&server.agent(), request.clone()).await;
    assert!(server.agent().run(request).await.success());
}
